"""`midibert embed`."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hub_cards import load_pipeline
from modeling_midibert.blocks.parallel import parallel_map
from tokenization.midi.finding import InputFile
from tokenization.midi.reading import read_bytes

from ..files.outputs import Outputs
from ..files.report import Answer, printable, report


def run(args: Namespace) -> int:
    """Give each file one vector, and write them all to one Parquet file or print them."""
    outputs, vectors = Outputs(args.files, None, args.force), dict[str, Any]()
    if args.output:
        if not args.output.lower().endswith(".parquet"):
            raise ValueError(f"cannot write {args.output}: the output's name must end in .parquet")
        outputs.check(Path(args.output))
    pipeline = load_pipeline(args.model, args.device, "midi-embedding")

    def collect(source: InputFile) -> Answer:
        vector = next(pending).result()
        if args.output:
            vectors[source.path.encode(errors="backslashreplace").decode()] = vector
        return {"embedding": vector.tolist()} if args.json else {}

    paths = [source.path for source in outputs.inputs if not source.problem]
    with closing(parallel_map(lambda path: pipeline(read_bytes(path)), paths)) as pending:
        status = report(outputs.inputs, collect, lambda *_: "", args.json)
    if vectors:
        size, file = len(next(iter(vectors.values()))), pa.BufferOutputStream()
        embeddings = pa.array([*vectors.values()], pa.list_(pa.float32(), size))
        pq.write_table(pa.table({"file": [*vectors], "embedding": embeddings}), file)
        outputs.write(Path(args.output), file.getvalue().to_pybytes())
        if not args.json:
            print(
                f"A vector of {size:,} numbers for {len(vectors):,} of {len(paths):,} files -> {printable(args.output)}"
            )
    return status

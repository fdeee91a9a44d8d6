"""Label or embed a corpus of any size: `accelerate launch training/label.py DATASET --model melody --output DIR`."""

import hashlib
import io
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from accelerate import Accelerator
from tqdm.auto import tqdm

from hub_cards import load_pipeline
from hub_cards.cache import weights_hash
from hub_cards.staging import clear_leftovers, write_file
from modeling_midibert.blocks.parallel import parallel_map
from modeling_midibert.pipelines.pipeline_base import MidiPipeline
from modeling_midibert.pipelines.pipeline_classification import MidiClassificationPipeline
from training.data.sources import files_left_out, name_sources, open_dataset
from training.script_errors import exit_on_error

LABELS_FORMAT = 1
_BLOCK = 100  # pieces to a file
_NOTE = {"track": pa.int32(), "start": pa.float64(), "end": pa.float64(), "pitch": pa.int16(), "velocity": pa.int16()}
_SPAN = {"start": pa.float64(), "end": pa.float64(), "label": pa.string()}
_SCORED_LABEL = {"label": pa.string(), "score": pa.float64()}


def answer_type(pipeline: MidiPipeline) -> pa.DataType:
    """Return the type of a pipeline's answer for one piece."""
    if isinstance(pipeline, MidiClassificationPipeline):
        reasons = pa.struct(dict.fromkeys(pipeline.model.tasks, pa.string()))
        rankings = dict.fromkeys(pipeline.model.tasks, pa.list_(pa.struct(_SCORED_LABEL)))
        return pa.struct(rankings | {"skipped": reasons, "doubts": reasons})
    if pipeline.task == "midi-analysis":
        spans, times = pa.list_(pa.struct(_SPAN)), pa.list_(pa.float64())
        summary = {"key": pa.string(), "bpm": pa.float64(), "metre": pa.string(), "file_bars": pa.bool_()}
        return pa.struct(summary | {"keys": spans, "chords": spans, "beats": times, "downbeats": times})
    items = {
        "midi-hands": pa.struct(_NOTE | _SCORED_LABEL),
        "midi-melody": pa.struct(_NOTE | _SCORED_LABEL),
        "midi-dynamics": pa.struct(_NOTE),
        "midi-embedding": pa.float32(),
    }
    if pipeline.task not in items:
        raise ValueError("a generator labels nothing; choose another --model")
    return pa.list_(items[pipeline.task])


def process_blocks(source: str, process: int, processes: int) -> Iterator[tuple[str, pa.Table]]:
    """Stream one process's blocks, whose names do not depend on the number of processes.

    Each process reads only its share of the shards, unless there are fewer shards than processes.
    """
    for split, rows in open_dataset(source, streaming=True).items():
        shared = rows.num_shards < processes
        for shard in range(rows.num_shards) if shared else range(process, rows.num_shards, processes):
            for block, table in enumerate(rows.shard(rows.num_shards, shard).with_format("arrow").iter(_BLOCK)):
                if not shared or (shard + block) % processes == process:
                    yield f"{split}-{shard:05}-{block:05}.parquet", table


def label_corpus(
    source: str, pipeline: MidiPipeline, output: Path, process: int = 0, processes: int = 1
) -> tuple[int, int]:
    """Write the blocks that are missing. Return how many pieces were labelled, and how many had been before."""
    kind, weights, done, found = answer_type(pipeline), weights_hash(pipeline.model), 0, 0
    clear_leftovers(output / "data")
    for name, table in tqdm(process_blocks(source, process, processes), unit="block", disable=process > 0 or None):
        if clashing := {"answer", "error"}.intersection(table.column_names):
            raise ValueError(f"{source} has a column named {clashing.pop()}, which the answers need")
        pieces = [midi or b"" for midi in table["midi"].to_pylist()]
        content = hashlib.sha256(b"".join(hashlib.sha256(midi).digest() for midi in pieces)).hexdigest()
        metadata = {b"format_version": b"%d" % LABELS_FORMAT, b"model": weights.encode(), b"content": content.encode()}
        if (path := output / "data" / name).exists():
            if pq.read_schema(path).metadata != metadata:
                raise FileExistsError(f"{path} is from other pieces or another model; choose another --output")
            found += len(pieces)
            continue
        answers, errors = zip(*(_cell(work, kind) for work in parallel_map(pipeline, pieces)), strict=True)
        table = table.drop_columns("midi").append_column("answer", pa.concat_arrays(answers))
        table = table.append_column("error", pa.array(errors, pa.string())).replace_schema_metadata(metadata)
        pq.write_table(table, buffer := io.BytesIO(), compression="zstd")
        write_file(path, buffer.getvalue())
        done += len(pieces)
    return done, found


def _cell(work: Future[Any], kind: pa.DataType) -> tuple[pa.Array, str | None]:
    try:
        return pa.array([work.result()], kind), None
    except ValueError as error:
        return pa.nulls(1, kind), str(error)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = ArgumentParser(description="Write a model's answers for a corpus as parquet. Run it again to resume.")
    parser.add_argument("data", metavar="DATASET", help="a Hub dataset id, a built dataset or a folder of MIDI files")
    parser.add_argument("--model", required=True, help="a shipped name, a folder or a Hub id")
    parser.add_argument("--output", required=True, type=Path, help="a folder, which several machines may share")
    args, state = parser.parse_args(argv), Accelerator()
    with exit_on_error(parser):
        name_sources([args.data])
        if args.output.resolve() == Path(args.data).resolve():
            raise ValueError(f"{args.output} is the corpus itself; choose another --output")
        pipeline = load_pipeline(args.model, str(state.device))
        done, found = label_corpus(args.data, pipeline, args.output, state.process_index, state.num_processes)
    for name, reason in files_left_out(args.data).items():
        state.print(f"Left out {name!r}: {reason}")
    print(f"Process {state.process_index} labelled {done:,} pieces, and found {found:,} done", flush=True)


if __name__ == "__main__":
    main()

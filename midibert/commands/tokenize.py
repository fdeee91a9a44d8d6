"""`midibert tokenize`."""

from argparse import Namespace
from typing import Any

from tokenization import MidiBertTokenizer
from tokenization.reading import read_bytes
from training.finding import Input, find_inputs

from ..report import Result, Table, report


def run(args: Namespace) -> int:
    """Show each file's tokens."""
    tokenizer = MidiBertTokenizer()

    def job(source: Input) -> Result:
        return {"input_ids": tokenizer.encode(read_bytes(source.path)).tolist()}

    def summarise(result: Result) -> list[Any]:
        return [len(result["input_ids"]), *result["input_ids"][0]]

    return report(find_inputs(args.files), job, Table(["tokens", *tokenizer.fields], summarise), args.json)

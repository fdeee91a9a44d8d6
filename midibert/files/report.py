"""Run a job on each input, and print a table for people or a line of JSON or CSV for programs."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unicodedata import category

from tqdm import tqdm

from tokenization.midi.finding import InputFile, error_reason

from .csv_table import CsvTable

Answer = dict[str, Any]


class Table:
    """Describes each result as a row, the first under a header."""

    def __init__(self, columns: Sequence[str], summarise: Callable[[Answer], Sequence[object]]) -> None:
        self.columns, self.summarise = [printable(column) for column in columns], summarise
        self.header = f"{self._row(self.columns, 'file')}\n"

    def __call__(self, result: Answer, name: str) -> str:
        """Return the lines for one file."""
        lines, self.header = self.header + self._row(self.summarise(result), name), ""
        return lines

    def _row(self, cells: Sequence[object], last: str) -> str:
        cells = [f"{cell:>{max(len(name), 7)}}" for name, cell in zip(self.columns, cells, strict=True)]
        return "  ".join([*cells, last])


def label_counts(labels: Sequence[str]) -> Table:
    """Return a table of how many of an answer's notes have each label."""

    def summarise(answer: Answer) -> list[int]:
        counts = Counter(note["label"] for note in answer["notes"])
        return [counts.total(), *(counts[label] for label in labels)]

    return Table(["notes", *labels], summarise)


def report(
    inputs: Sequence[InputFile],
    job: Callable[[InputFile], Answer],
    describe: Callable[[Answer, str], str],
    as_json: bool,
) -> int:
    """Return the exit status: 1 if any input failed. The others still run."""
    failed = False
    with tqdm(inputs, unit="file", delay=1, leave=False, disable=None) as progress:
        for source in progress:
            result = _attempt(job, source)
            failed |= "error" in result
            stream, name = sys.stdout, printable(source.path)
            if as_json:
                line = json.dumps({"file": source.path or None, **result})
            elif isinstance(describe, CsvTable):
                line = describe(result, source.path)
            elif "error" in result:
                stream, line = sys.stderr, f"{name}: {printable(result['error'])}"
            else:
                written = ", ".join(printable(result[key]) for key in ("output", "plot") if key in result)
                line = describe(result, f"{name} -> {written}" if written else name)
            if line:
                tqdm.write(line, file=stream)
                stream.flush()
    return int(failed)


def printable(text: str) -> str:
    """Keep a name on one line, and its control characters away from the terminal."""
    return "".join(char if char.isprintable() or category(char) == "Zs" else ascii(char)[1:-1] for char in text)


def list_left_out(reasons: Mapping[str, str]) -> None:
    """Name the files that a dataset or a library does not have."""
    for name, reason in reasons.items():
        print(printable(f"Left out {name}: {reason}"), file=sys.stderr)


def _attempt(job: Callable[[InputFile], Answer], source: InputFile) -> Answer:
    if source.problem:
        return {"error": source.problem}
    try:
        return job(source)
    except (OSError, ValueError) as error:
        return {"error": error_reason(error)}

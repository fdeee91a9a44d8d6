"""Run a job on each input, and print a table for people or a line of JSON for programs."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from .files import Input

Result = dict[str, Any]


def report(
    inputs: Sequence[Input],
    job: Callable[[Input], Result],
    columns: Sequence[str],
    summarise: Callable[[Result], Sequence[Any]],
    as_json: bool,
) -> int:
    """Return the exit status: 1 if any input failed. The others still run."""
    failed, header = False, _row(columns, columns, "file")
    with tqdm(inputs, unit="file", delay=1, leave=False, disable=None) as progress:
        for source in progress:
            result = _attempt(job, source)
            failed |= "error" in result
            stream, name = sys.stdout, printable(source.path)
            if as_json:
                line = json.dumps({"file": source.path, **result})
            elif "error" in result:
                stream, line = sys.stderr, f"{name}: {printable(result['error'])}"
            else:
                written = ", ".join(printable(result[key]) for key in ("output", "plot") if key in result)
                line = _row(columns, summarise(result), f"{name} -> {written}" if written else name)
                line, header = f"{header}\n{line}" if header else line, ""
            tqdm.write(line, file=stream)
            stream.flush()
    return int(failed)


def printable(text: str) -> str:
    """Keep a name on one line, and its control characters away from the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _attempt(job: Callable[[Input], Result], source: Input) -> Result:
    if source.problem:
        return {"error": source.problem}
    try:
        return job(source)
    except OSError as error:
        return {"error": error.strerror or str(error)}
    except ValueError as error:
        return {"error": str(error)}


def _row(columns: Sequence[str], cells: Sequence[Any], last: str) -> str:
    return "  ".join([*(f"{cell:>{max(len(name), 7)}}" for name, cell in zip(columns, cells, strict=True)), last])

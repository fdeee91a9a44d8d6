"""Results as CSV on standard output, with text that a spreadsheet does not take for a formula."""

import csv
import io
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tokenization.midi.finding import MIDI_SUFFIXES

_FORMULA = re.compile(r"[\s=+\-@'\uff1d\uff0b\uff0d\uff20]")  # how one may begin; also in full width


class CsvTable:
    """Prints a header, and then describes each result as a row: its file, its `cells` by column, and any error."""

    def __init__(self, columns: Sequence[str], cells: Callable[[dict[str, Any]], Mapping[str, object]]) -> None:
        self.columns, self.cells = columns, cells
        if isinstance(sys.stdout, io.TextIOWrapper):  # A code page would lose letters of the names.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        print(_line(["file", *columns, "error"]))

    def __call__(self, result: dict[str, Any], path: str) -> str:
        """Return the row of one file."""
        cells = {} if "error" in result else self.cells(result)
        return _line([path_cell(path), *map(cells.get, self.columns), result.get("error")])


def path_cell(path: str) -> str:
    """Put `./` before a path that could pass for a formula, a number or a date. It still leads to the file."""
    is_text = path.lower().endswith(MIDI_SUFFIXES) and not _FORMULA.match(path)
    return path if is_text else os.path.join(os.curdir, path)


def _line(cells: Sequence[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)
    return text.getvalue().removesuffix("\r\n")

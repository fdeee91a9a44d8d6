"""A corpus on disk: a folder of MIDI files with a `metadata.csv`."""

import csv
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tokenization.notes import MidiError, Notes
from tokenization.reading import read_notes

SPLITS = ("train", "validation", "test")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Piece:
    """A file, its row of `metadata.csv`, and its notes."""

    path: Path
    row: dict[str, str]
    notes: Notes


def read_corpus(folder: Path, split: str, having: str = "file_name") -> Iterator[Piece]:
    """Yield the pieces of a split that have a value in the column `having`. Unreadable files are logged."""
    table = folder / "metadata.csv"
    rows = [row for row in _read_table(table, having) if row["split"] == split and row[having]]
    if not rows:
        raise ValueError(f"{table} has no {split} row with a {having}")
    for row in rows:
        path = folder / row["file_name"]
        try:
            yield Piece(path, row, read_notes(path))
        except MidiError as error:
            logger.warning("Skipped %s", error)


def _read_table(table: Path, needed: str) -> Iterator[dict[str, str]]:
    """Read a table as spreadsheets save it: with any usual separator, title rows, empty rows and stray spaces."""
    try:
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise ValueError(f"{table} is not UTF-8: save it as CSV UTF-8") from None
    top = next((number for number, line in enumerate(lines) if "file_name" in line.lower()), None)
    if top is None:
        raise ValueError(f"{table} has no column file_name")
    reader = csv.reader(lines[top:], delimiter=max(",;\t|", key=lines[top].count), skipinitialspace=True)
    names = [name.strip().lower() for name in next(reader)]
    if missing := {"file_name", "group", "split", needed}.difference(names):
        raise ValueError(f"{table} has no column {', '.join(sorted(missing))}")
    for cells in reader:
        row = dict(zip_longest(names, (cell.strip() for cell in cells[: len(names)]), fillvalue=""))
        if any(row.values()):
            row["split"] = row["split"].lower()
            if row["split"] not in SPLITS:
                where = f"{table}, line {top + reader.line_num}"
                raise ValueError(f"{where}: the split is {row['split']!r}, not one of {', '.join(SPLITS)}")
            yield row

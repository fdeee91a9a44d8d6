"""What a folder says about its MIDI files: by a table, or by the names of its subfolders."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokenization.midi.finding import find_inputs

from ..beats import find_beat_file
from .spelling import group_key, is_missing, label_key, path_key, usual_spellings, whole_number
from .tables import SPREADSHEET_SUFFIXES, TABLE_SUFFIXES, MetadataRow, column_name, read_table

SPLITS = ("train", "validation", "test")
SPLIT_NAMES = {**{split: split for split in SPLITS}, "val": "validation", "valid": "validation", "dev": "validation"}
ANNOTATION_SUFFIXES = {"chords_lab": ".chords.lab", "keys_lab": ".keys.lab"}  # by column
KNOWN_COLUMNS = ("file_name", "label", "group", "split", "fold", "beats", "melody_track", "paper_split")
UNUSED_TABLE = "it is a table that is not used; to read labels from it, pass it as --labels"


@dataclass(frozen=True)
class LabelOptions:
    """A table to read in place of `metadata.csv`, and a column to read in place of `label`."""

    table: Path | None = None
    column: str | None = None

    @classmethod
    def of(cls, table: str | os.PathLike[str] | None, column: str | None) -> LabelOptions:
        """Make the options from a user's arguments."""
        return cls(None if table is None else Path(table), None if column is None else column_name(column))


DEFAULT_LABELS = LabelOptions()


class FolderListing(NamedTuple):
    """A row for each MIDI file, and by name the reason for each file that is left out."""

    rows: list[MetadataRow]
    left_out: dict[str, str]


def list_pieces(folder: Path, labels: LabelOptions = DEFAULT_LABELS) -> FolderListing:
    """List a folder's MIDI files with their metadata, without opening them."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    found = find_inputs([str(folder)])
    names = [source.relative.as_posix() for source in found if not source.problem]
    if not names:
        raise ValueError(f"{folder} has no MIDI files")
    left_out = {Path(source.path).relative_to(folder).as_posix(): source.problem for source in found if source.problem}
    if table := labels.table or find_table(folder):
        rows = _choose_label_column(table, _join_table(table, folder, names, left_out), labels.column)
    else:
        rows = _read_subfolders(folder, names, left_out, labels.column)
    for path in sorted(folder.iterdir()):
        is_table = path.suffix.lower() in (*TABLE_SUFFIXES, *SPREADSHEET_SUFFIXES) and path.is_file()
        # Office programs keep lock files that begin with ~$.
        if is_table and not path.name.startswith((".", "~$")) and not (table and path.samefile(table)):
            left_out[path.name] = UNUSED_TABLE
    for column, key in (("label", label_key), ("group", group_key)):
        usual = usual_spellings((row[column] for row in rows if row.get(column)), key)
        rows = [row | {column: usual[row[column]]} if row.get(column) else row for row in rows]
    return FolderListing(rows, left_out)


def find_table(folder: Path) -> Path | None:
    """Return a folder's `metadata.csv`, however it is capitalised."""
    return min(folder.glob("[Mm][Ee][Tt][Aa][Dd][Aa][Tt][Aa].[Cc][Ss][Vv]"), default=None)


def beat_file(folder: Path, row: MetadataRow) -> Path | None:
    """Return the beat file that a row names, or else the one beside its MIDI file."""
    if not row.get("beats"):
        return find_beat_file(folder / row["file_name"])
    path = folder / row["beats"].replace("\\", "/")
    if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder)):
        raise ValueError(f"the beat file {row['beats']} lies outside {folder}")
    return path


def annotation_files(folder: Path, row: MetadataRow) -> dict[str, Path]:
    """Return, by column, the `song.chords.lab` and `song.keys.lab` that lie beside a row's `song.mid`."""
    paths = {column: (folder / row["file_name"]).with_suffix(suffix) for column, suffix in ANNOTATION_SUFFIXES.items()}
    return {column: path for column, path in paths.items() if os.path.isfile(path)}


def piece_files(folder: Path, row: MetadataRow) -> list[Path]:
    """Return every file that goes into a piece's row of the dataset."""
    paths = (folder / row["file_name"], beat_file(folder, row), *annotation_files(folder, row).values())
    return [path for path in paths if path]


def looks_like_classes(values: Collection[str]) -> bool:
    """Tell whether a column's filled cells could be labels: there are several values, and they repeat."""
    return 2 <= len(set(values)) < len(values)


def path_metadata(name: str) -> MetadataRow:
    """Read `[split/][label/]song.mid`."""
    folders = name.split("/")[:-1]
    split = SPLIT_NAMES[folders.pop(0).lower()] if folders and folders[0].lower() in SPLIT_NAMES else ""
    return {"file_name": name, "split": split, "label": folders[0] if folders else ""}


def _read_subfolders(
    folder: Path, names: Sequence[str], left_out: dict[str, str], column: str | None
) -> list[MetadataRow]:
    """Label files by their paths. The folder of a split or of a class may have a `metadata.csv` that says more."""
    by_subfolder: dict[str, list[str]] = defaultdict(list)
    for name in names:
        by_subfolder[name.partition("/")[0] if "/" in name else ""].append(name)
    tables = {subfolder: table for subfolder in by_subfolder if (table := find_table(folder / subfolder))}
    if column and not tables:
        raise ValueError(f"{folder} has no metadata.csv with a column {column}; name the table with --labels")
    rows: list[MetadataRow] = []
    for subfolder, inside in by_subfolder.items():
        if not (table := tables.get(subfolder)):
            rows += map(path_metadata, inside)
            continue
        reasons: dict[str, str] = {}
        described = _join_table(table, table.parent, [name.partition("/")[2] for name in inside], reasons)
        left_out |= {f"{subfolder}/{name}": reason for name, reason in reasons.items()}
        if column or subfolder.lower() in SPLIT_NAMES:
            described = _choose_label_column(table, described, column)
        if subfolder.lower() not in SPLIT_NAMES and described[0].keys() & {"label", "split"}:
            raise ValueError(
                f"{table} describes a corpus of its own: name {table.parent} instead, "
                f"or describe all the files in {folder / 'metadata.csv'}"
            )
        for row in described:
            paths = {key: f"{subfolder}/{row[key]}" for key in ("file_name", "beats") if row.get(key)}
            implied = path_metadata(paths["file_name"])
            rows.append(implied | row | paths | {"split": row.get("split") or implied["split"]})
    return rows


def _join_table(table: Path, folder: Path, names: Sequence[str], left_out: dict[str, str]) -> list[MetadataRow]:
    """Join a table to the files. A row can only name a file in the folder, but may spell it loosely."""
    find = _FileFinder(folder, names)
    rows: dict[str, MetadataRow] = {}
    for line, row in read_table(table, lambda cell: bool(find(cell))):
        typed, row = row["file_name"], _clean_row(row, f"{table}, line {line}")
        if len(matches := find(typed)) != 1:
            left_out[typed] = f"it fits {' and '.join(matches)}" if matches else "there is no such MIDI file"
            continue
        row["file_name"] = matches[0]
        if rows.setdefault(matches[0], row) != row:
            raise ValueError(f"{table}, line {line}: this row disagrees with an earlier one for {typed}")
    if not rows:
        raise ValueError(f"{table} names none of the MIDI files in {folder}, such as {names[0]}")
    left_out |= {name: f"it is not in {table.name}" for name in names if name not in rows}
    return list(rows.values())


class _FileFinder:
    """Finds the files that a cell may mean: by their path in the folder, by a longer path, or by their bare name."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.names, self.prefix = set(names), f"/{path_key(os.path.basename(os.path.abspath(folder)))}/"
        self.by_path: dict[str, list[str]] = defaultdict(list)
        self.by_base_name: dict[str, list[str]] = defaultdict(list)
        for name in names:
            for key in {path_key(name), path_key(posixpath.splitext(name)[0])}:
                self.by_path[key].append(name)
                self.by_base_name[posixpath.basename(key)].append(name)

    def __call__(self, cell: str) -> list[str]:
        if cell in self.names:
            return [cell]
        inside_folder = f"/{(key := path_key(cell))}".rpartition(self.prefix)[2]
        return self.by_path.get(key) or self.by_path.get(inside_folder) or self.by_base_name.get(key, [])


def _clean_row(row: MetadataRow, place: str) -> MetadataRow:
    row = {name: "" if name in KNOWN_COLUMNS[1:] and is_missing(cell) else cell for name, cell in row.items()}
    if split := row.get("split"):
        if split.lower() not in SPLIT_NAMES:
            raise ValueError(f"{place}: the split is {split!r}, not one of {', '.join(SPLITS)}")
        row["split"] = SPLIT_NAMES[split.lower()]
    for column in ("fold", "melody_track"):
        if cell := row.get(column):
            row[column] = whole_number(cell) or ""
            if not row[column].isdecimal():
                raise ValueError(f"{place}: the {column} is {cell!r}, not a whole number")
    return row


def _choose_label_column(table: Path, rows: list[MetadataRow], column: str | None) -> list[MetadataRow]:
    """Copy a column to `label`: the one that is asked for, or the only one of a table of files and their classes."""
    others = [name for name in rows[0] if name != "file_name"]
    if column and column not in others:
        raise ValueError(f"{table} has no column {column}; it has {', '.join(rows[0])}")
    if not column and (len(others) != 1 or others[0] in KNOWN_COLUMNS):
        return rows
    labels = ["" if is_missing(cell := row[column or others[0]]) else cell for row in rows]
    if column or looks_like_classes([*filter(None, labels)]):
        return [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
    return rows

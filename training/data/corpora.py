"""The pieces of a corpus as notes: read in parallel and cached on disk, or streamed."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np
from datasets.distributed import split_dataset_by_node

from tokenization.midi.reading import read_named_notes
from tokenization.notes import MidiError, Notes

from ..beats import Beats
from .building import processes_for
from .code_digests import reader_digest
from .draws import draw_by_weight
from .sources import open_dataset
from .splitting import FOLDS

_RECORD = np.dtype(
    [
        *((name, "f8") for name in ("onset", "end", "beat", "tempo")),
        *((name, "u1") for name in ("pitch", "velocity", "instrument")),
        *((name, "u4") for name in ("track", "part")),
        ("metre", "u1", 2),
    ]
)
_CACHED = {
    "note_records": datasets.Value("large_binary"),
    "note_count": datasets.Value("int32"),
    "track_names": datasets.List(datasets.Value("string")),
}
_SHUFFLE_BUFFER = 1000  # files of a stream held at once

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Piece:
    """A file's notes, and its row of the dataset."""

    notes: Notes
    track_names: list[str]  # by `notes.track`
    beats: Beats | None
    row: dict[str, Any]

    @property
    def name(self) -> str:
        """The file's name in its corpus."""
        return str(self.row.get("file_name", "a file"))

    @property
    def group(self) -> str:
        """The song, work or artist that lies wholly in one split."""
        return str(self.row.get("group") or self.name)

    @property
    def fold(self) -> int:
        """The piece's fold in cross-validation, by its group if the dataset gives none."""
        fold = self.row.get("fold")
        return zlib.crc32(self.group.encode()) % FOLDS if fold is None else int(fold)


class Corpus:
    """Some splits of a source, mapped into memory. With `having`, only the pieces that have a value in that column."""

    def __init__(self, source: str, splits: Sequence[str], having: str | None = None) -> None:
        opened = open_dataset(source)
        parts = [_read_split(opened[split], split) for split in splits if split in opened]
        if not parts:
            raise ValueError(f"{source} has no {' or '.join(splits)} split")
        self.table = datasets.concatenate_datasets(parts)
        self.labels = self.table.features.get("label")  # Each look at the features copies them.
        sizes = self.table.data["note_count"].to_numpy()
        wanted = sizes > 0
        if having:
            column = self.table[having][:] if having in self.table.column_names else [None] * len(sizes)
            wanted &= [cell not in (None, "") for cell in column]
        self.rows, self.sizes = np.flatnonzero(wanted), sizes[wanted]
        if not len(self.rows):
            raise ValueError(f"{source} has no {' or '.join(splits)} piece with {f'a {having}' if having else 'notes'}")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Piece:
        row = self.table[int(self.rows[index])]
        if isinstance(self.labels, datasets.ClassLabel):
            row["label"] = self.labels.int2str(row["label"]) if row["label"] >= 0 else None
        return _piece(row)

    def __iter__(self) -> Iterator[Piece]:
        return (self[index] for index in range(len(self)))


class Stream:
    """One process's endless, shuffled share of the train splits of several sources. Nothing is stored."""

    def __init__(self, shares: dict[str, float], process: int, processes: int) -> None:
        self.rows = [_repeat_shuffled(source, process, processes) for source in shares]
        self.totals = np.cumsum([*shares.values()])
        self.position = 0

    def at(self, position: int) -> Piece:
        """Return the first readable piece from `position` on. Files before it are skipped unread."""
        while self.position < position + _SHUFFLE_BUFFER:
            row = next(self.rows[draw_by_weight(self.totals, np.random.default_rng(self.position))])
            self.position += 1
            if self.position > position and (read := _read(row["midi"]))["note_count"]:
                return _piece(row | read)
        raise ValueError(f"{_SHUFFLE_BUFFER:,} files of the stream in a row cannot be read")


def stream_head(source: str, split: str, count: int) -> list[Piece]:
    """Return the first pieces of a split, without fetching the rest."""
    opened = open_dataset(source, streaming=True)
    rows = [row | _read(row["midi"]) for row in opened[split].take(count)] if split in opened else []
    return [_piece(row) for row in rows if row["note_count"]]


def _repeat_shuffled(source: str, process: int, processes: int) -> Iterator[dict[str, Any]]:
    whole = open_dataset(source, streaming=True)["train"]
    for epoch in range(2**31):
        row = None
        share = split_dataset_by_node(
            whole.shuffle(seed=epoch, buffer_size=_SHUFFLE_BUFFER, max_buffer_input_shards=1), process, processes
        )
        for row in share:
            yield row
        if row is None:
            raise ValueError(f"{source} has too few files for {processes} processes")


def _read_split(split: datasets.Dataset, name: str) -> datasets.Dataset:
    return split.map(
        _read,
        input_columns="midi",
        remove_columns="midi",
        fn_kwargs={"reader": reader_digest(), "split": name},
        features=datasets.Features(
            {column: kind for column, kind in split.features.items() if column != "midi"}
            | {"split": datasets.Value("string"), **_CACHED}
        ),
        num_proc=processes_for(len(split)),
        writer_batch_size=100,
        desc=f"Tokenizing {name}",
    )


def _read(midi: bytes, reader: str = "", split: str = "train") -> dict[str, Any]:
    """Read a file into the cached columns. `reader` only enters the cache's fingerprint."""
    try:
        notes, names = read_named_notes(midi)
    except MidiError as error:
        logger.warning("Skipped a file: %s", error)
        return {"note_records": b"", "note_count": 0, "track_names": [], "split": split}
    records = np.empty(len(notes), _RECORD)
    for name, column in vars(notes).items():
        records[name] = column
    return {"note_records": records.tobytes(), "note_count": len(notes), "track_names": names, "split": split}


def _piece(row: dict[str, Any]) -> Piece:
    records = np.frombuffer(row.pop("note_records"), _RECORD)
    kinds = {"f": np.float64, "u": np.int64}
    columns: dict[str, Any] = {n: records[n].astype(kinds[records[n].dtype.kind]) for n in _RECORD.names or ()}
    times, downbeat = row.pop("beat_times", None), row.pop("downbeats", None)
    beats = Beats(np.array(times), np.array(downbeat)) if times else None
    return Piece(Notes(**columns), row.pop("track_names"), beats, row)

"""Choose the pieces of a task, and find their labels. No notes are read until a piece is used."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from modeling_midibert.configuration_midibert import OTHER, PieceTask

from ..data.corpora import Corpus, Piece
from ..data.sources import Sources, require_source
from ..data.splitting import FOLDS
from ..tasks.piece_targets import song_labels

FITTED_SPLITS = ("train", "validation")  # A probe is tuned by cross-validation, so it can learn from both.


@dataclass(frozen=True)
class LabelledPiece:
    """A row of a corpus with its labels in one task. Any of them counts as right, and the first is the main one."""

    corpus: str
    row: dict[str, Any]
    labels: tuple[str, ...]
    group: str
    fold: int
    size: int  # notes
    place: tuple[Corpus, int]
    augmented: bool = True

    def read(self) -> Piece:
        """Return the piece with its notes."""
        return self.place[0][self.place[1]]


class TaskPieces:
    """The pieces of a task. A stranger is a person whom a task of people knows as `OTHER`.

    Strangers go into folds by person, and those in `task.unseen` are never trained on.
    """

    def __init__(self, sources: Sources, task: PieceTask, splits: Sequence[str] = FITTED_SPLITS) -> None:
        self.sources, self.task, self.splits = sources, task, splits

    @cached_property
    def all(self) -> list[LabelledPiece]:
        """Every labelled piece of the splits. Within a corpus, any first few of them spread evenly over its groups."""
        names = self.task.corpora or self.sources
        pieces = (piece for name in names for piece in self._read_labels(name) if piece.size >= self.task.shortest)
        folds: dict[str, int] = {}  # A work may be in several corpora, which each have folds of their own.
        return [replace(piece, fold=folds.setdefault(piece.group, piece.fold)) for piece in pieces]

    def fitted(self, splits: Sequence[str] = FITTED_SPLITS) -> list[LabelledPiece]:
        """Return a fixed sample of some splits, within the task's limits."""
        counts, sample = Counter[tuple[str, str]](), []
        for piece in self.all:
            if piece.row["split"] in splits and piece.group not in self.task.unseen:
                counts[kind := (piece.corpus, piece.labels[0])] += 1
                if _within(counts[kind], self.task.most_pieces, piece.corpus):
                    sample.append(replace(piece, augmented=_within(counts[kind], self.task.most_augmented, kind[0])))
        return sample

    def held_out(self) -> list[LabelledPiece]:
        """Return the test split, without strangers."""
        return [piece for piece in self.all if piece.row["split"] == "test" and not self.is_stranger(piece)]

    def unseen_strangers(self) -> list[LabelledPiece]:
        """Return the pieces of `task.unseen` or, if it is empty, the test pieces of strangers not trained on."""
        if self.task.unseen:
            return [piece for piece in self.all if piece.group in self.task.unseen]
        trained = {piece.group for piece in self.fitted()}
        strangers = (piece for piece in self.all if self.is_stranger(piece) and piece.group not in trained)
        return [piece for piece in strangers if piece.row["split"] == "test"]

    def is_stranger(self, piece: LabelledPiece) -> bool:
        """Tell whether a piece is by a person outside the task's labels."""
        return self.task.labelled_by == "person" and piece.labels == (OTHER,)

    def _read_labels(self, name: str) -> Iterator[LabelledPiece]:
        task, fixed_label = self.task, self.task.corpora.get(name)
        having = "label" if task.labelled_by == "label" and not fixed_label else None
        corpus = Corpus(require_source(self.sources, name), self.splits, having)
        for index, row in _spread_over_groups(corpus):
            labels = [task.rename.get(label, label) for label in ([fixed_label] if fixed_label else self._labels(row))]
            group, fold = row["group"], row.get("fold")
            if task.labelled_by == "person" and labels[0] not in task.labels:
                group, fold, labels = labels[0], None, [OTHER]
            elif task.labelled_by in ("genre", "mood"):
                labels = [label for label in labels if label in task.labels]
            if labels:
                fold = _hash(group) % FOLDS if fold is None else int(fold)
                yield LabelledPiece(name, row, tuple(labels), group, fold, int(corpus.sizes[index]), (corpus, index))

    def _labels(self, row: dict[str, Any]) -> list[str]:
        if self.task.labelled_by == "person":
            return [row.get("composer") or row.get("label") or row["file_name"].partition("/")[0]]
        own = [str(row["label"])] if row.get("label") not in (None, "") else []
        return song_labels(row["file_name"]).get(self.task.labelled_by, own)


def _spread_over_groups(corpus: Corpus) -> list[tuple[int, dict[str, Any]]]:
    """Return the rows without their notes, shuffled: a piece of each group, then a second of each, and so on."""
    wanted = ("file_name", "label", "composer", "kind", "group", "fold", "split", "paper_split")
    table = corpus.table.data.table.select([name for name in wanted if name in corpus.table.column_names])
    rows, ranks, keys = table.take(corpus.rows).to_pylist(), Counter[str](), {}
    for index, row in enumerate(rows):
        row["file_name"] = row.get("file_name") or f"{row['split']} {index}"
        row["group"] = str(row.get("group") or row["file_name"])
        if hasattr(corpus.labels, "int2str"):
            row["label"] = corpus.labels.int2str(row["label"]) if row["label"] >= 0 else None
    for index, row in sorted(enumerate(rows), key=lambda pair: _hash(pair[1]["file_name"])):
        ranks[row["group"]] += 1
        keys[index] = ranks[row["group"]]
    return [(index, rows[index]) for index in sorted(keys, key=keys.__getitem__)]


def _within(count: int, limits: int | Mapping[str, int] | None, corpus: str) -> bool:
    limit = limits.get(corpus) if isinstance(limits, Mapping) else limits
    return limit is None or count <= limit


def _hash(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))

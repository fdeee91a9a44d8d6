"""A corpus as the papers use it: windows of tokens with their labels, split by their protocol or by groups."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from modeling_midibert.pipelines.pipeline_dynamics import MARKING_LABELS
from modeling_midibert.pipelines.pipeline_melody import PARTS
from tokenization.notes import DRUMS, Ints, Notes
from tokenization.tokenization_midibert import MidiBertTokenizer
from tokenization.vocabulary import NO_LABEL

from ..beats import quantise
from ..data.corpora import Corpus, Piece
from ..data.metadata import SPLITS
from ..data.sources import Sources, require_source
from ..data.splitting import FOLDS
from ..engine.recipe import read_recipe
from ..tasks.markings import marking
from ..tasks.melody_labels import pop909_parts

NOTE_LABELS = {"parts": PARTS, "velocity": MARKING_LABELS}


@dataclass(frozen=True)
class Window:
    """Some tokens of a piece, unpadded, with the piece's label or one for each token."""

    ids: Ints
    labels: int | Ints
    piece_name: str
    group: str


@dataclass(frozen=True)
class PaperDataConfig:
    """The `[data]` of a paper's recipe."""

    corpora: Sequence[str] = ()  # or else all that are given
    target: str = ""  # "parts" or "velocity" for notes, "genre" for the corpus, any other name for a piece's label
    protocol: str = "paper"  # the corpus's `paper_split`, or else folds over shuffled windows; or "grouped"
    fold: int = 0
    window: int | None = None  # tokens, where fewer than the model can read
    fullness: float = 0.0  # the least share of a last window; above 0, REMI keeps only full windows
    shortest: int = 1  # notes of a piece
    only: str = ""  # a column that must be 1, in the corpora that have it
    most_windows: int | None = None  # of each corpus, drawn as whole groups

    def __post_init__(self) -> None:
        if self.protocol not in ("paper", "grouped") or self.fold not in range(FOLDS):
            raise ValueError(f"the protocol must be paper or grouped, and the fold from 0 to {FOLDS - 1}")

    def labels(self, sources: Sources) -> Sequence[str]:
        """Return the names of the classes."""
        if not self.target or self.target in NOTE_LABELS:
            return NOTE_LABELS.get(self.target, ())
        return sorted({label for name in self.corpora or sources for _, label in self.pieces(sources, name)})

    def pieces(self, sources: Sources, name: str) -> Iterator[tuple[Piece, str]]:
        """Yield the pieces of one corpus that take part, with their labels."""
        labelled = self.target not in ("", "genre", *NOTE_LABELS)
        rename = read_recipe("classifier").data["tasks"].get(self.target, {}).get("rename", {})
        for piece in Corpus(require_source(sources, name), SPLITS, "label" if labelled else None):
            if len(piece.notes) >= self.shortest and str(piece.row.get(self.only, 1)) == "1":
                yield piece, rename.get(piece.row["label"], piece.row["label"]) if labelled else name

    def split_of(self, piece: Piece) -> str:
        """Return a piece's split, or "" if its windows are to be shuffled among all others."""
        if self.protocol == "grouped" or not self.target:
            return str(piece.row["split"])
        return str(piece.row.get("paper_split") or "")

    def notes(self, piece: Piece) -> tuple[Notes, Ints | None]:
        """Return the notes to tokenize, on their true beats if those are known, and any labels of single notes."""
        notes, kept = quantise(piece.notes, piece.beats) if piece.beats else (piece.notes, slice(None))
        if self.target not in NOTE_LABELS:
            return notes[kept], None
        return notes[kept], (pop909_parts(piece) if self.target == "parts" else marking(notes.velocity))[kept]

    def windows(
        self, sources: Sources, tokenizer: MidiBertTokenizer, size: int, labels: Sequence[str]
    ) -> dict[str, list[Window]]:
        """Return the windows of each split."""
        found: dict[str, list[Window]] = defaultdict(list)
        size = min(size, self.window or size)
        least = size * (float(self.fullness > 0) if tokenizer.scheme.startswith("remi") else self.fullness)
        for name in self.corpora or sources:
            count, pieces = 0, self.pieces(sources, name)
            if self.most_windows:
                pieces = iter(sorted(pieces, key=lambda pair: zlib.crc32(pair[0].group.encode())))
            for piece, label in pieces:
                if self.most_windows and count >= self.most_windows:
                    break
                cut = [
                    window for window in self._cut(piece, tokenizer, size, labels, label) if len(window.ids) >= least
                ]
                found[self.split_of(piece)] += cut
                count += len(cut)
        if unassigned := found.pop("", None):
            classes = np.array([np.max(window.labels) for window in unassigned])
            rest, test = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(classes, classes))[self.fold]
            train, validation = train_test_split(rest, test_size=0.1, random_state=0)
            for split, rows in {"train": train, "validation": validation, "test": test}.items():
                found[split] += [unassigned[row] for row in rows]
        return found

    def _cut(
        self, piece: Piece, tokenizer: MidiBertTokenizer, size: int, labels: Sequence[str], label: str
    ) -> Iterator[Window]:
        notes, note_labels = self.notes(piece)
        if (notes.instrument == DRUMS).all():
            return
        tokens = tokenizer(notes, return_note_index=True)
        if self.target and note_labels is None and label not in labels:
            raise ValueError(f"{piece.name} has the label {label}, which the model does not")
        piece_label = labels.index(label) if label in labels else 0
        for at in range(0, len(tokens["input_ids"]), size):
            ids, rows = (tokens[key][at : at + size] for key in ("input_ids", "note_index"))
            targets = piece_label if note_labels is None else np.where(rows >= 0, note_labels[rows], NO_LABEL)
            yield Window(ids.astype(np.int16), targets, piece.name, piece.group)

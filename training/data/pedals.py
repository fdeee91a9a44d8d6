"""The sustain pedal of a corpus's pieces, which their cached notes do not have."""

from dataclasses import replace

import numpy as np
import symusic

from tokenization.editing.sustain import hold_pedal
from tokenization.notes import Floats

from .corpora import Corpus, Piece
from .sources import open_dataset


class Pedals:
    """Reads a solo piece's pedal from its file, once. `corpus` is one split of `source`."""

    def __init__(self, source: str, split: str, corpus: Corpus) -> None:
        self.files, self.rows = open_dataset(source)[split].select_columns("midi"), corpus.rows
        self.presses: dict[int, Floats] = {}

    def hold(self, piece: Piece, index: int) -> Piece:
        """Return the corpus's piece of that index with the pedal written into its notes' lengths."""
        if index not in self.presses:
            is_solo = np.ptp(piece.notes.instrument) == 0
            self.presses[index] = _presses(self.files[int(self.rows[index])]["midi"]) if is_solo else np.zeros((2, 0))
        presses = self.presses[index]
        return replace(piece, notes=hold_pedal(piece.notes, *presses)) if presses.size else piece


def _presses(midi: bytes) -> Floats:
    """Return the seconds at which the pedal goes down, and up: (2, presses)."""
    try:
        tracks = symusic.Score.from_midi(midi, "second").tracks
    except RuntimeError, ValueError:
        return np.zeros((2, 0))
    pedals = max((track.pedals for track in tracks), key=len).numpy()
    return np.array([pedals["time"], pedals["time"] + pedals["duration"]], float)[:, np.argsort(pedals["time"])]

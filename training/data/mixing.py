"""Draw pieces from several corpora in set shares."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator

from tokenization.notes import Floats

from .corpora import Corpus, Piece
from .draws import draw_by_weight, draw_evenly
from .sources import Sources


def choose_shares(sources: Sources, shares: Mapping[str, float]) -> dict[str, float]:
    """Return each corpus's share of the examples. One that `shares` does not name gets the average share."""
    average = float(np.mean([*shares.values()] or [1]))
    chosen = {name: share for name in sources if (share := shares.get(name, average)) > 0}
    if not chosen:
        raise ValueError("the recipe gives every corpus a share of 0")
    return {name: share / sum(chosen.values()) for name, share in chosen.items()}


class Mixture:
    """The train splits of corpora. Within one, a piece's weight is the square root of its number of notes.

    `favour` gives a further factor for each piece of a corpus.
    """

    def __init__(
        self, sources: Sources, shares: Mapping[str, float], favour: Callable[[Corpus], Floats | int] = lambda _: 1
    ) -> None:
        self.corpora = [Corpus(sources[name], ["train"]) for name in shares]
        self.corpus_totals = np.cumsum([*shares.values()])
        self.piece_totals = [(np.sqrt(corpus.sizes) * favour(corpus)).cumsum() for corpus in self.corpora]

    def corpus_of(self, index: int) -> int:
        """Return which corpus example `index` comes from. Every batch has the corpora in about their shares."""
        return draw_evenly(self.corpus_totals, index)

    def place_of(self, index: int, rng: Generator) -> tuple[int, int]:
        """Return the corpus for example `index`, and the index of a piece in it."""
        which = self.corpus_of(index)
        return which, draw_by_weight(self.piece_totals[which], rng)

    def draw(self, index: int, rng: Generator) -> Piece:
        """Return the piece for example `index`."""
        which, piece = self.place_of(index, rng)
        return self.corpora[which][piece]

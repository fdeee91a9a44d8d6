"""What some measures need beside the notes: the encoder, the classifier, and the training pieces' melodies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hub_cards.loading import load_pipeline

from ...data.corpora import Corpus
from ...data.sources import Sources, open_dataset
from .alignment import MelodyIndex, top_line
from .passage import Passage

_COPY_THRESHOLD = 0.5  # of the alignment's similarity
_MIN_INTERVALS = 16  # A shorter line is found somewhere by chance.


@dataclass
class Judges:
    """Each judge is loaded when it is first used."""

    sources: Sources
    device: str | None = None

    @cached_property
    def analyse(self) -> Any:
        """The shipped encoder's analysis pipeline."""
        return load_pipeline("encoder", self.device)

    def is_copy(self, passage: Passage) -> bool:
        """Tell whether the top line is close to a passage of a training piece."""
        line = top_line(passage)
        return len(line) >= _MIN_INTERVALS and self._index.nearest(line) > _COPY_THRESHOLD

    def family(self, passage: Passage) -> str:
        """Return the shipped classifier's label for Angioni et al.'s coarse task."""
        return str(self._classify(passage.to_notes(), tasks="family")["family"][0]["label"])

    @cached_property
    def _classify(self) -> Any:
        return load_pipeline("classifier", self.device)

    @cached_property
    def _index(self) -> MelodyIndex:
        corpora = (Corpus(source, ["train"]) for source in self.sources.values() if "train" in open_dataset(source))
        return MelodyIndex(piece.notes for corpus in corpora for piece in corpus)

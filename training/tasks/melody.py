"""The melody task: tell melody, countermelody and accompaniment apart, on the piano and in a band."""

from typing import Any

import numpy as np
from numpy.random import Generator

from modeling_midibert.modeling_midibert import MidiBertForTokenClassification
from modeling_midibert.pipelines.pipeline_melody import PARTS, MidiMelodyPipeline
from tokenization.notes import DRUMS

from ..data import augment
from ..data.draws import draw_evenly
from ..data.sources import Sources, require_source
from ..task import MetricSums, Task
from .melody_arrangements import arrange_band, arrange_piano
from .melody_labels import ALLOWED_PARTS, MELODY, LabelledSong, has_tune, read_lakh, read_pop909


class MelodyTask(Task):
    """Examples are excerpts of `notes` notes.

    `piano_share` of them come from POP909, and `merged_share` of those for one instrument are put on one track.
    """

    labels = PARTS
    model_class = MidiBertForTokenClassification

    def __init__(self, sources: Sources, notes: int = 768, piano_share: float = 0.5, merged_share: float = 0) -> None:
        self.size, self.piano_share, self.merged_share = notes, piano_share, merged_share
        pop909, lakh = require_source(sources, "pop909"), require_source(sources, "lakh")
        self.piano = list(read_pop909(pop909, "train"))
        self.band = [song for song in read_lakh(lakh, "train") if has_tune(song)]
        self.lead_programs = np.array([song.notes.instrument[song.label == MELODY][0] for song in self.band])
        piano = list(read_pop909(pop909, "validation"))
        self.validation = [
            *(("pop909", song.on_one_track()) for song in piano),
            *(("lakh", song[song.notes.instrument != DRUMS]) for song in read_lakh(lakh, "validation")),
            *(("three_classes", song.as_score()) for song in piano if song.beats),
        ]

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Arrange a song at random and cut an excerpt that has some of its tune."""
        if draw_evenly(np.array([self.piano_share, 1]), index) == 0:
            song = arrange_piano(self.piano[rng.integers(len(self.piano))], self.lead_programs, rng)
            passages = int(rng.choice([1, 1, 1, 2]))
        else:
            song = arrange_band(self.band[rng.integers(len(self.band))], self.lead_programs, rng)
            passages = int(rng.integers(2, 6))
        if rng.random() < 0.015:
            song = song[song.label == MELODY]
        size = self.size
        if rng.random() < 0.06:
            size, passages = min(int(rng.integers(8, 300)), size), 1
        for _ in range(8):
            notes, rows = augment.excerpt(song.notes, size, passages, rng)
            if (song.label[rows] == MELODY).any():
                break
        notes = augment.vary(notes, rng, semitones=3, tempo=0.15)
        if rng.random() < 0.2:
            notes = augment.hide_bars(notes)
        if rng.random() < self.merged_share and np.ptp(notes.instrument) == 0:
            notes = augment.merge_tracks(notes)
        tokens = self.tokenizer(notes, return_note_index=True)
        return {"input_ids": tokens["input_ids"], "labels": ALLOWED_PARTS[song.label[rows][tokens["note_index"]]]}

    def measure(self, model: Any, item: tuple[str, LabelledSong]) -> MetricSums:
        """Return melody F1 on a whole piece or, for POP909 on its beats, the accuracy over the three parts."""
        name, song = item
        predicted = MidiMelodyPipeline(model, self.tokenizer, device=model.device).probabilities(song.notes).argmax(-1)
        if name == "three_classes":
            return {name: (float(np.sum(predicted == song.label)), len(predicted))}
        found, true = predicted == MELODY, song.label == MELODY
        return {name: (2 * float(np.sum(found & true)), float(found.sum() + true.sum()))}

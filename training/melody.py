"""The melody task: tell melody, countermelody and accompaniment apart, on the piano and in a band."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from transformers import PreTrainedModel

from modeling_midibert.modeling_midibert import MidiBertForTokenClassification
from modeling_midibert.pipeline_melody import PARTS
from tokenization.notes import DRUMS
from tokenization.tokenization_midibert import MidiBertTokenizer

from . import augment
from .melody_arrangements import arrange_band, arrange_piano
from .melody_labels import MELODY, Song, read_lakh, read_pop909
from .metrics import count_hits, f1

_ALLOWED = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]], dtype=np.int8)  # the labels that each part accepts
_SHORTEST_TUNE = 40  # notes; a lead track with fewer is a cue or a leftover


class MelodyTask:
    """Examples are excerpts of `notes` notes.

    `piano_share` of them come from POP909, and `merged_share` of those for one instrument are put on one track.
    """

    labels: Sequence[str] = PARTS
    model_class: type[PreTrainedModel] = MidiBertForTokenClassification

    def __init__(
        self,
        data: Path,
        tokenizer: MidiBertTokenizer,
        notes: int = 768,
        piano_share: float = 0.5,
        merged_share: float = 0,
    ) -> None:
        self.tokenizer, self.size, self.piano_share, self.merged_share = tokenizer, notes, piano_share, merged_share
        self.piano = list(read_pop909(data / "pop909", "train"))
        self.band = [song for song in read_lakh(data / "lakh", "train") if _has_tune(song)]
        self.lead_programs = np.array([song.notes.instrument[song.part == MELODY][0] for song in self.band])
        piano = read_pop909(data / "pop909", "validation")
        self.validation = {
            "pop909": [replace(song, notes=augment.flatten(augment.merge_tracks(song.notes), 80)) for song in piano],
            "lakh": [song[song.notes.instrument != DRUMS] for song in read_lakh(data / "lakh", "validation")],
        }

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Arrange a song at random and cut an excerpt that has some of its tune."""
        # The golden ratio deals the corpora evenly, so every batch has both.
        if index * 0.618034 % 1 < self.piano_share:
            song = arrange_piano(self.piano[rng.integers(len(self.piano))], self.lead_programs, rng)
            passages = rng.choice([1, 1, 1, 2])
        else:
            song = arrange_band(self.band[rng.integers(len(self.band))], self.lead_programs, rng)
            passages = rng.integers(2, 6)
        if rng.random() < 0.015:
            song = song[song.part == MELODY]
        size = self.size
        if rng.random() < 0.06:
            size, passages = min(int(rng.integers(8, 300)), size), 1
        for _ in range(8):
            notes, rows = augment.excerpt(song.notes, size, passages, rng)
            if (song.part[rows] == MELODY).any():
                break
        notes = augment.stretch(augment.transpose(notes, round(rng.normal(0, 3))), np.exp(rng.normal(0, 0.15)))
        if rng.random() < self.merged_share and np.ptp(notes.instrument) == 0:
            notes = augment.merge_tracks(notes)
        tokens = self.tokenizer(notes, return_note_index=True)
        return {"input_ids": tokens["input_ids"], "labels": _ALLOWED[song.part[rows][tokens["note_index"]]]}

    def validate(self, model: PreTrainedModel) -> dict[str, float]:
        """Return melody F1 over whole pieces of each corpus."""
        scores = {}
        for corpus, songs in self.validation.items():
            counts = []
            for song in songs:
                tokens = self.tokenizer(song.notes, return_tensors="pt", return_note_index=True)
                with torch.no_grad():
                    predicted = model(tokens["input_ids"].to(model.device)).logits[0].argmax(-1).cpu().numpy()
                counts.append(count_hits(predicted == MELODY, song.part[tokens["note_index"][0].numpy()] == MELODY))
            scores[corpus] = float(f1(np.sum(counts, axis=0)))
        return {**scores, "score": float(np.mean(list(scores.values())))}


def _has_tune(song: Song) -> bool:
    return int(np.count_nonzero((song.part == MELODY) & (song.notes.instrument != DRUMS))) >= _SHORTEST_TUNE

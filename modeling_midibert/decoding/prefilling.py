"""Prepare the decoder for writing: the conditioning, the retrievers, and the cache of each prompt's last notes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tokenization.notes import Ints
from tokenization.vocabulary import STEPS_PER_BEAT

from ..generator.conditioning import NO_ENDING, Conditioning
from ..generator.context import (
    COLUMNS,
    FOUR_BEATS,
    INSTRUMENT,
    ONSET,
    PITCH,
    SIXTEENTH,
    SIXTEENTHS_PER_BEAT,
    nearest_sixteenth,
)
from ..generator.controls import CHORD, KEY, NOVELTY, blank_controls, key_id, novelty_ids, set_chords
from ..generator.decoder import Decoder, DecoderCache
from ..generator.given_roll import LOOKAHEAD
from ..generator.retrieval import Retriever
from .chord_planning import PHRASE_BARS, Chords, bar_by_bar, draw_key, draw_progression, with_cadence
from .generation_spec import GenerationSpec

_PREFILLED_NOTES = 640  # Earlier notes reach the network only as matches.
_NOTES_PER_CHORD = 6  # its weight in retrieval, beside the written notes of a beat
_PHRASE_NOVELTIES = (0, 1, 0, 1)  # ids for A A B A: a phrase that comes back is asked to repeat, the others are free
_OPEN_LENGTH = 128 * FOUR_BEATS  # steps that have controls of their own, in a piece with no set end


@dataclass(frozen=True)
class TimedControls:
    """The arguments of `generate` that become `control_ids`."""

    chords: Sequence[tuple[int, str]] = ()
    key: str | None = None
    novelty: float | None = None
    lead: bool = False
    cadence: str | None = None
    progression: Sequence[str] = ()  # a chord for each bar, again and again, in place of `chords`

    def planned(self, rng: np.random.Generator) -> TimedControls:
        """Add the harmony for music from nothing, which left to itself stays on one chord."""
        key = self.key or self.cadence or draw_key(rng)
        return self if self.chords else replace(self, progression=draw_progression(key, rng), cadence=key)

    def guided_from(self, spec: GenerationSpec) -> int:
        """Return the first step at which guidance has anything to strengthen, or NO_ENDING."""
        if self.key is not None or self.novelty is not None or self.progression or spec.given.size:
            return 0
        return chords[0][0] - 2 * FOUR_BEATS if (chords := self._chords(spec, 0)) else NO_ENDING

    def _chords(self, spec: GenerationSpec, last_step: int) -> Chords:
        chords = [*self.chords] or bar_by_bar([*self.progression], spec, last_step)
        if self.cadence is None or spec.last_onset == NO_ENDING or spec.given.size:
            return chords
        return with_cadence(chords, self.cadence, spec)

    def ids(self, spec: GenerationSpec, last_step: int, rng: np.random.Generator) -> Ints:
        """Return one piece's controls up to a step."""
        ids = blank_controls(last_step, self.lead, spec.end if spec.following.size else None)
        set_chords(ids, self._chords(spec, last_step))
        new = ids[nearest_sixteenth(spec.start) :]
        if self.key is not None:
            new[:, KEY] = key_id(self.key)
        position, length = spec.bars.locate(spec.start)
        bars = (position + SIXTEENTH * np.arange(len(new))) // length
        if self.novelty is not None:
            new[:, NOVELTY] = novelty_ids(self.novelty, bars, rng)
        elif self.progression:
            new[:, NOVELTY] = np.take(_PHRASE_NOVELTIES, bars // PHRASE_BARS, mode="wrap")
        return ids


def prefill(
    decoder: Decoder, specs: list[GenerationSpec], control_vectors: Tensor, timed: TimedControls, seed: int
) -> tuple[Conditioning, DecoderCache]:
    """Return the conditioning of a batch, and the cache after its prompts."""
    device, is_extended = decoder.device, decoder.config.extended_inputs
    control_ids, alongside = None, [spec.given for spec in specs]
    if is_extended and (timed != TimedControls() or any(spec.following.size for spec in specs)):
        last_step = max(spec.start + _OPEN_LENGTH if spec.end == NO_ENDING else spec.end for spec in specs)
        rng = np.random.default_rng(seed)
        ids = np.stack([timed.ids(spec, last_step, rng) for spec in specs])
        control_ids = torch.from_numpy(ids).to(device)
        if not any(spec.own_notes.size or spec.given.size for spec in specs):
            alongside = [*map(_chords_as_notes, ids)]
    heard = _left_padded([_heard(spec) if is_extended else spec.given for spec in specs], 1)
    last_onsets = torch.tensor([spec.last_onset for spec in specs], device=device)
    given = heard.to(device) if heard.numel() else None
    conditioning = decoder.conditioning(len(specs), control_vectors, last_onsets, given, control_ids)

    cache = decoder.new_cache(len(specs))
    cache.retrievers = [
        Retriever(spec.prompt, given, spec.following, spec.end) for spec, given in zip(specs, alongside, strict=True)
    ]
    prompts = [spec.prompt[:, -_PREFILLED_NOTES:] for spec in specs]
    if (notes := _left_padded(prompts, 1)).numel():
        lookups = None
        if is_extended:
            chords = [retriever.chords(prompt) for retriever, prompt in zip(cache.retrievers, prompts, strict=True)]
            lookups = _left_padded(chords, 0).to(device)
        decoder.prefill(notes.to(device), lookups, conditioning, cache)
    return conditioning, cache


def _chords_as_notes(control_ids: Ints) -> Ints:
    """Return notes that stand for each beat's chord, so that passages on the same chords match."""
    chords = control_ids[::SIXTEENTHS_PER_BEAT, CHORD]
    beat = np.flatnonzero(chords).repeat(_NOTES_PER_CHORD)
    notes = np.zeros((len(COLUMNS), len(beat)), np.int64)
    notes[[ONSET, PITCH, INSTRUMENT]] = beat * STEPS_PER_BEAT, chords[beat], np.arange(len(beat)) % _NOTES_PER_CHORD
    return notes


def _heard(spec: GenerationSpec) -> Ints:
    """Return the notes of the piano roll: the given ones, and the first that follow."""
    is_near = spec.following[ONSET] < spec.end + LOOKAHEAD * SIXTEENTH + 2 * FOUR_BEATS
    return np.hstack([spec.given, spec.following[:, is_near]])


def _left_padded(arrays: list[np.ndarray], axis: int) -> Tensor:
    """Pad tables at the start of their axis of notes, and stack them before it."""
    length = max(array.shape[axis] for array in arrays)
    padded = [np.pad(array, [(length - array.shape[axis], 0), (0, 0)][:: 1 - 2 * axis]) for array in arrays]
    return torch.from_numpy(np.stack(padded, axis))

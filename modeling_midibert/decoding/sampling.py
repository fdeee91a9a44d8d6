"""The decoding loop: for each note, one pass through the decoder and five sampled fields."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import GenerationConfig

from tokenization.notes import DRUMS, Ints
from tokenization.vocabulary import FIRST_VALUE

from ..generator.candidates import MatchedChords
from ..generator.conditioning import Conditioning
from ..generator.context import (
    COLUMNS,
    DURATION,
    END,
    GAP,
    INSTRUMENT,
    MAX_GAP,
    METRE,
    NOTE_COUNT,
    ONSET,
    PITCH,
    PITCH_CLASS,
    POSITION,
    TEMPO,
    VELOCITY,
    ContextFeatures,
)
from ..generator.decoder import Decoder, DecoderCache
from ..generator.next_note_head import NextNoteHead
from ..generator.retrieval import MATCH_SIZES, Bytes, Retriever
from .constraints import DecodingConstraints
from .generation_spec import Mask


class Sampler:
    """Temperature, top-k and nucleus sampling in NumPy. Each piece of a batch has an independent random stream."""

    def __init__(self, settings: GenerationConfig, seed: int, batch_size: int) -> None:
        self.temperature = 1.0 if settings.temperature is None else settings.temperature
        self.top_p = 1.0 if settings.top_p is None else settings.top_p
        self.top_k = 1 if settings.do_sample is False else settings.top_k or None
        if not (0 < self.temperature < np.inf and 0 < self.top_p <= 1 and (self.top_k or 1) > 0):
            raise ValueError("temperature must be above 0, top_p above 0 and at most 1, and top_k at least 0")
        self.rngs = np.random.default_rng(seed).spawn(batch_size)
        self.rows = np.arange(batch_size)

    def __call__(self, logits: Tensor, masks: Sequence[Mask] | Mask, nucleus: bool = True) -> list[int]:
        """Sample an id for each piece from `logits`, (batch, 1, ids), after applying its mask."""
        scores = np.where(masks, logits.float().numpy(force=True)[:, 0], np.float32(-np.inf))
        order = (-scores).argsort(1)[:, : self.top_k]
        scores = scores[self.rows[:, None], order].astype(np.float64)
        cumulative: NDArray[np.float64] = np.exp((scores - scores[:, :1]) / self.temperature).cumsum(1)
        top_p = self.top_p if nucleus else 1.0
        nucleus_mass = cumulative[self.rows, (cumulative >= top_p * cumulative[:, -1:]).argmax(1)]
        thresholds = nucleus_mass * [rng.random() for rng in self.rngs]
        return order[self.rows, (cumulative > thresholds[:, None]).argmax(1)].tolist()


class Guidance(NamedTuple):
    """Classifier-free guidance (Ho and Salimans, 2022) of the pitches, from a step on.

    Each piece is also decoded without its harmony, novelty and given notes, and the logits move away from those.
    """

    scale: float
    first_step: int


def sample_notes(
    decoder: Decoder,
    head: NextNoteHead,
    pieces: Sequence[DecodingConstraints],
    conditioning: Conditioning,
    cache: DecoderCache,
    sample: Sampler,
    guidance: Guidance,
) -> Iterator[tuple[Ints, Ints]]:
    """Yield the next note of every piece, (columns, batch), and its unclipped gap. A finished piece gets zeros."""
    device, duration_steps = decoder.device, decoder.config.duration_steps
    duration_mask = np.arange(FIRST_VALUE + len(duration_steps)) >= FIRST_VALUE
    velocity_masks = np.stack([piece.spec.velocity_mask for piece in pieces])
    retrievers = list(enumerate(cache.retrievers)) if decoder.config.extended_inputs else []
    previous = cache.notes[..., -1:].numpy(force=True).copy()
    copies = 1  # rows of the batch for each piece
    columns = np.zeros((len(COLUMNS), len(pieces)), np.int64)

    def current_notes() -> Tensor:
        """Return the fields so far: (columns, batch, 1)."""
        return torch.from_numpy(columns.repeat(copies, 1)[..., None]).to(device)

    def look_up(size: int, find: Callable[..., Bytes], *arguments: Ints) -> Tensor | None:
        """Ask each piece's retriever. The arguments are (…, pieces, 1)."""
        lookups = np.zeros((len(pieces), copies, size), np.uint8)
        for row, retriever in retrievers:
            if not pieces[row].done:
                lookups[row] = find(retriever, *[argument[..., row, :] for argument in arguments])
        return torch.from_numpy(lookups.reshape(-1, 1, size)).to(device) if retrievers else None

    while True:
        if copies == 1 and guidance.scale > 1 and any(piece.onset >= guidance.first_step for piece in pieces):
            copies, conditioning = 2, conditioning.with_unguided_copies()
            cache.batch_repeat_interleave(copies)
        history = cache.notes[:, :, None]
        logits = head.gap(cache.last_hidden, history[..., -1], look_up(MATCH_SIZES[0], Retriever.gaps, previous))
        gap_ids = sample(logits[::copies], [piece.gap_mask() for piece in pieces])
        gaps = np.array([piece.accept_gap(gap_id) for piece, gap_id in zip(pieces, gap_ids, strict=True)])
        if all(piece.done for piece in pieces):
            return
        columns[GAP] = FIRST_VALUE + np.minimum(gaps, MAX_GAP)
        for row, piece in enumerate(pieces):
            columns[ONSET, row], columns[NOTE_COUNT, row] = piece.onset, piece.note_count + 1
            columns[POSITION, row], columns[METRE, row], columns[TEMPO, row] = piece.spec.bars.ids(piece.onset)

        if all(len(piece.spec.instruments) == 1 for piece in pieces):
            sampled_ids = [FIRST_VALUE + piece.spec.instruments[0] for piece in pieces]
        else:
            lookup = look_up(MATCH_SIZES[1], Retriever.instruments, previous, columns[ONSET, :, None])
            logits = head.instrument(cache.last_hidden, history, current_notes(), lookup)
            # A resting instrument's return is unlikely at any one note, so a nucleus would keep it out for good.
            sampled_ids = sample(logits[::copies], [piece.instrument_mask() for piece in pieces], nucleus=False)
        columns[INSTRUMENT] = [*map(DecodingConstraints.accept_instrument, pieces, sampled_ids, strict=True)]
        notes = current_notes()
        context = ContextFeatures.from_history(history, notes[ONSET], notes[INSTRUMENT])
        lookup = look_up(MATCH_SIZES[2], Retriever.chords, columns[..., None])
        chords = None if lookup is None else MatchedChords.unpack(lookup, context)
        timed = conditioning.at(notes[ONSET])
        [hidden] = decoder(notes, history, context, chords, conditioning, timed, cache)

        logits = head.pitch(hidden, context, chords, timed)
        if copies > 1:  # Drums keep their groove.
            scales = 1 + (guidance.scale - 1) * (notes[INSTRUMENT, ::2, :, None] != FIRST_VALUE + DRUMS)
            logits = logits[1::2].lerp(logits[::2], scales.to(logits.dtype))
        columns[PITCH] = pitch_ids = sample(logits, [piece.pitch_mask() for piece in pieces])

        notes = current_notes()
        durations, velocities = chords.durations_and_velocities(notes[PITCH]) if chords else (None, None)
        duration_ids = sample(head.duration(hidden, context, notes, durations)[::copies], duration_mask)
        for row, (piece, pitch_id, sampled_id) in enumerate(zip(pieces, pitch_ids, duration_ids, strict=True)):
            columns[DURATION, row] = duration_id = piece.accept_note(pitch_id, sampled_id)
            pitched = piece.instrument != DRUMS
            columns[END, row] = pitched * (piece.onset + duration_steps[duration_id - FIRST_VALUE])
            columns[PITCH_CLASS, row] = pitched * (piece.pitch % 12 + 1)

        logits = head.velocity(hidden, context, current_notes(), velocities)
        columns[VELOCITY] = sample(logits[::copies], velocity_masks)
        cache.append(current_notes(), hidden)
        previous[..., 0] = columns
        for row, retriever in retrievers:
            retriever.add(previous[:, row].copy())
        yield columns * [not piece.done for piece in pieces], gaps

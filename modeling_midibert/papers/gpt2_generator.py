"""Angioni et al.'s GPT-2 behind our generator's `generate`, so that the pipeline and the measures take it too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from tokenization.notes import Ints, Notes
from tokenization.schemes.beat_scheme import MetricalNotes, decode_on_beats, encode_metrical, onset_steps
from tokenization.schemes.melody_chord_scheme import (
    GAP_SECONDS,
    TOKENS_PER_NOTE,
    VALUES,
    decode_melody_chords,
    encode_melody_chords,
    with_programs_of,
)
from tokenization.vocabulary import FIELD_VALUES, FIRST_VALUE, FREE_TEMPO, STEPS_PER_BEAT

from ..decoding.constraints import MAX_NOTES_AT_ONSET
from ..decoding.generation import PLAIN_BAND, Band
from ..decoding.sampling import Sampler

_KINDS, _VALUES = np.divmod(np.arange(VALUES), VALUES // TOKENS_PER_NOTE)  # of each id
_GAP, _TEMPO = 1, list(FIELD_VALUES).index("tempo")
_PIANO = 5  # the first token of a piece from nothing, since the scheme has none for the start
_NO_EFFECT = ("ending", "metre", "stopping_criteria")  # It knows neither endings nor bars, and writes all at once.


class _Abilities(NamedTuple):
    """What callers read of a generator's configuration."""

    genres: Sequence[str] = ()
    extended_inputs: bool = False


@dataclass(frozen=True)
class Gpt2Generator:
    """Continues notes of the `beat` scheme with a language model over `melody-chord` tokens, which count seconds."""

    model: Any
    config = _Abilities()

    def choose_band(self, genre: str | None, seed: int) -> Band:
        """Return the tempo and the metre of a piece from nothing."""
        return PLAIN_BAND

    def generate(
        self,
        input_ids: Tensor | None = None,
        *,
        span: tuple[int, int],
        seed: int,
        bpm: float = PLAIN_BAND["bpm"],
        num_return_sequences: int = 1,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        **others: Any,
    ) -> Tensor:
        """Return `input_ids` followed by the notes of a span of steps."""
        unused = (*_NO_EFFECT, "instruments") if input_ids is None and others.get("instruments") == [0] else _NO_EFFECT
        if any(value is not None for name, value in others.items() if name not in unused):
            raise ValueError("this GPT-2 can only continue or compose, with temperature, top_p and top_k")
        prompts = torch.zeros(1, 0, len(FIELD_VALUES), dtype=torch.long) if input_ids is None else input_ids.cpu()
        prompts = prompts.repeat_interleave(num_return_sequences, 0)
        settings = GenerationConfig(do_sample=True, temperature=temperature, top_p=top_p, top_k=top_k)
        sample = Sampler(settings, seed, 1)
        new = [self._continue(ids[ids[:, 0] >= FIRST_VALUE], span, bpm, sample) for ids in prompts.numpy()]
        return torch.cat([prompts, pad_sequence([*map(torch.from_numpy, new)], batch_first=True)], 1)

    def _continue(self, ids: Ints, span: tuple[int, int], bpm: float, sample: Sampler) -> Ints:
        """Return the new rows, whose gaps count from the last of `ids`."""
        last_step, prompt = int(onset_steps(ids).max(initial=0)), decode_on_beats(ids)
        bpm = (max(ids[-1, _TEMPO] - FIRST_VALUE, 0) or FREE_TEMPO) if len(ids) else bpm
        steps_per_second = STEPS_PER_BEAT * bpm / 60
        first, end = (step - last_step for step in span)
        tokens = self._sample_tokens(encode_melody_chords(prompt)[0].tolist(), end / steps_per_second, sample)
        notes: Notes = with_programs_of(decode_melody_chords(np.fromiter(tokens, np.int64)), prompt)
        notes = notes[(notes.onset * steps_per_second >= first - 0.5) & (notes.onset * steps_per_second < end - 0.5)]
        onset, stop = notes.onset * steps_per_second, notes.end * steps_per_second
        return encode_metrical(MetricalNotes(notes, onset, stop, uses_file_bars=False))[0] if len(notes) else ids[:0]

    def _sample_tokens(self, tokens: list[int], seconds: float, sample: Sampler) -> Iterator[int]:
        """Yield tokens, each of the kind that is due, until so many seconds have passed."""
        half = self.model.config.window // 2 // TOKENS_PER_NOTE * TOKENS_PER_NOTE
        if not tokens:
            tokens = [_PIANO]
            yield _PIANO
        cache, notes_at_onset = None, 0
        for position in count(len(tokens)):
            kind = position % TOKENS_PER_NOTE
            if cache is None or cache.get_seq_length() == 2 * half:  # Positions are learned, so it cannot slide.
                cache, unread = None, tokens[-half - kind :]
            with torch.inference_mode():
                output = self.model(torch.tensor([unread], device=self.model.device), cache=cache, use_cache=True)
            min_value = kind == _GAP and notes_at_onset >= MAX_NOTES_AT_ONSET
            cache, unread = output.cache, sample(output.logits[:, -1:], (kind == _KINDS) & (min_value <= _VALUES))
            tokens += unread
            if kind == _GAP:
                notes_at_onset = 1 if (gap := _VALUES[tokens[-1]]) else notes_at_onset + 1
                if (seconds := seconds - gap * GAP_SECONDS) <= 0:
                    return
            yield tokens[-1]

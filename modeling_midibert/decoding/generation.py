"""`generate` for compound tokens, which the library's own loop does not accept."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypedDict, cast

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, MaxTimeCriteria, StoppingCriteriaList
from transformers.generation import BaseStreamer

from tokenization.instruments import find_instruments
from tokenization.notes import Ints
from tokenization.vocabulary import FIRST_VALUE, PAD

from ..configuration_midibert import MidiBertGeneratorConfig
from ..generator.conditioning import STYLE_NOTES, make_control_vector
from ..generator.context import PITCH, TOKEN_COLUMNS, read_columns
from ..generator.decoder import Decoder
from ..generator.next_note_head import NextNoteHead
from .constraints import DecodingConstraints
from .generation_request import Request
from .generation_spec import BarGrid, GenerationSpec
from .prefilling import TimedControls, prefill
from .sampling import Guidance, Sampler, sample_notes

PROMPT_NOTES = 16_000  # how much of a prompt is read, from its end
DEFAULT_SECONDS, MAX_SECONDS = 30, 3600
_MAX_RETURN_SEQUENCES, _MAX_GUIDANCE = 64, 20
_MIN_BPM, _MAX_BPM = 20, 400
_SETTINGS = (
    "do_sample",
    "temperature",
    "top_p",
    "top_k",
    "guidance_scale",
    "num_return_sequences",
    "max_new_tokens",
    "max_length",
    "max_time",
)
_IGNORED_SETTINGS = ("use_cache", "pad_token_id", "output_attentions", "output_hidden_states", "transformers_version")

Instruments = str | int | Sequence[str | int] | None


class Band(TypedDict):
    """The defaults for a piece with no prompt: an entry of `MidiBertGeneratorConfig.bands`."""

    genre: str | None
    instruments: Sequence[str | int]
    bpm: float
    metre: str


PLAIN_BAND: Band = {"genre": None, "instruments": [0], "bpm": 110, "metre": "4/4"}


class NoteGenerationMixin(GenerationMixin):
    """Continues a prompt, composes from nothing, fills a gap, or adds parts to given ones."""

    config: MidiBertGeneratorConfig
    generation_config: GenerationConfig
    midibert: Decoder
    head: NextNoteHead

    def generate(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *,
        seconds: float | None = None,
        genre: str | None = None,
        instruments: Instruments = None,
        bpm: float | None = None,
        metre: str | tuple[int, int] | None = None,
        melody_ids: Tensor | None = None,
        following_ids: Tensor | None = None,
        span: tuple[int, int] | None = None,
        ending: bool = True,
        chords: Sequence[tuple[int, str]] | None = None,
        key: str | None = None,
        novelty: float | None = None,
        lead: bool = False,
        cadence: str | None = None,
        seed: int | None = None,
        streamer: BaseStreamer | None = None,
        stopping_criteria: Sequence[Callable[..., Tensor]] | None = None,
        **overrides: Any,
    ) -> Tensor:
        """Return `input_ids` followed by new notes, (pieces, notes, fields), with padding after a piece has ended.

        With `seconds`, or a `span` of steps, the music has an `ending`. `max_new_tokens` alone cuts it off.
        `melody_ids` are parts that sound alongside, and `lead` asks for their melody. `following_ids` are the notes
        after the span, which the new ones lead into. All ids count their time from one origin, as do `chords`,
        which are steps with labels in Harte's syntax. `novelty` runs from 0, repeating, to 1, new material.
        With no given parts, `cadence` is the key in which the ending goes from dominant to tonic.
        `overrides` are settings of `GenerationConfig`. Without a `seed`, one is drawn from torch's generator.
        """
        settings = self._merge_settings(generation_config, overrides)
        seed = check_seed(seed)
        timed_controls = TimedControls(chords or (), key, novelty, lead, cadence)
        if timed_controls != TimedControls() and not self.config.extended_inputs:
            raise ValueError("this generator is from before chords, keys, novelty and melodies could be asked for")
        if following_ids is not None and span is None:
            raise ValueError("following_ids need the span that they follow")
        prompts, melodies, following = self._known_ids([input_ids, melody_ids, following_ids], attention_mask)
        has_notes = any(ids.shape[1] for ids in (prompts, melodies, following))
        if has_notes and (bpm is not None or metre is not None):
            raise ValueError("bpm and metre are for composing from nothing: a prompt has its own")
        if self.config.extended_inputs and not has_notes:
            timed_controls = timed_controls.planned(np.random.default_rng(seed))
        max_notes = settings.max_new_tokens
        if max_notes is None and settings.max_length:
            max_notes = max(settings.max_length - prompts.shape[1], 0)
        if seconds is None and max_notes is None and melody_ids is None:
            seconds = DEFAULT_SECONDS

        band = self.choose_band(genre, seed)
        bars = BarGrid.from_tempo(*check_time(band["bpm"] if bpm is None else bpm, metre or band["metre"]))
        requested = None if instruments is None else find_instruments(instruments)
        if requested is None and melody_ids is not None and genre is None and not prompts.shape[1] + following.shape[1]:
            requested = [0]  # a piano
        request = Request(bars, requested, find_instruments(band["instruments"]), span, ending, lead)
        request = request if seconds is None or span else replace(request, seconds=check_seconds(seconds))
        specs = [request.spec(*map(self._columns, ids)) for ids in zip(prompts, melodies, following, strict=True)]
        criteria = StoppingCriteriaList([*(stopping_criteria or ())])
        criteria += [MaxTimeCriteria(settings.max_time)] if settings.max_time else []
        genre = genre if has_notes else band["genre"]
        with torch.inference_mode():
            tokens = self._sample_tokens(specs, prompts, genre, timed_controls, settings, seed)
            repeated_prompts = prompts.repeat_interleave(settings.num_return_sequences, 0)
            sequences = _collect(repeated_prompts, islice(tokens, max_notes), criteria, streamer)
        return sequences.to(self.midibert.device, copy=True)

    def choose_band(self, genre: str | None, seed: int) -> Band:
        """Pick one of the genre's `bands` by the seed. With no genre, those added by fine-tuning take precedence."""
        if genre is not None and genre not in self.config.genres:
            raise ValueError(f"there is no genre {genre!r}; choose from {', '.join(self.config.genres)}")
        bands = [band for band in self.config.bands if band["genre"] == genre]
        if not bands and genre is None:
            bands = self.config.bands
        return cast(Band, {**PLAIN_BAND, "genre": genre} | (bands[seed % len(bands)] if bands else {}))

    def _merge_settings(
        self, generation_config: GenerationConfig | None, overrides: dict[str, Any]
    ) -> GenerationConfig:
        """Apply `generation_config` to the model's defaults, and then `overrides`. Refuse unsupported settings."""
        settings = copy.copy(self.generation_config)
        for name, value in {**(generation_config.to_diff_dict() if generation_config else {}), **overrides}.items():
            is_ignored = name in _IGNORED_SETTINGS or name.startswith("_") or (name, value) == ("num_beams", 1)
            if name not in _SETTINGS and not is_ignored and value not in (None, False):
                raise ValueError(f"generate has no use for {name}; its settings are {', '.join(_SETTINGS)}")
            if name in _SETTINGS and value is not None:
                setattr(settings, name, value)
        if settings.num_return_sequences is None:
            settings.num_return_sequences = 1
        if settings.num_return_sequences not in range(1, _MAX_RETURN_SEQUENCES + 1):
            raise ValueError(f"ask for 1 to {_MAX_RETURN_SEQUENCES} variations")
        if settings.guidance_scale is not None and not 1 <= settings.guidance_scale <= _MAX_GUIDANCE:
            raise ValueError(f"guidance_scale must be from 1 to {_MAX_GUIDANCE}")
        return settings

    def _known_ids(self, batches: list[Tensor | None], attention_mask: Tensor | None) -> list[Tensor]:
        """Return each of some batches on the CPU, with no notes for one that is absent. The mask is the first's."""
        present = [ids for ids in batches if ids is not None]
        if len({len(ids) for ids in present}) > 1:
            raise ValueError("input_ids, melody_ids and following_ids must have the same number of pieces")
        empty = torch.zeros(len(present[0]) if present else 1, 0, len(self.config.field_names), dtype=torch.long)
        mask = 1 if attention_mask is None else attention_mask.cpu()[..., None]
        return [empty if ids is None else ids.cpu() * (mask if ids is present[0] else 1) for ids in batches]

    def _columns(self, ids: Tensor) -> Ints:
        return read_columns(_unpad(ids)[None], self.config)[:, 0].numpy()

    def _sample_tokens(
        self,
        specs: list[GenerationSpec],
        prompts: Tensor,
        genre: str | None,
        timed_controls: TimedControls,
        settings: GenerationConfig,
        seed: int,
    ) -> Iterator[Ints]:
        """Prefill the cache with the prompts, then yield tokens, (pieces, fields), until every piece has ended."""
        config, decoder, repeats = self.config, self.midibert, settings.num_return_sequences
        sampler = Sampler(settings, seed, repeats * len(specs))
        control_vectors = [
            make_control_vector(config, genre, spec.expected_instruments, ids[-STYLE_NOTES:] if len(ids) else None)
            for spec, ids in zip(specs, map(_unpad, prompts), strict=True)
        ]
        conditioning, cache = prefill(decoder, specs, torch.stack(control_vectors), timed_controls, seed)
        cache.batch_repeat_interleave(repeats)
        conditioning = conditioning.batch_repeat_interleave(repeats)

        pieces = [DecodingConstraints(spec, config.duration_steps) for spec in specs for _ in range(repeats)]
        max_wait_id = config.field_sizes[config.field_names.index("wait")] - 1
        guidance = Guidance(settings.guidance_scale or 1.0, min(map(timed_controls.guided_from, specs)))
        for columns, gaps in sample_notes(decoder, self.head, pieces, conditioning, cache, sampler, guidance):
            fields = dict(zip(TOKEN_COLUMNS, columns, strict=False))
            wait, gap = np.divmod(gaps, config.steps_per_second)
            fields |= {"wait": np.minimum(wait + FIRST_VALUE, max_wait_id), "gap": gap + FIRST_VALUE}
            yield (np.array([fields[name] for name in config.field_names]) * (columns[PITCH] != PAD)).T


def check_seed(seed: int | None) -> int:
    """Return the seed, or one drawn from torch's generator."""
    if seed is not None and seed < 0:
        raise ValueError("the seed must be a whole number from 0 up")
    return int(torch.randint(2**31, ())) if seed is None else seed


def check_seconds(seconds: float) -> float:
    """Return a length in seconds, or raise if it is out of range."""
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError(f"the length must be above 0 and at most {MAX_SECONDS:,} seconds")
    return seconds


def check_time(bpm: float, metre: str | Sequence[int]) -> tuple[float, tuple[int, int]]:
    """Validate a tempo and a metre such as "6/8", and return the metre as two numbers."""
    if not _MIN_BPM <= bpm <= _MAX_BPM:
        raise ValueError(f"the tempo must be from {_MIN_BPM} to {_MAX_BPM} quarter notes a minute")
    text = metre if isinstance(metre, str) else "/".join(map(str, metre))
    match = re.fullmatch(r"\s*(\d\d?)\s*/\s*(2|4|8|16)\s*", text)
    if not match or not 0 < int(match[1]) <= min(32, 4 * int(match[2])):
        raise ValueError(f"the metre must be such as 4/4, 3/4 or 6/8, and at most 16 quarter notes long, not {metre}")
    return bpm, (int(match[1]), int(match[2]))


def _unpad(ids: Tensor) -> Tensor:
    return ids[ids[:, 0] != PAD]


def _collect(
    prompts: Tensor, tokens: Iterator[Ints], criteria: StoppingCriteriaList, streamer: BaseStreamer | None
) -> Tensor:
    """Append each step's tokens to the prompts, and pass them to the streamer and the stopping criteria."""
    sequences, length = prompts.numpy(), prompts.shape[1]
    unfinished = np.ones((len(prompts), 1), bool)
    try:
        if streamer is not None:
            streamer.put(prompts)
        for token in tokens:
            if length == sequences.shape[1]:  # Doubling keeps the copying linear.
                sequences = np.pad(sequences, ((0, 0), (0, length + 256), (0, 0)))
            sequences[:, length] = token = token * unfinished
            length += 1
            if streamer is not None:
                streamer.put(torch.from_numpy(token))
            if criteria:
                should_stop = criteria(torch.from_numpy(sequences[:, :length]), None).numpy()
                unfinished &= ~should_stop[:, None] & (token[:, :1] != PAD)
                if not unfinished.any():
                    break
    finally:
        if streamer is not None:
            streamer.end()
    return torch.from_numpy(sequences[:, :length])

"""The generator's representation of notes, and the causal features that it derives from the preceding ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from tokenization.notes import DRUMS, Ints
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ..configuration_midibert import BaseConfig

# Notes are one integer tensor, (columns, batch, notes), with zeros for padding. The columns up to `gap` hold ids.
# `onset` and `end` are in steps, `pitch_class` runs from 1 to 12, and `note_count` numbers the notes from 1.
# A drum has 0 for `end` and `pitch_class`.
TOKEN_COLUMNS = ("pitch", "instrument", "velocity", "duration", "position", "metre", "tempo")  # copied from the tokens
COLUMNS = (*TOKEN_COLUMNS, "gap", "onset", "end", "pitch_class", "note_count")
PITCH, INSTRUMENT, VELOCITY, DURATION, POSITION, METRE, TEMPO, GAP, ONSET, END, PITCH_CLASS, NOTE_COUNT = range(12)

MAX_GAP = 255  # steps. The `gap` column is clipped to this, and `onset` is not.
GAP_IDS, PITCH_IDS, PITCH_CLASS_IDS = FIRST_VALUE + MAX_GAP + 1, FIRST_VALUE + 128, 1 + 12
HISTORY_SIZE = 256  # preceding notes from which features are derived
AGE_BINS = 64
_MAX_AGE = 36 * STEPS_PER_BEAT
_NEVER = -(2**40)  # an onset
SIXTEENTHS_PER_BEAT = 4
SIXTEENTH, FOUR_BEATS = STEPS_PER_BEAT // SIXTEENTHS_PER_BEAT, 4 * STEPS_PER_BEAT  # steps


def cached_tensor[Constant: (Tensor, tuple[Tensor, ...])](make: Callable[..., Constant]) -> Callable[..., Constant]:
    """Memoize constant tensors. They are made outside inference mode, so that training can use them too."""
    return cache(torch.inference_mode(False)(make))


def nearest_sixteenth[Steps: (int, Ints, Tensor)](steps: Steps) -> Steps:
    """Round a time to a number of sixteenths."""
    return (steps + SIXTEENTH // 2) // SIXTEENTH


def bar_length(metre_id: int) -> int:
    """Return the steps of a bar. Music with no metre counts as 4/4."""
    log_denominator, numerator = divmod(metre_id - FIRST_VALUE, 32)
    return (numerator + 1) * FOUR_BEATS >> log_denominator if metre_id >= FIRST_VALUE else FOUR_BEATS


def column_sizes(config: BaseConfig) -> dict[str, int]:
    """Return the vocabulary size of each column that holds ids."""
    field_sizes = dict(zip(config.field_names, config.field_sizes, strict=True))
    return {name: field_sizes[name] for name in TOKEN_COLUMNS} | {"gap": GAP_IDS, "pitch_class": PITCH_CLASS_IDS}


def read_columns(ids: Tensor, config: BaseConfig, preceding: Tensor | None = None) -> Tensor:
    """Convert tokens, (batch, notes, fields), to columns. Onsets and counts continue from the `preceding` columns."""
    fields = dict(zip(config.field_names, ids.unbind(-1), strict=True))
    note_mask = fields["pitch"] != config.pad_token_id
    wait, gap = ((fields[name] - FIRST_VALUE).clamp(min=0) for name in ("wait", "gap"))
    gap = (wait * config.steps_per_second + gap) * note_mask
    onset, note_count = gap.cumsum(1), note_mask.cumsum(1)
    if preceding is not None:
        onset = onset + preceding[ONSET].amax(1, keepdim=True)
        note_count = note_count + preceding[NOTE_COUNT].amax(1, keepdim=True)
    duration_steps = _duration_table(tuple(config.duration_steps), ids.device)
    pitched = (fields["instrument"] != DRUMS + FIRST_VALUE) & (fields["pitch"] >= FIRST_VALUE)
    fields |= {
        "gap": gap.clamp(max=MAX_GAP) + FIRST_VALUE,
        "onset": onset,
        "end": (onset + duration_steps[fields["duration"]]) * pitched,
        "pitch_class": ((fields["pitch"] - FIRST_VALUE) % 12 + 1) * pitched,
        "note_count": note_count,
    }
    return torch.stack([fields[name] for name in COLUMNS]) * note_mask


def history_windows(preceding: Tensor, notes: Tensor) -> Tensor:
    """Return a view of the notes before each of `notes`: (columns, batch, notes, HISTORY_SIZE), the latest last."""
    return torch.cat([preceding, notes[..., :-1]], -1).unfold(-1, HISTORY_SIZE, 1)


def age_bins(steps: Tensor) -> Tensor:
    """Bin a time: zero, then each sixteenth up to two bars of 4/4, then each beat, then long ago or never."""
    return _age_table(steps.device)[steps.clamp(0, _MAX_AGE)]


def ages_by_id(history: Tensor, ids: Tensor, size: int, onset: Tensor) -> Tensor:
    """Return the binned time from the latest note with each id to `onset`: (batch, notes, size).

    `ids`, (batch, notes, HISTORY_SIZE), has an id below `size` for each note of `history`.
    """
    latest = onset.new_full((*onset.shape, size), _NEVER).scatter_reduce_(-1, ids, history[ONSET], "amax")
    return age_bins(onset[..., None] - latest)


@dataclass(frozen=True)
class ContextFeatures:
    """Features of the preceding notes, for a note whose onset and instrument are known."""

    last_note: Tensor  # (columns, batch, notes): the instrument's previous note, or zeros
    pitch_ages: Tensor  # (batch, notes, pitch ids): the binned time since the instrument played each pitch
    chroma: Tensor  # (batch, notes, 24): the sounding pitch classes, then recent onsets with exponential decay
    bass: Tensor  # (batch, notes): the id of the lowest sounding pitch, or PITCH_IDS in silence
    notes_on_sixteenth: Tensor  # (batch, notes): how many the instrument has played on this sixteenth

    @classmethod
    def from_history(cls, history: Tensor, onset: Tensor, instrument: Tensor) -> ContextFeatures:
        """Derive the features from `history_windows`. `onset` and `instrument` are (batch, notes)."""
        pitch, same_instrument = history[PITCH], history[INSTRUMENT] == instrument[..., None]
        note_count, latest = (history[NOTE_COUNT] * same_instrument).max(-1, keepdim=True)
        last_note = (history.gather(-1, latest.expand(len(COLUMNS), -1, -1, -1)) * (note_count > 0))[..., 0]
        now = onset[..., None]
        sounding = history[END] > now
        weights = torch.stack([sounding, ((history[ONSET] - now) / STEPS_PER_BEAT).clamp_(min=-20).exp_()], -2)
        chroma = weights.new_zeros(*onset.shape, 2, PITCH_CLASS_IDS).scatter_add_(
            -1, history[PITCH_CLASS, ..., None, :].expand_as(weights), weights
        )
        bass = pitch.where(sounding, PITCH_IDS).amin(-1)
        pitch_ages = ages_by_id(history, pitch * same_instrument, PITCH_IDS, onset)
        on_sixteenth = (same_instrument & (history[ONSET] >= now - (now + SIXTEENTH // 2) % SIXTEENTH)).sum(-1)
        return cls(last_note, pitch_ages, chroma[..., 1:].tanh().flatten(-2), bass, on_sixteenth)


@cached_tensor
def _duration_table(duration_steps: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor((0,) * FIRST_VALUE + duration_steps, device=device)


@cached_tensor
def _age_table(device: torch.device) -> Tensor:
    steps, sixteenth, two_bars = torch.arange(_MAX_AGE + 1, device=device), SIXTEENTH, 2 * FOUR_BEATS
    by_sixteenth = 1 + (steps + sixteenth // 2) // sixteenth
    by_beat = 2 + two_bars // sixteenth + (steps - two_bars + STEPS_PER_BEAT // 2) // STEPS_PER_BEAT
    table = torch.where(steps < two_bars + sixteenth // 2, by_sixteenth, by_beat)
    table[0], table[-1] = 0, AGE_BINS - 1
    return table

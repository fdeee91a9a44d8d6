"""The `note` scheme: one row of ids per note, in an order that depends on the music alone."""

import numpy as np

from ..notes import Floats, Ints, Notes
from ..vocabulary import DURATION_BIN, DURATIONS, FIELD_VALUES, FIRST_VALUE, STEPS_PER_BEAT, STEPS_PER_SECOND, UNKNOWN

_METRE_IDS = np.full((256, 256), UNKNOWN)  # by numerator and denominator
_METRE_IDS[1:33, 2 ** np.arange(6)] = FIRST_VALUE + np.arange(32)[:, None] + 32 * np.arange(6)
_LONGEST_GAP = FIELD_VALUES["wait"] * STEPS_PER_SECOND - 1
# Sixteenths and eighth-note triplets: a quarter of all positions, so free time puts a quarter of its notes there.
_ON_GRID = np.isin(np.arange(FIELD_VALUES["position"] + 1) % STEPS_PER_BEAT, (0, 6, 8, 12, 16, 18))
_MIN_ON_GRID = 0.45


def encode_notes(notes: Notes) -> tuple[Ints, Ints]:
    """Return the ids, (notes, fields), and the row of `notes` that each row of ids stands for."""
    start = notes.onset.min()
    step = _steps(notes.onset - start)
    duration = DURATION_BIN.take(_steps(notes.end - notes.onset), mode="clip")
    sound = (notes.pitch << 23) | (notes.instrument << 15) | (duration << 7) | notes.velocity
    key = (np.minimum(step, 2**32 - 1) << 30) | sound
    order = np.argsort(key, kind="stable")
    if notes.part.any() and len(tied := np.flatnonzero(np.diff(key[order]) == 0)):  # Unisons go by part, not by track.
        tied = np.union1d(tied, tied + 1)
        order[tied] = order[tied][np.lexsort((notes.part[order[tied]], key[order[tied]]))]

    step, sound = step[order], sound[order]
    gap = np.empty_like(step)
    gap[0], gap[1:] = _steps(np.array(start)), step[1:] - step[:-1]

    ids = np.empty((len(FIELD_VALUES), len(notes)), np.int64)
    ids[:4] = sound >> 23, sound >> 15 & 0xFF, sound & 0x7F, sound >> 7 & 0xFF
    ids[:4] += FIRST_VALUE
    ids[4:6], ids[6:] = gap_ids(gap), UNKNOWN
    if follows_bars(notes):
        for row, column in enumerate(bar_ids(notes), start=6):
            ids[row] = column[order]
    return ids.T, order


def decode_notes(ids: Ints) -> Notes:
    """Turn rows of ids back into notes. Padding is skipped; an unknown field gets a default value."""
    ids = ids[ids[:, 0] >= FIRST_VALUE]
    defaults = {"velocity": 64, "duration": 25, "metre": 2 * 32 + 3, "tempo": 120}
    value = {
        name: np.where(column >= FIRST_VALUE, column - FIRST_VALUE, defaults.get(name, 0))
        for name, column in zip(FIELD_VALUES, ids.T, strict=True)
    }
    onset = np.cumsum(value["wait"] * STEPS_PER_SECOND + value["gap"]) / STEPS_PER_SECOND
    return Notes(
        onset=onset,
        end=onset + DURATIONS[value["duration"]] / STEPS_PER_SECOND,
        pitch=value["pitch"],
        velocity=np.maximum(value["velocity"], 1),
        instrument=value["instrument"],
        track=np.unique(value["instrument"], return_inverse=True)[1],
        part=value["instrument"],
        beat=value["position"] / STEPS_PER_BEAT,
        metre=np.stack([value["metre"] % 32 + 1, 2 ** (value["metre"] // 32)], axis=1),
        tempo=value["tempo"].astype(np.float64),
    )


def round_to_step(steps: Floats) -> Ints:
    """Round to whole steps."""
    # Written music often falls exactly half-way between two steps. Moving the boundary off that point
    # keeps the last digits, which change with a file's resolution, from deciding the step.
    return (steps + 0.537).astype(np.int64)


def _steps(seconds: Floats) -> Ints:
    return round_to_step(seconds * STEPS_PER_SECOND)


def gap_ids(steps: Ints) -> tuple[Ints, Ints]:
    """Return the ids of the fields `wait` and `gap`."""
    wait, gap = np.divmod(np.minimum(steps, _LONGEST_GAP), STEPS_PER_SECOND)
    return wait + FIRST_VALUE, gap + FIRST_VALUE


def follows_bars(notes: Notes) -> bool:
    """Tell whether the notes keep to the file's bar lines."""
    on_grid = _ON_GRID.take(round_to_step(notes.beat * STEPS_PER_BEAT), mode="clip")
    return bool(notes.metre[0, 0] and np.count_nonzero(on_grid) >= _MIN_ON_GRID * len(notes))


def bar_ids(notes: Notes) -> tuple[Ints, Ints, Ints]:
    """Return the ids of position, metre and tempo."""
    positions = FIELD_VALUES["position"]
    position = np.minimum(round_to_step(notes.beat * STEPS_PER_BEAT), positions)
    numerator, denominator = notes.metre.T
    position[position * denominator >= numerator * (4 * STEPS_PER_BEAT)] = 0  # rounded up to the next bar line
    position[position == positions] = UNKNOWN - FIRST_VALUE
    tempo = np.minimum(round_to_step(notes.tempo), FIELD_VALUES["tempo"] - 1)
    return position + FIRST_VALUE, _METRE_IDS.take(numerator * 256 + denominator), tempo + FIRST_VALUE

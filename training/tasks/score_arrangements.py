"""Augmentations that turn a score into the files that users bring: played, for a band, or with wrong bar lines."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from modeling_midibert.analysis.analysis_labels import QUALITIES
from tokenization.notes import DRUMS, Floats, Ints, Notes, end_at_next_onset, find_chords

from ..data import augment

CHORD_PROGRAMS = (0, 1, 4, 5, 6, 11, 16, 19, 21, 24, 25, 26, 27, 46, 48)
_BASS_PROGRAMS = (32, 33, 33, 34, 35, 38, 42, 43)
_LEAD_PROGRAMS = (11, 22, 26, 40, 52, 53, 56, 65, 66, 68, 71, 73, 75, 80)
_GUITARS = (25, 27, 28, 29, 30)
_CHORD_TONES = np.array([[0, *tones.values(), 12][:4] for tones in QUALITIES.values()])  # by quality: semitones
_KICK, _SNARE, _HI_HAT = 36, 38, 42


def drift(notes: Notes, rng: Generator, tempo: float, jitter: float) -> Notes:
    """Play without a click, and forget the bar lines.

    The logarithm of the tempo wanders with a standard deviation of `tempo`, from knots four seconds apart, and each
    note is early or late by one of `jitter` seconds.
    """
    times = np.arange(notes.onset.min() - 1, notes.end.max() + 2, 0.5)
    played = 0.5 * np.cumsum(np.exp(_wander(times, 4.0, tempo, rng)))
    error = rng.normal(0, jitter, len(notes))
    onset, end = (np.interp(seconds, times, played) + error for seconds in (notes.onset, notes.end))
    return augment.hide_bars(replace(notes, onset=onset, end=end))


def _wander(times: Floats, spacing: float, deviation: float, rng: Generator) -> Floats:
    """Return noise that is linear between knots `spacing` seconds apart."""
    knots = np.arange(times.min(), times.max() + spacing, spacing)
    return np.interp(times, knots, rng.normal(0, deviation, len(knots)))


def rubato(notes: Notes, rng: Generator) -> Notes:
    """Play a score as a pianist might, and forget the bar lines.

    The tempo wanders on several time scales and slows into some bar lines. High notes lead, lengths vary, and a score
    with one velocity gets dynamics.
    """
    step, length, height = 0.1, notes.end - notes.onset, notes.pitch - notes.pitch.mean()
    times = np.arange(notes.onset.min() - 2, notes.end.max() + 2, step)
    lines, pauses = times.searchsorted(notes.onset[notes.beat == 0]), np.zeros(len(times))
    pauses[lines] = rng.exponential(0.5, len(lines)).clip(max=1.5) * (rng.random(len(lines)) < 0.2)
    slowness = np.convolve(pauses, np.linspace(0, 1, 12) ** 3)[11:]
    for spacing, deviation in ((8, 0.13), (2, 0.1), (0.5, 0.09), (0.15, 0.08)):
        slowness += _wander(times, spacing, deviation, rng)
    played = step * np.cumsum(np.exp(rng.uniform(0.2, 1.4) * slowness))
    start, stop = (np.interp(seconds, times, played) for seconds in (notes.onset, notes.end))
    onset = start + rng.normal(0, rng.uniform(0.004, 0.018), len(notes)) - rng.uniform(0, 0.0008) * height
    end = onset + (stop - start) * np.exp(rng.normal(rng.uniform(-0.6, 0.1), rng.uniform(0.1, 0.45), len(notes)))
    if rng.random() < 0.2:
        lifts = np.unique(start[notes.beat % rng.choice([1, 2, 8]) == 0])
        lifts = np.append(lifts, end.max())
        end = end_at_next_onset(notes.pitch, onset, np.maximum(end, lifts.take(lifts.searchsorted(end), mode="clip")))
    velocity = notes.velocity
    if np.ptp(velocity) == 0:
        weight = np.log((length + 0.05) / (np.median(length) + 0.05)).clip(-1.5, 1.5)
        level = rng.uniform(50, 80) + _wander(notes.onset, 3, 10, rng) + rng.normal(0, 6, len(notes))
        velocity = (level + rng.uniform(0.2, 0.6) * height + rng.uniform(0, 6) * weight).clip(8, 127).astype(np.int64)
    return augment.hide_bars(replace(notes, onset=onset, end=end, velocity=velocity))


def misplace_bars(notes: Notes, rng: Generator) -> Notes:
    """Move the bar lines, as a pickup at tick 0 does, or draw them in 4/4 whatever the music is in."""
    if not notes.metre.all():
        return notes
    bar = 4 * notes.metre[:, 0] / notes.metre[:, 1]
    if (bar != 4).all() and np.ptp(notes.tempo) == 0 and rng.random() < 0.5:
        quarters = notes.beat[0] + (notes.onset - notes.onset[0]) * notes.tempo / 60
        return replace(notes, beat=quarters % 4, metre=np.full_like(notes.metre, 4))
    unit = 1.0 if bar[0] >= 2 and bar[0] % 1 == 0 and rng.random() < 0.6 else 0.5
    return replace(notes, beat=(notes.beat + unit * rng.integers(1, max(round(bar[0] / unit), 2))) % bar)


def orchestrate(notes: Notes, rng: Generator) -> Notes:
    """Deal a piano piece to a bass, a lead, and one or two instruments for the chords between them."""
    order = np.argsort(notes.onset, kind="stable")
    onset, pitch = notes.onset[order], notes.pitch[order]
    first, top = find_chords(onset, pitch)
    sizes = np.diff(first, append=len(notes))
    lowest, highest = pitch == np.minimum.reduceat(pitch, first).repeat(sizes), pitch == top.repeat(sizes)
    bass = lowest & (pitch <= np.quantile(pitch, rng.uniform(0.1, 0.25)))
    lead = highest & (pitch >= np.quantile(pitch, rng.uniform(0.55, 0.8)))
    short = (notes.end - notes.onset)[order] < rng.uniform(0, 0.6)
    role = np.empty(len(notes), np.int64)
    role[order] = np.select([bass, lead, short], [0, 1, 2], 3)
    programs = np.array([rng.choice(_BASS_PROGRAMS), rng.choice(_LEAD_PROGRAMS), *rng.choice(CHORD_PROGRAMS, 2)])
    notes = replace(notes, instrument=programs[role], track=role)
    return augment.transpose(notes, -12 * (role == 0)) if np.median(pitch[bass]) > 42 else notes


def rhythm_guitar(notes: Notes, chord: Ints, rng: Generator) -> tuple[Notes, Ints]:
    """Return a guitar that plays the notes' chords, which index `CHORDS`, and the row that each of its notes joins.

    It strums them, picks them, or plays power chords or a boogie's fifths and sixths.
    """
    rows = np.flatnonzero((chord >= 0) & (np.abs((notes.beat + 0.05) % rng.choice([0.5, 0.5, 1, 2]) - 0.05) < 0.05))
    rows = rows[np.unique((notes.onset[rows] * 10).round(), return_index=True)[1]]
    (quality, root), eighth = np.divmod(chord[rows], 12), np.rint(notes.beat[rows] * 2).astype(np.int64)
    tones, style = _CHORD_TONES[quality], rng.integers(4)
    if style == 1:
        tones = np.take_along_axis(tones, rng.integers(4, size=8)[eighth % 8, None], 1)
    elif style > 1:
        tones = tones[:, [0, 2]]
        tones[:, 1] += 2 * ((style == 3) & (eighth // 2 % 2 == 1) & (tones[:, 1] == 7))
    lowest = 40 if style > 1 else rng.integers(45, 58)
    pitch = (lowest + (root[:, None] - lowest) % 12 + tones).ravel()
    length = np.diff(notes.onset[rows], append=np.inf).clip(max=2) * rng.uniform(0.4, 1)
    guitar = notes[rows := rows.repeat(tones.shape[1])]
    program, track = np.full(len(rows), rng.choice(_GUITARS)), np.full(len(rows), notes.track.max() + 1)
    end = guitar.onset + length.repeat(tones.shape[1])
    return replace(guitar, end=end, pitch=pitch, instrument=program, track=track), rows


def drum_beat(notes: Notes, rng: Generator) -> Notes:
    """Return a plain backbeat, with hits where the notes of a piece in its bars have an eighth."""
    eighth = notes.beat * 2
    on_grid = np.flatnonzero(np.abs(eighth - eighth.round()) < 0.1)
    hits = notes[on_grid[np.unique((notes.onset[on_grid] * 10).round(), return_index=True)[1]]]
    place = np.rint(hits.beat * 2).astype(np.int64) % 4
    pitch = np.array([_KICK, _HI_HAT, _SNARE, rng.choice([_HI_HAT, _KICK])])[place]
    drums, track = np.full(len(hits), DRUMS), np.full(len(hits), notes.track.max() + 1)
    return replace(hits, end=hits.onset + 0.1, pitch=pitch, instrument=drums, track=track)

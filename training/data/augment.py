"""Data augmentation. Except in `excerpt`, the rows of `Notes` keep their order, so labels stay aligned."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from tokenization.notes import DRUMS, Ints, Notes
from tokenization.schemes.note_scheme import follows_bars
from tokenization.schemes.pulse import find_tatum

from ..beats import Beats, quantise


def transpose(notes: Notes, semitones: int | Ints) -> Notes:
    """Transpose every note but the drums."""
    return replace(notes, pitch=np.clip(notes.pitch + semitones * (notes.instrument != DRUMS), 0, 127))


def stretch(notes: Notes, factor: float) -> Notes:
    """Make the piece `factor` times as long."""
    return replace(notes, onset=notes.onset * factor, end=notes.end * factor, tempo=notes.tempo / factor)


def vary(notes: Notes, rng: Generator, semitones: float, tempo: float) -> Notes:
    """Change key and tempo at random. The arguments are standard deviations, the second of the tempo's logarithm."""
    return stretch(transpose(notes, round(rng.normal(0, semitones))), np.exp(rng.normal(0, tempo)))


def flatten(notes: Notes, velocity: int) -> Notes:
    """Give every note one velocity, as a notation program does."""
    return replace(notes, velocity=np.full(len(notes), velocity))


def rebalance(notes: Notes, rng: Generator) -> Notes:
    """Make each track louder or softer, and its dynamics wider or narrower."""
    tracks = notes.track.max() + 1
    mean = (np.bincount(notes.track, notes.velocity) / np.bincount(notes.track).clip(1))[notes.track]
    level = mean + (notes.velocity.mean() - mean) * rng.random() + rng.normal(0, 6, tracks)[notes.track]
    velocity = level + (notes.velocity - mean) * rng.uniform(0.5, 1.5) + rng.normal(0, rng.uniform(0, 5), len(notes))
    return replace(notes, velocity=velocity.clip(1, 127).astype(np.int64))


def for_general_midi(notes: Notes) -> Notes:
    """Map a sound chip's volumes, 0 to 15, to MIDI velocities, and its noise channel to a drum kit."""
    if notes.velocity.max() > 15:
        return notes
    kit = np.array([36, 38, 42])[np.digitize(notes.pitch, [6, 11])]
    pitch = np.where(notes.instrument == DRUMS, kit, notes.pitch)
    # The chip's bass has no volume, and is always written as 1.
    return replace(notes, pitch=pitch, velocity=np.where(notes.instrument == 38, 100, 30 + 6 * notes.velocity))


def tidy(notes: Notes) -> Notes:
    """Snap onsets that lie close to a sixteenth onto it, if the piece follows its bar lines."""
    if not follows_bars(notes):
        return notes
    miss = np.round(notes.beat * 4) / 4 - notes.beat
    miss[np.abs(miss) > 0.07] = 0
    onset = notes.onset + miss * 60 / notes.tempo
    return replace(notes, onset=onset, end=np.maximum(notes.end, onset), beat=notes.beat + miss)


def hide_bars(notes: Notes) -> Notes:
    """Remove the metre, as in a recording in free time."""
    return replace(notes, metre=np.zeros_like(notes.metre))


def engrave(notes: Notes, beats: Beats, rng: Generator) -> Notes:
    """Quantise a performance to its known beats, as in a score: sixteenths at a steady tempo, mostly legato."""
    written, _ = quantise(notes, beats)
    if rng.random() < 0.7:
        written = legato(written, beats.period * rng.choice([0.55, 1.05, 2.05]))
    return _shorten(written, rng)


def write_down(notes: Notes, rng: Generator) -> Notes:
    """Quantise a performance whose beats are not known, as in a score: a grid of its tatum, and one velocity."""
    order = np.argsort(notes.onset)
    starts_chord = np.diff(notes.onset[order], prepend=-np.inf) > 0.045
    times = notes.onset[order][starts_chord]
    gaps = np.diff(times)
    pulse = find_tatum(gaps)
    counts = np.concatenate([[0], (gaps / pulse).round().clip(1).cumsum()])
    onset = np.empty(len(notes))
    onset[order] = counts[starts_chord.cumsum() - 1]
    end = np.interp(notes.end, [*times, times[-1] + 1000 * pulse], [*counts, counts[-1] + 1000]).round()
    hands = (notes.pitch > np.median(notes.pitch) + rng.normal(0, 3)).astype(np.int64)
    written = replace(notes, onset=onset * pulse, end=np.maximum(end, onset + 1) * pulse, track=hands)
    if rng.random() < 0.8:
        written = legato(written, pulse * rng.choice([1.1, 4.1, 16.1]))
    return hide_bars(flatten(replace(_shorten(written, rng), track=notes.track), int(rng.integers(50, 120))))


def _shorten(notes: Notes, rng: Generator) -> Notes:
    """Scale all durations by one of the gate times that notation programs export with."""
    return replace(notes, end=notes.onset + (notes.end - notes.onset) * rng.choice([1, 1, 0.95, 0.9, 0.8]))


def legato(notes: Notes, longest_rest: float) -> Notes:
    """End each note where the next of its track begins, unless a longer rest or overlap lies between."""
    place = notes.track * (notes.onset.max() + 1e4) + notes.onset
    starts = np.append(np.sort(place), np.inf)
    following = notes.onset + starts[np.searchsorted(starts, place + 0.04)] - place
    return replace(notes, end=np.where(np.abs(following - notes.end) <= longest_rest, following, notes.end))


def perform(notes: Notes, rng: Generator) -> Notes:
    """Humanise a piece: rubato, jitter of onsets and durations, and sometimes the sustain pedal."""
    knots = np.arange(notes.onset.min() - 1, notes.end.max() + 2, 1.0)
    played = np.cumsum(np.exp(rng.normal(0, rng.uniform(0, 0.12), len(knots))))
    onset = np.interp(notes.onset, knots, played) + rng.normal(0, rng.uniform(0.003, 0.02), len(notes))
    end = onset + (notes.end - notes.onset) * np.exp(rng.normal(0, rng.uniform(0.05, 0.3), len(notes)))
    if rng.random() < 0.3:  # A transcription holds each note until the pedal lifts.
        period = rng.uniform(0.7, 2.0)
        end = np.maximum(end, np.ceil((onset + 0.05) / period) * period)
    return hide_bars(replace(notes, onset=onset, end=end))


def merge_parts(notes: Notes) -> Notes:
    """Make each instrument one part, as in a file with no tracks. Where tracks are labels, parts leak them."""
    return replace(notes, part=notes.instrument)


def merge_tracks(notes: Notes) -> Notes:
    """Put all notes on one channel, where overlapping notes of one pitch end in the order of their onsets."""
    end = np.empty_like(notes.end)
    end[np.lexsort((notes.end, notes.onset, notes.pitch))] = notes.end[np.lexsort((notes.end, notes.pitch))]
    return merge_parts(replace(notes, end=end))


def as_one_track(notes: Notes) -> Notes:
    """Return a piano piece as one track with one velocity."""
    return flatten(merge_tracks(notes), 80)


def excerpt(notes: Notes, size: int, passages: int, rng: Generator) -> tuple[Notes, Ints]:
    """Join passages from all over a piece into at most `size` notes. Also return their rows in `notes`."""
    order = np.argsort(notes.onset, kind="stable")
    if len(notes) <= size:
        return notes[order], order
    length = size // passages
    spare = len(notes) - length * passages
    # Drawing from past both ends lets openings and endings be seen as often as the middle.
    skipped = np.sort(rng.integers(-length // 3, spare + length // 3, passages).clip(0, spare))
    rows = order[(skipped[:, None] + np.arange(length * passages).reshape(passages, length)).ravel()]
    return close_gaps(notes[rows], length), rows


def close_gaps(passages: Notes, length: int) -> Notes:
    """Move passages of `length` notes together, so that each begins within half a second of the last onset."""
    jumps = np.zeros(len(passages))
    jumps[length::length] = (np.diff(passages.onset)[length - 1 :: length] - 0.5).clip(0)
    shift = np.cumsum(jumps)
    return replace(passages, onset=passages.onset - shift, end=passages.end - shift)

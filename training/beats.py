"""Beat files, and the true grid that they give to a piece whose own bar lines are wrong or missing."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokenization.notes import Floats, Ints, Notes


@dataclass(frozen=True)
class Beats:
    """When each beat falls, in seconds, and which ones begin a bar. A beat counts as a quarter note."""

    times: Floats
    downbeat: NDArray[np.bool_]

    @property
    def period(self) -> float:
        """The usual length of a beat in seconds."""
        return float(np.median(np.diff(self.times)))

    def count(self, seconds: Floats) -> Floats:
        """Return how many beats after the first each time lies. Past both ends the usual beat goes on."""
        inside = seconds.clip(self.times[0], self.times[-1])
        return np.interp(inside, self.times, np.arange(len(self.times))) + (seconds - inside) / self.period

    def bars(self, count: Floats) -> tuple[Floats, Ints]:
        """Return each count's distance from its bar line, and the metre there."""
        lines = np.flatnonzero(self.downbeat)
        lengths = np.diff(lines) if len(lines) > 1 else np.array([4])
        bar = (lines.searchsorted(count, side="right") - 1).clip(0, len(lengths) - 1)
        return (count - lines[bar]) % lengths[bar], np.stack([lengths[bar].clip(max=255), np.full(len(bar), 4)], 1)


def find_beat_file(midi: Path) -> Path | None:
    """Return the beat file beside a MIDI file, under the name that ASAP or POP909 gives it."""
    names = [f"{midi.stem}_annotations.txt", *["beat_audio.txt"] * (midi.stem == midi.parent.name)]
    return next((path for name in names if os.path.isfile(path := midi.with_name(name))), None)


def read_beats(path: Path) -> Beats:
    """Read lines that begin with a time and end with the beat's number in its bar, or with ASAP's `b` or `db`."""
    rows = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    try:
        times, first = np.unique([float(row[0]) for row in rows], return_index=True)
        marks = [rows[index][1:][-1] for index in first]
        downbeat = np.array([mark.startswith("db") if mark[0].isalpha() else float(mark) == 1 for mark in marks])
    except ValueError, IndexError:
        raise ValueError(f"{path} is not a beat file: each line needs a time and the beat's number") from None
    if len(times) < 2 or not downbeat.any() or not np.isfinite(times).all():
        raise ValueError(f"{path} needs at least two beats, one of them the first of a bar")
    return Beats(times, downbeat)


def put_on_grid(notes: Notes, beats: Beats) -> Notes:
    """Give notes their place in the bar, and leave their times as played."""
    count = beats.count(notes.onset)
    sixteenth, triplet = np.round(count * 4) / 4, np.round(count * 3) / 3
    beat, metre = beats.bars(np.where(3 * np.abs(count - triplet) < np.abs(count - sixteenth), triplet, sixteenth))
    return replace(notes, beat=beat, metre=metre, tempo=np.full(len(notes), 60 / beats.period))


def quantise(notes: Notes, beats: Beats) -> tuple[Notes, NDArray[np.bool_]]:
    """Round to sixteenths at a steady tempo, as Chou et al. do. Also tell which notes they keep.

    A note's length is measured by the beat in which it starts. It is kept if it lies among the beats and has a length.
    """
    early = beats.times[0] - notes.onset
    start = np.where((early > 0) & (early <= 0.1) & (notes.end - notes.onset > 0.2), beats.times[0], notes.onset)
    count = beats.count(start)
    period = np.diff(beats.times).take(beats.times.searchsorted(start) - 1, mode="clip")
    onset, length = ((4 * span).round(6).round() / 4 for span in (count, (notes.end - start) / period))
    beat, metre = beats.bars(onset)
    start = (onset - min(onset.min(), 0)) * beats.period
    end, tempo = start + length.clip(0.25) * beats.period, np.full(len(notes), 60 / beats.period)
    kept = (length > 0) & (count >= 0) & (count <= len(beats.times))
    return replace(notes, onset=start, end=end, beat=beat, metre=metre, tempo=tempo), kept

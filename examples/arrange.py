"""Our arrangements of three public-domain tunes. `python examples/arrange.py` writes the MIDI files beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import symusic

TICKS = 480  # per quarter note
DRUMS = -1
_STEPS = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}


@dataclass(frozen=True)
class Note:
    """A note, timed in quarter notes."""

    start: float
    length: float
    pitch: int
    velocity: int
    part: str
    program: int = 0


@dataclass(frozen=True)
class Arrangement:
    """Notes, with the tempo and metre to write them in."""

    notes: list[Note]
    tempo: float
    metre: tuple[int, int]


def line(text: str, start: float, part: str, velocity: int, program: int = 0) -> list[Note]:
    """Read notes such as `F#4:1.5`, whose length in quarters is 1 unless given. `-` is a rest."""
    notes = []
    for word in text.split():
        name, _, length = word.partition(":")
        if name != "-":
            pitch = 12 * (int(name[-1]) + 1) + _STEPS[name[0]] + name.count("#")
            notes.append(Note(start, float(length or 1), pitch, velocity, part, program))
        start += float(length or 1)
    return notes


def accompany(
    chords: str,
    span: float,
    figure: Sequence[tuple[float, float, str]],
    velocity: int,
    program: int = 0,
    octave: int = 0,
) -> list[Note]:
    """Play a figure on each chord, and hold the last. A figure's rows are start, length and chord degrees."""
    notes = []
    names = chords.split()
    for index, name in enumerate(names):
        root = 41 + 12 * octave + (_STEPS[name[0]] - 5) % 12
        third = 3 if name.endswith("m") else 4
        degrees = {"1": 0, "3": third, "5": 7, "8": 12, "X": 12 + third}
        closing = [(0, span, "".join(sorted({degree for *_, played in figure for degree in played})))]
        for start, length, played in closing if index == len(names) - 1 else figure:
            for degree in played:
                pitch, loudness = root + degrees[degree], velocity + 6 * (start == 0)
                notes.append(Note(index * span + start, length, pitch, loudness, "accompaniment", program))
    return notes


def greensleeves() -> Arrangement:
    """Write a flat piano score in 6/8, as a notation program exports it."""
    opening = "C5 D5:.5 E5:.75 F5:.25 E5:.5 D5 B4:.5 G4:.75 A4:.25 B4:.5 "
    refrain = "G5:1.5 G5:.75 F#5:.25 E5:.5 D5 B4:.5 G4:.75 A4:.25 B4:.5 "
    half_close = "C5 A4:.5 A4:.75 G#4:.25 A4:.5 B4 G#4:.5 "
    close = "C5:.75 B4:.25 A4:.5 G#4:.75 F#4:.25 G#4:.5 A4:3 "
    tune = f"A4:.5 {opening}{half_close}E4 A4:.5 {opening}{close}{refrain}{half_close}E4:1.5 {refrain}{close}"
    chords = "Am Am Am Am G G Am Am E E Am Am G G Am E Am Am C C G G Am Am E E C C G G Am E Am"
    figure = [(0, 0.5, "1"), (0.5, 0.5, "5"), (1, 0.5, "8")]
    notes = line(tune, 2.5, "melody", 80) + accompany(chords, 1.5, figure, 80)
    return Arrangement([replace(note, velocity=80) for note in notes], 84, (6, 8))


def amazing_grace() -> Arrangement:
    """Play a piano waltz with rubato and no beat grid, as a keyboard records it."""
    tune = (
        "D4 G4:2 B4:.5 G4:.5 B4:2 A4 G4:2 E4 D4:2 D4 G4:2 B4:.5 G4:.5 B4:2 A4:.5 B4:.5 D5:4 - "
        "B4 D5:2 B4:.5 G4:.5 B4:2 A4 G4:2 E4 D4:2 D4 G4:2 B4:.5 G4:.5 B4:2 A4 G4:5"
    )
    answer = "F#5:.5 A5:.5 D6:.5 A5:.5 F#5:.5 E5:.5"
    chords = "G G G C G G Em D D G G C G Em D G G"
    figure = [(0, 3, "1"), (1, 0.9, "58"), (2, 0.9, "8X")]
    notes = [replace(note, pitch=note.pitch + 12) for note in line(tune, 2, "melody", 78)]
    notes += [replace(note, pitch=note.pitch + 12) for note in line(answer, 23, "countermelody", 56)]
    notes += accompany(chords, 3, figure, 50)

    rng = np.random.default_rng(7)
    beats = np.arange(53)
    seconds = np.cumsum(0.68 + 0.05 * np.cos(beats * np.pi / 6) + 0.05 * (beats - 45).clip(0))  # breathe, then slow
    played = []
    for note in notes:
        start, end = 2 * np.interp([note.start, note.start + note.length * 0.96], beats, seconds)
        start += rng.normal(0, 0.02)
        played.append(replace(note, start=start, length=end - start, velocity=note.velocity + int(rng.integers(-5, 6))))
    return Arrangement(played, 120, (4, 4))


def ode_to_joy() -> Arrangement:
    """Arrange for a band: flute, clarinet, guitar, strings, bass and drums, on unnamed tracks."""
    phrase = "F#5 F#5 G5 A5 A5 G5 F#5 E5 D5 D5 E5 F#5 "
    close = "E5:1.5 D5:.5 D5:2 "
    middle = "E5 E5 F#5 D5 E5 F#5:.5 G5:.5 F#5 D5 E5 F#5:.5 G5:.5 F#5 E5 D5 E5 A4:2 "
    tune = f"{phrase}F#5:1.5 E5:.5 E5:2 {phrase}{close}{middle}{phrase}{close}"
    introduction = "A4:.5 D5:.5 F#5:.5 E5:.5 D5:1.5 A4:.5 B4:.5 C#5:.5 D5:.5 E5:.5 C#5:.5 B4:.5 A4"
    answer = "A4:.5 B4:.5 C#5:.5 A4:.5"
    chords = "D D G A D D A A D D D A D D A A D D A D A D A D A A Bm A D D A A D D A D"
    notes = line(tune, 8, "melody", 96, program=73)
    notes += line(f"{introduction} -:14 {answer} -:14 F#4:.5 G4:.5 A4:.5 B4:.5", 0, "countermelody", 84, program=71)
    picking = [(0, 1, "1"), (0.5, 1, "5"), (1, 0.5, "8"), (1.5, 0.5, "X")]
    notes += accompany(chords, 2, picking, 66, program=25)
    notes += accompany(chords, 2, [(0, 2, "135")], 46, program=48, octave=1)
    notes += accompany(chords, 2, [(0, 1.4, "1"), (1.5, 0.45, "1")], 84, program=32, octave=-1)
    for half_bar in range(0, 70, 2):
        for start, drum, velocity in ((0, 36, 84), (1, 37, 70), (0, 42, 60), (0.5, 42, 44), (1, 42, 56), (1.5, 42, 44)):
            notes.append(Note(half_bar + start, 0.2, drum, velocity, "accompaniment", DRUMS))
    return Arrangement(notes, 108, (4, 4))


ARRANGEMENTS = {"amazing-grace": amazing_grace, "greensleeves": greensleeves, "ode-to-joy": ode_to_joy}


def to_score(arrangement: Arrangement) -> symusic.Score:
    """Put each instrument on one unnamed track, so that nothing but the music tells the parts apart."""
    score = symusic.Score(TICKS)
    score.tempos.append(symusic.Tempo(0, arrangement.tempo))
    score.time_signatures.append(symusic.TimeSignature(0, *arrangement.metre))
    for program in sorted({note.program for note in arrangement.notes}):
        track = symusic.Track(program=max(program, 0), is_drum=program == DRUMS)
        for note in arrangement.notes:
            if note.program == program:
                start, length = round(note.start * TICKS), round(note.length * TICKS)
                track.notes.append(symusic.Note(start, length, note.pitch, note.velocity))
        score.tracks.append(track)
    return score.sort()


if __name__ == "__main__":
    for title, arrange in ARRANGEMENTS.items():
        to_score(arrange()).dump_midi(Path(__file__).with_name(f"{title}.mid"))

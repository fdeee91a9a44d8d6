"""What a generator is asked to write, what each take is compared with, and which measures apply."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeling_midibert.analysis.analysis_labels import PITCH_CLASSES
from modeling_midibert.decoding.generation import DEFAULT_SECONDS

from . import measures
from .alignment import local_scores, top_line
from .cases import Case, KnownNotes, generate
from .copying import copying_baselines
from .discriminator import MAJOR_SCALES
from .judges import Judges
from .passage import Passage, note_f1
from .songs import Song

REAL = "real"  # among the references: what the piece itself has in those bars
SHORT, MEDIUM, LONG = 4, 8, 32  # bars
_MIN_BAND_SIZE = 3  # pitched instruments
_BASSES = range(32, 40)  # programs
_DIATONIC_TRIADS = ((0, "maj"), (2, "min"), (4, "min"), (5, "maj"), (7, "maj"), (9, "min"))


class Measure(NamedTuple):
    """The wording of a figure, and the name of its metric."""

    text: str
    metric: str = "share"


Figures = dict[Measure, float]


class Scenario:
    """By default, a song is continued from its middle and left open, beside the real bars and the copying rules."""

    bar_count: ClassVar[int]
    batch_size: ClassVar[int] = 10
    with_songs: ClassVar[bool] = True
    from_nothing: ClassVar[bool] = False

    def cases(self, songs: Iterable[Song], count: int) -> list[Case]:
        """Return a case for each of the first `count` songs that suit."""
        suitable = ((song, bars) for song in songs if (bars := self.choose_bars(song)))
        return [Case(song, bars, seed) for seed, (song, bars) in enumerate(islice(suitable, count))]

    def cases_from_nothing(self, genres: Sequence[str], count: int) -> list[Case]:
        """Return cases that go round the genres."""
        genre_cycle = islice(cycle(genres or [None]), count)
        return [Case.from_nothing(self.bar_count, seed, genre) for seed, genre in enumerate(genre_cycle)]

    def choose_bars(self, song: Song) -> range | None:
        """Return the bars to write, or None if the song does not suit."""
        bars = range(middle := song.bar_count // 2, middle + self.bar_count)
        is_long_enough = middle >= MEDIUM and bars.stop <= song.bar_count
        return bars if is_long_enough and len(song.notes.during(bars[:SHORT]).pitched) else None

    def known_notes(self, case: Case) -> KnownNotes:
        """Return what the generator reads of the song."""
        return {"input_ids": case.song.notes.bar < case.bars.start}

    def arguments(self, case: Case) -> dict[str, Any]:
        """Return further arguments of `generate`, for the batch that begins with a case."""
        return {"ending": False}

    def write(self, pipeline: Any, batch: Sequence[Case]) -> list[Passage]:
        """Return the generator's takes."""
        return generate(
            pipeline.generator, batch, [self.known_notes(case) for case in batch], **self.arguments(batch[0])
        )

    def references(self, case: Case) -> dict[str, Passage]:
        """Return the passages to measure beside the take."""
        return copying_baselines(case.prompt, case.bars) | {REAL: case.real}

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Return the figures of a take or of a reference."""
        raise NotImplementedError


class Continue(Scenario):
    """Eight bars from the middle. Half of the takes go on for 32."""

    bar_count = MEDIUM

    def cases(self, songs: Iterable[Song], count: int) -> list[Case]:
        """Lengthen the first cases whose songs go on for long enough."""
        cases = super().cases(songs, count)
        for case in [case for case in cases if case.bars.start + LONG <= case.song.bar_count][: count // 2]:
            cases[case.seed] = replace(case, bars=range(case.bars.start, case.bars.start + LONG))
        return cases

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Compare the first four bars with the real ones, and look for copies, repeats and a lost band."""
        four, eight = case.bars[:SHORT], case.bars[:MEDIUM]
        f1 = note_f1(passage.during(four).pitched, case.real.during(four).pitched)
        return {
            Measure("pitched notes of the next 4 bars", "f1"): f1,
            Measure("takes of 8 bars that copy a training piece"): judges.is_copy(passage.during(eight)),
            **_band_figures(case, passage, eight, "takes of 8 bars"),
            **(_long_figures(case, passage) if len(case.bars) == LONG else {}),
        }


class Opening(Scenario):
    """32 bars after a prompt of only eight, for half as many songs."""

    def cases(self, songs: Iterable[Song], count: int) -> list[Case]:
        """Halve the count."""
        return super().cases(songs, count // 2)

    def choose_bars(self, song: Song) -> range | None:
        """Return the bars after the first eight."""
        return range(MEDIUM, MEDIUM + LONG) if song.bar_count >= MEDIUM + LONG else None

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Look for repeats and a lost band."""
        return _long_figures(case, passage)


class Seed(Scenario):
    """Eight bars after the first eight, by the two automatic measures of Angioni et al."""

    def choose_bars(self, song: Song) -> range | None:
        """Return the bars after the first eight."""
        return range(MEDIUM, 2 * MEDIUM) if song.bar_count >= 2 * MEDIUM else None

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Align the take with the rest of the song, and classify both."""
        rest = case.song.notes.during(range(case.bars.start, case.song.bar_count))
        line, others = (top_line(notes) for notes in (passage, rest))
        similarity = local_scores(line, others[None])[0] / len(line) if len(line) and len(others) else 0.0
        is_alike = len(passage) > 0 and judges.family(passage) == judges.family(case.song.notes.during(range(LONG)))
        return {
            Measure("local alignment with the rest of the song"): similarity,
            Measure("takes that are classified in the song's family"): is_alike,
        }


class AfterEnd(Scenario):
    """A band's whole file, continued by the pipeline with no arguments."""

    batch_size = 1

    def choose_bars(self, song: Song) -> range | None:
        """Return the bars that the default length fills."""
        count = int(DEFAULT_SECONDS / song.notes.seconds(np.array(song.bar_length)))
        suits = song.bar_count >= MEDIUM and count and measures.band_size(song.notes) >= _MIN_BAND_SIZE
        return range(song.bar_count, song.bar_count + count) if suits else None

    def write(self, pipeline: Any, batch: Sequence[Case]) -> list[Passage]:
        """Put the new notes on the song's grid, from the bar line after its last onset."""
        [case] = batch
        [output] = pipeline(case.song.midi, seed=case.seed)
        return [
            Passage.from_records(output["notes"], case.song.bar_length, case.song.notes.bpm).shifted(case.bars.start)
        ]

    def references(self, case: Case) -> dict[str, Passage]:
        """Return the copying rules. There are no real bars."""
        return copying_baselines(case.prompt, case.bars)

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Look for a lost band."""
        return _band_figures(case, passage, case.bars, f"takes of {DEFAULT_SECONDS} seconds")


class Replace(Scenario):
    """Four bars in the middle, written again between what precedes and what follows."""

    bar_count = SHORT

    def known_notes(self, case: Case) -> KnownNotes:
        """Give the notes after the gap too."""
        return {**super().known_notes(case), "following_ids": case.song.notes.bar >= case.bars.stop}

    def references(self, case: Case) -> dict[str, Passage]:
        """Let the best match come from either side of the gap."""
        following = case.song.notes.during(range(case.bars.stop, case.song.bar_count))
        return copying_baselines(case.prompt.joined([following]), case.bars)

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Compare the bars with the real ones."""
        f1 = note_f1(passage.pitched, case.real.pitched)
        return {Measure("pitched notes of 4 bars written again", "f1"): f1}


class AddBass(Scenario):
    """Sixteen bars of bass for a band whose own bass is taken out everywhere."""

    bar_count, batch_size = 2 * MEDIUM, 1

    def choose_bars(self, song: Song) -> range | None:
        """Want a bass and another pitched instrument in most of the half bars."""
        if not (bars := super().choose_bars(song)):
            return None
        parts = (song.notes[rows].during(bars) for rows in (_is_bass(song), ~_is_bass(song)))
        return bars if all((measures.half_bar_basses(part, bars) >= 0).mean() > 0.5 for part in parts) else None

    def known_notes(self, case: Case) -> KnownNotes:
        """Give the rest of the band."""
        return {"melody_ids": ~_is_bass(case.song)}

    def arguments(self, case: Case) -> dict[str, Any]:
        """Ask for the original's program."""
        program = np.bincount(case.song.notes.instrument[_is_bass(case.song)]).argmax()
        return super().arguments(case) | {"instruments": [int(program)]}

    def references(self, case: Case) -> dict[str, Passage]:
        """Return two rules that read the band. There is no bass for the copying rules to copy."""
        band = case.song.notes[~_is_bass(case.song)].during(case.bars).pitched
        drone = replace(band, pitch=np.full(len(band), np.bincount(band.pitch % 12, band.duration).argmax()))
        return {"the band's commonest note": drone, "the band's lowest note": band}

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Compare the bass with the original."""
        original = case.song.notes[_is_bass(case.song)].during(case.bars)
        agreement = measures.bass_agreement(passage, original, case.bars)
        return {Measure("half bars that start on the original's pitch class"): agreement}


class FollowChords(Scenario):
    """Four bars on four random triads of the prompt's scale, which copying cannot follow."""

    bar_count, batch_size, from_nothing = SHORT, 1, True

    def chords(self, case: Case) -> list[str]:
        """Return a chord for each bar, in Harte's syntax."""
        rng, recent = np.random.default_rng(case.seed), case.prompt.pitched.pitch[-256:]
        tonic = (MAJOR_SCALES @ np.bincount(recent % 12, minlength=12)).argmax() if len(recent) else rng.integers(12)
        triads = (_DIATONIC_TRIADS[index] for index in rng.permutation(len(_DIATONIC_TRIADS))[: len(case.bars)])
        return [f"{PITCH_CLASSES[(tonic + degree) % 12]}:{quality}" for degree, quality in triads]

    def arguments(self, case: Case) -> dict[str, Any]:
        """Give the chords."""
        steps = (bar * case.song.bar_length for bar in case.bars)
        return super().arguments(case) | {"chords": list(zip(steps, self.chords(case), strict=True))}

    def references(self, case: Case) -> dict[str, Passage]:
        """Return the copying rules, which show what chance gives."""
        return copying_baselines(case.prompt, case.bars) if case.bars.start else {}

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Let the encoder name the chords of the new notes alone."""
        agreement = measures.chord_agreement(judges.analyse, passage, case.bars, self.chords(case))
        return {Measure("time in which the encoder hears the root and mode asked for"): agreement}


class Compose(Scenario):
    """Sixteen bars from nothing, in each genre in turn, half as many times."""

    bar_count, batch_size, with_songs, from_nothing = 2 * MEDIUM, 1, False, True

    def cases_from_nothing(self, genres: Sequence[str], count: int) -> list[Case]:
        """Halve the count."""
        return super().cases_from_nothing(genres, count // 2)

    def arguments(self, case: Case) -> dict[str, Any]:
        """Let the piece end."""
        return {}

    def references(self, case: Case) -> dict[str, Passage]:
        """Return none."""
        return {}

    def measure(self, case: Case, passage: Passage, judges: Judges) -> Figures:
        """Look for copies and repeats."""
        return {
            Measure("takes of 16 bars that copy a training piece"): judges.is_copy(passage),
            Measure("of 16 bars, those that repeat an earlier bar"): measures.repeated_share(
                case.prompt, passage, case.bars
            ),
        }


SCENARIOS = {
    "continue": Continue(),
    "after-8-bars": Opening(),
    "after-the-end": AfterEnd(),
    "replace": Replace(),
    "add-bass": AddBass(),
    "chords": FollowChords(),
    "compose": Compose(),
    "angioni": Seed(),
}


def _is_bass(song: Song) -> NDArray[np.bool_]:
    return np.isin(song.notes.instrument, _BASSES)


def _band_figures(case: Case, passage: Passage, bars: range, takes: str) -> Figures:
    if measures.band_size(case.prompt) < _MIN_BAND_SIZE:
        return {}
    return {Measure(f"{takes} that lose most of the band"): measures.loses_the_band(case.prompt, passage, bars)}


def _long_figures(case: Case, passage: Passage) -> Figures:
    repeats = measures.repeated_share(case.prompt, passage, case.bars)
    figures = {Measure(f"of {LONG} bars, those that repeat an earlier bar"): repeats}
    return figures | _band_figures(case, passage, case.bars, f"takes of {LONG} bars")

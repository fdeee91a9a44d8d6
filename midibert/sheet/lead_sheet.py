"""Lay out a lead sheet: its measures, with their notes, chords, key signatures and lyrics."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np

from tokenization.editing.measure_map import QUARTER, THIRTY_SECOND, Analysis, Measure, MeasureMap, Metre, Span
from tokenization.harmony.chord_symbols import SINGLE_ACCIDENTALS, Chord, key_signature, parse_chord
from tokenization.midi.reading import Source, read_bytes, read_timed_notes
from tokenization.notes import DRUMS

from ..files.parts import Note, split_parts
from .lyrics import place_lyrics, read_syllables
from .musicxml import Sheet, SheetMeasure, SheetNote, write_musicxml
from .note_values import write_measure
from .rhythm import EIGHTH, WrittenNote, beat_at, quantise, written_beat
from .spelling import Key, choose_clef, choose_octave_signs, spell
from .tune import read_tune

_LONGEST_SILENCE = 16  # measures with no note and no new chord
# How many measures a key must last to get a signature. A neighbouring key is usually left to accidentals.
_DISTANT_KEY, _NEIGHBOURING_KEY = 8, 64


def write_lead_sheet(source: Source, notes: Sequence[Note], analysis: Analysis, title: str = "") -> bytes:
    """Return a lead sheet in MusicXML: the tune, chord symbols, key, metre, tempo, and a karaoke file's lyrics.

    `notes` is the melody pipeline's answer for `source`, whose labels you may correct first.
    """
    if not analysis["beats"] or not analysis["metre"] or not analysis["bpm"]:
        raise ValueError("this piece has no clear pulse, so its rhythms cannot be written down")
    data = read_bytes(source)
    piece, timeline = read_timed_notes(data, name=source)
    file_bars = analysis["file_bars"] and timeline.has_bars
    measures = MeasureMap.from_file(analysis, timeline) if file_bars else MeasureMap.from_beats(analysis)

    tune = read_tune(split_parts(data, notes, only="lead"))
    written, swing = quantise(tune, measures)
    tune = tune[np.array([note.row for note in written])]
    written = [note._replace(row=row) for row, note in enumerate(written)]

    pitched = piece[piece.instrument != DRUMS] if (piece.instrument != DRUMS).any() else piece
    first_sound, last_onset = measures.position(np.array([pitched.onset.min(), pitched.onset.max()])).tolist()
    first = min(written[0].start, _nearest_beat(measures, first_sound))
    chords = _place_chords(analysis["chords"], measures, first, max(last_onset, written[-1].start))
    first = min([written[0].start, *list(chords)[:1]])
    bars = list(_find_measures(measures, first, written, list(chords)))

    keys = _local_keys(analysis, measures, bars)
    signatures = _choose_signatures(keys, analysis["key"])
    shifts = list(map(_enharmonic_shift, keys, signatures, strict=True))
    starts, changes, pitches = [bar.start for bar in bars], list(chords), tune.pitch.tolist()
    for step, chord in chords.items():
        chords[step] = chord and _respell_chord(chord, shifts[bisect_right(starts, step) - 1])

    clef = choose_clef(pitches)
    octaves = choose_octave_signs(written, pitches, clef)
    lyrics = place_lyrics(read_syllables(data, timeline, tune.onset), tune.onset)
    sheet_notes = []
    for (start, _, row), following in zip(written, [*pitches[1:], None], strict=True):
        bar, change = bisect_right(starts, start) - 1, bisect_right(changes, start) - 1
        key = Key(keys[bar].fifths + shifts[bar], keys[bar].minor)
        position = spell(pitches[row], following, key, chords[changes[change]] if change >= 0 else None)
        sheet_notes.append(SheetNote(pitches[row], position, octaves[row], lyrics.get(row)))

    sheet_measures = list(_lay_out(bars, signatures, first, written, chords))
    return write_musicxml(Sheet(title, clef, analysis["bpm"], swing, sheet_notes, sheet_measures))


def _lay_out(
    bars: Sequence[Measure],
    signatures: Sequence[Key],
    first: int,
    notes: Sequence[WrittenNote],
    chords: dict[int, Chord | None],
) -> Iterator[SheetMeasure]:
    """Share the notes and chords out among the measures. Nothing comes before step `first`."""
    changes = list(chords)
    for index, (bar, signature) in enumerate(zip(bars, signatures, strict=True)):
        low = bisect_right(notes, bar.start, key=attrgetter("end"))
        inside = notes[low : bisect_left(notes, bar.end, key=attrgetter("start"))]
        steps = changes[bisect_left(changes, bar.start) : bisect_left(changes, bar.end)]
        measure, pickup = _find_pickup(bar, bars[1].metre, first, inside) if index == 0 < len(bars) - 1 else (bar, 0)
        symbols = write_measure(inside, measure.start, measure.metre, pickup)
        yield SheetMeasure(*measure, signature, symbols, {step - measure.start: chords[step] for step in steps})


def _nearest_beat(measures: MeasureMap, step: float) -> int:
    """Round to a written beat. From halfway, as when a chord is anticipated by an eighth, the later beat is taken."""
    start, length = beat_at(measures, step)
    return start + length * (step - start > 0.42 * length)


def _place_chords(spans: Sequence[Span], measures: MeasureMap, first: int, last: float) -> dict[int, Chord | None]:
    """Return each change of chord by its beat, in order. A chord that covers less than half a beat is left out."""
    spans = sorted(spans, key=itemgetter("start"))
    steps = measures.position(np.array([span["start"] for span in spans], np.float64)).tolist()
    earliest = _nearest_beat(measures, first) if first != beat_at(measures, first)[0] else first
    by_beat = {
        max(_nearest_beat(measures, step), earliest): parse_chord(span["label"])
        for step, span in zip(steps, spans, strict=True)
        if step <= last + EIGHTH
    }
    changes: dict[int, Chord | None] = {}
    current = None
    for (step, chord), following in zip(by_beat.items(), [*list(by_beat)[1:], None], strict=False):
        # "No chord" is worth printing only for a measure or so, and not at the end.
        if chord != current and (chord or (following is not None and following - step >= 3 * QUARTER)):
            changes[step] = current = chord
    return changes


def _find_measures(
    measures: MeasureMap, first: int, notes: Sequence[WrittenNote], chord_steps: Sequence[int]
) -> Iterator[Measure]:
    """Yield the measures up to the last note or chord, with very long silences shortened."""
    spans = sorted([*((note.start, note.end) for note in notes), *((step, step + 1) for step in chord_steps)])
    measure = measures.measure_at(first)
    yield measure
    for start, end in spans:
        silent = 0
        while measure.end < end:
            silent += measure.end <= start
            measure = measures.measure_at(start if silent > _LONGEST_SILENCE and measure.end <= start else measure.end)
            yield measure


def _find_pickup(measure: Measure, following: Metre, first: int, notes: Sequence[WrittenNote]) -> tuple[Measure, int]:
    """Return the first measure, and the step within it at which the sheet starts: 0, unless it is a pickup."""
    metre = measure.metre
    short = metre.steps < following.steps and metre.denominator == following.denominator
    if (short or 2 * metre.steps <= following.steps) and following.steps % EIGHTH == 0:
        measure = Measure(measure.end - following.steps, following)  # A file states a pickup as a short measure.
    beat, start = written_beat(measure.metre), first - measure.start
    in_triplet = any((note.start - measure.start) % THIRTY_SECOND for note in notes if note.start < first + beat)
    start -= start % (EIGHTH if beat % EIGHTH == 0 and not in_triplet else beat)
    return measure, start if 3 * start >= measure.metre.steps else 0


def _local_keys(analysis: Analysis, measures: MeasureMap, bars: Sequence[Measure]) -> list[Key]:
    """Return the key in the middle of each measure."""
    spans = sorted(analysis["keys"], key=itemgetter("start")) if analysis["key"] else []
    keys = [Key(*key_signature(key)) for key in [span["label"] for span in spans] or [analysis["key"] or "C major"]]
    changes = measures.position(np.array([span["start"] for span in spans[1:]], np.float64))
    return [keys[index] for index in changes.searchsorted([(bar.start + bar.end) / 2 for bar in bars])]


def _choose_signatures(keys: Sequence[Key], main_key: str | None) -> list[Key]:
    """Return each measure's key signature, which follows only the keys that last."""
    home = Key(*key_signature(main_key or "C major"))
    runs = [list(run) for _, run in groupby(keys, attrgetter("fifths"))]
    current = runs[0][0] if len(runs[0]) >= _DISTANT_KEY else home
    signatures: list[Key] = []
    for run in runs:
        distance = abs((run[0].fifths - current.fifths + 6) % 12 - 6)
        settled = distance > 1 or run is runs[-1] or run[0].fifths == home.fifths
        needed = _DISTANT_KEY if settled else _NEIGHBOURING_KEY
        if distance and len(run) >= needed // (2 if run is runs[-1] and distance > 1 else 1):
            current = run[0]
        signatures += [current] * len(run)
    return signatures


def _enharmonic_shift(key: Key, signature: Key) -> int:
    """Return the fifths that bring a passing key nearest to the signature: Gb major is F# major under sharps."""
    shift = 12 * round((signature.fifths - key.fifths) / 12)
    return shift if abs(key.fifths + shift) <= 7 else 0


def _respell_chord(chord: Chord, shift: int) -> Chord:
    root, bass = chord.root + shift, chord.bass + shift
    return Chord(root, chord.quality, bass) if root in SINGLE_ACCIDENTALS and bass in SINGLE_ACCIDENTALS else chord

"""Write a laid-out lead sheet through music21, whose own slow layout (`makeNotation`) is not needed."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

from tokenization.editing.measure_map import QUARTER, Metre
from tokenization.harmony.chord_symbols import NO_CHORD, QUALITIES, Chord, letter_and_alteration, note_name

from .extra import import_extra
from .lyrics import Lyric
from .note_values import Symbol
from .rhythm import EIGHTH, SIXTEENTH
from .spelling import Clef, Key

if TYPE_CHECKING:
    from music21.harmony import ChordSymbol
    from music21.note import GeneralNote, Note
    from music21.stream import Measure

_KINDS = {
    "maj": "major",
    "min": "minor",
    "dim": "diminished",
    "aug": "augmented",
    "sus2": "suspended-second",
    "sus4": "suspended-fourth",
    "7": "dominant-seventh",
    "maj7": "major-seventh",
    "min7": "minor-seventh",
    "hdim7": "half-diminished-seventh",
    "dim7": "diminished-seventh",
}
_SWING = {EIGHTH: "Swing", SIXTEENTH: "Swing 16ths"}
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class SheetNote(NamedTuple):
    """A note's MIDI pitch, its position on the line of fifths, its octave sign and its text."""

    pitch: int
    position: int
    octave_sign: int
    lyric: Lyric | None


class SheetMeasure(NamedTuple):
    """A measure that starts at a step, with its chords by the steps since then. None is "no chord"."""

    start: int
    metre: Metre
    key: Key
    symbols: list[Symbol]
    chords: dict[int, Chord | None]


class Sheet(NamedTuple):
    """Everything that is printed. A symbol's note refers to `notes` by its row."""

    title: str
    clef: Clef
    bpm: float  # quarter notes
    swing: int
    notes: list[SheetNote]
    measures: list[SheetMeasure]


def write_musicxml(sheet: Sheet) -> bytes:
    """Return an uncompressed MusicXML file."""
    music21 = import_extra("music21")
    part = music21.stream.Part()
    instrument = music21.instrument.Piano()
    instrument.partName = instrument.partAbbreviation = ""
    instrument.partId, instrument.instrumentId = "P1", "P1-I1"  # or else they are random
    part.insert(0, instrument)

    previous = None
    pickup = sheet.measures[0].symbols[0].start > 0
    for number, measure in enumerate(sheet.measures, start=0 if pickup else 1):
        stream = music21.stream.Measure(number=number)
        if previous is None:
            _add_heading(stream, sheet)
        if previous is None or measure.key != previous.key:
            signature = music21.key.KeySignature(measure.key.fifths)
            stream.coreInsert(0, signature.asKey("minor" if measure.key.minor else "major"))
        if previous is None or measure.metre != previous.metre:
            stream.coreInsert(0, music21.meter.TimeSignature("{}/{}".format(*measure.metre)))
        if previous and measure.key != previous.key:
            part[-1].rightBarline = "double"
        _fill(stream, measure, sheet.notes)
        part.append(stream)
        previous = measure
    stream.rightBarline = "final"

    title = unicodedata.normalize("NFC", _NOT_XML.sub(" ", sheet.title)).strip()  # macOS decomposes file names.
    score = music21.stream.Score([part])
    score.metadata = music21.metadata.Metadata(title=title)
    exporter = music21.musicxml.m21ToXml.ScoreExporter(score, makeNotation=False)
    root = exporter.parse()
    _remove_defaults(root, bool(title))
    _delay_chords(root, sheet)
    _add_octave_signs(root, sheet)
    ElementTree.indent(root)
    return exporter.xmlHeader() + ElementTree.tostring(root, encoding="utf-8") + b"\n"


def _add_heading(stream: Measure, sheet: Sheet) -> None:
    from music21 import clef, duration, expressions, tempo  # noqa: PLC0415
    from music21.stream.enums import ShowNumber  # noqa: PLC0415

    first = sheet.measures[0]
    stream.coreInsert(
        0, clef.clefFromString(f"{sheet.clef.sign}{2 if sheet.clef.sign == 'G' else 4}", sheet.clef.octave)
    )
    beat = 1.5 if first.metre.beat == 3 * EIGHTH else 1.0  # quarter notes
    mark = tempo.MetronomeMark(number=max(round(sheet.bpm / beat), 1), referent=duration.Duration(beat))
    mark.placement = "above"  # type: ignore[assignment]
    stream.coreInsert(0, mark)
    if sheet.swing:
        words = expressions.TextExpression(_SWING[sheet.swing])
        words.placement = "above"
        stream.coreInsert(0, words)
    if first.symbols[0].start:
        stream.paddingLeft = first.symbols[0].start / QUARTER
        stream.showNumber = ShowNumber.NEVER


def _fill(stream: Measure, measure: SheetMeasure, notes: Sequence[SheetNote]) -> None:
    """Add a measure's notes, rests and chords."""
    from music21 import note  # noqa: PLC0415

    first = measure.symbols[0].start
    alterations: dict[tuple[str, int], int | None] = {}  # by letter and printed octave
    in_key = dict(map(letter_and_alteration, range(measure.key.fifths - 1, measure.key.fifths + 6)))
    for symbol in measure.symbols:
        element: GeneralNote
        if symbol.note is None:
            element = note.Rest()
            element.fullMeasure = symbol.value == measure.metre.steps
        else:
            sheet_note = notes[symbol.note.row]
            tied_back = symbol.note.start < measure.start + symbol.start
            element = _make_note(sheet_note, symbol, tied_back, symbol.note.end > measure.start + symbol.end)
            letter, sharps = letter_and_alteration(sheet_note.position)
            line = letter, element.pitch.implicitOctave - sheet_note.octave_sign
            altered = alterations.get(line, in_key[letter]) != sharps
            if altered:  # An accidental that is tied over the bar line is restated on its next note.
                alterations[line] = None if tied_back else sharps
            element.pitch.accidental = sharps
            assert element.pitch.accidental is not None
            element.pitch.accidental.displayStatus = altered and not tied_back
        _set_duration(element, symbol)
        stream.coreInsert(Fraction(symbol.start - first, QUARTER), element)
    for step, chord in measure.chords.items():
        stream.coreInsert(Fraction(_anchor(measure, step) - first, QUARTER), _make_chord_symbol(chord))
    stream.coreElementsChanged()


def _anchor(measure: SheetMeasure, step: int) -> int:
    """Return the start of the note or rest during which a chord changes."""
    return max(symbol.start for symbol in measure.symbols if symbol.start <= step)


def _delay_chords(root: ElementTree.Element, sheet: Sheet) -> None:
    """Give a chord within a note a positive offset from it. Readers misplace the negative ones that music21 writes."""
    divisions = int(root.findtext(".//divisions", ""))
    delays = (step - _anchor(measure, step) for measure in sheet.measures for step in measure.chords)
    for harmony, delay in zip(list(root.iter("harmony")), delays, strict=True):
        if delay:
            ElementTree.SubElement(harmony, "offset").text = str(delay * divisions // QUARTER)


def _make_note(sheet_note: SheetNote, symbol: Symbol, tied_back: bool, tied_on: bool) -> Note:
    from music21 import note, pitch, tie  # noqa: PLC0415

    letter, sharps = letter_and_alteration(sheet_note.position)
    octave = max((sheet_note.pitch - sharps) // 12 - 1, 0)  # MusicXML has no octave below C0.
    element = note.Note(pitch.Pitch(step=letter, octave=octave))  # type: ignore[arg-type]
    if tied_back or tied_on:
        element.tie = tie.Tie("continue" if tied_back and tied_on else "stop" if tied_back else "start")
    for beam in symbol.beams:
        element.beams.append(*(("partial", beam) if beam in ("left", "right") else (beam,)))
    if sheet_note.lyric and not tied_back:
        lyric = note.Lyric(_NOT_XML.sub("", sheet_note.lyric.text), applyRaw=True)
        lyric.syllabic = sheet_note.lyric.syllabic  # type: ignore[assignment]
        element.lyrics.append(lyric)
    return element


def _set_duration(element: GeneralNote, symbol: Symbol) -> None:
    from music21 import duration  # noqa: PLC0415

    element.duration = duration.Duration(symbol.value / QUARTER)
    if symbol.triplet:
        tuplet = duration.Tuplet(3, 2, duration.Duration(len(symbol.triplet) / 2 / QUARTER))
        if symbol.start == symbol.triplet.start:
            tuplet.type = "start"
        elif symbol.end == symbol.triplet.stop:
            tuplet.type = "stop"
        element.duration.appendTuplet(tuplet)


def _make_chord_symbol(chord: Chord | None) -> ChordSymbol:
    from music21 import harmony  # noqa: PLC0415

    if chord is None:
        return harmony.NoChord(kindStr=NO_CHORD)
    root, bass = (name[0] + name[1:].replace("b", "-") for name in map(note_name, (chord.root, chord.bass)))
    return harmony.ChordSymbol(
        root=root, bass=bass, kind=_KINDS[chord.quality], kindStr=QUALITIES[chord.quality].suffix
    )


def _add_octave_signs(root: ElementTree.Element, sheet: Sheet) -> None:
    """Put 8va and the like around their notes. music21's spanners would take time quadratic in the piece's length."""
    printed = [
        (sheet.notes[symbol.note.row].octave_sign, parent, element)
        for measure, parent in zip(sheet.measures, root.iter("measure"), strict=True)
        for symbol, element in zip(measure.symbols, parent.findall("note"), strict=True)
        if symbol.note
    ]
    for octaves, run in groupby(printed, itemgetter(0)):
        if not octaves:
            continue
        notes = list(run)
        ends = (notes[0], "down" if octaves > 0 else "up"), (notes[-1], "stop")
        for after, ((_, parent, element), kind) in enumerate(ends):
            direction = ElementTree.Element("direction", placement="above" if octaves > 0 else "below")
            holder = ElementTree.SubElement(direction, "direction-type")
            ElementTree.SubElement(holder, "octave-shift", type=kind, size=str(7 * abs(octaves) + 1))
            parent.insert(list(parent).index(element) + after, direction)


def _remove_defaults(root: ElementTree.Element, titled: bool) -> None:
    """Remove what music21 fills in: itself as the composer, a title, today's date, and each chord's inversion."""
    unwanted = {"creator", "encoding-date", "supports", "inversion", *([] if titled else ["work", "movement-title"])}
    for parent in list(root.iter()):
        for child in [child for child in parent if child.tag in unwanted]:
            parent.remove(child)

"""Key names, key signatures, and chord symbols from Harte's syntax.

A spelled pitch is a position on the line of fifths: F is -1, C is 0, G is 1, and a sharp adds 7.
"""

import re
from typing import NamedTuple

NO_CHORD = "N.C."


class Quality(NamedTuple):
    """What follows the root in a chord symbol, and the chord's tones in fifths above the root."""

    suffix: str
    tones: tuple[int, ...]


QUALITIES = {
    "maj": Quality("", (0, 4, 1)),
    "min": Quality("m", (0, -3, 1)),
    "dim": Quality("dim", (0, -3, -6)),
    "aug": Quality("aug", (0, 4, 8)),
    "sus2": Quality("sus2", (0, 2, 1)),
    "sus4": Quality("sus4", (0, -1, 1)),
    "7": Quality("7", (0, 4, 1, -2)),
    "maj7": Quality("maj7", (0, 4, 1, 5)),
    "min7": Quality("m7", (0, -3, 1, -2)),
    "hdim7": Quality("m7b5", (0, -3, -6, -2)),
    "dim7": Quality("dim7", (0, -3, -6, -9)),
}

_LETTERS = "FCGDAEB"
_NOTE = r"[A-G](?:#*|b*)"
_HARTE = re.compile(rf"({_NOTE})(?::(\w+))?(?:/(#*|b*)([1-9]|1[0-3]))?")
_KEY = re.compile(rf"({_NOTE}) (major|minor)")
_RELATIVE_MINOR = 3  # fifths above the major tonic
PLAIN_NAMES = range(-6, 11)  # Gb to A#: no double accidental, and no Cb, Fb, E# or B#
SINGLE_ACCIDENTALS = range(-8, 13)  # Fb to B#


class Chord(NamedTuple):
    """A chord whose root and bass are positions on the line of fifths."""

    root: int
    quality: str
    bass: int


def parse_chord(harte: str) -> Chord | None:
    """Read a label such as `D:min7/b3`. Harte's `N` (no chord) and `X` (unknown) give None."""
    if harte in ("N", "X"):
        return None
    match = _HARTE.fullmatch(harte)
    if not match or (match[2] or "maj") not in QUALITIES:
        raise ValueError(f"{harte!r} is not a chord such as D:min7/b3, with one of {', '.join(QUALITIES)}")
    root = note_position(match[1])
    interval = note_position("CDEFGAB"[(int(match[4]) - 1) % 7] + match[3]) if match[4] else 0
    return Chord(respell(root, SINGLE_ACCIDENTALS), match[2] or "maj", respell(root + interval, SINGLE_ACCIDENTALS))


def chord_symbol(harte: str) -> str:
    """Return the symbol that musicians read: `Dm7/F` for `D:min7/b3`, and `N.C.` for no chord."""
    chord = parse_chord(harte)
    if chord is None:
        return NO_CHORD
    bass = f"/{note_name(chord.bass)}" if chord.bass != chord.root else ""
    return note_name(chord.root) + QUALITIES[chord.quality].suffix + bass


def key_name(tonic_pitch_class: int, minor: bool) -> str:
    """Name a key by the spelling with the fewest accidentals, and by flats where both have six."""
    tonic = spell_from(tonic_pitch_class, -6 + _RELATIVE_MINOR * bool(minor))
    return f"{note_name(tonic)} {'minor' if minor else 'major'}"


def key_signature(key: str) -> tuple[int, bool]:
    """Return a key's number of sharps (negative for flats, at most 7 of either), and whether it is minor."""
    match = _KEY.fullmatch(key)
    if not match:
        raise ValueError(f"{key!r} is not a key such as 'F# minor' or 'Db major'")
    minor = match[2] == "minor"
    return respell(note_position(match[1]) - _RELATIVE_MINOR * minor, range(-7, 8)), minor


def spell_pitch_class(pitch_class: int, key: str | None, quality: str = "maj") -> str:
    """Spell a chord's root for a key, or as in C major if there is none.

    A chromatic root is a lowered degree (Ab in C major) unless the chord has a minor third (G#dim, C#m).
    Cb, Fb, E# and B# are used only where the key has them.
    """
    fifths, minor = key_signature(key or "C major")
    tones = QUALITIES[quality].tones
    lowest = fifths - (1 if -6 in tones else 2 if minor else 3 if -3 in tones else 5)
    root = spell_from(pitch_class, lowest)
    in_key = fifths - 1 <= root <= fifths + 5 or (minor and root == fifths + 8)
    return note_name(respell(root, SINGLE_ACCIDENTALS if in_key else PLAIN_NAMES))


def spell_from(pitch_class: int, lowest: int) -> int:
    """Return a pitch class's position among the 12 fifths that begin at `lowest`."""
    return lowest + (7 * int(pitch_class) - lowest) % 12


def letter_and_alteration(position: int) -> tuple[str, int]:
    """Split a position into its letter and its number of sharps, negative for flats."""
    sharps, letter = divmod(position + 1, 7)
    return _LETTERS[letter], sharps


def note_name(position: int) -> str:
    """Name a position, as in `F#` or `Bb`."""
    letter, sharps = letter_and_alteration(position)
    return letter + "#" * sharps + "b" * -sharps


def note_position(name: str) -> int:
    """Return the position of a name such as `F#` or `Bb`."""
    return _LETTERS.index(name[0]) - 1 + 7 * (name.count("#") - name.count("b"))


def respell(position: int, allowed: range) -> int:
    """Return the nearest enharmonic equivalent within a range."""
    while position not in allowed:
        position += 12 if position < allowed.start else -12
    return position

"""The General MIDI instruments: their names, and the notes that each can play."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from .views import DRUMS

# fmt: off
NAMES = (
    "piano", "bright piano", "electric grand", "honky-tonk piano", "electric piano", "electric piano 2", "harpsichord",
    "clavinet", "celesta", "glockenspiel", "music box", "vibraphone", "marimba", "xylophone", "tubular bells",
    "dulcimer", "organ", "percussive organ", "rock organ", "church organ", "reed organ", "accordion", "harmonica",
    "bandoneon", "nylon guitar", "guitar", "jazz guitar", "electric guitar", "muted guitar", "overdriven guitar",
    "distortion guitar", "guitar harmonics", "acoustic bass", "bass", "picked bass", "fretless bass", "slap bass",
    "slap bass 2", "synth bass", "synth bass 2", "violin", "viola", "cello", "double bass", "tremolo strings",
    "pizzicato strings", "harp", "timpani", "strings", "slow strings", "synth strings", "synth strings 2", "choir",
    "voice", "synth voice", "orchestra hit", "trumpet", "trombone", "tuba", "muted trumpet", "horn", "brass",
    "synth brass", "synth brass 2", "soprano sax", "alto sax", "tenor sax", "baritone sax", "oboe", "english horn",
    "bassoon", "clarinet", "piccolo", "flute", "recorder", "pan flute", "bottle", "shakuhachi", "whistle", "ocarina",
    "square lead", "sawtooth lead", "calliope lead", "chiff lead", "charang lead", "voice lead", "fifths lead",
    "bass and lead", "new age pad", "warm pad", "polysynth pad", "choir pad", "bowed pad", "metallic pad", "halo pad",
    "sweep pad", "rain", "soundtrack", "crystal", "atmosphere", "brightness", "goblins", "echoes", "sci-fi", "sitar",
    "banjo", "shamisen", "koto", "kalimba", "bagpipe", "fiddle", "shanai", "tinkle bell", "agogo", "steel drums",
    "woodblock", "taiko", "melodic tom", "synth drum", "reverse cymbal", "fret noise", "breath noise", "seashore",
    "birds", "telephone", "helicopter", "applause", "gunshot", "drums",
)
_ALIASES = {
    "acoustic grand piano": 0, "grand piano": 0, "acoustic guitar": 25, "steel guitar": 25, "electric bass": 33,
    "bass guitar": 33, "contrabass": 43, "string ensemble": 48, "french horn": 60, "sax": 65, "saxophone": 65,
    "square": 80, "synth": 81, "sawtooth": 81, "pad": 89, "drum": DRUMS, "drum kit": DRUMS, "percussion": DRUMS,
}
# Lowest and highest pitch, where they are not the piano's.
_RANGES = dict.fromkeys(range(24, 32), (38, 91)) | dict.fromkeys(range(32, 40), (23, 72)) | {
    40: (55, 100), 41: (48, 88), 42: (36, 81), 43: (28, 67), 52: (40, 84), 53: (40, 84), 56: (54, 86), 57: (40, 77),
    58: (26, 65), 59: (54, 86), 60: (35, 77), 64: (56, 88), 65: (49, 81), 66: (44, 76), 67: (36, 69), 68: (58, 91),
    69: (52, 84), 70: (34, 75), 71: (50, 94), 72: (74, 108), 73: (60, 98), 74: (60, 98), DRUMS: (35, 81),
}
_ONE_AT_A_TIME = {*range(32, 44), *range(56, 61), *range(64, 82)}  # basses, solo strings, winds and the chip leads
# fmt: on
MOST_PITCHED = 15  # A file has 16 channels, and one is the drums'.


def pitch_range(instrument: int) -> tuple[int, int]:
    """Return the lowest and the highest pitch of an instrument."""
    return _RANGES.get(instrument, (21, 108))


def thickest_chord(instrument: int) -> int:
    """Return how many notes an instrument strikes at once, at most."""
    return 1 if instrument in _ONE_AT_A_TIME else 4 if instrument == DRUMS else 6


def notes_per_beat(band: Sequence[int]) -> float:
    """Return how many notes a band usually strikes in a beat. One instrument that can play chords carries them."""
    lines = sum(instrument in _ONE_AT_A_TIME for instrument in band)
    return 1.4 * lines + 2 * (len(band) - lines) + 2.5 * (len(band) > lines + (DRUMS in band))


def find_instruments(wanted: str | int | Sequence[str | int]) -> list[int]:
    """Turn names and General MIDI programs, in a list or between commas, into programs, with `DRUMS` for drums."""
    known = {
        _plain(name): program for name, program in (dict(zip(NAMES, range(DRUMS + 1), strict=True)) | _ALIASES).items()
    }
    known |= {str(program): program for program in range(DRUMS + 1)}
    text = str(wanted) if isinstance(wanted, str | int) else ",".join(map(str, wanted))
    found = set()
    longest_name = re.compile(rf"(?<!\S)({'|'.join(sorted(known, key=len, reverse=True))})(?!\S)")
    for name in filter(None, map(_plain, re.split("[,;+]", text))):
        words = longest_name.findall(name)
        if " ".join(words) != name:
            hint = " or ".join(get_close_matches(name, NAMES, 2)) or "a name such as piano, bass or drums, or 0 to 127"
            raise ValueError(f"there is no instrument {name!r}; try {hint}")
        found |= {known[word] for word in words}
    if not 0 < len(found) <= MOST_PITCHED + (DRUMS in found):
        raise ValueError(f"name from 1 to {MOST_PITCHED} instruments, and the drums if you like")
    return sorted(found)


def _plain(name: str) -> str:
    return " ".join(re.sub(r"(?<=\w)[-_]", " ", name.casefold()).split())

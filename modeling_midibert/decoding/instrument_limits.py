"""What each General MIDI instrument can play: its range and its polyphony."""

from tokenization.notes import DRUMS

# fmt: off
# Lowest and highest pitch, where they are not the piano's.
_RANGES = dict.fromkeys(range(24, 32), (38, 91)) | dict.fromkeys(range(32, 40), (23, 72)) | {
    40: (55, 100), 41: (48, 88), 42: (36, 81), 43: (28, 67), 52: (40, 84), 53: (40, 84), 56: (54, 86), 57: (40, 77),
    58: (26, 65), 59: (54, 86), 60: (35, 77), 64: (56, 88), 65: (49, 81), 66: (44, 76), 67: (36, 69), 68: (58, 91),
    69: (52, 84), 70: (34, 75), 71: (50, 94), 72: (74, 108), 73: (60, 98), 74: (60, 98), DRUMS: (35, 81),
}
_MONOPHONIC = {*range(32, 44), *range(56, 61), *range(64, 82)}  # basses, solo strings, winds and the chip leads
# fmt: on


def pitch_range(instrument: int) -> tuple[int, int]:
    """Return the lowest and the highest pitch of an instrument."""
    return _RANGES.get(instrument, (21, 108))


def max_chord_size(instrument: int) -> int:
    """Return the most notes that an instrument plays at one onset."""
    return 1 if instrument in _MONOPHONIC else 4 if instrument == DRUMS else 6

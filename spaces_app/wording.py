"""Names, counts and times as visitors read them."""

import re

_MAX_NAME_LENGTH, _NAME_ENDING = 80, 24
_DISPLAY_NAMES = {
    "nes": "8-bit game music",
    "pop-piano": "pop piano",
    "rock-and-roll": "rock and roll",
    "rpg": "role-playing",
    "style": "pianist's style",
    "rock-artist": "rock artist",
    "game-genre": "kind of game",
}
_KNOWN_NAMES = re.compile(rf"(?<![\w-])({'|'.join(_DISPLAY_NAMES)})(?![\w-])")
_QUADRANT = re.compile(r"^Q[1-4] ")


def display_name(label: str) -> str:
    """Return a task or a label in plain words."""
    return _DISPLAY_NAMES.get(label) or _QUADRANT.sub("", label)


def plain_words(sentence: str) -> str:
    """Return a pipeline's remark with its tasks and labels in plain words."""
    return _KNOWN_NAMES.sub(lambda found: display_name(found[0]), sentence)


def shorten(name: str) -> str:
    """Cut a long name in the middle, since versions of a piece differ at the end."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{name[: _MAX_NAME_LENGTH - _NAME_ENDING - 1]}…{name[-_NAME_ENDING:]}"


def counted(count: int, noun: str) -> str:
    """Return "1 note" or "2,000 notes"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_time(seconds: float) -> str:
    """Return a time as minutes and seconds."""
    return "{}:{:02}".format(*divmod(round(seconds), 60))

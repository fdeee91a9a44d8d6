"""The names of tasks and labels in plain words. JSON and CSV keep the models' own."""

import re

_DISPLAY_NAMES = {
    "nes": "8-bit game music",
    "game": "game music",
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

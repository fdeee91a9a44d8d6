"""Times as people type them."""

import re

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_MINUTES = rf"{_NUMBER} ?(?::(?=\d)|m|mins?|minutes?) ?"
_TIME = re.compile(rf"(?:{_MINUTES})?(?:{_NUMBER} ?(?:s|secs?|seconds?)?)?", re.IGNORECASE)


def read_time(text: str) -> float:
    """Return the seconds of a time such as 45, 12.5, 1:30, "20 seconds" or "2 min"."""
    if not (found := _TIME.fullmatch(text.strip())) or not found[0]:
        raise ValueError(f"{text} is not a time such as 45, 12.5 or 1:30")
    return 60 * float(found[1] or 0) + float(found[2] or 0)

"""Times as people type them."""

import re


def read_time(text: str) -> float:
    """Return the seconds of a time such as 45, 12.5 or 1:30."""
    if not (found := re.fullmatch(r"(?:(\d+):)?(\d+\.?\d*|\.\d+) ?s?", text.strip())):
        raise ValueError(f"{text} is not a time such as 45, 12.5 or 1:30")
    return 60 * float(found[1] or 0) + float(found[2])

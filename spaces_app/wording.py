"""Names, counts and times as visitors read them."""

_MAX_NAME_LENGTH, _NAME_ENDING = 80, 24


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

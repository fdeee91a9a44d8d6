"""What a visitor or a program asks of the generator: read as people type it, and held to the demo's limits."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from midibert.times import read_time
from modeling_midibert.pipelines.generation_options import GenerationOptions

from .pieces import Piece

MAX_SECONDS, MAX_BARS, MAX_VARIATIONS = 600, 300, 8


def read_settings(given: Mapping[str, Any], piece: Piece | None) -> dict[str, Any]:
    """Return the pipeline's arguments, without those that were left empty."""
    stripped = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
    settings: dict[str, Any] = {
        name: _READERS[name](value) if name in _READERS else value
        for name, value in stripped.items()
        if value not in (None, "", [])
    }
    adds_parts = settings.get("accompany") or settings.get("melody")
    to_the_end = adds_parts and not settings.keys() & {"bars", "replace"}
    whole = max(piece.seconds - settings.get("start", 0), 1) if piece and to_the_end else 1
    charted = len(GenerationOptions(chords=settings.get("chords")).chart("C major"))
    if not 0 < settings.get("bars", 1) <= MAX_BARS or charted > MAX_BARS:
        raise ValueError(f"this page writes from 1 to {MAX_BARS} bars")
    if not 0 < settings.get("seconds", whole) <= MAX_SECONDS:
        raise ValueError(f"the length must be above 0: this page writes up to {MAX_SECONDS} seconds")
    if not 0 < settings.get("variations", 1) <= MAX_VARIATIONS:
        raise ValueError(f"this page writes from 1 to {MAX_VARIATIONS} variations")
    return settings


def read_length(text: str | None) -> dict[str, str | None]:
    """Tell "8 bars" from a time."""
    bars = re.fullmatch(r"(?i)(.*)(bar|measure)s?", (text or "").strip())
    return {"bars": bars[1]} if bars else {"seconds": text}


def read_number(value: Any, name: str, unit: str = "") -> float:
    """Return a number that may have been typed, with or without its unit."""
    try:
        return float(re.sub(rf"(?i){unit}$", "", str(value)).replace(",", "."))
    except ValueError:
        raise ValueError(f"{name} must be a number") from None


def _whole_number(value: Any, name: str) -> int:
    if not (found := re.fullmatch(r"(-?\d{1,30})(\.0*)?", str(value))):
        raise ValueError(f"{name} must be a whole number")
    return int(found[1])


def _seconds(value: Any) -> float:
    return value if isinstance(value, int | float) else read_time(str(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "seconds": _seconds,
    "start": _seconds,
    "bpm": lambda value: read_number(value, "the tempo", "bpm"),
    "bars": lambda value: _whole_number(value, "the number of bars"),
    "chords": lambda value: [*map(str, value)] if isinstance(value, list) else str(value),
    "key": str,
    "genre": str,
    "novelty": lambda value: read_number(value, "the novelty"),
    "temperature": lambda value: read_number(value, "the temperature"),
    "top_p": lambda value: read_number(value, "top-p"),
    "top_k": lambda value: _whole_number(value, "top-k"),
    "seed": lambda value: _whole_number(value, "the seed"),
    "variations": lambda value: _whole_number(value, "the number of variations"),
}

"""MidiBERT's front door. Its imports are lazy, so that `midibert --help` answers at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hub_cards import export_model as export
    from hub_cards import load_pipeline as load
    from tokenization import MidiError

    from .parts import split_parts
    from .piano_roll import draw_piano_roll

__all__ = ["MidiError", "draw_piano_roll", "export", "load", "split_parts"]

_HOMES = {
    "MidiError": ("tokenization", "MidiError"),
    "draw_piano_roll": ("midibert.piano_roll", "draw_piano_roll"),
    "export": ("hub_cards", "export_model"),
    "load": ("hub_cards", "load_pipeline"),
    "split_parts": ("midibert.parts", "split_parts"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'midibert' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(module), attribute)

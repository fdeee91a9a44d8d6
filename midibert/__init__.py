"""MidiBERT's front door. Its imports are lazy, so that `midibert --help` answers at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hub_cards import export_model as export
    from hub_cards import load_pipeline as load
    from hub_cards.importing import import_checkpoint
    from tokenization import MidiError
    from training.building import build_dataset
    from training.own_model import finetune

    from .charts import draw_timeline
    from .duplicates import find_duplicates
    from .library import Library
    from .parts import split_parts
    from .piano_roll import draw_piano_roll
    from .velocities import set_velocities

__all__ = [
    "Library",
    "MidiError",
    "build_dataset",
    "draw_piano_roll",
    "draw_timeline",
    "export",
    "find_duplicates",
    "finetune",
    "import_checkpoint",
    "load",
    "set_velocities",
    "split_parts",
]

_HOMES = {
    "Library": ("midibert.library", "Library"),
    "MidiError": ("tokenization", "MidiError"),
    "build_dataset": ("training.building", "build_dataset"),
    "draw_piano_roll": ("midibert.piano_roll", "draw_piano_roll"),
    "draw_timeline": ("midibert.charts", "draw_timeline"),
    "export": ("hub_cards", "export_model"),
    "find_duplicates": ("midibert.duplicates", "find_duplicates"),
    "finetune": ("training.own_model", "finetune"),
    "import_checkpoint": ("hub_cards.importing", "import_checkpoint"),
    "load": ("hub_cards", "load_pipeline"),
    "set_velocities": ("midibert.velocities", "set_velocities"),
    "split_parts": ("midibert.parts", "split_parts"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'midibert' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(module), attribute)

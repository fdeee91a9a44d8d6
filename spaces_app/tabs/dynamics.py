"""The piece's velocities, before and after."""

from collections.abc import Iterator

import gradio as gr

import midibert
from modeling_midibert import MidiDynamicsPipeline

from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, as_it_is, offer, version

_CAPTION = "Blue is soft and red is loud. Switch between Before and After while it plays."


def add_dynamics_tab(models: Models) -> None:
    """Show both versions in one player."""

    def show(piece: Piece, percent: float, model: str) -> Iterator[View]:
        notes = models.get(MidiDynamicsPipeline, model)(piece.midi, amount=percent / 100)
        played, name = midibert.set_velocities(piece.midi, notes), f"{piece.name}, played"
        offers = {
            "files": [offer("With dynamics", f"{name}.mid", played)],
            "opens": offer("Use it as the piece", name, played),
        }
        versions = [as_it_is(piece, "Before", **offers), version("After", notes, played, **offers)]
        yield {"versions": versions, "chosen": 1, "byVelocity": True, "caption": _CAPTION}

    with gr.Tab("Dynamics", id="dynamics"):
        panel = Panel("dynamics", models)
        amount = gr.Slider(0, 100, 100, step=5, label="Amount, in percent", elem_id="amount")
        panel.follow(show, [amount, models.dropdown(MidiDynamicsPipeline)])

"""A piano part, by hand."""

from collections.abc import Iterator

import gradio as gr

import midibert
from modeling_midibert import MidiHandsPipeline

from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, offer, version

_FOR_A_BAND = "This is made for piano music, such as the examples Greensleeves and Amazing Grace."


def add_hands_tab(models: Models) -> None:
    """Show each hand in a colour, to be muted for practice."""

    def show(piece: Piece, model: str) -> Iterator[View]:
        notes = models.get(MidiHandsPipeline, model)(piece.midi)
        files = [offer("A track for each hand", f"{piece.name} hands.mid", midibert.split_hands(piece.midi, notes))]
        is_band = len(set(midibert.read_notes(piece.midi).instrument.tolist())) > 1
        caption = _FOR_A_BAND if is_band else "Mute one hand to practise it."
        yield {"versions": [version("", notes, piece.midi, files=files)], "caption": caption}

    with gr.Tab("Hands", id="hands"):
        Panel("hands", models).follow(show, [models.dropdown(MidiHandsPipeline)])

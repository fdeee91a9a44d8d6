"""The parts of the piece, in colour."""

from collections.abc import Iterator
from functools import partial

import gradio as gr

import midibert
from modeling_midibert import MidiMelodyPipeline

from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, offer, version


def add_melody_tab(models: Models) -> None:
    """Show the roll at once, and then the downloads."""

    def show(piece: Piece, model: str) -> Iterator[View]:
        pipeline = models.get(MidiMelodyPipeline, model)
        notes = pipeline(piece.midi)
        yield {"versions": [shown := version("", notes, piece.midi)]}

        split = partial(midibert.split_parts, piece.midi, notes, labels=pipeline.labels)
        files, opens = [offer("All parts", f"{piece.name} parts.mid", split())], None
        if "melody" in shown["labels"] and len(shown["labels"]) > 1:
            files.append(offer("Melody", f"{piece.name} melody.mid", melody := split(only="melody")))
            files.append(offer("Backing track", f"{piece.name} backing track.mid", split(without="melody")))
            opens = offer("Use the melody as the piece", f"{piece.name}, melody", melody)
        yield {"versions": [shown | {"files": files, "opens": opens}]}

    with gr.Tab("Melody", id="melody"):
        Panel("melody", models).follow(show, [models.dropdown(MidiMelodyPipeline)])

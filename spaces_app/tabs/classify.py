"""The piece's genre, emotion and style."""

from collections.abc import Iterator

import gradio as gr

from modeling_midibert import MidiClassificationPipeline

from ..cards import classification
from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, as_it_is


def add_classify_tab(models: Models) -> None:
    """Show the answers above the piece itself."""

    def show(piece: Piece, model: str) -> Iterator[View]:
        pipeline = models.get(MidiClassificationPipeline, model)
        labels = {name: task.labels for name, task in pipeline.model.tasks.items()}
        yield {"above": classification(pipeline(piece.midi, timeline=True), labels), "versions": [as_it_is(piece)]}

    with gr.Tab("Classify", id="classify"):
        Panel("classify", models).follow(show, [models.dropdown(MidiClassificationPipeline)])

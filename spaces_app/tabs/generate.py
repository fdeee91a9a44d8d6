"""New music: after the piece, in some of its bars, alongside it, or from nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from modeling_midibert import MidiGenerationPipeline

from ..calls import GENERATION_QUEUE, PRIVATE, Request, server_function
from ..generation_run import GenerationRun
from ..generation_settings import read_settings
from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, as_it_is
from ..takes import finished, preview, prompt_notes, save_rating
from .generate_form import GenerateForm


def add_generate_tab(models: Models, ratings: Path) -> None:
    """Add the controls of `midibert generate`, and a player for the piece and its takes."""

    def write(request: Request, *values: Any) -> Iterator[View]:
        mode, model, arguments = form.read(values)
        piece = None if mode == "compose" else Piece.from_browser(request["piece"])
        run = GenerationRun(model, mode, piece, read_settings(arguments, piece))
        yield {"key": run.key, "writing": True}
        prompt = prompt_notes(run, pipeline := models.get(MidiGenerationPipeline, model))
        for so_far in run.stream(pipeline):
            yield preview(run, prompt, so_far)
        yield finished(run)

    def show_piece(request: Request) -> View:
        return {"versions": [as_it_is(Piece.from_browser(request))]}

    def stop(request: Request) -> None:
        GenerationRun.stop(request["key"])

    def rate(request: Request) -> None:
        save_rating(ratings, request)

    with gr.Tab("Generate", id="generate"):
        form = GenerateForm(models)
        panel = Panel("generate", models, "TakesPanel", [*map(server_function, (show_piece, stop, rate))])

    panel.answer(write, list(form.controls.values()), GENERATION_QUEUE)
    form.button.click(None, js=f"() => {panel.script}.write()", **PRIVATE)
    form.link(panel)

"""New music: after the piece, under it, or from nothing."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from midibert.files.listing import INSTRUMENTS
from modeling_midibert import MidiGenerationPipeline

from ..calls import GENERATION_QUEUE, PRIVATE, Request, server_function
from ..generation_run import GenerationRun
from ..generation_settings import MAX_VARIATIONS, read_settings
from ..models import Models
from ..panel import Panel
from ..pieces import Piece
from ..player import View, as_it_is
from ..takes import finished, preview, prompt_notes, save_rating
from ..wording import display_name

_MODES = {"continue": "Continue the piece", "accompany": "Accompany it", "compose": "Compose from nothing"}
_ONLY_IN = {"start": ("continue", "accompany"), "bpm": ("compose",), "metre": ("compose",)}
_CLEARED_WITH_MODE = ("seconds", "start")  # They mean something else in each.
_METRES = ["4/4", "3/4", "2/4", "2/2", "5/4", "6/8", "7/8", "9/8", "12/8"]


def add_generate_tab(models: Models, ratings: Path) -> None:
    """Add the controls of `midibert generate`, and a player for the piece and its takes."""

    def write(request: Request, *values: Any) -> Iterator[View]:
        chosen = dict(zip(controls, values, strict=True))
        mode, model = chosen.pop("mode"), chosen.pop("model")
        piece = None if mode == "compose" else Piece.from_browser(request["piece"])
        given = {name: value for name, value in chosen.items() if mode in _ONLY_IN.get(name, _MODES)}
        run = GenerationRun(model, mode, piece, read_settings(given | {"accompany": mode == "accompany"}, piece))
        yield {"key": run.key, "writing": True}
        prompt = prompt_notes(run)
        for so_far in run.stream(models.get(MidiGenerationPipeline, model)):
            yield preview(run, prompt, so_far)
        yield finished(run)

    def show_piece(request: Request) -> View:
        return {"versions": [as_it_is(Piece.from_browser(request))]}

    def stop(request: Request) -> None:
        GenerationRun.stop(request["key"])

    def rate(request: Request) -> None:
        save_rating(ratings, request)

    with gr.Tab("Generate", id="generate"):
        with gr.Row(elem_id="modes"):
            choices = [(text, name) for name, text in _MODES.items()]
            mode = gr.Radio(choices, value="continue", container=False, scale=4)
            button = gr.Button("Generate", variant="primary")
        controls = {"mode": mode, **_controls(models)}
        panel = Panel("generate", models, "TakesPanel", [*map(server_function, (show_piece, stop, rate))])

    panel.answer(write, list(controls.values()), GENERATION_QUEUE)
    button.click(None, js=f"() => {panel.script}.write()", **PRIVATE)
    _link_controls(controls, panel)


def _link_controls(controls: dict[str, Component], panel: Panel) -> None:
    """Let the controls follow the mode, and the panel fill them in. All this happens in the browser."""
    mode, cleared = controls["mode"], [controls[name] for name in _CLEARED_WITH_MODE]
    mode.input(None, None, cleared, js=f"() => {json.dumps([''] * len(cleared))}", **PRIVATE)
    visible = f"mode => {json.dumps([*_ONLY_IN.values()])}.map(modes => update({{visible: modes.includes(mode)}}))"
    mode.change(None, mode, [controls[name] for name in _ONLY_IN], js=visible, **PRIVATE)
    fill = f"() => {json.dumps([*controls])}.map(name => {panel.script}.filling[name] ?? update({{}}))"
    filled = panel.component.input(None, None, list(controls.values()), js=fill, **PRIVATE)
    filled.then(None, js=f"() => {panel.script}.filled()", **PRIVATE)


def _controls(models: Models) -> dict[str, Component]:
    """Return the `model`, and the other controls by the names of the pipeline's arguments."""
    offered = models.offered(MidiGenerationPipeline)
    genres = {
        name: [("any", ""), *((display_name(genre), genre) for genre in pipeline.model.config.genres)]
        for name, pipeline in offered.items()
    }
    opening = models.opening(MidiGenerationPipeline)
    defaults = offered[opening].model.generation_config
    textbox, slider = partial(gr.Textbox, max_lines=1, min_width=120), partial(gr.Slider, min_width=220)
    menu = partial(gr.Dropdown, filterable=False, min_width=120)
    with gr.Row(elem_classes="controls"):
        controls = {
            "seconds": textbox(label="Length", placeholder="such as 0:30"),
            "start": textbox(label="From", placeholder="such as 1:05"),
            "bpm": textbox(label="Tempo", placeholder="any, or as 120", visible=False),
            "metre": menu(
                [("any", ""), *_METRES],
                value="",
                label="Metre",
                visible=False,
                allow_custom_value=True,
                filterable=True,
            ),
            # Any model's genre passes here, and the chosen model refuses those of the others.
            "genre": menu(genres[opening], value="", label="Genre", allow_custom_value=True, filterable=True),
            "instruments": gr.Dropdown(
                _instruments(), multiselect=True, label="Instruments, if not the usual", scale=2
            ),
        }
    with gr.Accordion("More settings", open=False, elem_id="more"), gr.Row(elem_classes="controls"):
        controls |= {
            "variations": menu([*range(1, MAX_VARIATIONS + 1)], value=3, label="Variations"),
            "seed": textbox(label="Seed", placeholder="a new one"),
            "model": models.dropdown(MidiGenerationPipeline),
            "temperature": slider(
                0.1, 2, defaults.temperature or 1, step=0.05, label="Temperature", info="Higher is wilder"
            ),
            "top_p": slider(0.05, 1, defaults.top_p or 1, step=0.01, label="Top-p", info="Lower keeps to likely notes"),
            "top_k": slider(0, 128, defaults.top_k or 0, step=1, label="Top-k", info="0 sets no limit"),
        }
    own_genres = f"model => update({{choices: {json.dumps(genres)}[model], value: ''}})"
    controls["model"].change(None, controls["model"], controls["genre"], js=own_genres, **PRIVATE)
    return controls


def _instruments() -> list[str]:
    """List "guitar" before the names that contain it, since Enter takes the first match of what was typed."""
    general = [name for name in INSTRUMENTS if sum(name in other for other in INSTRUMENTS) > 1]
    return list(dict.fromkeys([*sorted(general, key=len), *INSTRUMENTS]))

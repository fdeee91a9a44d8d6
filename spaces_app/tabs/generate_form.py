"""The Generate tab's controls. Only those that apply to the mode and the model are shown, and only those count."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import gradio as gr
from gradio.components import Component

from midibert.files.listing import INSTRUMENTS
from midibert.wording import display_name
from modeling_midibert import MidiGenerationPipeline
from tokenization.harmony.chord_symbols import key_name

from ..calls import PRIVATE
from ..generation_settings import MAX_VARIATIONS, read_length
from ..models import Models
from ..panel import Panel

_MODES = {
    "continue": "Continue the piece",
    "replace": "Rewrite bars",
    "accompany": "Add a part",
    "compose": "Compose from nothing",
}
_ONLY_IN = {
    "length": ("continue", "accompany", "compose"),
    "start": ("continue", "accompany"),
    "replace": ("replace",),
    "part": ("accompany",),
    "ending": ("continue", "compose"),
    "bpm": ("compose",),
    "metre": ("compose",),
}
_EXTENDED = ("chords", "key", "novelty", "part")  # Generators without `extended_inputs` refuse these.
_CLEARED_WITH_MODE = {"length": "", "start": "", "instruments": []}  # They mean something else in each.
# Choices that stand for some of the pipeline's arguments. The first is the default.
_MENUS: dict[str, dict[str, dict[str, bool]]] = {
    "ending": {"closed": {}, "left open": {"ending": False}, "loop": {"loop": True}},
    "part": {"what it lacks": {}, "accompaniment": {"melody": False}, "melody": {"melody": True}},
}
_NOVELTIES = {"the model's choice": "", "as before": "0", "a little new": "0.3", "mostly new": "0.7", "all new": "1"}
_METRES = ["4/4", "3/4", "2/4", "2/2", "5/4", "6/8", "7/8", "9/8", "12/8"]
_KEYS = [key_name(tonic, minor) for minor in (False, True) for tonic in range(12)]
_ANY = ("any", "")


class GenerateForm:
    """`controls` are named after the pipeline's arguments where they stand for one."""

    def __init__(self, models: Models) -> None:
        self.models, self.offered = models, models.offered(MidiGenerationPipeline)
        opening = models.opening(MidiGenerationPipeline)
        with gr.Row(elem_id="modes"):
            mode = gr.Radio([(text, name) for name, text in _MODES.items()], value="continue", container=False, scale=4)
            self.button = gr.Button("Generate", variant="primary")
        self.controls: dict[str, Component] = {"mode": mode}
        with gr.Row(elem_classes="controls"):
            self.controls |= self._main_controls(opening)
        with gr.Accordion("More settings", open=False, elem_id="more"):
            self.controls |= self._further_controls(opening)
        self.optional = [name for name in self.controls if name in _ONLY_IN or name in _EXTENDED]
        for name in self.optional:
            self.controls[name].visible = self._applies(name, "continue", opening)

    def read(self, values: Sequence[Any]) -> tuple[str, str, dict[str, Any]]:
        """Return the mode, the model, and the pipeline's arguments as they were typed."""
        chosen = dict(zip(self.controls, values, strict=True))
        mode, model = chosen.pop("mode"), chosen.pop("model")
        arguments = {name: value for name, value in chosen.items() if self._applies(name, mode, model)}
        arguments |= read_length(arguments.pop("length", None)) | {"accompany": mode == "accompany"}
        for name in _MENUS.keys() & arguments.keys():
            arguments |= _MENUS[name][arguments.pop(name)]
        if mode == "replace" and not (arguments["replace"] or "").strip():
            raise ValueError("drag across the roll to select the bars to rewrite, or type them, such as 9-12")
        return mode, model, arguments

    def link(self, panel: Panel) -> None:
        """Let the controls follow the mode and the model, and the panel fill them in. All this runs in the browser."""
        mode, model, replace = (self.controls[name] for name in ("mode", "model", "replace"))

        def on(events: list[Any], inputs: list[Component], outputs: Any, script: str) -> Any:
            return gr.on(events, None, inputs, [self.controls[name] for name in outputs], js=script, **PRIVATE)

        shown = {
            offered: {chosen: [self._applies(name, chosen, offered) for name in self.optional] for chosen in _MODES}
            for offered in self.offered
        }
        show = f"(mode, model) => ({json.dumps(shown)})[model][mode].map(visible => update({{visible}}))"
        on([mode.change, model.change], [mode, model], self.optional, show)
        on([mode.input], [], _CLEARED_WITH_MODE, f"() => {json.dumps([*_CLEARED_WITH_MODE.values()])}")
        genres = json.dumps({name: self._genres(name) for name in self.offered})
        on([model.change], [model], ["genre"], f"model => update({{choices: {genres}[model], value: ''}})")
        select = f"(mode, bars) => {panel.script}.setBars(mode === 'replace', bars)"
        on([mode.change, replace.change], [mode, replace], [], select)
        fill = f"() => {json.dumps([*self.controls])}.map(name => {panel.script}.filling[name] ?? update({{}}))"
        on([panel.component.input], [], self.controls, fill).then(None, js=f"() => {panel.script}.filled()", **PRIVATE)

    def _applies(self, name: str, mode: str, model: str) -> bool:
        extended = self.offered[model].generator.config.extended_inputs
        return mode in _ONLY_IN.get(name, _MODES) and (extended or name not in _EXTENDED)

    def _genres(self, model: str) -> list[tuple[str, str]]:
        return [_ANY, *sorted((display_name(genre), genre) for genre in self.offered[model].generator.config.genres)]

    def _main_controls(self, model: str) -> dict[str, Component]:
        return {
            "length": _textbox(label="Length", placeholder="0:30, or 8 bars"),
            "start": _textbox(label="From", placeholder="such as 1:05"),
            "replace": _textbox(label="Bars", placeholder="such as 9-12"),
            "bpm": _textbox(label="Tempo", placeholder="any, or as 120"),
            "chords": _textbox(label="Chords", placeholder="any, or C Am F G7"),
            "part": _menu(list(_MENUS["part"]), label="Part"),
            "ending": _menu(list(_MENUS["ending"]), label="Ending"),
            # Any model's genre passes here, and the chosen model refuses those of the others.
            "genre": _typed_menu(self._genres(model), label="Genre"),
            "instruments": gr.Dropdown(_instruments(), multiselect=True, label="Instruments", scale=2, min_width=150),
        }

    def _further_controls(self, model: str) -> dict[str, Component]:
        defaults, slider = self.offered[model].model.generation_config, partial(gr.Slider, min_width=220)
        with gr.Row(elem_classes="controls"):
            controls = {
                "key": _menu([_ANY, *_KEYS], label="Key"),
                "metre": _typed_menu([_ANY, *_METRES], label="Metre"),
                "novelty": _menu(list(_NOVELTIES.items()), label="Novelty"),
                "variations": _menu([*range(1, MAX_VARIATIONS + 1)], value=3, label="Variations"),
                "seed": _textbox(label="Seed", placeholder="a new one"),
                "model": self.models.dropdown(MidiGenerationPipeline),
            }
        with gr.Row(elem_classes="controls"):
            return controls | {
                "temperature": slider(
                    0.1, 2, defaults.temperature or 1, step=0.05, label="Temperature", info="Higher is wilder"
                ),
                "top_p": slider(
                    0.05, 1, defaults.top_p or 1, step=0.01, label="Top-p", info="Lower keeps to likely notes"
                ),
                "top_k": slider(0, 128, defaults.top_k or 0, step=1, label="Top-k", info="0 sets no limit"),
            }


_textbox = partial(gr.Textbox, max_lines=1, min_width=140)
_menu = partial(gr.Dropdown, filterable=False, min_width=140)
_typed_menu = partial(gr.Dropdown, allow_custom_value=True, min_width=140)


def _instruments() -> list[str]:
    """List "guitar" before the names that contain it, since Enter takes the first match of what was typed."""
    general = [name for name in INSTRUMENTS if sum(name in other for other in INSTRUMENTS) > 1]
    return list(dict.fromkeys([*sorted(general, key=len), *INSTRUMENTS]))

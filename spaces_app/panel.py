"""A tab's result: a player with whatever goes above and below it. `panel.js` is the other half."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from .calls import ANALYSIS_QUEUE, PRIVATE, Request
from .models import Models
from .pieces import Piece
from .player import View, player_functions

STATIC = Path(__file__).with_name("static")


class Panel:
    """The component, whose object in the browser is `script`. `kind` is that object's class."""

    def __init__(
        self, name: str, models: Models, kind: str = "Panel", functions: Sequence[Callable[..., Any]] = ()
    ) -> None:
        self.script = f"panels.{name}"
        self.component = gr.HTML(
            "",
            html_template=(STATIC / "panel.html").read_text(encoding="utf-8"),
            js_on_load=f"{self.script} = new {kind}('{name}', element, props, watch, trigger, server)",
            apply_default_css=False,
            server_functions=[*player_functions(models), *functions],
            elem_id=f"{name}-player",
        )

    def follow(self, show: Callable[..., Iterator[View]], choices: Sequence[Component]) -> None:
        """Call `show` with the piece and the choices, whenever they have changed and the tab can be seen."""
        self.answer(lambda request, *chosen: show(Piece.from_browser(request["piece"]), *chosen), choices)
        self.refresh_on(choices)

    def refresh_on(self, choices: Sequence[Component]) -> None:
        """Have the browser ask again when one of these changes."""
        gr.on([choice.change for choice in choices], None, js=f"() => {self.script}.choicesChanged()", **PRIVATE)

    def answer(
        self,
        show: Callable[..., Iterator[View]],
        inputs: Sequence[Component],
        queue: Mapping[str, Any] = ANALYSIS_QUEUE,
    ) -> None:
        """Answer each request with the views that `show` yields for it and the inputs, or with why it is refused."""

        def respond(event: gr.EventData, *values: Any) -> Iterator[str]:
            request: Request = event.request
            try:
                for view in show(request, *values):
                    yield json.dumps(view | {"id": request["id"]}, separators=(",", ":"))
            except ValueError as error:
                yield json.dumps({"error": str(error), "id": request["id"]})

        responded = self.component.submit(
            respond, list(inputs), self.component, trigger_mode="always_last", **PRIVATE, **queue
        )
        responded.failure(None, js=f"() => {self.script}.failed()", **PRIVATE)

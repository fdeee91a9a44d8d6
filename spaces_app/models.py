"""The models on offer. They are all loaded at start-up, so a visitor can only choose among them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gradio as gr
import torch

import midibert

_SHIPPED = ("melody", "dynamics", "classifier", "similarity", "generator")


class Models:
    """Pipelines by task, and then by the name that visitors see. The shipped one comes first."""

    def __init__(self, own: Sequence[str] = ()) -> None:
        torch.set_num_threads(max(torch.get_num_threads() // 2, 1))  # No visitor gets all the cores.
        self.pipelines: dict[str, dict[str, Any]] = defaultdict(dict)
        for name in dict.fromkeys([*_SHIPPED, *own]):
            pipeline, shown = midibert.load(name), midibert.short_name(name)
            if self.pipelines[pipeline.task].setdefault(shown, pipeline) is not pipeline:
                raise ValueError(f"two models are named {shown}; rename the folder {name}")

    def get(self, task: str, name: str | None = None) -> Any:
        """Return the pipeline of a name, or the shipped one."""
        offered = self.pipelines[task]
        if name is not None and name not in offered:
            raise ValueError(f"choose one of the models {', '.join(offered)}")
        return offered[name or next(iter(offered))]

    def chooser(self, task: str) -> gr.Dropdown:
        """Return a menu, which shows only if there is a choice."""
        names = list(self.pipelines[task])
        return gr.Dropdown(names, value=names[0], label="Model", visible=len(names) > 1, filterable=False)

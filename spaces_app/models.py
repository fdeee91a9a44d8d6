"""The models on offer. They are all loaded at start-up, so a visitor can only choose among them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import gradio as gr
from transformers import Pipeline

import midibert
from modeling_midibert import MidiAnalysisPipeline, MidiGenerationPipeline

_SHIPPED = ("melody", "encoder", "hands", "dynamics", "classifier", "similarity", "generator")
_RECENT_ANALYSES = 8


class Models:
    """Pipelines by class, and then by the name that visitors see. The shipped one comes first."""

    def __init__(self, extra_models: Sequence[str] = ()) -> None:
        self._pipelines: dict[type[Pipeline], dict[str, Pipeline]] = defaultdict(dict)
        for name in dict.fromkeys([*_SHIPPED, *extra_models]):
            pipeline = midibert.load(name)
            offered, shown = self._pipelines[type(pipeline)], midibert.short_name(name)
            if shown in offered and not os.path.isdir(name):  # A Hub id cannot be renamed, and is no secret.
                shown = name
            if offered.setdefault(shown, pipeline) is not pipeline:
                raise ValueError(f"two models are named {shown}; rename the folder {name}")
        # A piece's roll has asked for its analysis before a generator needs it for the bars.
        self.analyze = lru_cache(_RECENT_ANALYSES)(self.get(MidiAnalysisPipeline))
        for generator in self.offered(MidiGenerationPipeline).values():
            generator.analyzer = self.analyze

    def offered[PipelineT: Pipeline](self, kind: type[PipelineT]) -> dict[str, PipelineT]:
        """Return the pipelines of a class by name."""
        return cast(dict[str, PipelineT], self._pipelines[kind])

    def get[PipelineT: Pipeline](self, kind: type[PipelineT], name: str | None = None) -> PipelineT:
        """Return the pipeline of a name, or the shipped one."""
        offered = self.offered(kind)
        if name is not None and name not in offered:
            raise ValueError(f"choose one of the models {', '.join(offered)}")
        return offered[name or next(iter(offered))]

    def opening(self, kind: type[Pipeline]) -> str:
        """Name the model that the page opens on: the operator's first, or else the shipped one."""
        return list(self.offered(kind))[:2][-1]

    def dropdown(self, kind: type[Pipeline]) -> gr.Dropdown:
        """Return a menu of models, which shows only if there is a choice."""
        names = list(self.offered(kind))
        return gr.Dropdown(names, value=self.opening(kind), label="Model", visible=len(names) > 1, filterable=False)

"""The named endpoints, for `gradio_client`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from inspect import signature
from pathlib import Path, PurePath
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.processing_utils import save_bytes_to_cache
from gradio.utils import get_upload_folder
from gradio_client.utils import is_http_url_like

import midibert
from modeling_midibert import (
    MidiAnalysisPipeline,
    MidiClassificationPipeline,
    MidiDynamicsPipeline,
    MidiEmbeddingPipeline,
    MidiGenerationPipeline,
    MidiHandsPipeline,
    MidiMelodyPipeline,
)

from .calls import ANALYSIS_QUEUE, GENERATION_QUEUE
from .generation_settings import read_number, read_settings
from .models import Models
from .pieces import Piece
from .tabs.sheet import lead_sheet
from .tabs.similar import check_library_size

Upload = Mapping[str, Any] | None
Uploads = Sequence[Mapping[str, Any]] | None


@dataclass
class _Notes:
    """Is sent as a dictionary. Gradio would search a real one for files, note by note and several times over."""

    notes: list[dict[str, Any]]


def add_endpoints(models: Models) -> None:
    """Add an endpoint for each command that reads a piece. Their answers are the command line's."""

    def melody(file: Upload, model: str | None = None) -> tuple[Any, str]:
        """Label every note as melody, countermelody or accompaniment. Gives the notes, and a file of the parts."""
        midi, pipeline = _read(file).midi, models.get(MidiMelodyPipeline, model)
        notes = pipeline(midi)
        return {"notes": notes}, _save(midibert.split_parts(midi, notes, labels=pipeline.labels), "parts.mid")

    def hands(file: Upload, model: str | None = None) -> tuple[Any, str]:
        """Give every keyboard note to a hand. Gives the notes, and a file with a track for each hand."""
        notes = models.get(MidiHandsPipeline, model)(midi := _read(file).midi)
        return {"notes": notes}, _save(midibert.split_hands(midi, notes), "hands.mid")

    def analyze(file: Upload, model: str | None = None) -> tuple[Any, str]:
        """Find the keys, chords, beats and bars. Gives them, and the file with them written in."""
        analysis = models.get(MidiAnalysisPipeline, model)(midi := _read(file).midi)
        return analysis, _save(midibert.write_analysis(midi, analysis), "bars.mid")

    def sheet(file: Upload, title: str | None = None, model: str | None = None) -> tuple[str, str]:
        """Write a lead sheet. Gives it in MusicXML, and engraved in SVG."""
        piece = _read(file)
        notes, analysis = (
            models.get(MidiMelodyPipeline)(piece.midi),
            models.get(MidiAnalysisPipeline, model)(piece.midi),
        )
        musicxml = lead_sheet(piece, notes, analysis, piece.name if title is None else str(title))
        return _save(musicxml, "sheet.musicxml"), _save(midibert.engrave(musicxml), "sheet.svg")

    def dynamics(file: Upload, model: str | None = None, amount: float | None = None) -> tuple[Any, str]:
        """Give every note a velocity. Gives the notes, and the file with their velocities."""
        amount = None if amount is None else read_number(amount, "the amount")
        notes = models.get(MidiDynamicsPipeline, model)(midi := _read(file).midi, amount=amount)
        return {"notes": notes}, _save(midibert.set_velocities(midi, notes), "played.mid")

    def classify(file: Upload, task: str | None = None, timeline: bool = False, model: str | None = None) -> Any:
        """Rank the labels of the tasks that apply, or of one."""
        return models.get(MidiClassificationPipeline, model)(_read(file).midi, tasks=task, timeline=timeline)

    def similar(file: Upload, others: Uploads, model: str | None = None) -> Any:
        """Rank other files by their similarity to this one, each with its verdict."""
        embed, piece = models.get(MidiEmbeddingPipeline, model), _read(file)
        if not others:
            raise ValueError("some files to compare are needed")
        check_library_size(len(others), 0)
        pieces = [*map(_read, others)]
        check_library_size(len(pieces), sum(other.notes for other in pieces))
        query, *vectors = embed([other.midi for other in (piece, *pieces)])
        matches = embed.compare(query, vectors)
        return {"matches": [{"file": _file_name(others[match.pop("index")]).name, **match} for match in matches]}

    def generate(
        file: Upload = None,
        seconds: float | None = None,
        start: float | None = None,
        accompany: bool = False,
        genre: str | None = None,
        instruments: str | None = None,
        bpm: float | None = None,
        metre: str | None = None,
        variations: int | None = None,
        seed: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        model: str | None = None,
        bars: int | None = None,
        replace: str | None = None,
        chords: str | None = None,
        key: str | None = None,
        melody: bool | None = None,
        loop: bool = False,
        ending: bool = True,
        novelty: float | None = None,
        only_new: bool = False,
    ) -> tuple[Any, list[str]]:
        """Continue a piece, add parts, write bars again, or compose. Gives the notes, and each variation's file."""
        given = {name: value for name, value in locals().items() if name not in ("file", "model", "models")}
        piece = _read(file) if file else None
        outputs = models.get(MidiGenerationPipeline, model)(piece and piece.midi, **read_settings(given, piece))
        answer = {name: outputs[0][name] for name in ("seed", "start", "end")}
        answer["variations"] = [{"notes": variation["notes"]} for variation in outputs]
        return answer, [_save(variation["midi"], f"variation-{n}.mid") for n, variation in enumerate(outputs, start=1)]

    with gr.Column(visible=False):
        for endpoint in (melody, hands, dynamics):
            _add_endpoint(endpoint, [_notes_output(), gr.File(label="midi")], ANALYSIS_QUEUE)
        _add_endpoint(analyze, [gr.JSON(label="analysis"), gr.File(label="midi")], ANALYSIS_QUEUE)
        _add_endpoint(sheet, [gr.File(label="musicxml"), gr.File(label="svg")], ANALYSIS_QUEUE)
        for ranking in (classify, similar):
            _add_endpoint(ranking, [gr.JSON(label="answer")], ANALYSIS_QUEUE)
        _add_endpoint(
            generate, [gr.JSON(label="notes"), gr.File(label="midi", file_count="multiple")], GENERATION_QUEUE
        )


def _add_endpoint(endpoint: Callable[..., Any], outputs: list[Component], queue: Mapping[str, Any]) -> None:
    @wraps(endpoint)
    def answer(*arguments: Any) -> Any:
        try:
            return endpoint(*arguments)
        except ValueError as error:
            raise gr.Error(str(error), print_exception=False) from None

    components: dict[Any, Callable[..., Any]] = {
        Upload: _upload_box,
        Uploads: partial(_upload_box, file_count="multiple"),
        bool: gr.Checkbox,
        bool | None: lambda label: gr.Checkbox(None, label=label),
        str | None: lambda label: gr.Textbox(None, label=label),
        float | None: gr.Number,
        int | None: lambda label: gr.Number(label=label, precision=0),
    }
    inputs = [components[kind](label=name) for name, kind in endpoint.__annotations__.items() if name != "return"]
    for component, parameter in zip(inputs, signature(endpoint).parameters.values(), strict=True):
        if parameter.default is True:  # A client takes its defaults from the components.
            component.value = True
    gr.Button().click(answer, inputs, outputs, api_name=endpoint.__name__, preprocess=False, **queue)


def _notes_output() -> gr.JSON:
    output = gr.JSON(label="notes")
    output.postprocess = lambda answer: answer and _Notes(**answer)
    return output


def _upload_box(**settings: Any) -> gr.File:
    """Return an input for a file. Gradio would also download any address that a client gave in place of one."""
    box = gr.File(**settings)
    keep = box.async_move_resource_to_block_cache

    async def keep_uploads(path: str) -> Any:
        if is_http_url_like(path):
            raise gr.Error("Upload the file itself. This page fetches no address.", print_exception=False)
        return await keep(path)

    box.async_move_resource_to_block_cache = keep_uploads
    return box


def _file_name(upload: Mapping[str, Any]) -> PurePath:
    return PurePath(upload.get("orig_name") or upload["path"])


def _read(upload: Upload) -> Piece:
    if not upload:
        raise ValueError("a MIDI file is needed")
    name = _file_name(upload)
    try:
        return Piece.from_bytes(name.stem, Path(upload["path"]).read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(f"{name.name}: {getattr(error, 'strerror', error)}") from None


def _save(data: bytes, name: str) -> str:
    return str(save_bytes_to_cache(data, name, get_upload_folder()))

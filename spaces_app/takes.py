"""A run of the generator as a player shows it, and the ratings of its variations. `takes.js` keeps the takes."""

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import midibert
from midibert.files.listing import PROMPT, instrument_name
from midibert.ratings import CATCHINESS, add_rating
from modeling_midibert import MidiGenerationPipeline
from modeling_midibert.decoding.generation import DEFAULT_SECONDS
from modeling_midibert.pipelines.generation_options import GenerationOptions

from .calls import Request
from .generation_run import GenerationRun
from .player import Notes, View, offer, version

_DONE = {"continue": ", continued", "replace": ", rewritten", "accompany": ", accompanied"}
_LEAD_IN = 3  # seconds of the prompt that are played first
_MAX_RATING_LENGTH = 2000  # characters of JSON
_PAST_ONSET = 0.06  # seconds: enough not to be rounded back onto the last onset that was written


def prompt_notes(run: GenerationRun, pipeline: MidiGenerationPipeline) -> Notes:
    """Return the notes of the piece that will stay, near enough for a preview."""
    if not run.piece:
        return []
    first, last, parts = run.settings.get("start", math.inf) if run.mode == "continue" else math.inf, math.inf, None
    if bars := GenerationOptions(replace=run.settings.get("replace")).replaced_bars:
        lines = pipeline.bar_lines(run.piece.midi)[bars[0] - 1 : bars[1] + 1] or [math.inf]
        first, last, parts = lines[0], lines[-1], run.settings.get("instruments")
    return [
        note | {"label": PROMPT}
        for note in midibert.list_notes(run.piece.midi)
        if not first <= note["start"] < last or (parts and note["label"] not in parts)
    ]


def preview(run: GenerationRun, prompt: Notes, so_far: list[list[dict[str, Any]]]) -> View:
    """Show the notes that have been written so far."""
    versions = [
        version(f"Variation {number}", [*prompt, *(note | {"label": instrument_name(note)} for note in notes)])
        for number, notes in enumerate(so_far, start=1)
    ]
    start = _playback_start(min(notes[0]["start"] for notes in so_far if notes))
    until = start + run.settings.get("seconds", DEFAULT_SECONDS)
    return {"key": run.key, "writing": True, "versions": versions, "from": start, "until": until}


def finished(run: GenerationRun) -> View:
    """Show the variations, each with all that the browser needs to rate it or to go on from it."""
    done = _DONE.get(run.mode, "")
    name = run.piece.name.removesuffix(done) + done if run.piece else "Composition"
    versions = [
        version(
            f"Variation {number}",
            midibert.list_notes(variation["midi"], variation["notes"]),
            variation["midi"],
            files=[offer("Download", f"{name} {number}.mid")],
            opens=offer("Use it as the piece", name),
            onward=_onward(run, variation),
            rated=_rated(run, number),
        )
        for number, variation in enumerate(run.variations, start=1)
    ]
    start, end = run.variations[0]["start"], run.variations[0]["end"]
    loops = run.settings.get("loop") and not run.stopped.is_set()
    return {
        "key": run.key,
        "name": name,
        "versions": versions,
        **({"from": start, "until": end, "loop": [start, end]} if loops else {"from": _playback_start(start)}),
        "caption": f"{'Stopped. ' * run.stopped.is_set()}Seed {run.variations[0]['seed']}",
        "ratings": list(CATCHINESS),
    }


def save_rating(path: Path, request: Request) -> None:
    """Append a `rating` of the variation that `rated` describes."""
    try:
        if len(request["rated"]) > _MAX_RATING_LENGTH:
            raise ValueError("the take's settings are too long to be saved with a rating")
        add_rating(path, request["rating"], **json.loads(request["rated"]))
    except OSError as error:
        logging.getLogger(__name__).error("A rating could not be saved: %s", error)
        raise ValueError("the rating was not saved: the server cannot write its ratings file") from None


def _playback_start(second: float) -> float:
    return max(second - _LEAD_IN, 0)


def _onward(run: GenerationRun, variation: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the controls that go on from a variation. An unfinished accompaniment is taken up again."""
    from_the_end = {"mode": "continue", "start": ""}
    if run.mode in ("continue", "compose"):
        return from_the_end
    if run.mode == "accompany" and run.piece and (new := variation["notes"]):
        reached = max(note["start"] for note in new) + _PAST_ONSET if run.stopped.is_set() else variation["end"]
        if reached < midibert.read_notes(run.piece.midi).onset.max():
            start = math.floor(100 * reached) / 100
            return {"mode": "accompany", "start": f"{start:g}", "instruments": sorted({*map(instrument_name, new)})}
    return from_the_end | {"instruments": []}  # Those that were written are only some of the piece's.


def _rated(run: GenerationRun, number: int) -> str:
    """Describe a variation for the ratings file. As text, a long seed keeps its digits in the browser."""
    variation = run.variations[number - 1]
    settings = {name: value for name, value in run.settings.items() if name not in ("seed", "accompany")}
    if run.stopped.is_set() and (new := variation["notes"]):
        settings.pop("bars", None)
        settings |= {"seconds": round(max(note["end"] for note in new) - new[0]["start"], 1), "stopped": True}
    about = {"run_id": run.key, "variation": number, "model": run.model, "seed": variation["seed"], "mode": run.mode}
    return json.dumps(about | {"settings": settings})

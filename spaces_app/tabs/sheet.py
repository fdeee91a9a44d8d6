"""The piece as a lead sheet."""

from collections.abc import Iterator

import gradio as gr

import midibert
from modeling_midibert import MidiAnalysisPipeline, MidiMelodyPipeline
from tokenization.editing.measure_map import Analysis

from ..models import Models
from ..panel import Panel
from ..pieces import Piece, to_base64
from ..player import Notes, View, offer, version

_MAX_BARS = 1000


def add_sheet_tab(models: Models) -> None:
    """Show the engraving below the player's buttons."""

    def show(piece: Piece, model: str) -> Iterator[View]:
        notes, analysis = (
            models.get(MidiMelodyPipeline)(piece.midi),
            models.get(MidiAnalysisPipeline, model)(piece.midi),
        )
        musicxml = lead_sheet(piece, notes, analysis, piece.name)
        files = [
            offer("MusicXML", f"{piece.name}.musicxml", musicxml),
            offer("MIDI with bars and chords", f"{piece.name} bars.mid", midibert.write_analysis(piece.midi, analysis)),
        ]
        # As an image, nothing in a file's title or lyrics can act on the page.
        source = f"data:image/svg+xml;base64,{to_base64(midibert.engrave(musicxml))}"
        image = f'<img class="sheet" alt="The lead sheet" src="{source}">'
        yield {"versions": [version("", notes, piece.midi, files=files)], "below": image}

    with gr.Tab("Sheet", id="sheet"):
        Panel("sheet", models).follow(show, [models.dropdown(MidiAnalysisPipeline)])


def lead_sheet(piece: Piece, notes: Notes, analysis: Analysis, title: str) -> bytes:
    """Return the MusicXML of a piece that is within the demo's limit."""
    if len(analysis["downbeats"]) > _MAX_BARS:
        raise ValueError(f"this page writes lead sheets of up to {_MAX_BARS:,} bars")
    return midibert.write_lead_sheet(piece.midi, notes, analysis, title)

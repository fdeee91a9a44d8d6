"""What a player is given to show, and what it asks for later. `player.js` is the other half."""

from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import midibert
from midibert.audio import render
from modeling_midibert import MidiGenerationPipeline
from tokenization.editing.note_edits import regroup_notes

from .calls import Request, server_function
from .models import Models
from .pieces import MAX_BYTES, Piece, to_base64

Notes = Sequence[Mapping[str, Any]]
View = dict[str, Any]  # `versions`, and the settings that `Player` and `Panel` describe
PASSAGE_SECONDS = 8  # of sound, fetched at a time
_MAX_PLAYED_BYTES = 3 * MAX_BYTES  # A result may be larger than its piece.


def version(name: str, notes: Notes, midi: bytes = b"", **more: Any) -> dict[str, Any]:
    """Describe one version in a player: its notes, and the MIDI file that plays."""
    labels = {label: index for index, label in enumerate(dict.fromkeys(note.get("label", "") for note in notes))}
    return {
        "name": name,
        "midi": to_base64(midi),
        "labels": list(labels),
        "part": [labels[note.get("label", "")] for note in notes],
        **{key: [round(note[key] * 1000) for note in notes] for key in ("start", "end")},
        **{key: [note[key] for note in notes] for key in ("pitch", "velocity")},
        **more,
    }


def as_it_is(piece: Piece, name: str = "", **more: Any) -> dict[str, Any]:
    """Return the version that shows a piece by instrument."""
    return version(name, midibert.list_notes(piece.midi), piece.midi, **more)


def offer(label: str, name: str, data: bytes = b"") -> dict[str, str]:
    """Describe the button for a file: one of a version's `files`, or the piece that it `opens`.

    With no `data`, this is the file that plays.
    """
    return {"label": label, "name": name, "data": to_base64(data)}


def player_functions(models: Models) -> list[Callable[..., Any]]:
    """Return the server functions of a player. Each is sent the `midi` that plays."""

    def sound(request: Request) -> str:
        """Return one passage as a WAV file, or nothing for silence."""
        start = int(request["passage"]) * PASSAGE_SECONDS
        return to_base64(render(_played(request), start, PASSAGE_SECONDS, _muted(request)) or b"")

    def without_muted(request: Request) -> str:
        """Return the file that the visitor hears."""
        return to_base64(regroup_notes(_played(request), [None if muted else 0 for muted in _muted(request)], [""]))

    def analysis(request: Request) -> dict[str, Any]:
        """Return the keys, the chord symbols, and the bar lines by which the generator counts."""
        found = models.analyze(midi := Piece.from_bytes("", b64decode(request["midi"])).midi)
        chords = [chord | {"label": midibert.chord_symbol(chord["label"])} for chord in found["chords"]]
        bars = models.get(MidiGenerationPipeline).bar_lines(midi) if found["downbeats"] else []
        return {name: found[name] for name in ("key", "keys", "metre", "bpm")} | {"chords": chords, "barLines": bars}

    return [server_function(function) for function in (sound, without_muted, analysis)]


def _played(request: Request) -> bytes:
    if len(midi := b64decode(request["midi"])) > _MAX_PLAYED_BYTES:
        raise ValueError("the file is too large to play here")
    return midi


def _muted(request: Request) -> list[bool]:
    return [flag == "1" for flag in request["muted"]]

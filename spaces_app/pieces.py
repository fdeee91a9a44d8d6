"""The pieces that visitors bring, and their limits. `pieces.js` keeps them in the browser."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any, Self

import gradio as gr

import midibert
from midibert.files.example_files import example_files

from .calls import Request, server_function
from .wording import counted, format_time, shorten

MAX_BYTES, MAX_NOTES = 2_000_000, 200_000
_MENU = """<div class="widget pieces">
  <div class="current"><select aria-label="Piece"></select><span class="quiet about"></span></div>
  <span class="examples"></span>
  <label class="file" id="upload">Open a MIDI file<input type="file"></label>
  <p class="notice" role="alert"></p>
</div>"""


@dataclass(frozen=True)
class Piece:
    """A MIDI file that can be read."""

    name: str
    midi: bytes = field(repr=False)
    notes: int
    seconds: float

    @classmethod
    def from_bytes(cls, name: str, midi: bytes) -> Self:
        """Check a file against the page's limits."""
        if len(midi) > MAX_BYTES:
            raise ValueError(f"the file is larger than {MAX_BYTES // 10**6} MB, which is this page's limit")
        if len(notes := midibert.read_notes(midi)) > MAX_NOTES:
            raise ValueError(f"the file has more than {MAX_NOTES:,} notes, which is this page's limit")
        return cls(shorten(name), midi, len(notes), float(notes.end.max()))

    @classmethod
    def from_browser(cls, sent: Request) -> Self:
        """Read a `name`, and the `midi` in base 64."""
        return cls.from_bytes(sent["name"], b64decode(sent["midi"]))

    def for_browser(self) -> dict[str, Any]:
        """Return the piece as the browser keeps it."""
        about = f"{counted(self.notes, 'note')}, {format_time(self.seconds)}"
        return {"name": self.name, "midi": to_base64(self.midi), "notes": self.notes, "about": about}


def examples() -> list[Piece]:
    """Return the project's own pieces."""
    return [
        Piece.from_bytes(path.stem.replace("-", " ").title().replace(" To ", " to "), path.read_bytes())
        for path in example_files()
    ]


@server_function
def read_piece(request: Request) -> dict[str, Any]:
    """Check a file that the visitor has chosen."""
    return Piece.from_browser(request).for_browser()


def add_piece_menu() -> None:
    """Add the row in which a piece is opened, or chosen among the examples and the earlier ones."""
    gr.HTML(
        html_template=_MENU,
        js_on_load="new PieceMenu(element, server)",
        apply_default_css=False,
        server_functions=[read_piece],
    )


def to_base64(data: bytes) -> str:
    """Return a file as text for the browser."""
    return b64encode(data).decode()

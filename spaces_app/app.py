"""The page: a piece at the top, and a tab for each thing to do with it."""

import gc
import json
from functools import partial
from pathlib import Path

import gradio as gr

from .api import add_endpoints
from .calls import PRIVATE
from .models import Models
from .panel import STATIC
from .pieces import MAX_BYTES, add_piece_menu, examples
from .player import PASSAGE_SECONDS
from .tabs.classify import add_classify_tab
from .tabs.dynamics import add_dynamics_tab
from .tabs.generate import add_generate_tab
from .tabs.hands import add_hands_tab
from .tabs.melody import add_melody_tab
from .tabs.sheet import add_sheet_tab
from .tabs.similar import MAX_FILES, MAX_TOTAL_NOTES, add_similar_tab

_MASTHEAD = """<div class="masthead"><h1>Midi<span>BERT</span></h1>
<p>Find the melody and chords, add expression, name the style, or write what comes next.</p></div>"""
_CREDITS = """<p class="quiet credits">Sound by the midirenderer and RustySynth synthesizer (MIT), with Tim Brechbill's
TimGM6mb sound font (GPL-2). The models are under CC BY-NC-SA 4.0. Your files are sent to the server to be worked on,
and are saved only in this browser tab.</p>"""
_SCRIPTS = ("page", "saved", "pieces", "sound", "roll", "player", "panel", "similar", "takes")
_CLEANUP_INTERVAL, _UPLOAD_LIFETIME = 300, 600  # seconds, for the API's files
_MAX_WAITING = 200


def build_page(models: Models, ratings: Path) -> gr.Blocks:
    """Lay the page out. It opens on an example, or as the visitor left it."""
    plain = partial(gr.HTML, apply_default_css=False, js_on_load=None)
    with gr.Blocks(
        title="MidiBERT", analytics_enabled=False, delete_cache=(_CLEANUP_INTERVAL, _UPLOAD_LIFETIME)
    ) as page:
        plain(_MASTHEAD)
        add_piece_menu()
        with gr.Tabs() as tabs:
            add_melody_tab(models)
            add_hands_tab(models)
            add_sheet_tab(models)
            add_dynamics_tab(models)
            add_classify_tab(models)
            add_similar_tab(models)
            add_generate_tab(models, ratings)
        plain(_CREDITS)
        add_endpoints(models)
        page.load(None, None, tabs, js="() => update(restoredTab ? {selected: restoredTab} : {})", **PRIVATE)
    return page


def serve(models: Models, ratings: Path, host: str | None, port: int | None, browser: bool) -> None:
    """Listen until the process is interrupted."""
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    theme.set(body_text_color_subdued="*neutral_500", body_text_color_subdued_dark="*neutral_400")
    page = build_page(models, ratings).queue(max_size=_MAX_WAITING)
    gc.freeze()  # A song's notes set off collections, which need not walk over the libraries' objects.
    try:
        page.launch(
            server_name=host,
            server_port=port,
            inbrowser=browser,
            max_file_size=MAX_BYTES,
            state_session_capacity=_MAX_WAITING,  # Gradio remembers each visitor's last results, which we never read.
            footer_links=["api"],
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
            theme=theme,
            css_paths=STATIC / "page.css",
            head=_script(),
        )
    except OSError as error:
        if "server_port" not in str(error):
            raise
        raise OSError("the port is taken, or the address is not this machine's; try another --port or --host") from None
    finally:
        gc.unfreeze()  # Extension modules report objects that outlive them as leaks.


def _script() -> str:
    settings = {
        "examples": [piece.for_browser() for piece in examples()],
        "maxBytes": MAX_BYTES,
        "maxFiles": MAX_FILES,
        "maxTotalNotes": MAX_TOTAL_NOTES,
        "passageSeconds": PASSAGE_SECONDS,
    }
    scripts = "".join((STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return f"<script>const SETTINGS = {json.dumps(settings)};\n{scripts}</script>"

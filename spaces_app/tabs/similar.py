"""Other pieces, ranked by their similarity to this one. `similar.js` keeps them, and their embeddings."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import gradio as gr

from modeling_midibert import MidiEmbeddingPipeline

from ..calls import Request
from ..cards import bar, card
from ..models import Models
from ..panel import Panel
from ..pieces import MAX_NOTES, Piece
from ..player import View, as_it_is

MAX_FILES, MAX_TOTAL_NOTES = 50, 5 * MAX_NOTES
_REMARK = "A version is probably the same song, in any key or tempo. The bars show how much two pieces have in common."
_BUTTONS = {"listen": "Listen", "open": "Open", "remove": "✕"}


def add_similar_tab(models: Models) -> None:
    """Rank the `others`, each a piece or a name with its `vector`, and show the `match` beside the piece."""

    def show(request: Request, model: str) -> Iterator[View]:
        embed, others = models.get(MidiEmbeddingPipeline, model), request["others"]
        piece, vectors, notes = Piece.from_browser(request["piece"]), [], 0
        for number, other in enumerate(others, start=1):
            if "vector" not in other:
                yield {"progress": f"Comparing file {number} of {len(others)}…"}
                notes += (candidate := Piece.from_browser(other)).notes
                check_library_size(len(others), notes)
            vectors.append(other.get("vector") or embed(candidate.midi).tolist())
        ranked = embed.compare(embed(piece.midi), vectors)
        rows = "".join(_row(match, others[match["index"]]["name"], request["own"]) for match in ranked)
        title = f"{'Your files' if request['own'] else 'The examples'}, the closest first"
        versions = []
        if request["match"]:
            match = Piece.from_browser(request["match"])
            versions = [as_it_is(piece, "This piece"), as_it_is(match, match.name, title=match.name)]
        yield {"above": card(title, rows, _REMARK, "ranking"), "vectors": vectors, "versions": versions, "chosen": 1}

    with gr.Tab("Similar", id="similar"):
        panel, model = Panel("similar", models, "SimilarPanel"), models.dropdown(MidiEmbeddingPipeline)
        panel.answer(show, [model])
        panel.refresh_on([model])


def check_library_size(files: int, notes: int) -> None:
    """Refuse more files to compare than the page's limits allow."""
    if files > MAX_FILES or notes > MAX_TOTAL_NOTES:
        raise ValueError(f"this page ranks up to {MAX_FILES} files, with {MAX_TOTAL_NOTES:,} notes")


def _row(match: Mapping[str, Any], name: str, removable: bool) -> str:
    at, score = match["index"], match["score"]
    buttons = "".join(
        f'<button data-action="{action}" data-at="{at}" aria-label="{action.title()} {escape(name)}">{text}</button>'
        for action, text in _BUTTONS.items()
        if removable or action != "remove"
    )
    return bar(name, score, f"{score:.2f} {match['verdict'] or ''}", f"<span>{buttons}</span>")

"""Answers as HTML. Every name is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from midibert.emotion import CORNERS
from midibert.wording import display_name, plain_words
from modeling_midibert.configuration_midibert import OTHER

from .wording import format_time

Ranking = Sequence[Mapping[str, Any]]
_ORANGE, _BLUE = "#f0601d", "#1e90dc"
_TINTS = ("#f5b800", "#e5484d", "#3e63dd", "#1fa774")  # of the corners
_MAX_LABELS, _MAX_POINTS = 8, 120


def card(title: str, body: str, remark: str = "", kind: str = "") -> str:
    """Wrap HTML in a titled card."""
    return f'<section class="card {kind}"><h3>{escape(title)}</h3>{body}{caption(remark)}</section>'


def caption(text: str) -> str:
    """Return a caption in muted text."""
    return f'<p class="quiet">{escape(text)}</p>' if text else ""


def bar(label: str, share: float, figure: str, more: str = "") -> str:
    """Return a row with a bar that is filled to a share."""
    track = f'<span class="track"><i style="width:{max(share, 0):.1%}"></i></span>'
    return f'<div class="score"><span>{escape(label)}</span>{track}<span>{figure}</span>{more}</div>'


def classification(answer: Mapping[str, Any], labels: Mapping[str, Sequence[str]]) -> str:
    """Show the answer of `midi-classification`, which has a timeline. `labels` are those that each task knows."""
    cards, charts = [], []
    for task, passages in answer["timeline"].items():
        shown, others = answer[task][:_MAX_LABELS], _listed([row["label"] for row in answer[task][_MAX_LABELS:]])
        bars = "".join(bar(_answer_name(row["label"]), row["score"], f"{row['score']:.0%}") for row in shown)
        doubt = answer["doubts"].get(task)
        remark = f"In doubt: {plain_words(doubt)}. " if doubt else ""
        cards.append(card(display_name(task), bars, remark + f"It also knows {others}." * bool(others)))
        if {row["label"] for row in answer[task]} == CORNERS.keys():
            passages = passages[:: len(passages) // _MAX_POINTS + 1]
            points = [emotion_point(passage["labels"]) for passage in passages]
            remark = "The dot is the whole piece, and the line is its path over time."
            charts.append(card("Valence and arousal", _emotion_plane(emotion_point(answer[task]), points), remark))
            charts.append(card("Emotion through the piece", _emotion_timeline(passages, points), kind="wide"))
    skipped = "".join(
        caption(f"No {display_name(task)}: {plain_words(reason)}. It knows {_listed(labels[task])}.")
        for task, reason in answer["skipped"].items()
    )
    unanswered = f"<details><summary>Questions that do not apply to this piece</summary>{skipped}</details>"
    rows = (f'<div class="cards">{"".join(row)}</div>' for row in (cards, charts) if row)
    return "".join(rows) + unanswered * bool(skipped)


def emotion_point(ranking: Ranking) -> tuple[float, float]:
    """Return, along each axis, the lead of one side's likeliest emotion over the other's.

    Unlike the expected valence and arousal, this always lies in the corner of the emotion that is named first.
    """

    def likeliest(axis: int, side: int) -> float:
        return max(float(row["score"]) for row in ranking if CORNERS[row["label"]][axis] == side)

    return likeliest(0, 1) - likeliest(0, -1), likeliest(1, 1) - likeliest(1, -1)


def _answer_name(label: str) -> str:
    return "none of these" if label == OTHER else display_name(label)


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(display_name(label) for label in labels if label != OTHER)


def _emotion_plane(whole: tuple[float, float], points: Sequence[tuple[float, float]]) -> str:
    corners = "".join(
        f'<rect x="{min(100 * x, 0)}" y="{min(-100 * y, 0)}" width="100" height="100" fill="{tint}" opacity=".15"/>'
        f'<text x="{50 * x}" y="{4 - 50 * y}" text-anchor="middle">{display_name(label)}</text>'
        for (label, (x, y)), tint in zip(CORNERS.items(), _TINTS, strict=True)
    )
    line = " ".join(f"{94 * x:.1f},{-94 * y:.1f}" for x, y in points)
    return f"""<svg class="plane" viewBox="-118 -102 220 220" role="img"
        aria-label="Valence and arousal">{corners}
      <text y="115" text-anchor="middle">negative ← valence → positive</text>
      <text y="-107" text-anchor="middle" transform="rotate(-90)">low ← arousal → high</text>
      <polyline points="{line}" fill="none" stroke="{_ORANGE}" stroke-width="1.5" stroke-linejoin="round"/>
      <circle cx="{94 * whole[0]:.1f}" cy="{-94 * whole[1]:.1f}" r="6" fill="{_ORANGE}" stroke="white"/></svg>"""


def _emotion_timeline(passages: Ranking, points: Sequence[tuple[float, float]]) -> str:
    length = max(passages[-1]["end"], 1)
    places = [0, *(50 * (passage["start"] + passage["end"]) / length for passage in passages), 100]
    points, lines = [points[0], *points, points[-1]], ""
    for axis, colour in enumerate((_ORANGE, _BLUE)):
        line = " ".join(f"{x:.2f},{-point[axis]:.3f}" for x, point in zip(places, points, strict=True))
        lines += f'<polyline points="{line}" stroke="{colour}" vector-effect="non-scaling-stroke"/>'
    times = "".join(
        f'<text x="{25 * at}%" y="266" text-anchor="{anchor}">{format_time(length * at / 4)}</text>'
        for at, anchor in enumerate(("start", "middle", "middle", "middle", "end"))
    )
    return f"""<svg height="270" role="img" aria-label="Valence and arousal over time">
      <text y="10"><tspan fill="{_ORANGE}">positive</tspan>, <tspan fill="{_BLUE}">energetic</tspan></text>
      <text y="248"><tspan fill="{_ORANGE}">negative</tspan>, <tspan fill="{_BLUE}">restful</tspan></text>
      <line class="rule" x2="100%" y1="125" y2="125"/>{times}
      <svg y="17" height="216" viewBox="0 -1 100 2" preserveAspectRatio="none">
        <g fill="none" stroke-width="2.5" stroke-linejoin="round">{lines}</g></svg></svg>"""

"""The genres and moods of Lakh's songs, which a language model labelled from artists and titles."""

import csv
from functools import cache
from pathlib import Path

from ..data.corpora import Piece

GENRES = (
    *("blues", "classical", "country", "dance", "folk", "hip-hop", "jazz", "latin", "metal", "pop", "reggae"),
    *("rock", "rock-and-roll", "schlager", "soul", "soundtrack"),
)
MOODS = ("Q1", "Q2", "Q3", "Q4")
_CORPORA = ("lakh", "lakh_more")


@cache
def _table(name: str, key: str) -> dict[str, dict[str, str]]:
    with (Path(__file__).parents[1] / "data" / name).open(encoding="utf-8", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}


def song_labels(file_name: str) -> dict[str, list[str]]:
    """Return a song's `genre`, of which it may have two, and its `mood`, as far as they are known."""
    labels = {}
    if artist := _table("artist_genres.csv", "artist").get(file_name.partition("/")[0]):
        labels["genre"] = [artist[column] for column in ("genre", "second") if artist[column]]
    if song := _table("song_moods.csv", "file_name").get(file_name):
        labels["mood"] = [song["label"]]
    return labels


def piece_targets(corpus: str, piece: Piece) -> dict[str, list[int]]:
    """Return the indices of a piece's `song_labels`."""
    labels = song_labels(piece.name) if corpus in _CORPORA else {}
    return {task: [*map({"genre": GENRES, "mood": MOODS}[task].index, names)] for task, names in labels.items()}

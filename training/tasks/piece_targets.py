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


def piece_targets(corpus: str, piece: Piece) -> dict[str, list[int]]:
    """Return the indices of a song's `genre`, of which it may have two, and of its `mood`, as far as they are known."""
    targets = {}
    if corpus in _CORPORA:
        if artist := _table("artist_genres.csv", "artist").get(piece.name.partition("/")[0]):
            targets["genre"] = [GENRES.index(artist[column]) for column in ("genre", "second") if artist[column]]
        if song := _table("song_moods.csv", "file_name").get(piece.name):
            targets["mood"] = [MOODS.index(song["label"])]
    return targets

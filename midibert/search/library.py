"""A collection of MIDI files to search."""

import os
from typing import Any

import numpy as np
import torch

from hub_cards import load_pipeline
from hub_cards.cache import ArrayCache, Float16Array
from modeling_midibert import MidiEmbeddingPipeline
from tokenization.midi.reading import Source, read_bytes

from .collection import Paths, read_each

_MOST_NAMES = 16  # under which a library may hold the query itself, through links


class Library:
    """The embeddings of the pieces in some folders. They are cached by content and model, outside those folders."""

    def __init__(self, places: Paths, pipeline: MidiEmbeddingPipeline | None = None) -> None:
        self.pipeline = pipeline or load_pipeline("similarity")
        self.cache = ArrayCache("pieces", self.pipeline.model)
        vectors, self.unreadable = read_each(places, self.vector, lambda path: self.cache.get(read_bytes(path)))
        self.files, self.vectors = list(vectors), torch.from_numpy(np.stack(list(vectors.values())))

    def vector(self, piece: Source) -> Float16Array:
        """Return a piece's vector, from the cache if it is there."""
        data = read_bytes(piece)
        if (vector := self.cache.get(data)) is None:
            vector = self.pipeline(data).astype(np.float16)
            self.cache.put(data, vector)
        return vector

    def search(self, piece: Source, count: int = 10) -> list[dict[str, Any]]:
        """Return the closest pieces, each a `"file"` with the keys of the pipeline's `compare`. A query is left out."""
        is_path, matches = isinstance(piece, str | os.PathLike), list[dict[str, Any]]()
        for match in self.pipeline.compare(self.vector(piece), self.vectors, count + _MOST_NAMES):
            file = self.files[match.pop("index")]
            if not (is_path and os.path.samefile(piece, file)):
                matches.append({"file": file, **match})
        return matches[:count]

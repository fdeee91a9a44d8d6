"""One run of the generator, whose notes are streamed from a worker thread."""

import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from modeling_midibert import MidiGenerationPipeline

from .pieces import Piece

_MIN_UPDATE_SECONDS, _NOTES_PER_SECOND = 0.2, 20_000  # The more there is to send, the less often it is sent.


class GenerationRun:
    """One request. `settings` are the pipeline's arguments, and `variations` its output, once it is complete."""

    _running: ClassVar[WeakValueDictionary[str, GenerationRun]] = WeakValueDictionary()

    def __init__(self, model: str, mode: str, piece: Piece | None, settings: Mapping[str, Any]) -> None:
        self.model, self.mode, self.piece, self.settings = model, mode, piece, settings
        self.key, self.stopped = secrets.token_hex(8), Event()
        self.variations: list[dict[str, Any]] = []
        self._running[self.key] = self

    @classmethod
    def stop(cls, key: str) -> None:
        """Have a run end with what it has written, if it is still going."""
        if run := cls._running.get(key):
            run.stopped.set()

    def stream(self, pipeline: MidiGenerationPipeline) -> Iterator[list[list[dict[str, Any]]]]:
        """Yield each variation's new notes so far, every so often, until all are written or it is stopped."""
        so_far: list[list[dict[str, Any]]] = [[] for _ in range(self.settings.get("variations", 1))]

        def watch(latest: list[list[dict[str, Any]]]) -> bool:
            for notes, more in zip(so_far, latest, strict=True):
                notes += more
            return self.stopped.is_set()

        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(pipeline, self.piece and self.piece.midi, watch=watch, **self.settings)
            try:
                while wait([future], _MIN_UPDATE_SECONDS + sum(map(len, so_far)) / _NOTES_PER_SECOND).not_done:
                    if any(so_far):
                        yield [notes.copy() for notes in so_far]
            except GeneratorExit:  # The visitor has left.
                self.stopped.set()
                raise
        self.variations = future.result()

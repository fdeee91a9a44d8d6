"""Arrays kept on disk by key, safely across interruptions and processes."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HOME
from numpy.typing import NDArray
from torch import nn

Halves = NDArray[np.float16]


class ArrayCache:
    """One file of fp16 arrays under `$HF_HOME/midibert`, for one purpose, one model and one release."""

    def __init__(self, purpose: str, model: nn.Module) -> None:
        weights = hashlib.sha256(version("midibert").encode())
        for weight in model.state_dict().values():
            weights.update(weight.cpu().half().numpy().tobytes())
        self.path = Path(HF_HOME, "midibert", f"{purpose}-{weights.hexdigest()[:16]}.sqlite")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._plain_errors():
            self.store = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            self.store.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, array BLOB NOT NULL)"
            )

    def get(self, content: bytes) -> Halves | None:
        """Return the flat array that was stored for `content`."""
        with self._plain_errors():
            row = self.store.execute("SELECT array FROM arrays WHERE key = ?", [_key(content)]).fetchone()
        return np.frombuffer(row[0], np.float16) if row else None

    def put(self, content: bytes, array: Halves) -> None:
        """Store an array at once, so that an interrupted job keeps it."""
        with self._plain_errors():
            self.store.execute("REPLACE INTO arrays VALUES (?, ?)", [_key(content), array.tobytes()])

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise OSError(f"the cache {self.path}, which may be deleted, cannot be used: {error}") from error


def _key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()

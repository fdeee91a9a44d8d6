"""Caches on disk: their size limit, and arrays kept by key, safely across interruptions and processes."""

import hashlib
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from threading import Lock

import numpy as np
from huggingface_hub.constants import HF_HOME
from numpy.typing import NDArray
from torch import nn

Float16Array = NDArray[np.float16]

MAX_CACHE_BYTES = 4 * 10**9
_IN_USE_SECONDS = 24 * 3600


def cache_entry(cache: Path, name: str) -> Path:
    """Return a folder of a cache. Making a new one evicts the least recently used, down to `MAX_CACHE_BYTES`."""
    if not (entry := cache / name).exists():
        entry.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # Another process is evicting too.
            _evict(cache)
    entry.touch()
    return entry


def _evict(cache: Path) -> None:
    total = 0
    for used, entry in sorted(((entry.stat().st_mtime, entry) for entry in cache.iterdir()), reverse=True):
        total += sum(path.stat().st_size for path in (entry, *entry.rglob("*")))
        if total > MAX_CACHE_BYTES and used < time.time() - _IN_USE_SECONDS:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def weights_hash(model: nn.Module, release: str = "") -> str:
    """Return a short SHA-256 of a model's weights in fp16."""
    weights = hashlib.sha256(release.encode())
    for weight in model.state_dict().values():
        weights.update(weight.cpu().half().numpy().tobytes())
    return weights.hexdigest()[:16]


class ArrayCache:
    """One file of fp16 arrays under `$HF_HOME/midibert`, for one purpose, one model and one release."""

    def __init__(self, purpose: str, model: nn.Module) -> None:
        name = f"{purpose}-{weights_hash(model, version('midibert'))}"
        self.path = cache_entry(Path(HF_HOME, "midibert"), name) / "arrays.sqlite"
        self._lock = Lock()
        with self._plain_errors():
            self._connection = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, array BLOB NOT NULL)"
            )

    def get(self, content: bytes) -> Float16Array | None:
        """Return the flat array that was stored for `content`."""
        with self._plain_errors():
            row = self._connection.execute("SELECT array FROM arrays WHERE key = ?", [_key(content)]).fetchone()
        return np.frombuffer(row[0], np.float16) if row else None

    def put(self, content: bytes, array: Float16Array) -> None:
        """Store an array at once, so that an interrupted job keeps it."""
        with self._plain_errors():
            self._connection.execute("REPLACE INTO arrays VALUES (?, ?)", [_key(content), array.tobytes()])

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            raise OSError(f"the cache {self.path}, which may be deleted, cannot be used: {error}") from error


def _key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()

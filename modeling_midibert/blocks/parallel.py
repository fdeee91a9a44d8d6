"""Task parallelism: each thread takes a piece, or a chunk of one.

A small model's operations are too short to share among cores. Torch's threads would wait for each other after every
one, and for very long when another program has one of the cores.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint

import torch

_MOST_THREADS = 4  # More would only wait for the GIL.
_CHUNK_POOL: ContextVar[ThreadPoolExecutor | None] = ContextVar("chunk_pool", default=None)


def parallel_map[Item, Output](function: Callable[[Item], Output], items: Iterable[Item]) -> Generator[Future[Output]]:
    """Yield a future for each item in order, with only a few started ahead of it."""
    cores = torch.get_num_threads()
    threads = max(min(cores, _MOST_THREADS, length_hint(items, 2 * _MOST_THREADS) // 2), 1)
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))
    started = deque[Future[Output]]()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > 2 * threads:
                yield started.popleft()
        while started:
            started[0].exception()  # This waits for it.
            yield started.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


@contextmanager
def parallel_chunks() -> Generator[None]:
    """Run each operation on one thread, and give torch's other threads to `map_chunks`."""
    if _CHUNK_POOL.get():  # One pipeline has called another.
        yield
        return
    cores = torch.get_num_threads()
    with ThreadPoolExecutor(min(cores, _MOST_THREADS), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        torch.set_num_threads(1)
        try:
            with _CHUNK_POOL.set(pool if cores > 1 else None):
                yield
        finally:
            torch.set_num_threads(cores)


def map_chunks[Item, Output](function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    """Apply a function to each item: in turn, or inside `parallel_chunks` side by side and with no gradients."""
    if (pool := _CHUNK_POOL.get()) is None or len(items) < 2:
        return [*map(function, items)]
    return [*pool.map(torch.inference_mode()(function), items)]

"""A parallel map over pieces. A small model's operations are too short to share among cores, so each takes a piece."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from operator import length_hint

import torch

_MOST_THREADS = 4  # More would only wait for the GIL.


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

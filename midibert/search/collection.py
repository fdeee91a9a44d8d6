"""Map a function over the MIDI files of a collection."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from tqdm import tqdm

from modeling_midibert.blocks.parallel import parallel_map
from tokenization.midi.finding import error_reason, find_inputs

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_each[T](
    paths: Paths, job: Callable[[str], T], cached: Callable[[str], T | None] = lambda path: None
) -> tuple[dict[str, T], dict[str, str]]:
    """Return, by path, what is `cached` or else what `job` makes of each file, and why the others cannot be read."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if absent := [name for name in names if not os.path.exists(name)]:
        raise ValueError(f"there is no folder {absent[0]}")
    sources = {source.path: source.problem for source in find_inputs(names)}
    values, unreadable = dict[str, T](), {path: problem for path, problem in sources.items() if problem}

    def attempt(path: str, make: Callable[[], T | None]) -> None:
        try:
            if (value := make()) is not None:
                values[path] = value
        except (OSError, ValueError) as error:
            unreadable[path] = error_reason(error)

    for path in sources.keys() - unreadable.keys():
        attempt(path, partial(cached, path))
    missing = [path for path in sources if path not in values and path not in unreadable]
    with closing(parallel_map(job, missing)) as pending:
        for path in tqdm(missing, unit="file", delay=1, leave=False, disable=None):
            attempt(path, next(pending).result)
    if not values:
        raise ValueError("no file can be read; {}: {}".format(*next(iter(unreadable.items()), ("", "none was named"))))
    return {path: values[path] for path in sources if path in values}, dict(sorted(unreadable.items()))

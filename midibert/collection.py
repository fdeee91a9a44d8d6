"""Go through the MIDI files of a collection."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from tqdm import tqdm

from training.finding import cause, find_inputs

Places = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Made = TypeVar("Made")


def read_each(places: Places, job: Callable[[str], Made]) -> tuple[dict[str, Made], dict[str, str]]:
    """Return, by path, what `job` makes of each file in some folders, and why it cannot read the others."""
    names = [os.fspath(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]
    if missing := [name for name in names if not os.path.exists(name)]:
        raise ValueError(f"there is no folder {missing[0]}")
    sources = {source.path: source.problem for source in find_inputs(names)}
    made, unreadable = {}, {path: problem for path, problem in sources.items() if problem}
    for path in tqdm([p for p in sources if p not in unreadable], unit="file", delay=1, leave=False, disable=None):
        try:
            made[path] = job(path)
        except (OSError, ValueError) as error:
            unreadable[path] = cause(error)
    if not made:
        raise ValueError("no file can be read; {}: {}".format(*next(iter(unreadable.items()), ("", "none was named"))))
    return made, unreadable

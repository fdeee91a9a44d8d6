"""What listeners said of generated music: a file with one line of JSON for each rating."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from hub_cards.loading import short_name
from hub_cards.results import Estimate, Measurement

CATCHINESS = {"low": 1, "medium": 2, "high": 3}  # Angioni et al.'s scale
RATINGS_FORMAT = 1
_RUN_ID = "take"  # its key in the file
_RECORD_START = re.compile(rb'(?=\{"format_version")')  # A rating may follow a half-written one on its line.


def add_rating(
    path: Path,
    rating: str,
    *,
    run_id: str,
    model: str,
    seed: int,
    variation: int,
    mode: str,
    settings: Mapping[str, Any],
) -> None:
    """Append a rating of one variation from a run of the generator. A later rating of it supersedes this one."""
    if rating not in CATCHINESS:
        raise ValueError(f"a rating is one of {', '.join(CATCHINESS)}")
    record = {"format_version": RATINGS_FORMAT, "date": datetime.now(UTC).date().isoformat(), "rating": rating}
    record |= {_RUN_ID: run_id, "variation": variation, "model": model, "seed": seed, "mode": mode}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(f"{json.dumps(record | {'settings': settings})}\n")


def score_ratings(path: str | os.PathLike[str], model: str) -> Iterator[Measurement]:
    """Yield a model's mean catchiness, from 1 to 3: of all its ratings, by mode, and by the genre asked for."""
    by_kind: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for (run_id, _), (level, kinds) in _latest_ratings(path, short_name(model)).items():
        for kind in kinds:
            by_kind[kind].append((level, run_id))
    for kind, rated in by_kind.items():
        levels, run_ids = zip(*rated, strict=True)
        metrics = {"catchiness": _mean(levels, run_ids)}
        shares = {name: round(levels.count(level) / len(levels), 4) for name, level in CATCHINESS.items()}
        yield Measurement(
            "ratings", "listeners'", f"{kind}, {len(levels)} rated", len(levels), "catchiness", metrics, beside=shares
        )


def _latest_ratings(path: str | os.PathLike[str], model: str) -> dict[tuple[str, int], tuple[int, list[str]]]:
    """Return the last level of each of a model's variations, and its kinds. Damaged lines are named and left out."""
    latest, damaged, readable = {}, [], False
    for number, line in enumerate(Path(path).read_bytes().splitlines(), start=1):
        for text in filter(bytes.strip, _RECORD_START.split(line)):
            try:
                record = json.loads(text)
                if record["format_version"] > RATINGS_FORMAT:
                    raise OSError(f"{path} has a later format; upgrade MidiBERT to open it")
                kinds = [str(kind) for kind in ("all", record["mode"], record["settings"].get("genre")) if kind]
                if record["model"] == model:
                    latest[str(record[_RUN_ID]), record["variation"]] = CATCHINESS[record["rating"]], kinds
                readable = True
            except ValueError, KeyError, TypeError, AttributeError:
                damaged.append(number)
    if damaged and not readable:
        raise ValueError(f"line {damaged[0]} of {path} is not a rating")
    for number in dict.fromkeys(damaged):
        logging.getLogger(__name__).warning("A damaged rating on line %d of %s is left out.", number, path)
    return latest


def _mean(levels: Sequence[int], run_ids: Sequence[str]) -> Estimate:
    """Return the mean, with an interval that covers the bootstraps over runs and over ratings.

    A few runs alone can give one of no width. So do ratings that all agree, and those get none.
    """
    from training.metrics import mean_by_group  # noqa: PLC0415  (The demo only appends, and is spared this import.)

    values = np.array(levels, float)
    by_run, by_rating = mean_by_group(values, run_ids), mean_by_group(values, map(str, range(len(values))))
    low, high = min(by_run["low"], by_rating["low"]), max(by_run["high"], by_rating["high"])
    return {"value": by_run["value"]} | ({"low": low, "high": high} if low < high else {})

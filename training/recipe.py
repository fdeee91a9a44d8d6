"""A recipe: everything that decides a trained model, in one TOML file."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).with_name("recipes")


@dataclass(frozen=True)
class Schedule:
    """The `[train]` table.

    `batch_size` counts the examples of one step over all processes. Each process takes its share
    `micro_batch_size` at a time, which changes speed and memory, not the step. With a `patience`, training stops
    after so many validations without a new best score, and keeps the best weights.
    """

    steps: int = 1000
    batch_size: int = 8
    micro_batch_size: int = 8
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    warmup_steps: int = 50
    decay_share: float = 0.6
    validate_every: int = 500
    save_every: int = 100
    patience: int = 0
    gpu_workers: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        positive = (
            "steps",
            "batch_size",
            "micro_batch_size",
            "warmup_steps",
            "decay_share",
            "validate_every",
            "save_every",
        )
        if wrong := [name for name in positive if not getattr(self, name) > 0]:
            raise ValueError(f"train.{wrong[0]} must be above 0")

    def rate(self, step: int) -> float:
        """Return the learning rate: it rises, holds, and falls to zero over the last `decay_share` of the run."""
        rising, falling = (step + 1) / self.warmup_steps, (self.steps - step) / (self.steps * self.decay_share)
        return self.learning_rate * min(rising, 1, falling)


@dataclass(frozen=True)
class Recipe:
    """A task's name, its arguments, those of `MidiBertConfig`, the schedule, and the model to start from."""

    task: str
    data: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    train: Schedule = field(default_factory=Schedule)
    start: str | None = None


def read_recipe(
    name: str, overrides: Sequence[str] = (), start: str | None = None, defaults: Sequence[str] = ()
) -> Recipe:
    """Read a shipped recipe or a file. `defaults`, then `overrides`, are lines of TOML, such as `train.steps=200`."""
    path = Path(name) if name.endswith(".toml") else RECIPES / f"{name}.toml"
    if not path.is_file():
        raise ValueError(f"{name} is no .toml file and none of {', '.join(sorted(p.stem for p in RECIPES.iterdir()))}")
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for line in (*defaults, *overrides):
        tables = _merge(tables, tomllib.loads(line))
    if start:
        tables["start"] = None if start == "none" else start
    try:
        return Recipe(**{**tables, "train": Schedule(**tables.get("train", {}))})
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None


def _merge(table: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return table | {key: _merge(table.get(key, {}), v) if isinstance(v, dict) else v for key, v in changes.items()}

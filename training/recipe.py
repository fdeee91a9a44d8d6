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
    `micro_batch_size` at a time, which changes speed and memory only.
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
    seed: int = 0

    def rate(self, step: int) -> float:
        """Return the learning rate: it rises, holds, and falls to zero over the last `decay_share` of the run."""
        rising, falling = (step + 1) / self.warmup_steps, (self.steps - step) / (self.steps * self.decay_share)
        return self.learning_rate * min(rising, 1, falling)


@dataclass(frozen=True)
class Recipe:
    """A task's name, its arguments, those of `MidiBertConfig`, and the schedule."""

    task: str
    data: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    train: Schedule = field(default_factory=Schedule)


def read_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a shipped recipe or a file. Each override is a line of TOML, such as `train.steps=200`."""
    path = Path(name) if name.endswith(".toml") else RECIPES / f"{name}.toml"
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for table, values in tomllib.loads("\n".join(overrides)).items():
        tables[table] = {**tables.get(table, {}), **values} if isinstance(values, dict) else values
    try:
        return Recipe(**{**tables, "train": Schedule(**tables.get("train", {}))})
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None

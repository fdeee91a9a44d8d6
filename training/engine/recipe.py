"""A recipe: everything that decides a trained model, in one TOML file."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).parents[1] / "recipes"


@dataclass(frozen=True)
class Schedule:
    """The `[train]` table.

    `batch_size` counts the examples of one step over all processes. Each process accumulates gradients over
    `micro_batch_size` at a time, which changes speed and memory, not the step. With a `patience`, training stops
    after so many validations without a new best score, and keeps the best weights. With `epochs`, it validates after
    each, and `steps` is only a limit. With a `final_rate`, the learning rate also decays exponentially to that.
    """

    steps: int = 1000
    batch_size: int = 8
    micro_batch_size: int = 8
    epochs: int = 0
    optimizer: str = "muon"
    learning_rate: float = 3e-3
    final_rate: float = 0.0
    weight_decay: float = 0.05
    warmup_steps: int = 50
    decay_share: float = 0.6
    validate_every: int = 500
    save_every: int = 100
    patience: int = 0
    gpu_workers: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        positive = ("steps", "batch_size", "micro_batch_size", "warmup_steps", "validate_every", "save_every")
        if wrong := [name for name in positive if not getattr(self, name) > 0]:
            raise ValueError(f"train.{wrong[0]} must be above 0")
        if self.optimizer not in ("muon", "adamw"):
            raise ValueError("train.optimizer must be muon or adamw")

    def for_examples(self, count: int) -> Schedule:
        """Turn epochs of so many examples into steps."""
        if not self.epochs:
            return self
        if not count:
            raise ValueError("train.epochs needs a task with a fixed set of examples, and some to train on")
        per_epoch = -(-count // self.batch_size)
        return replace(self, steps=min(self.steps, self.epochs * per_epoch), validate_every=per_epoch)

    def rate(self, step: int) -> float:
        """Return the learning rate: linear warm-up, constant, then linear decay to 0 over the last `decay_share`."""
        warmup, decay = (step + 1) / self.warmup_steps, (self.steps - step) / max(self.steps * self.decay_share, 1)
        exponential = (self.final_rate / self.learning_rate) ** (step / self.steps) if self.final_rate else 1
        return float(self.learning_rate * min(warmup, 1, decay) * exponential)


@dataclass(frozen=True)
class Recipe:
    """A task's name, its arguments, those of the model's configuration, the schedule, and the model to start from."""

    task: str
    data: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    train: Schedule = field(default_factory=Schedule)
    start: str | None = None


def read_recipe(
    name: str, overrides: Sequence[str] = (), start: str | None = None, defaults: Sequence[str] = ()
) -> Recipe:
    """Read a shipped recipe or a file. `defaults`, then `overrides`, are lines of TOML, such as `train.steps=200`."""
    tables = _read_tables(name, ())
    for line in (*defaults, *overrides):
        tables = _merge(tables, tomllib.loads(line))
    if start:
        tables["start"] = None if start == "none" else start
    try:
        return Recipe(**{**tables, "train": Schedule(**tables.get("train", {}))})
    except TypeError as error:
        raise ValueError(f"{name}: {error}") from None


def _read_tables(names: str, within: Sequence[Path]) -> dict[str, Any]:
    """Merge the recipes that are joined by "+", later ones winning, each on top of the one that it `extends`."""
    shipped, tables = {path.stem: path for path in sorted(RECIPES.rglob("*.toml"))}, dict[str, Any]()
    for name in [names] if Path(names).is_file() else names.split("+"):
        path = Path(name) if name.endswith(".toml") else shipped.get(name)
        if not path or not path.is_file():
            raise ValueError(f"{name} is no .toml file and none of {', '.join(shipped)}")
        if path in within:
            raise ValueError(f"{name} extends itself")
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        base = _read_tables(written.pop("extends"), [*within, path]) if "extends" in written else {}
        tables = _merge(tables, _merge(base, written))
    return tables


def _merge(table: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return table | {key: _merge(table.get(key, {}), v) if isinstance(v, dict) else v for key, v in changes.items()}

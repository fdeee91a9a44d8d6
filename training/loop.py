"""The one training loop."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from .optimizer import Muon
from .recipe import Schedule
from .task import Task


def train(
    model: PreTrainedModel,
    task: Task,
    collate: Callable[[list[dict[str, Any]]], Any],
    schedule: Schedule,
    folder: Path,
    accelerator: Accelerator,
) -> None:
    """Train `model` in place, going on from the checkpoint in `folder` if there is one.

    A step's examples depend on its number alone, so neither a restart nor the number of processes changes them.
    """
    if schedule.batch_size % accelerator.num_processes:
        raise ValueError(f"batch_size {schedule.batch_size} cannot be shared by {accelerator.num_processes} processes")
    model.to(accelerator.device)
    muon = Muon(model, schedule.learning_rate, schedule.weight_decay)
    checkpoint = folder / "checkpoint.pt"
    first = _resume(checkpoint, model, muon) if checkpoint.exists() else 0
    wrapped, optimizer = accelerator.prepare(model, muon)

    losses = []
    wrapped.train()
    steps = range(first, schedule.steps)
    for step in tqdm(steps, initial=first, total=schedule.steps, disable=None if accelerator.is_main_process else True):
        start = step * schedule.batch_size
        indices = range(start + accelerator.process_index, start + schedule.batch_size, accelerator.num_processes)
        examples = [task.example(index, np.random.default_rng([schedule.seed, index])) for index in indices]
        size = schedule.micro_batch_size
        batches = [collate(examples[at : at + size]).to(accelerator.device) for at in range(0, len(examples), size)]
        torch.manual_seed(schedule.seed << 32 | indices[0])  # for dropout
        losses.append(_backward(wrapped, batches, accelerator))
        accelerator.clip_grad_norm_(wrapped.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(step)
        optimizer.step()
        optimizer.zero_grad()

        done = step + 1
        if not accelerator.is_main_process:
            continue
        if done % schedule.validate_every == 0 or done == schedule.steps:
            _log(folder, {"step": done, "loss": float(np.mean(losses)), **task.validate(model.eval())})
            model.train()
            losses.clear()
        if done % schedule.save_every == 0 or done == schedule.steps:
            _save(checkpoint, model, muon, done)
    accelerator.wait_for_everyone()
    model.eval()


def _backward(model: torch.nn.Module, batches: list[Any], accelerator: Accelerator) -> float:
    """Accumulate the gradient of one step's loss, in which every target of every process counts the same."""
    targets = torch.stack([_count_targets(batch["labels"]) for batch in batches])
    weights = targets / accelerator.reduce(targets.sum(), "mean")
    total = torch.zeros((), device=accelerator.device)
    for batch, weight in zip(batches, weights, strict=True):
        with nullcontext() if batch is batches[-1] else accelerator.no_sync(model):
            loss = model(**batch).loss * weight
            accelerator.backward(loss)
        total += loss.detach()
    return float(accelerator.reduce(total, "mean"))


def _count_targets(labels: torch.Tensor) -> torch.Tensor:
    return ((labels > 0).any(-1) if labels.ndim == 3 else labels != -100).sum().float()


def _save(path: Path, model: PreTrainedModel, optimizer: Muon, step: int) -> None:
    partial = path.with_suffix(".partial")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
    partial.replace(path)


def _resume(path: Path, model: PreTrainedModel, optimizer: Muon) -> int:
    state = torch.load(path, map_location="cpu", weights_only=True)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])


def _log(folder: Path, record: dict[str, float]) -> None:
    line = json.dumps({key: round(value, 4) for key, value in record.items()})
    tqdm.write(line)
    with (folder / "log.jsonl").open("a", encoding="utf-8") as file:
        print(line, file=file)

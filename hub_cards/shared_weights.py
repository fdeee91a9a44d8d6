"""Shipped models that are a head on another's trunk, whose weights are stored once.

In place of a configuration and weights, such a model's folder has a `HEAD` file with:

- `base`: the shipped model that stores the trunk;
- `config`: the settings in which it differs from that;
- `task`, if its head is one of the base's note tasks, or `prefix`, if it is another of the base's modules.

A head that was trained afterwards lies beside it in `HEAD_WEIGHTS`.
"""

import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from modeling_midibert.configuration_midibert import label_maps

HEAD, HEAD_WEIGHTS = "head.json", "head.safetensors"
_TRUNK = "midibert."


@cache
def assemble_model(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """Write the ordinary model that a head's folder describes. It lasts as long as this process."""
    head = json.loads((folder / HEAD).read_bytes())
    base = folder.with_name(head["base"])
    config, prefixes = json.loads((base / "config.json").read_bytes()), {_TRUNK: _TRUNK}
    tasks = {task["name"]: task for task in config.get("note_tasks", ())}
    config = {key: value for key, value in config.items() if key not in label_maps([])}
    config |= {"note_tasks": [], "pipeline_task": None}
    if "task" in head:
        task, prefixes[f"classifier.heads.{head['task']}."] = tasks[head["task"]], "classifier."
        config |= label_maps(task["labels"]) | {"classifier_hidden_size": task["hidden_size"]}
    elif "prefix" in head:
        prefixes[head["prefix"]] = head["prefix"]
    weights = {
        new + name.removeprefix(old): weight
        for name, weight in load_file(base / "model.safetensors").items()
        for old, new in prefixes.items()
        if name.startswith(old)
    }
    if (folder / HEAD_WEIGHTS).exists():
        weights |= load_file(folder / HEAD_WEIGHTS)

    temporary = tempfile.TemporaryDirectory(prefix=f"midibert-{folder.name}-")
    for path in [*folder.iterdir(), base / "tokenizer_config.json"]:
        if path.name not in (HEAD, HEAD_WEIGHTS):
            shutil.copyfile(path, Path(temporary.name, path.name))
    _write_json(Path(temporary.name, "config.json"), config | head["config"])
    Path(temporary.name, "model.safetensors").write_bytes(save(weights, metadata={"format": "pt"}))
    return temporary


def store_head(model: Path, base: Path, folder: Path) -> None:
    """Store in `folder` what a saved `model` adds to the frozen trunk of `base`, which must lie beside that folder."""
    shared, weights = (load_file(path / "model.safetensors") for path in (base, model))
    if not any(name.startswith(_TRUNK) for name in weights):  # The names of a `MidiBertModel` have no prefix.
        weights = {_TRUNK + name: weight for name, weight in weights.items()}
    if not all(np.array_equal(weights.pop(name, []), shared[name]) for name in shared if name.startswith(_TRUNK)):
        raise ValueError(f"{model} was not trained on the trunk of {base.name}")
    given, config = (json.loads((path / "config.json").read_bytes()) for path in (base, model))
    changes = {key: value for key, value in config.items() if value != given.get(key)}
    _write_json(folder / HEAD, {"base": base.name, "config": changes})
    (folder / HEAD_WEIGHTS).write_bytes(save(weights))


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")

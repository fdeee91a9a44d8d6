"""Find a model by its shipped name, its folder or its Hub id, and load it without running any code of its own."""

import json
import os
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError

from modeling_midibert import (
    AUTO_MODELS,
    PIPELINES,
    MidiBertConfig,
    MidiBertForSequenceClassification,
    MidiBertForTokenClassification,
)
from modeling_midibert.pipeline_dynamics import VELOCITY_LABELS
from tokenization import MidiBertTokenizer

_SHIPPED = Path(__file__).parent
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer_config.json")
CARD = "README.md"

Name = str | os.PathLike[str]


def shipped_models() -> list[str]:
    """Return the names of the models that come with the package."""
    return sorted(config.parent.name for config in _SHIPPED.glob("*/config.json"))


def find_model(name: Name) -> Path:
    """Return a folder that holds the model. A shipped name wins over a folder of that name: write `./melody`."""
    if name in shipped_models():
        folder = _SHIPPED / name
    elif Path(name).is_dir():
        folder = Path(name)
    else:
        folder = _download(name)
    if missing := [file for file in MODEL_FILES if not (folder / file).is_file()]:
        raise ValueError(f"{name} is not a MidiBERT model: it has no {missing[0]}")
    if json.loads((folder / "config.json").read_bytes()).get("model_type") != MidiBertConfig.model_type:
        raise ValueError(f"{name} is not a MidiBERT model: its config.json describes another kind")
    return folder


def read_config(name: Name) -> MidiBertConfig:
    """Return a model's configuration."""
    return MidiBertConfig.from_pretrained(find_model(name))


def pipeline_name(config: MidiBertConfig) -> str:
    """Return the pipeline that a saved model serves, by its head."""
    heads = config.architectures or []
    if MidiBertForSequenceClassification.__name__ in heads:
        return "midi-classification"
    if MidiBertForTokenClassification.__name__ not in heads:
        return "midi-embedding"
    return "midi-dynamics" if set(config.label_names()) == set(VELOCITY_LABELS) else "midi-melody"


def load_pipeline(name: Name, device: str | None = None, task: str | None = None) -> Any:
    """Return the pipeline of a model, on `device` or else on CUDA if it is there. `task` says which one it must be."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without CUDA.
        raise ValueError(f"there is no device {device} on this machine") from error
    folder = find_model(name)
    own = pipeline_name(read_config(folder))
    if task not in (None, own, "midi-embedding"):
        raise ValueError(f"{name} is a model for {own.removeprefix('midi-')}, not {str(task).removeprefix('midi-')}")
    pipeline_class, auto_class = PIPELINES[task or own]
    try:
        loaded: Any = AUTO_MODELS[auto_class].from_pretrained(folder, output_loading_info=True)
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"the weights of {name} are damaged, or do not fit its config.json") from error
    model, report = loaded
    if report["missing_keys"]:
        raise ValueError(f"the weights of {name} are not whole: {min(report['missing_keys'])} is missing")
    return pipeline_class(model, MidiBertTokenizer.from_pretrained(folder), task=task or own, device=device)


def is_hub_id(name: Name) -> bool:
    """Tell whether a name has the form `owner/name`. Nothing else is sent to the Hub."""
    return isinstance(name, str) and name.count("/") == 1 and not name.startswith(("/", "./", "../", "~"))


def _download(name: Name) -> Path:
    problem = f"{name} is neither a shipped model ({', '.join(shipped_models())}) nor a folder"
    if not is_hub_id(name):
        raise ValueError(problem)
    try:
        return Path(snapshot_download(str(name), allow_patterns=[*MODEL_FILES, CARD]))
    except (OSError, ValueError) as error:
        raise ValueError(f"{problem}, and the Hub could not be reached or has no such model") from error

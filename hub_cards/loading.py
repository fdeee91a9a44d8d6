"""Find a model by its shipped name, its folder or its Hub id, and load it without running any code of its own."""

import json
import os
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError

from modeling_midibert import MidiBertConfig, MidiBertForTokenClassification, MidiMelodyPipeline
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


def load_pipeline(name: Name, device: str | None = None) -> MidiMelodyPipeline:
    """Return the pipeline of a model, on `device` or else on CUDA if it is there."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without CUDA.
        raise ValueError(f"there is no device {device} on this machine") from error
    folder = find_model(name)
    try:
        loaded: Any = MidiBertForTokenClassification.from_pretrained(folder, output_loading_info=True)
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"the weights of {name} are damaged, or do not fit its config.json") from error
    model, report = loaded
    if report["missing_keys"]:
        raise ValueError(f"{name} is not a melody model: it has no trained head for notes")
    return MidiMelodyPipeline(model, MidiBertTokenizer.from_pretrained(folder), task="midi-melody", device=device)


def _download(name: Name) -> Path:
    problem = f"{name} is neither a shipped model ({', '.join(shipped_models())}) nor a folder"
    # Only what has the form of a Hub id is sent to the Hub.
    if not isinstance(name, str) or name.count("/") != 1 or name.startswith(("/", "./", "../", "~")):
        raise ValueError(problem)
    try:
        return Path(snapshot_download(name, allow_patterns=[*MODEL_FILES, CARD]))
    except (OSError, ValueError) as error:
        raise ValueError(f"{problem}, and the Hub could not be reached or has no such model") from error

"""Find a model by its shipped name, its folder or its Hub id, and load it without running any code of its own."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)
from transformers.utils.logging import set_tqdm_hook

from modeling_midibert import AUTO_MODELS, PIPELINES
from tokenization import MidiBertTokenizer

from .shared_weights import HEAD, assemble_model

SHIPPED = Path(__file__).parent
MODEL_FILES = ("config.json", "model.safetensors", "tokenizer_config.json")
CARD = "README.md"
EXTRA_FILES = ("generation_config.json", CARD)  # which a model may lack

Name = str | os.PathLike[str]


def shipped_models() -> list[str]:
    """Return the names of the models that come with the package."""
    return sorted(path.parent.name for file in ("config.json", HEAD) for path in SHIPPED.glob(f"*/{file}"))


def find_model(name: Name) -> Path:
    """Return a folder that holds the model. A shipped name wins over a folder of that name: write `./melody`."""
    if name in shipped_models():
        folder = SHIPPED / name
        folder = Path(assemble_model(folder).name) if (folder / HEAD).exists() else folder
    elif Path(name).is_dir():
        folder = Path(name)
    else:
        folder = _download(name)
    if missing := [file for file in MODEL_FILES if not (folder / file).is_file()]:
        raise ValueError(f"{name} is not a MidiBERT model: it has no {missing[0]}")
    for path in (folder / file for file in (*MODEL_FILES, *EXTRA_FILES) if file.endswith(".json")):
        if path.exists() and _settings(path) is None:
            raise ValueError(f"the {path.name} of {name} is damaged")
    if (_settings(folder / "config.json") or {}).get("model_type") not in [c.model_type for c in AUTO_MODELS]:
        raise ValueError(f"{name} is not a MidiBERT model: its config.json describes another kind")
    return folder


def _settings(path: Path) -> dict[str, Any] | None:
    try:
        return settings if isinstance(settings := json.loads(path.read_bytes()), dict) else None
    except ValueError:
        return None


def read_config(name: Name) -> Any:
    """Return a model's configuration."""
    return AutoConfig.from_pretrained(find_model(name), trust_remote_code=False)


def auto_class(config: Any) -> Any:
    """Return the Auto class of a saved model's own head."""
    saved = config.architectures or ()
    return next(
        (auto for auto, model in reversed(AUTO_MODELS[type(config)].items()) if model.__name__ in saved), AutoModel
    )


def pipeline_name(config: Any) -> str | None:
    """Return the pipeline that a saved model serves, by its head. A language model over REMI has none."""
    head = auto_class(config)
    if head is AutoModelForCausalLM:
        return None if getattr(config, "scheme", "").startswith("remi") else "midi-generation"
    if head is AutoModelForTokenClassification:
        return config.pipeline_task or "midi-melody"
    return "midi-classification" if head is AutoModelForSequenceClassification else "midi-embedding"


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """Hide the bars that `transformers` shows while it reads or writes weights, which takes our models milliseconds."""
    previous = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def served_pipelines(config: Any) -> list[str]:
    """Return a saved model's own pipeline, and then those of a multi-task encoder's other heads."""
    tasks = config.token_tasks() if auto_class(config) is AutoModelForTokenClassification else {}
    heads = [name for name, (pipeline, _) in PIPELINES.items() if getattr(pipeline, "note_task", "") in tasks]
    return list(filter(None, [pipeline_name(config), *heads]))


def load_model(name: Name, device: str | None = None, head: Any = None) -> Any:
    """Return a model with its own head or that of an Auto class, on `device` or else on CUDA if it is there."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without CUDA.
        raise ValueError(f"there is no device {device} on this machine") from error
    config = read_config(folder := find_model(name))
    try:
        with no_progress_bars():
            model_class = AUTO_MODELS[type(config)][head or auto_class(config)]
            model, report = model_class.from_pretrained(folder, output_loading_info=True)
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"the weights of {name} are damaged, or do not fit its config.json") from error
    if report["missing_keys"]:
        raise ValueError(f"the weights of {name} are not whole: {min(report['missing_keys'])} is missing")
    return model.to(device)


def load_pipeline(name: Name, device: str | None = None, task: str | None = None) -> Any:
    """Return the pipeline of a model. `task` says which one it must be."""
    folder = find_model(name)
    if not (served := served_pipelines(read_config(folder))):
        raise ValueError(f"{name} has no pipeline: load it with AutoModelForCausalLM and call `generate`")
    task = task or served[0]
    if task not in served and (task != "midi-embedding" or served == ["midi-generation"]):
        raise ValueError(f"{name} is a model for {served[0].removeprefix('midi-')}, not {task.removeprefix('midi-')}")
    pipeline_class: Any
    pipeline_class, head = PIPELINES[task]
    model = load_model(folder, device, head)
    options = {"analyzer": partial(_analyze, str(model.device))} if task == "midi-generation" else {}
    return pipeline_class(model, MidiBertTokenizer.from_pretrained(folder), task=task, device=model.device, **options)


def _analyze(device: str, piece: bytes) -> Any:
    """Find a prompt's bars with the shipped encoder, which is loaded when it is first needed."""
    return _shipped_analyzer(device)(piece)


@cache
def _shipped_analyzer(device: str) -> Any:
    return load_pipeline("encoder", device, "midi-analysis")


def short_name(name: Name) -> str:
    """Return what to call a model in public: the last part of its path or id, or of its run's for `RUN/model`."""
    path = Path(os.path.abspath(name))
    return path.parent.name if path.name == "model" else path.name


def is_hub_id(name: Name) -> bool:
    """Tell whether a name has the form `owner/name`. Nothing else is sent to the Hub."""
    return isinstance(name, str) and name.count("/") == 1 and not name.startswith(("/", "./", "../", "~"))


def _download(name: Name) -> Path:
    problem = f"{name} is neither a shipped model ({', '.join(shipped_models())}) nor a folder"
    if not is_hub_id(name):
        raise ValueError(problem)
    try:
        return Path(snapshot_download(str(name), allow_patterns=[*MODEL_FILES, *EXTRA_FILES]))
    except (OSError, ValueError) as error:
        raise ValueError(f"{problem}, and the Hub could not be reached or has no such model") from error

"""Save a model compactly, and add the code that makes its folder a Hub repository."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, PreTrainedModel

from modeling_midibert import AUTO_MODELS, PIPELINES
from tokenization import MidiBertTokenizer

from .flattening import flatten_code
from .loading import EXTRA_FILES, MODEL_FILES, Name, find_model, no_progress_bars, read_config, served_pipelines
from .staging import replacing, staging


def save_model(
    model: PreTrainedModel, tokenizer: MidiBertTokenizer, folder: Path, dtype: torch.dtype = torch.float16
) -> None:
    """Write fp16 weights beside a configuration that says float32, which is how they are then loaded."""
    weights = {name: weight.to(dtype) for name, weight in model.state_dict().items()}
    with staging(folder) as staged, no_progress_bars():
        model.save_pretrained(staged, state_dict=weights)
        # A class that only adds to training is saved as the one that it extends.
        known = [cls.__name__ for cls in AUTO_MODELS[type(model.config)].values() if isinstance(model, cls)]
        _add_settings(staged / "config.json", architectures=known[-1:])
        tokenizer.save_pretrained(staged)
        shutil.copymode(staged / "config.json", staged / "model.safetensors")  # safetensors writes for its owner alone


def export_model(name: Name, folder: str | os.PathLike[str], force: bool = False) -> Path:
    """Write a repository that loads with `trust_remote_code=True`. `force` replaces an earlier model, nothing else."""
    source, folder = find_model(name), Path(folder)
    if folder.exists() and folder.samefile(source):
        raise ValueError(f"{folder} is the model itself; choose another folder")
    config = read_config(source)
    models = AUTO_MODELS[type(config)]
    files = [source / file for file in (*MODEL_FILES, *EXTRA_FILES) if (source / file).exists()]
    code = flatten_code([models[AutoModel].__module__, MidiBertTokenizer.__module__])
    with replacing(folder, "model", [*(file.name for file in files), *code], force) as staged:
        for file in files:
            shutil.copyfile(file, staged / file.name)
        for file_name, source_code in code.items():
            (staged / file_name).write_text(source_code, encoding="utf-8")
        classes = {auto.__name__: _reference(model) for auto, model in models.items()}
        pipelines = {
            task: {"impl": _reference(pipeline), "pt": [head.__name__]}
            for task, (pipeline, head) in PIPELINES.items()
            if task in served_pipelines(config)
        }
        auto_map = {"AutoConfig": _reference(type(config)), **classes}
        _add_settings(staged / "config.json", auto_map=auto_map, custom_pipelines=pipelines)
        _add_settings(
            staged / "tokenizer_config.json", auto_map={"AutoTokenizer": [_reference(MidiBertTokenizer), None]}
        )
    return folder


def _reference(cls: type) -> str:
    return f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


def _add_settings(path: Path, **settings: Any) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings, indent=2) + "\n", encoding="utf-8")

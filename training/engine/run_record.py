"""The record of what a run was started from, so that it resumes only with the same recipe, data and weights."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hub_cards.loading import find_model
from hub_cards.manifest import file_digest
from hub_cards.staging import write_file

from ..data.sources import Sources, content_digest
from .checkpoint import CHECKPOINT, LOG
from .recipe import Recipe, Schedule

RECORD = "recipe.json"


def claim_output(output: Path, recipe: Recipe, sources: Sources) -> Recipe:
    """Record a new run in `output`, or check that the run there is this one. Return the recipe to follow."""
    digests = {f"the data of {name}": content_digest(source) for name, source in sources.items()}
    if recipe.start:
        digests["the weights that it starts from"] = file_digest(find_model(recipe.start) / "model.safetensors")
    current, earlier = {**asdict(recipe), "corpora": sorted(sources)}, _read_record(output)
    if not (output / CHECKPOINT).exists() and not (output / "model").exists():
        write_file(output / RECORD, json.dumps(current | {"digests": digests}, indent=2).encode())
        return recipe

    earlier["train"] = asdict(Schedule(**earlier["train"]))
    if "corpora" not in earlier:  # Release 0.1 wrote it, whose models have no traits.
        recipe = replace(recipe, model=recipe.model | {"traits": []})
        earlier["model"], current["model"] = earlier["model"] | {"traits": []}, recipe.model
    earlier_digests = earlier.pop("digests", {})
    differences = [f"its {key}" for key in earlier if earlier[key] != current[key]]
    differences += [
        name for name, digest in earlier_digests.items() if digest and digests.get(name) not in (None, digest)
    ]
    if differences:
        raise ValueError(f"{output} holds a run that differs in {differences[0]}; choose another --output")
    return recipe


def _read_record(output: Path) -> dict[str, Any]:
    """Return the record in a folder, or nothing if the folder has none of the files that a run writes."""
    try:
        record = json.loads((output / RECORD).read_bytes())
    except FileNotFoundError, ValueError:
        record = None
    if isinstance(record, dict) and {"task", "train"} <= record.keys():
        return record
    for name in (RECORD, LOG, CHECKPOINT, "model"):
        if (output / name).exists():
            raise FileExistsError(f"{output / name} is not from a run of a recipe; choose another --output")
    return {}

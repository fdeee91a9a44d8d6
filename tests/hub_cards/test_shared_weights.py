import shutil

import pytest
import torch
from safetensors.torch import load_file
from support import CLEAN, ROOT

import midibert
from hub_cards import find_model, save_model, shipped_models
from hub_cards.loading import SHIPPED, load_model
from hub_cards.shared_weights import HEAD_WEIGHTS, assemble_model, store_head


def test_no_trunk_is_stored_twice():
    stored = [load_file(path).get("midibert.norm.weight") for path in SHIPPED.glob("*/*.safetensors")]
    norms = [tuple(weight.tolist()) for weight in stored if weight is not None]
    assert len(set(norms)) == len(norms) < len(shipped_models())


@pytest.mark.parametrize("name", ["hands"])
def test_a_head_answers_as_it_does_in_the_encoder(name):
    assert midibert.load(name, "cpu")(CLEAN) == midibert.load("encoder", "cpu", task=f"midi-{name}")(CLEAN)


@pytest.mark.parametrize("name", ["classifier", "similarity"])
def test_a_stored_head_comes_back_whole(name, tokenizer, tmp_path):
    save_model(model := load_model(name, "cpu"), tokenizer, tmp_path / "run")
    base = shutil.copytree(find_model("encoder"), tmp_path / "base")
    (folder := tmp_path / name).mkdir()
    store_head(tmp_path / "run", base, folder)
    assert (folder / HEAD_WEIGHTS).stat().st_size < (tmp_path / "run" / "model.safetensors").stat().st_size / 2
    torch.testing.assert_close(load_model(assemble_model(folder).name, "cpu").state_dict(), model.state_dict())
    with pytest.raises(ValueError, match="not trained on the trunk of base"):
        store_head(ROOT / "tests" / "stored" / "model-1", base, folder)

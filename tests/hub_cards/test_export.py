import copy
import shutil
import subprocess
import sys

import pytest
import torch
from hub import stand_in
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from stranger import as_a_stranger
from support import CLEAN, ROOT
from transformers import pipeline

import midibert
from hub_cards import find_model, shipped_models
from hub_cards.loading import load_model
from hub_cards.manifest import MANIFEST
from tokenization import MidiBertTokenizer

SHIPPED = ROOT / "hub_cards"

OTHER_MODELS = """
from transformers import AutoModelForMaskedLM, AutoTokenizer, pipeline

*models, trunk, song, saved = sys.argv[2:]
trust, answers = {"trust_remote_code": True}, []
for task, folder in zip(["midi-dynamics", "midi-classification", "midi-embedding"], models):
    pipeline(task, model=folder, device="cpu", **trust).save_pretrained(f"{saved}/{task}")
    answers.append(pipeline(task, model=f"{saved}/{task}", device="cpu", **trust)(song))
tokens = AutoTokenizer.from_pretrained(trunk, **trust)(song, return_tensors="pt")
filled = AutoModelForMaskedLM.from_pretrained(trunk, **trust)(**tokens).logits.argmax(-1)
print(json.dumps([*answers[:2], answers[2].tolist(), filled.shape]))
"""
GENERATOR = """
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, pipeline

folder, song, saved = sys.argv[2:]
trust = {"trust_remote_code": True}
pipeline("midi-generation", model=folder, device="cpu", **trust).save_pretrained(f"{saved}/again")
write = pipeline("midi-generation", model=f"{saved}/again", device="cpu", **trust)
model = AutoModelForCausalLM.from_pretrained(f"{saved}/again", **trust)
tokens = AutoTokenizer.from_pretrained(f"{saved}/again", **trust)(song, return_tensors="pt")
ids = model.generate(**tokens, generation_config=GenerationConfig(max_new_tokens=9, top_k=5), seed=1)
print(json.dumps([write(song, seconds=4, seed=1)[0]["midi"].hex(), ids.tolist()]))
"""
RESAVED = """
import shutil, transformers

*folders, song, saved = sys.argv[2:]
trust, outputs = {"trust_remote_code": True}, []
for number, folder in enumerate(folders):
    config = json.load(open(f"{folder}/config.json"))
    head = next(auto for auto, name in config["auto_map"].items() if name.endswith("." + config["architectures"][0]))
    autos = getattr(transformers, head), transformers.AutoTokenizer
    for auto in autos:
        auto.from_pretrained(folder, **trust).save_pretrained(f"{saved}/{number}")
    shutil.rmtree(folder)
    model, tokenizer = (auto.from_pretrained(f"{saved}/{number}", **trust) for auto in autos)
    outputs.append(model(**tokenizer(song, return_tensors="pt"))[0].flatten()[:50].tolist())
print(json.dumps(outputs))
"""


def test_an_export_loads_saves_and_loads_again_without_the_project(melody, tokenizer, tmp_path):
    repository = midibert.export("melody", tmp_path / "repository")
    first = as_a_stranger([repository] * 3, tmp_path / "first")
    shutil.rmtree(repository)
    second = as_a_stranger([tmp_path / "first" / name for name in ("trunk", "head", "whole")], tmp_path / "second")

    hidden = melody.model.midibert(**tokenizer(CLEAN, return_tensors="pt")).last_hidden_state[0, :5]
    for answer in (first, second):
        torch.testing.assert_close(torch.tensor(answer["hidden"]), hidden)
        assert answer["decoded"] == 298
        assert answer["notes"] == [melody(CLEAN)] * 2


@pytest.mark.parametrize("name", ["README.md", "notes.py", "config.json"])
def test_export_never_replaces_a_users_file(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=f"{name} exists and was not written by MidiBERT"):
        midibert.export("melody", tmp_path, force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("with_manifest", [True, False])
def test_export_replaces_an_earlier_model_only_when_forced(with_manifest, tmp_path):
    midibert.export("generator", tmp_path)
    (tmp_path / "mine.py").write_text("mine")
    if not with_manifest:  # as release 0.3 wrote it
        (tmp_path / MANIFEST).unlink()
    with pytest.raises(FileExistsError, match="--force"):
        midibert.export("melody", tmp_path)
    midibert.export("melody", tmp_path, force=True)
    assert (tmp_path / "mine.py").read_text() == "mine"
    assert not (tmp_path / "generation_config.json").exists()
    assert (tmp_path / "model.safetensors").read_bytes() == (find_model("melody") / "model.safetensors").read_bytes()


def test_loading_a_folder_runs_none_of_its_code(melody, tmp_path):
    for file in midibert.export("melody", tmp_path).glob("*.py"):
        file.write_text("raise SystemExit('this code must not run')")
    assert midibert.load(tmp_path, device="cpu")(CLEAN) == melody(CLEAN)


def test_a_hub_id_is_downloaded_and_a_missing_one_is_named(tmp_path):
    with stand_in({"someone/melody": midibert.export("melody", tmp_path / "melody")}, tmp_path) as (environment, _):
        command = [sys.executable, "-m", "midibert", "melody", CLEAN, "--model"]
        found, missing = (
            subprocess.run([*command, name], env=environment, capture_output=True, text=True)
            for name in ("someone/melody", "someone/else")
        )
    assert found.stdout.splitlines()[1].split()[0] == "298"
    assert missing.returncode == 1
    assert missing.stderr.startswith("midibert: someone/else is neither")


def test_every_model_serves_its_pipeline_as_remote_code(dynamics, classifier, similarity, tmp_path):
    folders = [midibert.export(name, tmp_path / name) for name in ("dynamics", "classifier", "similarity", "trunk")]
    answers = as_a_stranger(folders, tmp_path / "home", OTHER_MODELS)
    assert answers[:2] == [dynamics(CLEAN), classifier(CLEAN)]
    assert answers[2] == pytest.approx(similarity(CLEAN).tolist(), abs=1e-5)
    assert answers[3] == [1, 298, 9]


def test_the_trunk_and_the_papers_models_load_save_and_load_again_as_remote_code(tmp_path):
    stored = ROOT / "tests" / "stored"
    folders = [midibert.export("trunk", tmp_path / "trunk"), midibert.export(stored / "paper-2", tmp_path / "paper")]
    folders += [midibert.import_checkpoint(path, tmp_path / path.stem) for path in stored.glob("authors/*.ckpt")]
    expected = []
    for folder in folders:
        tokens = MidiBertTokenizer.from_pretrained(folder)(CLEAN, return_tensors="pt")
        expected.append(pytest.approx(load_model(folder, "cpu")(**tokens)[0].flatten()[:50].tolist(), abs=1e-4))
    assert as_a_stranger(folders, tmp_path / "home", RESAVED) == expected


def test_the_generator_writes_the_same_as_remote_code(generator, tmp_path):
    midi, ids = as_a_stranger([midibert.export("generator", tmp_path / "generator")], tmp_path / "home", GENERATOR)
    alone = copy.copy(generator)
    alone.analyzer = None  # Remote code has no encoder unless it is given one.
    assert bytes.fromhex(midi) == alone(CLEAN, seconds=4, seed=1)[0]["midi"]
    tokens = generator.tokenizer(CLEAN, return_tensors="pt")
    assert ids == generator.model.generate(**tokens, max_new_tokens=9, top_k=5, seed=1).tolist()


def test_a_pipeline_saved_by_the_installed_package_loads_again(melody, tmp_path):
    midibert.load("melody", device="cpu").save_pretrained(tmp_path)
    assert midibert.load(tmp_path, device="cpu")(CLEAN) == melody(CLEAN)
    for trust in (False, True):
        assert pipeline("midi-melody", model=str(tmp_path), device="cpu", trust_remote_code=trust)(CLEAN) == melody(
            CLEAN
        )


def test_a_wrong_model_is_refused(melody, tmp_path):
    with pytest.raises(ValueError, match=r"neither a shipped model \(.*melody.*\) nor a folder"):
        midibert.load("melodie")
    with pytest.raises(ValueError, match=r"no config\.json"):
        midibert.load(tmp_path)
    melody.tokenizer.save_pretrained(tmp_path)
    melody.model.midibert.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="a model for embedding, not melody"):
        midibert.load(tmp_path, task="midi-melody")
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(ValueError, match="damaged"):
        midibert.load(tmp_path)


def test_shipped_models_are_small_and_carry_a_card_and_no_code(melody):
    assert melody.model.dtype == torch.float32
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*.safetensors")) < 45e6
    for path in SHIPPED.glob("*/*.safetensors"):
        assert {weight.dtype for weight in load_file(path).values()} == {torch.float16}
    for name in shipped_models():
        assert ModelCard.load(SHIPPED / name / "README.md").data.license == "cc-by-nc-sa-4.0"
        assert not list((SHIPPED / name).glob("*.py"))

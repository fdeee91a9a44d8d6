import json
import subprocess
import sys

import pytest
import torch
from accelerate import Accelerator
from accelerate.commands.config.config_args import load_config_from_file
from hub import stand_in
from launching import CONFIGS, launch, linux, two_processes
from support import ROOT
from transformers import AutoModelForMaskedLM

import midibert
from modeling_midibert import MidiBertConfig, MidiBertForMaskedLM
from training.engine.loop import train
from training.engine.recipe import Recipe, Schedule, read_recipe
from training.engine.sizes import resize
from training.running import start_model
from training.tasks.masked_notes import MaskedNotesTask

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "layer_views": ["part", "ensemble", "score"],
}
SHORT = [
    "--size=32",
    "--set=train.steps=4",
    "--set=train.warmup_steps=2",
    "--set=train.batch_size=4",
    "--set=data.notes=128",
]


def last_record(folder):
    record = json.loads((folder / "log.jsonl").read_text().splitlines()[-1])
    return {key: value for key, value in record.items() if key not in ("step_seconds", "data_wait")}


@pytest.fixture(scope="module")
def task(classes):
    return MaskedNotesTask({"moods": str(classes)}, notes=64)


def fit(task, folder, **settings):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    model = MidiBertForMaskedLM(MidiBertConfig(**task.tokenizer.layout, **TINY))
    schedule = Schedule(
        **{"steps": 6, "batch_size": 2, "save_every": 2, "validate_every": 3, "warmup_steps": 2} | settings
    )
    records = train(model, task, schedule, folder, Accelerator())
    return model.state_dict(), records


def test_with_no_arguments_the_script_says_what_it_does(tmp_path):
    said = launch(
        [f"--config_file={CONFIGS / 'cpu.yaml'}"], "--set=train.steps=3", "--tracker=tensorboard", cwd=tmp_path
    )
    assert "short trial on the examples" in said
    assert "parameters on masked-notes" in said
    run = tmp_path / "runs" / "pretrain-trial"
    assert {"pitch", "velocity", "duration", "score"} <= last_record(run).keys()
    assert list(run.glob("midibert/events.*"))
    assert type(AutoModelForMaskedLM.from_pretrained(run / "model")) is MidiBertForMaskedLM


@linux
def test_two_processes_give_the_weights_and_metrics_of_one(classes, tmp_path):
    for name, options in {"one": ["--cpu", "--num_processes=1"], "two": two_processes()}.items():
        launch(options, f"--data={classes}", f"--output={tmp_path / name}", *SHORT, "--set=train.micro_batch_size=1")
    assert last_record(tmp_path / "two") == pytest.approx(last_record(tmp_path / "one"), abs=2e-4)
    weights = [torch.load(tmp_path / name / "checkpoint.pt")["model"] for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=5e-4, rtol=0)


@linux
def test_a_hub_dataset_streams_to_two_processes_and_downloads_for_one(classes, tmp_path):
    midibert.build_dataset(classes, tmp_path / "built")
    with stand_in({"someone/moods": tmp_path / "built"}, tmp_path) as (environment, requests):
        launch(
            two_processes(), "--data=someone/moods", "--stream", f"--output={tmp_path}", *SHORT, environment=environment
        )
        assert any(request.endswith("train-00000.parquet") for request in requests)
        assert not list(tmp_path.rglob("*.arrow"))
        code = (
            "from training.data.corpora import Corpus\n"
            "print(len(Corpus('someone/moods', ['train', 'validation', 'test'])))"
        )
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT).split() == [b"24"]
    assert last_record(tmp_path)["step"] == 4


def test_a_run_killed_while_saving_resumes_and_ends_where_an_unbroken_one_does(task, tmp_path, monkeypatch):
    def die_at_step_4(state, file):
        if state["step"] == 4:
            file.write(b"half a checkpoint")
            raise KeyboardInterrupt
        save(state, file)

    save = torch.save
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", die_at_step_4)
        with pytest.raises(KeyboardInterrupt):
            fit(task, tmp_path / "broken")
    assert torch.load(tmp_path / "broken" / "checkpoint.pt")["step"] == 3
    torch.testing.assert_close(fit(task, tmp_path / "broken")[0], fit(task, tmp_path / "whole")[0], atol=0, rtol=0)
    assert last_record(tmp_path / "broken") == last_record(tmp_path / "whole")
    assert len((tmp_path / "broken" / "log.jsonl").read_text().splitlines()) == 2


def test_a_checkpoint_of_format_1_resumes(task, tmp_path):
    fit(task, tmp_path, steps=3)
    state = torch.load(tmp_path / "checkpoint.pt")
    torch.save({key: state[key] for key in ("model", "optimizer", "step")}, tmp_path / "checkpoint.pt")
    assert [record["step"] for record in fit(task, tmp_path)[1]] == [3, 6]


def test_accumulating_gradients_changes_no_step(task, tmp_path, monkeypatch):
    monkeypatch.setitem(TINY, "ensemble_dropout", 0.0)
    whole, parts = (fit(task, tmp_path / str(size), steps=2, batch_size=4, micro_batch_size=size) for size in (4, 1))
    torch.testing.assert_close(whole[0], parts[0], atol=5e-4, rtol=0)


def test_early_stopping_keeps_the_best_weights(task, tmp_path, monkeypatch):
    scores = iter([1, 3, 2, 2, 9])
    best = fit(task, tmp_path / "best", steps=2, decay_share=0.01)[0]
    monkeypatch.setattr(task, "score", lambda _: next(scores))
    for _ in range(2):  # Run again, it has nothing more to do.
        weights, records = fit(task, tmp_path, steps=50, validate_every=1, patience=2, decay_share=0.01)
        assert len(records) == 4
        torch.testing.assert_close(weights, best, atol=0, rtol=0)


def test_mixed_precision_follows_full_precision(classes, task, tmp_path):
    options = [f"--config_file={CONFIGS / 'one-gpu.yaml'}", "--cpu"]
    launch(options, f"--data={classes}", f"--output={tmp_path}", *SHORT)
    model = AutoModelForMaskedLM.from_pretrained(tmp_path / "model")
    losses = [
        task.measure(model, item)["cloze_loss"] for item in MaskedNotesTask({"moods": str(classes)}, 128).validation
    ]
    assert last_record(tmp_path)["cloze_loss"] == pytest.approx(
        sum(a for a, _ in losses) / sum(b for _, b in losses), rel=0.01
    )


def test_sizes_run_from_the_default_to_bert_base():
    def build(width):
        with torch.device("meta"):
            return start_model(MidiBertForMaskedLM, (), resize(read_recipe("pretrain"), width))

    assert build(96).num_parameters() == start_model(MidiBertForMaskedLM, (), read_recipe("pretrain")).num_parameters()
    base = build(768)
    assert (len(base.midibert.layers), base.config.num_attention_heads, base.config.intermediate_size) == (12, 12, 3072)
    assert 85e6 < base.num_parameters() < 115e6
    with pytest.raises(ValueError, match="multiple of 32"):
        build(100)


def test_a_start_gives_its_shape_and_refuses_another():
    stored = str(ROOT / "tests" / "stored" / "model-1")
    assert start_model(MidiBertForMaskedLM, (), Recipe("", start=stored)).config.hidden_size == 16
    for model, cause in [({"hidden_size": 32}, "does not fit"), ({"width": 32}, "no setting width")]:
        with pytest.raises(ValueError, match=cause):
            start_model(MidiBertForMaskedLM, (), Recipe("", model=model, start=stored))


def test_the_configurations_load():
    processes = {path.stem: load_config_from_file(str(path)).num_processes for path in CONFIGS.iterdir()}
    assert processes == {"cpu": 1, "one-gpu": 1, "several-gpus": 8, "several-machines": 16}

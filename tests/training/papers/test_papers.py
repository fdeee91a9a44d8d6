import json

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from support import CLEAN
from transformers import AutoModelForCausalLM

import midibert
from hub_cards.loading import load_model
from modeling_midibert import MidiBertPaperConfig
from modeling_midibert.papers.modeling_papers import MidiBertPaperForMaskedLM, MidiBertPaperModel
from tokenization import MidiBertTokenizer
from training import reproduce
from training.data.sources import name_sources
from training.engine import loop
from training.engine.recipe import RECIPES, read_recipe
from training.finetune import main as finetune
from training.papers.experiments import table_rows
from training.papers.scores import BASELINES
from training.papers.tasks import MaskedTokensTask
from training.papers.windows import PaperDataConfig
from training.pretrain import main as pretrain
from training.running import TASKS, start_model

TINY = {"hidden_size": 24, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1, "window": 64}
QUICK = ["train.steps=20", "train.batch_size=8", "train.learning_rate=5e-3", "train.warmup_steps=1"]


def train(script, recipe, data, output, *settings, start="none"):
    settings = [*(f"model.{name}={value}" for name, value in TINY.items()), *QUICK, "data.corpora=[]", *settings]
    script(
        [
            "--recipe",
            recipe,
            "--data",
            str(data),
            "--output",
            output,
            "--start",
            start,
            *(f"--set={s}" for s in settings),
        ]
    )
    return f"{output}/model"


def evaluate(run, model, data, tmp_path):
    assert run("evaluate", model, "--data", data, "-o", "scores", "--force")[0] == 0
    return json.loads((tmp_path / "scores" / "results.json").read_bytes())


def test_midibert_is_bert_base_without_the_weights_that_it_never_uses():
    with torch.device("meta"):
        model = start_model(MidiBertPaperModel, (), read_recipe("chou-pretrain"))
    unused = (30_522 + 512 + 2) * 768 + 768 * 769  # English words, absolute positions, token types; the pooler
    assert model.num_parameters() + unused == 111_100_160  # what transformers 4 counts for the authors' layout


@pytest.mark.parametrize("name", ["chou-pretrain", "gpt2-pretrain"])
def test_the_full_size_models_take_steps(name, classes):
    recipe = read_recipe(name, ["train.steps=2", "train.epochs=0", "train.batch_size=1", "train.warmup_steps=1"])
    task = TASKS[recipe.task](name_sources([str(classes)]), window=128)
    torch.manual_seed(0)
    model = start_model(task.model_class, (), recipe)
    task.adopt(model.config)
    task.validation = [task.windows["validation"][:1]]
    before = loop.validate(model, task, Accelerator())["held_out_loss"]
    [record] = loop.train(model, task, recipe.train, None, Accelerator())
    assert model.num_parameters() > {"chou-pretrain": 85e6, "gpt2-pretrain": 25e6}[name]
    assert record["held_out_loss"] < before


def test_the_recipes_hold_the_papers_settings():
    for scheme in ("cp-score", "cp-performance", "remi-score", "remi-performance"):
        recipe = read_recipe(f"chou-pretrain+{scheme}")
        schedule = recipe.train.for_examples(1200)
        assert (recipe.model, schedule.steps, schedule.validate_every) == ({"scheme": scheme}, 50_000, 100)
        assert {schedule.rate(step) for step in (0, 20_000, 49_999)} == {2e-5}
    schedule = read_recipe("angioni-composer").train.for_examples(3200)
    assert [schedule.rate(step) for step in (0, 5000, 9999)] == pytest.approx([1e-4, 1e-5, 1e-6], rel=0.01)
    for path in (RECIPES / "papers").iterdir():
        recipe = read_recipe(f"chou-melody+{path.stem}")
        assert recipe.model.keys() <= MidiBertPaperConfig().to_dict().keys()
        assert PaperDataConfig(**recipe.data).corpora


@pytest.mark.parametrize("scheme", ["cp-performance", "remi-score"])
def test_masking_and_its_weighted_loss(classes, scheme):
    task, rng = MaskedTokensTask(name_sources([str(classes)])), np.random.default_rng(0)
    config = MidiBertPaperConfig(**MidiBertTokenizer(scheme=scheme).layout, **TINY, scheme=scheme)
    task.adopt(config)
    batch = task.collate([task.example(index, rng) for index in range(1500)])
    ids, labels = (batch[key].reshape(*batch["attention_mask"].shape, -1) for key in ("input_ids", "labels"))
    selected = labels[..., 0] >= 0
    assert (selected.sum() / batch["attention_mask"].sum()).item() == pytest.approx(0.15, abs=0.01)
    masked, kept = (
        (ids == other).all(-1)[selected].float().mean().item() for other in (torch.tensor(config.mask_ids), labels)
    )
    assert (masked, kept) == pytest.approx((0.8, 0.1), abs=0.02)

    few = {key: rows[:4] for key, rows in batch.items()}
    output, truth = MidiBertPaperForMaskedLM(config).eval()(**few), few["labels"]
    losses = -output.logits.log_softmax(-1).gather(-1, truth.clamp(min=0)[..., None])[..., 0]
    kinds = (
        torch.tensor([2, 16, 86, 65, 64, 65])
        if truth.ndim == 3
        else torch.tensor([1, 16, 86, 64])[torch.bucketize(truth, torch.tensor([0, 16, 102]))]
    )
    torch.testing.assert_close(output.loss, (losses * kinds * (truth >= 0)).sum() / (kinds * (truth >= 0)).sum())


@pytest.mark.parametrize("scheme", ["cp-score", "remi-score"])
def test_pretraining_then_a_note_head(run, classes, tmp_path, scheme):
    trunk = train(pretrain, f"chou-pretrain+{scheme}", classes, "trunk")
    assert evaluate(run, trunk, classes, tmp_path)[0]["metrics"]["accuracy"]["value"] > 0.05
    model = train(finetune, "chou-velocity+grouped", classes, "velocity", start=trunk)
    [result] = evaluate(run, model, classes, tmp_path)
    assert (result["task"], result["protocol"], result["measure"]) == ("velocity", "grouped", "test, per note")
    status, [line], _ = run("dynamics", CLEAN, "--model", model, "--json")
    assert (status, len(json.loads(line)["notes"])) == (0, 298)


@pytest.mark.parametrize(
    "recipe",
    [
        "chou-emotion+cp-performance",
        "chou-emotion+remi-performance+chou-lstm",
        *(f"angioni-composer{more}" for more in ("", "+angioni-lstm", "+angioni-cnn")),
    ],
)
def test_every_classifier_learns_two_moods(run, classes, tmp_path, recipe):
    model = train(
        finetune, recipe, classes, "run", "data.shortest=1", "train.final_rate=0", "train.steps=30", "train.patience=0"
    )
    [result] = evaluate(run, model, classes, tmp_path)
    assert (result["protocol"], result["metrics"]["accuracy"]["value"] > 0.9) == ("paper", True)
    answer = json.loads(run("classify", classes / "dark" / "song 0.mid", "--model", model, "--json")[1][0])
    assert answer[result["task"]][0]["label"] == "dark"


def test_only_the_papers_protocol_puts_one_song_on_both_sides(classes):
    sources, tokenizer = name_sources([str(classes)]), MidiBertTokenizer(scheme="melody-chord")
    for protocol in ("paper", "grouped"):
        windows = PaperDataConfig(target="mood", protocol=protocol).windows(sources, tokenizer, 64, ["bright", "dark"])
        shared = {window.group for window in windows["train"]} & {window.group for window in windows["test"]}
        assert bool(shared) == (protocol == "paper")


@torch.no_grad()
def test_gpt2_learns_is_adapted_and_generates_with_its_cache(run, classes, tmp_path):
    with torch.enable_grad():
        general = train(pretrain, "gpt2-pretrain", classes, "general", "data.shortest=1", "train.steps=40")
        adapted = train(finetune, "gpt2-genre", classes / "dark", "dark", "data.shortest=1", start=general)
    assert evaluate(run, adapted, classes / "dark", tmp_path)[0]["metrics"]["held_out_loss"]["value"] < 4
    model, tokenizer = AutoModelForCausalLM.from_pretrained(adapted), MidiBertTokenizer.from_pretrained(adapted)
    tokens = tokenizer(CLEAN, truncation=True, max_length=16, return_tensors="pt")
    cached, plain = (model.generate(**tokens, max_new_tokens=40, use_cache=use) for use in (True, False))
    assert torch.equal(cached, plain)
    first = model(cached[:, :20], use_cache=True)
    torch.testing.assert_close(
        model(cached[:, 20:], cache=first.cache).logits, load_model(adapted)(cached).logits[:, 20:]
    )
    assert len(tokenizer.read(tokenizer.decode(cached[0]))) > 4

    write, prompt = midibert.load(adapted), midibert.list_notes(CLEAN)
    first, second = write(CLEAN, seconds=20, variations=2, seed=1)
    assert first["notes"] != second["notes"]
    assert write(CLEAN, seconds=20, seed=1)[0]["midi"] == first["midi"]
    starts = [note["start"] for note in first["notes"]]
    assert first["start"] <= min(starts) < first["end"] - 5 < max(starts) < first["end"]
    assert midibert.list_notes(first["midi"])[: len(prompt)] == prompt
    assert run("generate", "--model", adapted, "--seconds", 5, "-o", "new.mid")[0] == 0
    assert 2 < tokenizer.read(tmp_path / "new.mid").end.max() <= 5.05
    for option in (["--replace", "3-4"], ["--chords", "C G"], ["--accompany"], ["--instruments", "flute"]):
        assert "can only continue or compose" in run("generate", CLEAN, "--model", adapted, *option)[2][0]


def test_the_baselines_go_through_the_same_evaluation(run, corpus, tmp_path):
    by_windows, by_groups = evaluate(run, "knn", corpus("classical"), tmp_path)
    assert [(result["task"], result["measure"]) for result in (by_windows, by_groups)] == [
        ("composer", "test, per window"),
        ("composer", "test, per piece"),
    ]
    assert by_windows["metrics"]["accuracy"]["value"] > 0.4


def test_the_page_shows_the_stored_figures_and_every_run_has_a_recipe():
    text = reproduce.PAGE.read_text(encoding="utf-8")
    assert text == reproduce.refreshed(text, json.loads(reproduce.FIGURES.read_bytes()))
    for row in table_rows():
        assert f"<!-- table of {row.table} -->" in text
        for run in filter(None, (row.paper, row.grouped)):
            assert run.recipe in BASELINES or read_recipe(run.recipe).task in TASKS


def test_reproducing_resumes_and_marks_a_shortened_run(corpus, tmp_path, capsys):
    options = ["--only", r"composer\+angioni-cnn$", "--data", str(corpus("classical")), "--set", "train.steps=2"]
    options += ["--output", str(tmp_path), "--figures", str(tmp_path / "figures.json")]
    reproduce.main(options)
    [(name, figures)] = json.loads((tmp_path / "figures.json").read_bytes()).items()
    assert (name, [*figures], figures["scaled_down"]) == (
        "angioni-composer+angioni-cnn",
        ["scaled_down", "composer, paper"],
        True,
    )
    capsys.readouterr()
    reproduce.main(options)
    assert not capsys.readouterr().out

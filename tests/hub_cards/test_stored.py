"""What earlier releases saved still opens. The files in `tests/stored` are never made again."""

import json
import shutil

import pytest
from support import CLEAN, EXAMPLES, ROOT

import midibert
from hub_cards.loading import load_model
from midibert.ratings import score_ratings
from tokenization import MidiBertTokenizer
from training.label import label_corpus

STORED = ROOT / "tests" / "stored"


def test_a_model_of_format_1():
    notes = midibert.load(STORED / "model-1", device="cpu")(CLEAN)
    expected = json.loads((STORED / "model-1" / "answer.json").read_bytes())
    assert [note["label"] for note in notes] == expected["labels"]
    assert [note["score"] for note in notes] == pytest.approx(expected["scores"], abs=2e-4)


@pytest.mark.parametrize("name", ["generator-2", "paper-2"])
def test_models_and_tokenizers_of_format_2(name):
    tokens = MidiBertTokenizer.from_pretrained(STORED / name)(CLEAN, return_tensors="pt")
    probabilities = load_model(STORED / name, "cpu")(**tokens).logits[0, ::10].softmax(-1).amax(-1).flatten()
    assert probabilities.tolist() == pytest.approx(json.loads((STORED / name / "answer.json").read_bytes()), abs=1e-3)


def test_a_classifier_that_finetune_saved_in_format_2():
    answer = midibert.load(STORED / "classifier-2", "cpu")(EXAMPLES / "greensleeves.mid")
    expected = json.loads((STORED / "classifier-2" / "answer.json").read_bytes())
    assert answer["label"] == [row | {"score": pytest.approx(row["score"], abs=2e-4)} for row in expected["label"]]
    assert answer["doubts"].keys() == expected["doubts"].keys()


@pytest.mark.parametrize("name", ["model-1", "generator-2", "paper-2"])
def test_a_later_format_is_refused(name, tmp_path):
    config = shutil.copytree(STORED / name, tmp_path / name) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="format 99; upgrade"):
        midibert.load(config.parent)


def test_labelling_resumes_from_format_1(tmp_path):
    output = shutil.copytree(STORED / "labels-1", tmp_path / "labels")
    done, found = label_corpus(str(STORED / "dataset-1"), midibert.load(STORED / "model-1", "cpu"), output)
    assert done == 0 < found


def test_ratings_of_format_1_count_once_each(tmp_path):
    results = list(score_ratings(STORED / "ratings-1.jsonl", "made-up"))
    means = {result.measure: result.metrics["catchiness"]["value"] for result in results}
    assert means == {"all, 2 rated": 2.5, "compose, 1 rated": 3, "nes, 1 rated": 3, "continue, 1 rated": 2}
    assert not list(score_ratings(STORED / "ratings-1.jsonl", "generator"))
    (tmp_path / "cut.jsonl").write_bytes((STORED / "ratings-1.jsonl").read_bytes()[:-9])
    assert next(score_ratings(tmp_path / "cut.jsonl", "made-up")).measure == "all, 1 rated"

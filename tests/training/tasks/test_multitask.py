import json

import numpy as np
import pytest
import symusic
from analyses import true_analysis
from support import EXAMPLES

from modeling_midibert.analysis.analysis_labels import BEAT_PERIODS, QUALITIES
from tokenization.vocabulary import FIRST_VALUE
from training.data.sources import name_sources
from training.finetune import main
from training.scoring.analysis_scores import chord_accuracy, key_accuracy
from training.tasks.joint_model import COLUMNS
from training.tasks.multitask import MultiTask
from training.tasks.note_targets import Spans


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Greensleeves on two staves with its chords and key, laid out as `dcml` is, at another speed in each split."""
    folder, analysis = tmp_path_factory.mktemp("data") / "dcml", true_analysis("greensleeves")
    for number, split in enumerate(["train", "validation", "test"]):
        (folder / split).mkdir(parents=True)
        score = symusic.Score(EXAMPLES / "greensleeves.mid")
        notes = list(score.tracks.pop().notes)[: -1 - number]
        for name, upper in (("upper", True), ("lower", False)):
            score.tracks.append(symusic.Track(name, notes=[note for note in notes if (note.pitch > 63) == upper]))
        score.dump_midi(folder / split / f"{split}.mid")
        for kind in ("chords", "keys"):
            lines = [f"{span['start']}\t{span['end']}\t{span['label']}" for span in analysis[kind]]
            (folder / split / f"{split}.{kind}.lab").write_text("\n".join(lines))
    rows = [f"{split}/{split}.mid,{split},{split}" for split in ("train", "validation", "test")]
    (folder / "metadata.csv").write_text("\n".join(["file_name,group,split", *rows]))
    return folder


def test_targets_follow_their_notes_through_every_augmentation(data):
    task = MultiTask(name_sources([str(data)]), masked_share=0)
    errors = []
    for index in range(80):
        example = task.example(index, np.random.default_rng(index))
        labels = dict(zip(COLUMNS, example["labels"].T, strict=True))
        pitch, _, _, _, wait, gap = example["input_ids"][:, :6].T.astype(int) - FIRST_VALUE
        onset, known = np.cumsum(100 * wait + gap) / 100, labels["chord"] >= 0
        quality, root = np.divmod(labels["chord"][known], 12)
        tones = [[0, *tones.values()] for tones in QUALITIES.values()]
        assert np.mean([(p - r) % 12 in tones[q] for p, r, q in zip(pitch[known], root, quality, strict=True)]) > 0.7
        [key] = set(labels["key"][known])
        assert key >= 12
        assert set((root - key) % 12) <= {0, 3, 7, 10}  # Am, C, E and G in A minor
        assert (labels["velocity"] < 0).all()
        beats = onset[labels["beat_phase"] == 0]
        if len(gaps := np.diff(beats)[np.diff(beats) > 0.2]) > 8:
            period = np.median(BEAT_PERIODS[labels["beat_period"][known]])
            errors.append(abs(np.log(np.median(gaps) / period)))
    assert np.quantile(errors, 0.9) < 0.08


def test_the_recipe_trains_a_model_that_is_measured_beside_baselines(data, run, tmp_path):
    settings = ["--set=train.steps=2", "--set=train.batch_size=2"]
    main([f"--data={data}", f"--output={tmp_path / 'run'}", *settings])
    assert json.loads((tmp_path / "run" / "log.jsonl").read_text())["dcml/chord"] > 0.8
    status, [*_, chord, key], _ = run("evaluate", tmp_path / "run" / "model", "--data", data)
    assert status == 0
    assert "templates" in chord
    assert "music21" in key
    assert "middle C" in run("evaluate", "hands", "--data", data)[1][0]


def test_accuracy_is_by_time_and_ignores_spelling_and_unknown_chords():
    reference = Spans.parse("0 3 C#:min7/b3\n3 4 G:7\n4 9 X\n10 14 A:maj")
    assert chord_accuracy(reference, Spans.parse("0 3.5 Db:min7/b3\n3.5 12 G:maj\n12 13 A:maj\n13 14 A:maj/3")) == 0.5
    assert key_accuracy(Spans.parse("0 4 F# minor"), Spans.parse("0 1 Gb minor\n1 2 F# major")) == 0.25

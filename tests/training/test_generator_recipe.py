import json

from support import CLEAN

from tokenization import read_notes
from training.pretrain import main as pretrain


def test_the_recipe_trains_a_generator_that_writes(run, classes, tmp_path):
    short = ["train.steps=12", "train.batch_size=2", "train.warmup_steps=2", "train.validate_every=6", "data.notes=64"]
    pretrain(
        [
            "--recipe",
            "generator",
            "--size",
            "64",
            "--data",
            str(classes),
            "--output",
            "run",
            *(f"--set={s}" for s in short),
        ]
    )
    first, last = map(json.loads, (tmp_path / "run" / "log.jsonl").read_text().splitlines())
    assert last["note_loss"] < first["note_loss"]
    assert run("generate", CLEAN, "--seconds", 3, "--model", "run/model", "-o", "out.mid")[0] == 0
    assert len(read_notes(tmp_path / "out.mid")) > 298

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hub import stand_in
from launching import launch, linux, two_processes
from support import CLEAN, random_midi

from training.label import label_corpus, main


def write_corpus(folder, shards):
    (folder / "data").mkdir(parents=True)
    for name, pieces in shards.items():
        table = pa.table({"id": [f"{name}/{at}" for at in range(len(pieces))], "midi": pa.array(pieces, pa.binary())})
        pq.write_table(table, folder / "data" / f"{name}.parquet")
    return folder


def read(folder):
    return {row["id"]: row for split in datasets.load_dataset(str(folder)).values() for row in split}


@linux
def test_two_processes_label_a_hub_dataset_and_one_finishes_what_is_missing(melody, tmp_path):
    shards = {f"train-{n}": [random_midi(n), b"junk", CLEAN.read_bytes()] for n in range(3)}
    corpus, output = (
        write_corpus(tmp_path / "corpus", shards | {"test-0": [b""] * 100 + [random_midi(9)]}),
        tmp_path / "out",
    )
    with stand_in({"someone/songs": corpus}, tmp_path) as (environment, _):
        arguments = ["someone/songs", "--model=melody", f"--output={output}"]
        said = launch(two_processes(), *arguments, environment=environment, script="label.py")
    assert "Process 0 labelled 106 pieces" in said
    assert "Process 1 labelled 4 pieces" in said

    files = sorted(output.glob("data/*"))
    files[-1].unlink()
    assert label_corpus(str(corpus), melody, output) == (3, 107)
    assert sorted(output.glob("data/*")) == files
    rows = read(output)
    assert len(rows) == 110
    assert rows["train-1/1"] == {
        "id": "train-1/1",
        "answer": None,
        "error": "this is not a MIDI file: it has no MIDI header",
    }
    for name, seed in {"train-1/0": 1, "test-0/100": 9}.items():
        assert rows[name]["answer"] == [pytest.approx(note, abs=2e-4) for note in melody(random_midi(seed))]


def test_every_pipeline_keeps_its_answer(dynamics, classifier, similarity, tmp_path):
    corpus = str(write_corpus(tmp_path / "corpus", {"train-0": [None, CLEAN.read_bytes()]}))
    answers = []
    for pipeline in (dynamics, classifier, similarity):
        label_corpus(corpus, pipeline, tmp_path / pipeline.task)
        answers.append(read(tmp_path / pipeline.task)["train-0/1"]["answer"])
    assert answers[0] == dynamics(CLEAN)
    assert answers[1]["genre"] == classifier(CLEAN)["genre"]
    assert {task: why for task, why in answers[1]["skipped"].items() if why} == classifier(CLEAN)["skipped"]
    assert answers[2] == pytest.approx(similarity(CLEAN).tolist(), abs=1e-6)


def test_answers_for_other_pieces_or_of_another_model_are_kept(melody, dynamics, tmp_path, capsys):
    first, second = (str(write_corpus(tmp_path / f"corpus-{n}", {"train-0": [random_midi(n)]})) for n in range(2))
    label_corpus(first, melody, tmp_path / "out")
    for corpus, pipeline in ((first, dynamics), (second, melody)):
        with pytest.raises(FileExistsError, match="other pieces or another model"):
            label_corpus(corpus, pipeline, tmp_path / "out")
    with pytest.raises(SystemExit):
        main([first, "--model=melody", f"--output={first}"])
    assert "is the corpus itself" in capsys.readouterr().err

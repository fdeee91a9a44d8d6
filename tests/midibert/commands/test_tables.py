"""`--csv` and `embed`."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import CASES, EXAMPLES

from midibert.files.csv_table import CsvTable

NAMES = ["=SUM(1+1).mid", '-a, "b".mid', "@x.mid", "007", "Étude 夜.mid"]


@pytest.fixture
def files(tmp_path):
    for name in NAMES:
        shutil.copy(EXAMPLES / "greensleeves.mid", tmp_path / name)
    shutil.copy(CASES / "cut-off.mid", tmp_path)
    return ["--", NAMES[0], "cut-off.mid", *NAMES[1:]]


@pytest.mark.parametrize("command", [["classify"], ["analyze"], ["similar", "--in", ".", "--top", 2]], ids=str)
def test_names_stay_text_and_a_bad_file_has_its_row(run, files, command):
    status, lines, _ = run(*command, "--csv", *files)
    first, bad, *others = csv.DictReader(lines)
    assert (status, bad["file"], "cut off" in bad["error"]) == (1, "cut-off.mid", True)
    assert [row["file"] for row in (first, *others)] == [*(f"./{name}" for name in NAMES[:-1]), NAMES[-1]]
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in (first, *others) for cell in row.values())

    answer = json.loads(run(*command, "--json", NAMES[0])[1][0])
    if command[0] == "classify":
        assert {"label": first["genre"], "score": float(first["genre_score"])} == answer["genre"][0]
        assert not any(first[task] for task in answer["skipped"])
    elif command[0] == "analyze":
        assert [first[column] for column in ("key", "bpm", "metre", "error")] == ["A minor", "84.0", "6/8", ""]
        assert (first["chords"].split()[:2], int(first["bars"])) == (["Am", "G"], len(answer["downbeats"]))
    else:
        assert (first["match_2"], float(first["score_2"])) == (answer["matches"][1]["file"], 1)


def test_duplicates_are_numbered_by_group(run, files):
    rows = [*csv.DictReader(run("similar", "--duplicates", ".", "--csv")[1])]
    assert [(row["group"], row["kind"]) for row in rows] == [("1", "first"), *[("1", "copy")] * 3]
    assert all(Path(row["file"]).exists() for row in rows)


def test_a_users_labels_are_no_formulas(capsys):
    row = CsvTable(["=task", "score"], dict)({"=task": "+1", "score": -0.5}, "two\nlines.mid")
    assert (capsys.readouterr().out, row) == ("file,'=task,score,error\n", '"two\nlines.mid",\'+1,-0.5,')


def test_embed_writes_the_pipelines_vectors_past_a_bad_file(run, files, similarity, tmp_path):
    status, [line], [error] = run("embed", "-o", "out.parquet", *files)
    table = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (status, table["file"], error.split(":")[0]) == (1, NAMES, "cut-off.mid")
    assert line.endswith("for 5 of 6 files -> out.parquet")
    np.testing.assert_allclose(table["embedding"][0], similarity(EXAMPLES / "greensleeves.mid"), atol=1e-6)
    assert json.loads(run("embed", NAMES[0], "--json")[1][0])["embedding"] == pytest.approx(table["embedding"][0])
    for output, cause in [("out.parquet", "exists"), ("out.mid", "must end in .parquet")]:
        assert cause in run("embed", NAMES[0], "-o", output)[2][0]

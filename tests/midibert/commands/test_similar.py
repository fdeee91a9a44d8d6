import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from songs import make_song
from support import CASES, CLEAN, EXAMPLES, RESAVINGS

import midibert
from tokenization import Notes, read_notes
from tokenization.midi.writing import write_notes
from training.data import augment


@pytest.fixture
def library(classes, tmp_path):
    folder = shutil.copytree(classes, tmp_path / "library")
    shutil.copytree(EXAMPLES, folder / "examples")
    shutil.copy(CASES / "cut-off.mid", folder)
    return folder


def arrangement():
    """The band example's tune and bass alone, on other instruments, in another key and tempo."""
    notes = read_notes(EXAMPLES / "ode-to-joy.mid")
    notes = notes[np.isin(notes.instrument, [73, 32])]
    notes = replace(notes, instrument=np.where(notes.instrument == 73, 40, 42))
    return write_notes(augment.stretch(augment.transpose(notes, 4), 1.2))


def test_another_arrangement_comes_first_and_the_library_is_left_alone(library, run, tmp_path):
    (tmp_path / "query.mid").write_bytes(arrangement())
    before = sorted(library.rglob("*"))
    status, lines, errors = run(
        "similar", "query.mid", "library/dark/song 0.mid", "--in", "library", "--json", "--top", 3
    )
    cover, song = (json.loads(line)["matches"] for line in lines)
    assert (status, len(cover), cover[0]["file"]) == (0, 3, "library/examples/ode-to-joy.mid")
    assert [match["verdict"] == "version" for match in cover] == [True, False, False]
    assert cover[0]["same_song"] > 0.9 > 0.1 > cover[1]["same_song"]
    assert "library/dark/song 0.mid" not in [match["file"] for match in song]
    assert [error.split(":")[0] for error in errors] == ["Left out library/cut-off.mid"]
    assert sorted(library.rglob("*")) == before
    assert "no folder nowhere" in run("similar", "query.mid", "--in", "nowhere")[2][0]


def test_vectors_are_kept_by_content_even_from_an_interrupted_search(similarity, tmp_path):
    class Counting:
        model, compare, calls = similarity.model, similarity.compare, 0

        def __call__(self, piece):
            self.calls += 1
            if self.calls == 4:
                raise KeyboardInterrupt
            return similarity(piece)

    for seed in range(5):
        make_song(5000 + seed).dump_midi(tmp_path / f"{seed}.mid")
    pipeline = Counting()
    with pytest.raises(KeyboardInterrupt):
        midibert.Library(tmp_path, pipeline)
    midibert.Library(tmp_path, pipeline)
    assert pipeline.calls == 4 + 2
    (tmp_path / "0.mid").rename(tmp_path / "renamed.mid")
    make_song(5005).dump_midi(tmp_path / "1.mid")
    assert midibert.Library(tmp_path, pipeline).search(make_song(5005).dumps_midi())[0] == {
        "file": str(tmp_path / "1.mid"),
        "score": 1,
        "same_song": 1,
        "verdict": "copy",
    }
    assert pipeline.calls == 7


def test_duplicates(run, tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "library")
    (folder / "strings.mid").write_bytes(arrangement())
    (folder / "resaved.mid").write_bytes(RESAVINGS[0]((EXAMPLES / "ode-to-joy.mid").read_bytes()))
    [group] = map(json.loads, run("similar", "--duplicates", "library", "--json")[1])
    assert group["file"] == "library/ode-to-joy.mid"
    assert [(m["file"], m["kind"]) for m in group["matches"]] == [
        ("library/resaved.mid", "copy"),
        ("library/strings.mid", "version"),
    ]


def test_short_pieces_are_not_one_song_by_chance(similarity):
    rng = np.random.default_rng(0)
    pieces = [
        Notes.in_free_time(onset, onset + 0.4, 60 + 2 * rng.integers(4, size=size), *np.tile([[80], [0]], size))
        for size in (1, 2, 3, 5, 6, 7, 8, 9)
        for onset in [np.arange(size) / 2]
    ]
    vectors = similarity(pieces)
    for at, vector in enumerate(vectors):
        own, *others = similarity.compare(vector, vectors)
        assert (own["index"], own["verdict"]) == (at, "copy")
        assert {match["verdict"] for match in others} <= {"sounds alike", "different"}


def test_a_larger_library_takes_more_evidence(similarity):
    query, cover, other = similarity([arrangement(), EXAMPLES / "ode-to-joy.mid", CLEAN])
    blend = 0.3 * cover + 0.95 * other
    few, many = (similarity.compare(query, [blend, *[other] * size])[0]["same_song"] for size in (1, 1000))
    assert few > many


def test_one_vector_per_piece_or_per_note(similarity, tokenizer):
    pieces = [CLEAN, CASES / "one-note.mid", CASES / "chord-notes-reversed.mid"]
    vectors = np.array(similarity(pieces, batch_size=2))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(vectors[[0, 2]], [similarity(CLEAN)] * 2, atol=1e-4)
    tokens = tokenizer(CLEAN, return_tensors="pt", return_note_index=True)
    hidden = similarity.model(tokens["input_ids"]).last_hidden_state[0].detach()
    np.testing.assert_allclose(similarity(CLEAN, per_note=True)[tokens["note_index"][0]], hidden, atol=1e-4)
    assert midibert.load("trunk")(CLEAN).shape == (hidden.shape[1],)

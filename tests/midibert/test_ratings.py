import pytest

from midibert.ratings import add_rating, score_ratings


def rate(path, rating, run_id, variation):
    add_rating(path, rating, run_id=run_id, model="mine", seed=0, variation=variation, mode="compose", settings={})


def overall(path):
    return next(score_ratings(path, "mine"))


@pytest.mark.parametrize("runs", ["a", "ab"])
def test_ratings_that_disagree_have_a_wide_interval(tmp_path, runs):
    for run_id in runs:
        rate(tmp_path / "ratings", "low", run_id, 1)
        rate(tmp_path / "ratings", "high", run_id, 2)
    assert overall(tmp_path / "ratings").metrics["catchiness"] == {"value": 2, "low": 1, "high": 3}


def test_a_half_written_line_costs_only_its_own_rating(tmp_path, caplog):
    rate(path := tmp_path / "ratings", "low", "a", 1)
    rate(path, "low", "a", 2)
    path.write_bytes(path.read_bytes()[:-30])
    rate(path, "high", "a", 3)
    assert (overall(path).pieces, overall(path).metrics["catchiness"]["value"]) == (2, 2)
    assert "line 2" in caplog.text


def test_a_file_with_no_rating_is_refused(tmp_path):
    (tmp_path / "ratings").write_text("name,rating\n[]\n")
    with pytest.raises(ValueError, match=r"line 1 .* is not a rating"):
        overall(tmp_path / "ratings")

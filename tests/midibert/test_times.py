import pytest

from midibert.times import read_time


@pytest.mark.parametrize(
    "text", ["90", "90.", " 90 s", "90 Seconds", "90sec", "1:30", "1.5 min", "1m30s", "1 minute 30"]
)
def test_a_time_is_read_as_people_type_it(text):
    assert read_time(text) == 90


@pytest.mark.parametrize("text", ["", "s", "1:", "-1", "90 ms", "8 bars", "1:2:3", "nan"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        read_time(text)

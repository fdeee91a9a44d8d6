import numpy as np
import pytest
import symusic
from support import END, RESAVINGS, random_midi, rows, smf

from tokenization import read_notes
from tokenization.editing.sustain import read_sustained

NOTE = "00 903c40 8360 803c00"  # half a second of middle C
PRESS, LIFT = "00 b0407f", "8360 b04000"
LATER = "8700 904840 8360 804800"


@pytest.mark.parametrize(
    ("tracks", "end"),
    [
        pytest.param([f"{PRESS} {NOTE} {LIFT} {LATER}"], 1, id="held until the lift"),
        pytest.param([f"00 b00764 00 4040 {NOTE} 8360 b0403f {LATER}"], 1, id="running status and half pedal"),
        pytest.param([f"{PRESS} 8740 b04000", f"{NOTE} {LATER}"], 1, id="in another track"),
        pytest.param([f"{PRESS} {NOTE} 8360 b07900 {LATER}"], 1, id="lifted by a reset of the controllers"),
        pytest.param([f"{PRESS} {NOTE} 8360 903c40 8360 803c00 {LIFT}"], 1, id="struck again"),
        pytest.param([f"{PRESS} {NOTE} 8360 904840 8360 804800"], 1.5, id="left down"),
        pytest.param([f"00 b1407f {NOTE} 8360 b14000 {LATER}"], 0.5, id="on another channel"),
        pytest.param([f"{NOTE} {PRESS} {LIFT} {LATER}"], 0.5, id="pressed at the release"),
        pytest.param([f"00 b9407f 00 993c40 8360 893c00 8360 b94000 {LATER}"], 0.5, id="drums"),
    ],
)
def test_a_note_stops_where_the_pedal_lets_it(tracks, end):
    notes, sustained = read_sustained(smf(*(f"{track} {END}" for track in tracks)))
    assert (notes.end[notes.onset == 0], sustained.end[notes.onset == 0]) == ([0.5], [pytest.approx(end)])


@pytest.mark.parametrize("seed", range(8))
def test_the_pedal_only_lengthens_notes_however_the_file_is_saved(seed):
    notes, sustained = read_sustained(data := random_midi(seed))
    np.testing.assert_array_equal(notes.end, read_notes(data).end)
    assert (notes.end <= sustained.end).all()
    assert sustained.end.max() == notes.end.max()
    for other in (symusic.Score.from_midi(data), *(resave(data) for resave in RESAVINGS)):
        np.testing.assert_allclose(rows(read_sustained(other)[1]), rows(sustained), atol=2e-4)

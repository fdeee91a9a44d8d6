import numpy as np
import pytest
from support import CASES, EXAMPLES

import midibert
from tokenization import Notes, read_notes
from tokenization.midi.reading import read_named_notes
from tokenization.midi.writing import write_notes

BAND = EXAMPLES / "ode-to-joy.mid"


def lead_pitches(*written):
    """Pitches in the lead of notes given as (start, end, pitch, label)."""
    start, end, pitch, _ = map(np.array, zip(*written, strict=True))
    data = write_notes(Notes.in_free_time(start, end, pitch, pitch * 0 + 80, pitch * 0))
    notes = [dict(zip(("start", "end", "pitch", "label"), row, strict=True), track=0, velocity=80) for row in written]
    return read_notes(midibert.split_parts(data, notes, only="lead")).pitch.tolist()


def test_lead_fills_introduction_interlude_and_ending_but_not_breaths():
    tune = [(2, 3, 60, "melody"), (4, 5, 61, "melody"), (9, 10, 62, "melody")]
    filling = [(0, 1, 80, "countermelody"), (5, 7, 81, "countermelody"), (10, 11, 82, "countermelody")]
    left_out = [
        (0, 1, 76, "countermelody"),  # under the top of a chord
        (2.5, 3, 83, "countermelody"),  # against the tune
        (3.2, 3.8, 84, "countermelody"),  # in a breath
        (8.8, 10, 85, "countermelody"),  # mostly against the tune
        (7, 8, 40, "accompaniment"),
    ]
    assert lead_pitches(*tune, *filling, *left_out) == [80, 60, 61, 81, 62, 82]


def test_corrected_labels_are_written_in_any_order(melody):
    path = CASES / "waltz.mid"
    notes = [{**note, "label": "melody" if note["pitch"] == 77 else "accompaniment"} for note in melody(path)]
    assert set(read_notes(midibert.split_parts(path, notes[::-1], only="melody")).pitch) == {77}
    with pytest.raises(ValueError, match="no part named 'bass'"):
        midibert.split_parts(path, notes, only="bass")


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"without": "melody"}, {"countermelody", "accompaniment"}),
        ({"without": ["melody", "countermelody"]}, {"accompaniment"}),
        ({"only": "melody, Countermelody"}, {"melody", "countermelody"}),
        ({"only": ["melody", "accompaniment"], "without": "melody"}, {"accompaniment"}),
    ],
    ids=str,
)
def test_parts_are_kept_or_left_out_by_name(melody, options, kept):
    notes = melody(BAND)
    written, names = read_named_notes(midibert.split_parts(BAND, notes, **options))
    assert set(names) == kept
    assert sorted(written.pitch) == sorted(note["pitch"] for note in notes if note["label"] in kept)


def test_the_lead_and_the_piece_without_it_add_up(melody):
    notes = melody(BAND)
    lead, rest = (read_notes(midibert.split_parts(BAND, notes, **{option: "lead"})) for option in ("only", "without"))
    assert sorted([*lead.pitch, *rest.pitch]) == sorted(note["pitch"] for note in notes)


def test_a_backing_track_from_the_command_line(run, tmp_path, melody):
    assert run("melody", BAND, "--without", "melody", "-o", "backing.mid")[0] == 0
    assert run("melody", BAND, "--only", "countermelody,accompaniment", "-o", "same.mid")[0] == 0
    expected = midibert.split_parts(BAND, melody(BAND), without="melody")
    assert (tmp_path / "backing.mid").read_bytes() == (tmp_path / "same.mid").read_bytes() == expected


def test_other_labels_and_refusals(melody):
    path, hands = CASES / "waltz.mid", ("left", "right")
    notes = [{**note, "label": hands[note["pitch"] >= 60]} for note in melody(path)]
    written, names = read_named_notes(midibert.split_parts(path, notes, labels=hands))
    assert (names, written.part.max()) == (list(hands), 0)
    for options, cause in [
        ({"only": "lead"}, "no part named 'lead'"),
        ({"only": " , "}, "no part named ''"),
        ({"without": "left,right"}, "no notes are left without the left and right"),
    ]:
        with pytest.raises(ValueError, match=cause):
            midibert.split_parts(path, notes, labels=hands, **options)


@pytest.mark.parametrize(("name", "lines"), [("one-note.mid", 1), ("days-of-silence.mid", 2), ("600-bars.mid", 6)])
def test_a_piano_roll_shows_every_note_in_a_few_lines(melody, name, lines):
    notes = melody(CASES / name)
    figure = midibert.draw_piano_roll(notes)
    assert 1 <= len(figure.axes) <= lines
    assert sum(len(boxes.get_paths()) for axes in figure.axes for boxes in axes.collections) >= len(notes)


def test_an_unnamed_track_that_no_hand_plays_is_kept():
    notes = [note | {"track": 0, "label": "other"} for note in midibert.list_notes(BAND)]
    assert len(read_notes(midibert.split_hands(BAND, notes))) == len(notes)

import json

import numpy as np
import pytest
import symusic
from support import CLEAN, EXAMPLES, REPORTS, ROOT, events, rows

import midibert
from modeling_midibert.pipelines.generation_options import GenerationOptions, find_genre
from tokenization import read_notes

BAND = EXAMPLES / "ode-to-joy.mid"
BAR, BAR_TICKS = 240 / 108, 1920  # of `BAND`


def starts(variation):
    return np.array([note["start"] for note in variation["notes"]])


def programs(variation):
    return {note["program"] for note in variation["notes"]}


def without(path, *instruments):
    score = symusic.Score(path)
    score.tracks = [track for track in score.tracks if track.is_drum or track.program not in instruments]
    return score.dumps_midi()


def test_replaced_bars_are_new_and_all_else_stays(run, tmp_path):
    status, [line], _ = run("generate", BAND, "--replace", "9-12", "--seed", 0, "-o", "out.mid", "--json")
    answer, midi = json.loads(line), (tmp_path / "out.mid").read_bytes()
    changed = (events(BAND.read_bytes()) - events(midi)) + (events(midi) - events(BAND.read_bytes()))
    notes = read_notes(midi)
    inside = notes[(notes.onset > 8 * BAR - 0.01) & (notes.onset < 12 * BAR - 0.01)]
    assert (status, answer["start"], answer["end"]) == pytest.approx((0, 8 * BAR, 12 * BAR), abs=1e-3)
    assert 8 * BAR_TICKS <= min(changed)[0] < max(changed)[0] <= 12 * BAR_TICKS
    assert len(inside) == len(answer["variations"][0]["notes"])
    assert set(inside.instrument) == set(read_notes(BAND).instrument)


@pytest.mark.parametrize("bars", [(1, 2), (7, 7), (17, 18), (1, 18)], ids=str)
def test_one_part_is_replaced_anywhere(generator, bars):
    [written] = generator(BAND, replace=bars, instruments="bass", seed=0)
    before, after = read_notes(BAND), read_notes(written["midi"])
    assert programs(written) == {32}
    assert rows(after[after.instrument != 32]) == rows(before[before.instrument != 32])
    assert (bars[0] - 1) * BAR - 1e-3 < starts(written).min() <= starts(written).max() < bars[1] * BAR


def test_a_whole_piece_is_replaced_in_its_own_time(generator):
    path = EXAMPLES / "greensleeves.mid"
    [written] = generator(path, replace=(1, len(generator.bar_lines(path)) - 1), seed=0, max_new_tokens=30)
    notes = read_notes(written["midi"])
    assert (len(notes), notes.metre[0].tolist()) == (len(written["notes"]), [6, 8])


@pytest.mark.parametrize(
    "bars", ["9-12", "9 \N{EN DASH} 12", "bars 9 to 12", "9..12", (9, 12), [9.0, 12.0], range(9, 13)], ids=ascii
)
def test_bars_as_people_type_them(bars):
    assert GenerationOptions(replace=bars).replaced_bars == (9, 12)


def test_genres_as_people_type_them():
    genres = ["nes", "hip-hop", "rock-and-roll"]
    typed = ["8-bit", "Hip Hop", "rock 'n' roll", "Rock & Roll", "polka"]
    assert [find_genre(name, genres) for name in typed] == [*genres, "rock-and-roll", "polka"]


@pytest.mark.parametrize(
    "options", [{"bars": 2, "seconds": 2}, {"replace": 2, "bars": 2}, {"replace": 2, "loop": True}], ids=str
)
def test_options_that_clash(generator, options):
    with pytest.raises(ValueError, match=r"not both|leave out"):
        generator(CLEAN, **options)


@pytest.mark.parametrize(("start", "end"), [(4 * BAR, 6), (4 * BAR + 0.05, 6), (4.5 * BAR, 7), (None, 20)])
def test_bars_are_whole_bars_from_the_next_bar_line(generator, start, end):
    [written] = generator(BAND, start=start, bars=2, seed=0)
    assert [written["end"], max(note["end"] for note in written["notes"])] == pytest.approx([end * BAR] * 2, abs=0.05)


@pytest.mark.parametrize("name", ["pickup", "pickup-tune"])
@pytest.mark.parametrize("options", [{}, {"accompany": True}], ids=["continued", "accompanied"])
def test_a_pickup_at_the_very_start_changes_no_note(generator, name, options):
    saved, clean = (generator(REPORTS / f"{name}{end}.mid", bars=2, seed=0, **options)[0] for end in ("", "-clean"))
    assert [note["pitch"] for note in saved["notes"]] == [note["pitch"] for note in clean["notes"]]
    assert starts(saved) - saved["start"] == pytest.approx(starts(clean) - clean["start"], abs=1e-3)


def test_a_free_recording_is_replaced_between_its_downbeats(generator, analyze):
    downbeats = analyze(path := EXAMPLES / "amazing-grace.mid")["downbeats"]
    [written] = generator(path, replace="5-6", seed=0)
    before, after = read_notes(path), read_notes(written["midi"])
    assert [written["start"], written["end"]] == pytest.approx([downbeats[4], downbeats[6]], abs=0.005)
    assert rows(after[after.onset > downbeats[6] - 0.06]) == rows(before[before.onset > downbeats[6] - 0.06])


@pytest.mark.parametrize("bars", [1, 4])
def test_a_loop_fills_its_bars_exactly_and_can_be_watched(generator, bars):
    seen = [[], []]

    def watch(latest):
        for notes, more in zip(seen, latest, strict=True):
            notes += more

    variations = generator(genre="nes", bpm=120, bars=bars, loop=True, variations=2, seed=0, watch=watch)
    assert variations[0]["notes"] != variations[1]["notes"]
    for written, notes in zip(variations, seen, strict=True):
        assert (written["start"], written["end"], starts(written).min()) == (0, 2 * bars, 0)
        assert max(events(written["midi"]))[0] <= bars * 1920
        assert starts(written).max() >= 2 * bars - 1
        assert [note["start"] for note in notes] == starts(written).tolist()


def test_watching_stops_a_loop_in_its_first_half(generator):
    [written] = generator(genre="nes", bpm=120, loop=True, seed=0, watch=lambda _: True)
    assert len(written["notes"]) == 16


@pytest.mark.parametrize(("missing", "added"), [((32,), 33), ((), 0)])
def test_a_band_gets_the_part_that_it_lacks(generator, missing, added):
    [written] = generator(data := without(BAND, *missing), accompany=True, bars=2, seed=0)
    assert programs(written) == {added}
    assert not events(data) - events(written["midi"])


def test_only_the_new_notes_in_their_place(run, tmp_path):
    for name, options in {"whole": [], "new": ["--only-new"]}.items():
        assert run("generate", BAND, "--bars", 2, "--no-ending", "--seed", 0, "-o", f"{name}.mid", *options)[0] == 0
    whole, new = (read_notes(tmp_path / f"{name}.mid") for name in ("whole", "new"))
    assert sorted(rows(new) + rows(read_notes(BAND))) == rows(whole)


def test_an_earlier_generator_writes_all_but_what_it_never_learned():
    write = midibert.load(ROOT / "tests" / "stored" / "generator-2", "cpu")
    for options in ({"replace": 3}, {"bars": 1, "loop": True}, {"bars": 1, "accompany": True}):
        assert write(CLEAN, seed=0, max_new_tokens=20, **options)[0]["notes"]
    for options in ({"chords": "C"}, {"key": "C"}, {"novelty": 0}, {"melody": True}):
        with pytest.raises(ValueError, match="chords, keys, novelty"):
            write(bars=1, **options)

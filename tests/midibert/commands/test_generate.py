import json
from collections import Counter

import numpy as np
import pytest
import symusic
from promises import broken_by_adding
from songs import make_song
from support import (
    CASES,
    CLEAN,
    END,
    EXAMPLES,
    REPORTS,
    RESAVINGS,
    cases,
    events,
    open_mido,
    random_midi,
    rows,
    smf,
    supported_share,
)

import midibert
from modeling_midibert.decoding.instrument_limits import pitch_range
from tokenization import read_notes

BAND = EXAMPLES / "ode-to-joy.mid"


def new_notes(midi, start):
    notes = read_notes(midi)
    return notes[notes.onset >= start - 1e-6]


def assert_no_key_is_played_while_down(midi, since=0):
    down = Counter()
    for tick, message in sorted_messages(midi):
        if message.type == "note_on" and message.velocity:
            assert tick < since or not down[message.channel, message.note]
            down[message.channel, message.note] += 1
        elif message.type in ("note_on", "note_off"):
            down[message.channel, message.note] -= 1
    assert not +down


def sorted_messages(midi):
    timed = [
        pair for track in open_mido(midi).tracks for pair in zip(np.cumsum([m.time for m in track]), track, strict=True)
    ]
    return sorted(timed, key=lambda pair: (pair[0], pair[1].type == "note_on" and pair[1].velocity > 0))


def tune(seed=0):
    score = make_song(seed, bars=8)
    score.tracks.pop()
    return score.dumps_midi()


def test_a_continuation_keeps_the_prompt_and_its_key_tempo_grid_and_instruments(run, tmp_path):
    status, [line], _ = run("generate", BAND, "--seconds", 12, "--seed", 1, "-o", "out.mid", "--plot", "--json")
    midi, prompt = (tmp_path / "out.mid").read_bytes(), read_notes(BAND)
    new, [variation] = new_notes(midi, prompt.onset.max() + 0.01), json.loads(line)["variations"]
    assert status == 0
    assert not events(BAND.read_bytes()) - events(midi)
    assert len(open_mido(midi).tracks) == len(open_mido(BAND.read_bytes()).tracks)
    assert len(new) == len(variation["notes"]) > 40
    assert new.onset.min() >= prompt.end.max() - 0.1
    assert new.end.max() == pytest.approx(prompt.end.max() + 12, abs=0.1)
    assert set(new.instrument) <= set(prompt.instrument)
    assert set(new.tempo) == set(prompt.tempo)
    assert new.beat * 4 == pytest.approx((new.beat * 4).round())
    assert np.isin(new.pitch % 12, prompt.pitch[prompt.instrument < 128] % 12)[new.instrument < 128].mean() > 0.9
    assert (tmp_path / "out.png").stat().st_size > 10_000


@pytest.mark.parametrize("seed", range(4))
def test_a_piece_ends_on_its_tonic_chord_at_a_bar_line(generator, seed):
    notes = read_notes(generator(BAND, start=20, seconds=9 + seed, seed=seed)[0]["midi"])
    chord = notes[(notes.onset == notes.onset.max()) & (notes.instrument < 128)]
    prompt = read_notes(BAND)
    tonic = prompt.pitch[(prompt.onset == prompt.onset[prompt.instrument == 32].max()) & (prompt.instrument == 32)][0]
    assert set(chord.beat) == {0}
    assert (chord.pitch.min() - tonic) % 12 == 0
    assert set((chord.pitch - tonic) % 12) <= {0, 4, 7}
    assert chord.end == pytest.approx(29 + seed, abs=0.1)
    assert notes.end[notes.onset < notes.onset.max()].max() <= notes.onset.max() + 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_any_file_is_kept_whole_and_nothing_new_is_stuck_or_doubled(generator, seed):
    data = random_midi(seed)
    prompt = read_notes(data)
    [written] = generator(data, seconds=3, seed=seed, temperature=1 + seed / 4, top_p=1)
    assert not events(data, "set_tempo") - events(written["midi"])  # A closing tempo moves to the new end.
    assert not Counter(rows(prompt)) - Counter(rows(read_notes(written["midi"])))
    assert len(read_notes(written["midi"])) == len(prompt) + len(written["notes"]) > len(prompt)
    last_onset = max(tick for tick, message in sorted_messages(data) if message.type == "note_on" and message.velocity)
    assert_no_key_is_played_while_down(written["midi"], last_onset + 1)
    assert max(note["end"] for note in written["notes"]) == pytest.approx(prompt.end.max() + 3, abs=0.15)


@pytest.mark.parametrize("case", cases("same", "read"), ids=lambda case: case["file_name"])
def test_every_way_of_saving_is_continued(generator, case):
    prompt = read_notes(CASES / case["file_name"])
    [written] = generator(CASES / case["file_name"], seconds=2, seed=0)
    assert not Counter(rows(prompt)) - Counter(rows(read_notes(written["midi"])))
    assert min(note["start"] for note in written["notes"]) > prompt.onset.max()
    assert max(note["end"] for note in written["notes"]) == pytest.approx(prompt.end.max() + 2, abs=0.1)


@pytest.mark.parametrize("resave", RESAVINGS)
def test_the_way_a_prompt_is_saved_changes_no_note(generator, resave):
    first, second = (generator(data, seconds=4, seed=0)[0]["notes"] for data in (BAND, resave(BAND.read_bytes())))
    assert first == second


@pytest.mark.parametrize("name", ["daw-export", "gs-drums", "two-ports", "mpe", "program-change-elsewhere"])
def test_other_programs_files_are_continued_in_their_own_tracks(generator, name):
    data = (REPORTS / f"{name}.mid").read_bytes()
    [written] = generator(data, start=30, seconds=4, seed=0)
    prompt, new = read_notes(data), new_notes(written["midi"], 30)
    assert len(open_mido(written["midi"]).tracks) == len(open_mido(data).tracks)
    programs = [128 if note["program"] is None else note["program"] for note in written["notes"]]
    assert sorted(new.instrument) == sorted(programs)
    assert (128 in programs) == (128 in prompt.instrument)


def test_an_accompaniment_sounds_on_the_instruments_asked_for(generator):
    [written] = generator(data := tune(), accompany=True, instruments="flute,drums", seconds=4, seed=0)
    assert {note["program"] for note in written["notes"]} == {73, None}
    assert not broken_by_adding(data, written["midi"], written["notes"], continues=False)


def test_from_a_time_replaces_the_rest_and_keeps_held_notes_and_pedal(run, tmp_path):
    score = make_song(1)
    score.tempos.extend([symusic.Tempo(1920, 120), symusic.Tempo(20_000, 60)])
    for bar in range(16):
        score.tracks[1].controls.extend(
            [symusic.ControlChange(bar * 1920 + t, 64, v) for t, v in [(60, 127), (1900, 0)]]
        )
    score.dump_midi(tmp_path / "song.mid")
    assert run("generate", "song.mid", "--from", "0:12", "--seconds", 8, "--seed", 0, "-o", "out.mid")[0] == 0
    before, after = read_notes(tmp_path / "song.mid"), read_notes(tmp_path / "out.mid")
    assert rows(after[after.onset < 12]) == rows(before[before.onset < 12])
    assert set(after.tempo[after.onset >= 12]) == {120}
    assert after.end.max() == pytest.approx(20, abs=0.05)
    old, pedals = (symusic.Score(tmp_path / name).tracks[1].pedals for name in ("song.mid", "out.mid"))
    assert list(pedals)[:7] == list(old)[:7]
    assert len(pedals) >= 9


def test_a_closing_fade_and_ritardando_do_not_carry_over(generator):
    score = make_song(2)
    bpm, end = score.tempos[0].qpm, score.end()
    score.tempos.extend([symusic.Tempo(end - 480 * left, bpm * (0.4 + 0.1 * left)) for left in (4, 3, 2, 1)])
    for track in score.tracks:
        track.controls.extend([symusic.ControlChange(end - 200 * left, 7, 10 * left) for left in range(9, -1, -1)])
    [written] = generator(score, seconds=6, seed=0)
    assert new_notes(written["midi"], written["notes"][0]["start"]).tempo == pytest.approx(bpm, rel=1e-3)
    assert [track.controls[-1].value for track in symusic.Score.from_midi(written["midi"]).tracks] == [100, 100]


def test_a_recording_with_a_steady_pulse_stays_on_it(generator):
    score = make_song(3).to("second")
    sixteenth, moved = 15 / score.tempos[0].qpm, symusic.Score(480, "second")
    moved.tracks.extend(score.shift_time(0.137).tracks)
    starts = np.array([note["start"] for note in generator(moved.to("tick"), seconds=8, seed=0)[0]["notes"]])
    assert np.abs(((starts - 0.137) / sixteenth + 0.5) % 1 - 0.5).max() < 0.05


@pytest.mark.parametrize("genre", ["nes", "rock", "classical", "pop-piano"])
def test_each_genre_is_composed_audibly_and_in_range(generator, genre):
    for written in generator(genre=genre, seconds=12, variations=2, seed=0):
        notes = read_notes(written["midi"])
        assert len(notes) > 12
        assert notes.velocity.min() >= 28
        assert all(
            pitch_range(i)[0] <= p <= pitch_range(i)[1] for i, p in zip(notes.instrument, notes.pitch, strict=True)
        )
        assert_no_key_is_played_while_down(written["midi"])


def test_controls_without_a_prompt(run, tmp_path):
    options = [
        "--instruments",
        "Violin,tuba",
        "--instruments",
        "drums",
        "--bpm",
        97.5,
        "--metre",
        "6/8",
        "--genre",
        "Rock",
    ]
    status, [line], _ = run("generate", *options, "--seconds", 10, "-o", "new.mid")
    notes = read_notes(tmp_path / "new.mid")
    assert (status, set(notes.instrument), notes.metre[0].tolist()) == (0, {40, 58, 128}, [6, 8])
    assert (notes.tempo[0], notes.end.max()) == pytest.approx((97.5, 10), abs=0.05)
    seed = line.split("seed ")[1].split(",")[0]
    run("generate", *options, "--seconds", 10, "-o", "again.mid", "--seed", seed)
    assert (tmp_path / "again.mid").read_bytes() == (tmp_path / "new.mid").read_bytes()


def test_variations_are_numbered_and_nothing_is_replaced(run, tmp_path):
    (tmp_path / "out-3.mid").write_text("mine")
    command = ["generate", CLEAN, "--seconds", 6, "--variations", 3, "-o", "out.mid"]
    status, _, [error] = run(*command)
    assert (status, [path.name for path in tmp_path.iterdir()]) == (1, ["out-3.mid"])
    assert "out-3.mid exists" in error
    assert run(*command, "--force")[0] == 0
    assert len({(tmp_path / f"out-{number}.mid").read_bytes() for number in (1, 2, 3)}) == 3


def test_an_accompaniment_fits_under_its_own_melody(generator):
    melody = read_notes(data := tune())
    [written] = generator(data, accompany=True, seed=0)
    notes = read_notes(written["midi"])
    under = notes[notes.track > 0]
    assert rows(notes[notes.track == 0]) == rows(melody)
    assert not events(data) - events(written["midi"])
    assert under.end.max() == pytest.approx(melody.end.max(), abs=0.05)
    assert under.pitch.mean() < melody.pitch.mean() - 7
    assert under.velocity.mean() < melody.velocity.mean()
    assert supported_share(melody, under) > 0.4
    assert_no_key_is_played_while_down(written["midi"])


def test_an_accompaniment_looks_ahead(generator):
    score = symusic.Score.from_midi(tune())
    changed = score.copy(deep=True)
    for note in changed.tracks[0].notes:
        note.pitch += 12 * (note.time >= 4 * 1920)  # The key, which the whole tune sets, stays.
    bar = 240 / score.tempos[0].qpm
    first, second = (
        [
            [note for note in variation["notes"] if note["start"] < 4 * bar - 0.1]
            for variation in generator(piece, accompany=True, variations=8, seed=0)
        ]
        for piece in (score, changed)
    )
    assert first != second
    assert [[n for n in notes if n["start"] < bar] for notes in first] == [
        [n for n in notes if n["start"] < bar] for notes in second
    ]


def test_a_list_of_prompts(generator):
    alone = [generator(piece, seconds=2, seed=0) for piece in (CLEAN, BAND)]
    assert (
        generator([CLEAN, BAND], seconds=2, seed=0)
        == generator([CLEAN, BAND], seconds=2, seed=0, batch_size=2)
        == alone
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--genre", "polka"], "no genre 'polka'; choose from nes, "),
        (["--instruments", "pianno"], "try piano"),
        (["--metre", "4/5"], "such as 4/4"),
        (["--bpm", "nan"], "from 20 to 400"),
        (["--seconds", "0"], "above 0"),
        (["--seconds", "99999"], "at most 3,600"),
        (["--variations", "999"], "1 to 64"),
        (["--seed", "-1"], "from 0 up"),
        (["--accompany"], "needs a piece"),
        (["--replace", "2-3"], "needs a piece"),
        ([CLEAN, "--replace", "12-9"], "such as 9-12"),
        ([CLEAN, "--replace", "0-3"], "counted from 1"),
        ([CLEAN, "--replace", "23-25"], "no bar 25: the piece has 24"),
        ([CLEAN, "--replace", "1-2", "--chords", "C Am F G"], "fill 4 bars, not 2"),
        ([CLEAN, CLEAN, "--chords", "C Zm"], "'Zm' is not a chord"),
        (["--key", "D dorian"], "not a major or minor key"),
        (["--chords", "I IV V"], "needs a key"),
        (["--bars", "2001"], "1 to 2,000"),
        (["--bars", "2000", "--bpm", "60"], "longer than 3,600 seconds"),
        ([CLEAN, "--from", "5:00"], "the notes run from 0.0 to 57.6"),
        ([CASES / "cut-off.mid"], "cut off"),
        (["--model", "melody"], "a model for melody, not generation"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(run, tmp_path, options, cause):
    status, _, [error] = run("generate", *options, "-o", "out.mid")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert cause in error


def test_no_new_notes_is_an_error(run, tmp_path):
    every_key = " ".join(f"00 90{pitch:02x}40" for pitch in range(128))
    (tmp_path / "held.mid").write_bytes(smf(f"{every_key} e000 b07b00 {END}"))
    status, _, [error] = run("generate", "held.mid", "--from", 1, "--seconds", 1, "-o", "out.mid")
    assert (status, (tmp_path / "out.mid").exists()) == (1, False)
    assert "no new notes were written" in error


def test_finetune_adapts_it_to_a_repertoire(run, classes, tmp_path):
    status, lines, _ = run("finetune", classes / "dark", "--start", "generator", "--steps", 12, "-o", "mine")
    [result] = json.loads((tmp_path / "mine" / "results.json").read_bytes())
    assert (status, lines[-1]) == (0, "Wrote mine. Try it: midibert generate song.mid --model mine")
    assert result["metrics"]["loss"]["value"] < result["beside"]["before"]
    notes = read_notes(midibert.load(tmp_path / "mine")(seconds=10, seed=0)[0]["midi"])
    assert set(notes.instrument) == {0}
    assert notes.tempo[0] == pytest.approx(56, abs=9)

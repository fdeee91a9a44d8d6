import numpy as np
import pytest
import symusic
from analyses import analysis_of, random_analysis, true_analysis
from promises import READER
from support import CASES, CLEAN, END, EXAMPLES, REPORTS, random_midi, smf

from tokenization import MidiBertTokenizer, read_notes
from tokenization.editing.prompt_reader import PromptReader
from tokenization.schemes.beat_scheme import onset_steps
from tokenization.vocabulary import FIRST_VALUE

POSITION, METRE = 6, 7


def reader_with(analysis):
    return PromptReader(16_000, lambda _: analysis)


@pytest.mark.parametrize("name", ["clean", "changing-metre", "waltz", "96-ticks"])
def test_a_prompt_has_the_tokens_that_training_has(name):
    ids = MidiBertTokenizer(scheme="beat").encode(path := CASES / f"{name}.mid")
    assert np.array_equal(PromptReader(16_000).to_continue(path).ids, ids)
    assert np.array_equal(PromptReader(16_000).to_accompany(path).given_ids, ids)


def test_the_limit_keeps_the_latest_notes_of_a_prompt():
    whole, last = (PromptReader(count).to_continue(CLEAN) for count in (16_000, 50))
    assert 45 < len(last.ids) <= 50
    assert np.array_equal(last.ids[1:], whole.ids[1 - len(last.ids) :])
    assert last.seconds(last.first) == whole.seconds(whole.first)


def test_bars_are_counted_from_tick_0_through_changes_of_metre():
    notes = " ".join(["00 903c40 8360 803c00"] * 10)
    metres = "8f00 ff580403021808 8f00 ff580406031808"  # 3/4 in bar 2. 6/8 cuts bar 3 short.
    assert READER.bar_lines(smf(f"{metres} {END}", f"8f00 ff0100 {notes} {END}")) == [0, 2, 3.5, 4, 5.5, 7]


@pytest.mark.parametrize("name", ["pickup", "pickup-tune"])
def test_a_pickup_at_tick_0_gives_the_tokens_of_the_clean_file(analyze, name):
    reader = PromptReader(16_000, analyze)
    saved, clean = (reader.to_continue(REPORTS / f"{name}{suffix}.mid") for suffix in ("", "-clean"))
    assert np.array_equal(saved.ids, clean.ids)
    assert saved.bar_line(64) == clean.bar_line(64)
    assert np.ptp(np.diff(saved.clock.ticks(saved.bar_line(0) + 24 * np.arange(200)))) == 0


def test_a_free_recording_is_counted_by_its_beats_and_goes_on_at_its_usual_tempo():
    path, analysis = EXAMPLES / "amazing-grace.mid", true_analysis("amazing-grace")
    reader = reader_with(analysis)
    assert reader.bar_lines(path)[:16] == pytest.approx(analysis["downbeats"][:16], abs=0.005)
    prompt = reader.to_continue(path)
    assert set(prompt.ids[:, METRE] - FIRST_VALUE) == {2 * 32 + 2}
    assert np.mean((prompt.ids[:, POSITION] - FIRST_VALUE) % 12 == 0) > 0.8
    assert prompt.seconds(prompt.bar_line(1)) - prompt.seconds(prompt.bar_line(0)) == pytest.approx(3 * 0.68, rel=0.03)


def test_loose_playing_to_a_click_keeps_the_files_bars():
    score = symusic.Score(480)
    score.tracks.append(symusic.Track(notes=[symusic.Note(1920 + 480 * n + 22, 400, 60, 64) for n in range(32)]))
    analysis = analysis_of(2.023 + np.arange(32) / 2)
    assert reader_with(analysis).bar_lines(score) == list(range(0, 20, 2))


@pytest.mark.parametrize("seed", range(12))
def test_any_analysis_keeps_notes_at_their_times(seed):
    notes = read_notes(data := random_midi(seed))
    prompt = reader_with(random_analysis(seed, notes.end.max())).to_accompany(data)
    steps = onset_steps(prompt.given_ids)
    earliest, latest = (prompt.clock.seconds(steps + offset)[:, None] for offset in (-1, 1))
    assert ((earliest - 0.03 <= notes.onset) & (notes.onset <= latest + 0.03)).any(0).all()
    bars = np.arange(-2, 40)
    assert np.array_equal(prompt.clock.bar_at(prompt.clock.bar_line(bars)), bars)


@pytest.mark.parametrize(
    ("metre", "labels", "offsets"),
    [
        ((4, 4), 2, [0, 48]),
        ((4, 4), 3, [0, 48, 72]),
        ((3, 4), 2, [0, 48]),
        ((6, 8), 2, [0, 36]),
        ((2, 4), 4, [0, 12, 24, 36]),
    ],
)
def test_chords_share_a_bar_on_its_beats(metre, labels, offsets):
    prompt = READER.blank(120, metre)
    bar = prompt.bar_line(1)
    chords = prompt.until(3 * bar).place_chords([["C:maj"] * labels, ["G:7"]])
    assert [step for step, _ in chords] == [*offsets, bar, *(2 * bar + offset for offset in offsets)]


@pytest.mark.parametrize(("last_note", "first", "first_bar"), [("8300", 89, 1), ("8450", 96, 1), ("8740", 117, 2)])
def test_a_last_note_that_rings_on_does_not_delay_the_next_bar(last_note, first, first_bar):
    prompt = READER.to_continue(smf(" ".join(["00 903c40 8360 803c00"] * 3) + f" 00 903c40 {last_note} 803c00 {END}"))
    assert (prompt.first, prompt.first_bar) == (first, first_bar)

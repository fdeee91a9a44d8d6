"""Edited files sound as promised, to the model of a General MIDI player."""

import os
import random

import pytest
from player import play
from promises import NAMES, READER, broken_by_adding, broken_by_splitting, changes, double_melody, match, repeat_ending
from support import CLEAN, END, REPORTS, events, open_mido, random_midi, smf, sysex

from tokenization import MidiError, read_notes
from tokenization.editing.note_edits import regroup_notes

GM_ON, GS_RESET = sysex("7e7f0901"), sysex("41104212 40007f00 41")
SCALE = " ".join(f"00 90{pitch:02x}40 8360 80{pitch:02x}00" for pitch in (60, 62, 64, 65, 67, 69, 71, 72))  # 4 seconds
FLUTE = 73

# One track whose two notes, 3c and 48 unless said otherwise, go to different tracks.
SIMULTANEOUS = {
    "a key is played again as it is released": "00 903c40 60 803c00 00 903c50 60 803c00",
    "a bend follows a note": "60 903c40 00 e00050 00 904840 60 803c00 00 4800",
    "volume and program follow a note": "00 b00750 00 c005 60 903c40 00 b00700 00 c049 60 803c00 00 904840 60 4800",
    "controllers are reset after a note": "00 b00b20 60 903c40 00 b07900 00 904840 60 803c00 00 4800",
    "the pedal follows a release": "00 903c40 00 4840 60 803c00 00 b0407f 00 804800 60 b04000",
    "pedal up and down, then a release": "00 b0407f 00 903c40 00 4840 60 b04000 00 407f 00 803c00 30 4800 60 b04000",
}


@pytest.mark.parametrize("groups", [[0, 2], [2, 0]], ids=str)
@pytest.mark.parametrize("case", SIMULTANEOUS)
def test_events_on_one_tick_keep_their_effect_in_a_split(case, groups):
    data = smf(END, f"{SIMULTANEOUS[case]} {END}")
    pairs, new = match(play(data), play(regroup_notes(data, groups, NAMES)))
    assert (len(pairs), new) == (2, [])
    assert not +changes(pairs)


def assert_every_edit_sounds_as_promised(data, seed=0):
    assert not broken_by_splitting(data, seed)
    assert not broken_by_splitting(data, seed, drop=True)
    assert not broken_by_adding(data, *repeat_ending(data), continues=True)
    if READER.to_accompany(data).inserter.playable([FLUTE]):
        assert not broken_by_adding(data, *double_melody(data, FLUTE), continues=False)


@pytest.mark.parametrize("seed", range(12))
def test_any_file(seed):
    assert_every_edit_sounds_as_promised(random_midi(seed), seed)


@pytest.mark.parametrize("name", ["gs-drums", "two-ports", "two-ports-orchestra", "program-change-elsewhere"])
def test_other_programs_files(name):
    assert_every_edit_sounds_as_promised((REPORTS / f"{name}.mid").read_bytes())


@pytest.mark.parametrize("name", ["rock", "classical"])
def test_a_sample_of_published_files(corpus, name):
    """MIDIBERT_TEST_PLAYED sets how many files of each corpus are checked."""
    paths = sorted(path for path in corpus(name).rglob("*.mid") if path.stat().st_size < 20_000)
    for path in random.Random(0).sample(paths, min(int(os.environ.get("MIDIBERT_TEST_PLAYED", "2")), len(paths))):
        assert_every_edit_sounds_as_promised(path.read_bytes())


@pytest.mark.parametrize(
    "setup",
    [
        f"05 ff0100 {GM_ON}",
        f"8700 ff0100 {GS_RESET}",
        "8700 ff0100 " + " ".join(f"00 c{c:x}28 00 b{c:x}0700 00 e{c:x}0000" for c in range(1, 16)),
        sysex("41104212 40121501 18"),  # drums on channel 2
    ],
)
def test_a_new_instrument_outlasts_resets_and_the_files_own_setup(setup):
    data = smf(f"{setup} {END}", f"{SCALE} {END}")
    midi, records = double_melody(data, FLUTE)
    _, new = match(play(data), play(midi))
    assert len(records) == 8
    assert [sound.tone[:5] for sound in new] == [(FLUTE, 100, 127, 64, 0)] * 8


def test_a_new_instrument_takes_a_free_channel_of_the_second_port_or_a_port_beside_mpe():
    for name in ("two-ports-orchestra", "mpe"):
        data = (REPORTS / f"{name}.mid").read_bytes()
        midi, records = double_melody(data, 21)
        assert {(sound.port, sound.instrument) for sound in match(play(data), play(midi))[1]} == {(1, 21)}
        assert (read_notes(midi).instrument == 21).sum() == len(records)
    with pytest.raises(MidiError, match="0 free channels"):
        double_melody((REPORTS / "two-ports-orchestra-clean.mid").read_bytes(), 21)


def test_an_accompaniment_leaves_a_daw_export_its_instruments():
    data = (REPORTS / "daw-export.mid").read_bytes()
    assert set(read_notes(double_melody(data, 21)[0]).instrument) == {*read_notes(data).instrument, 21}


@pytest.mark.parametrize("delay", ["00", "8700"])
@pytest.mark.parametrize("closing", [GM_ON, GS_RESET, "00 b07800", "00 b07b00", "00 c028", "00 ff51030f4240"])
def test_closing_events_close_the_continuation(closing, delay):
    data = smf(f"00 c049 {SCALE} {END}", f"9e00 ff0100 {delay} {closing[2:]} {END}")
    midi, records = repeat_ending(data)
    assert not broken_by_adding(data, midi, records, continues=True)
    new = match(play(data), play(midi))[1]
    assert {(sound.instrument, sound.tempo) for sound in new} == {(FLUTE, 500_000)}
    assert sorted(message for _, message in events(midi, "note_on", "note_off")) == sorted(
        message for _, message in events(data, "note_on", "note_off")
    )
    assert max(events(midi, "note_on", "note_off"))[0] == new[-1].end + (896 if delay == "8700" else 0)


@pytest.mark.parametrize("volume", ["f0077f7f040100{:02x}f7", "f00843104c000004{:02x}f7"], ids=["universal", "XG"])
def test_a_fade_of_the_master_volume_is_undone(volume):
    usual, faded = volume.format(100), volume.format(5)
    midi, _ = repeat_ending(smf(f"00 c049 {SCALE} {END}", f"00 {usual} 9a00 {faded} {END}"))
    changes = sorted(event for event in events(midi) if event[1][0] == 0xF0)
    assert [(tick, message[-2]) for tick, message in changes] == [(0, 100), (3328, 5), (8 * 480, 100)]


@pytest.mark.parametrize("start", [None, 4.2])
def test_a_note_that_all_notes_off_ends_stays_ended(start):
    data = smf(f"{SCALE} 00 903040 8360 b07b00 f000 803000 {END}")
    midi, _ = repeat_ending(data, start)
    assert next(sound.end for sound in play(midi) if sound.pitch == 48) == 9 * 480


@pytest.mark.parametrize(
    ("ending", "start"),
    [
        ("00 903040 00 3c40 8360 803c00 81c000 803000", 4.5),  # one note goes on for 26 seconds
        ("00 903040 81c000 803000", 5),
        ("00 903040 00 3c40 00 4040 b400 803000 00 3c00 00 4000", 4 + 6656 / 960),  # a long last chord
    ],
)
def test_a_continuation_waits_for_a_last_chord_but_not_for_an_overlong_note(ending, start):
    assert READER.to_continue(smf(f"{SCALE} {ending} {END}")).start == pytest.approx(start)


def test_a_pedal_left_down_is_lifted_and_mpe_goes_on_over_its_channels():
    data = smf(f"00 b1407f 00 913040 60 3000 {END}", f"{SCALE} {END}")
    assert all(sound.end for sound in play(repeat_ending(data)[0]))
    data = (REPORTS / "mpe.mid").read_bytes()
    midi, _ = repeat_ending(data)
    assert len(open_mido(midi).tracks) == len(open_mido(data).tracks)
    assert len({sound.channel for sound in match(play(data), play(midi))[1]}) == 15
    assert set(read_notes(midi).instrument) == set(read_notes(CLEAN).instrument) == {0}

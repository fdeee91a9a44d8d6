"""Bars are written again with their own notes, changed, in place of the generator's."""

import pytest
from player import play
from promises import READER, broken_by_replacing, double_melody, repeat_ending, rewrite_bars
from support import END, EXAMPLES, REPORTS, as_type_0, events, meta, open_mido, random_midi, smf

from tokenization import MidiError, read_notes

BAND = (EXAMPLES / "ode-to-joy.mid").read_bytes()
BAR = 1920


def quarters(*pitches, channel=0):
    return " ".join(f"00 9{channel}{pitch:02x}40 8360 8{channel}{pitch:02x}00" for pitch in pitches)


ONE_BAR = quarters(60, 62, 64, 65)


@pytest.mark.parametrize("seed", range(1, 13))
def test_any_file_keeps_its_other_bars(seed):
    assert not broken_by_replacing(random_midi(seed), (2, 2))


@pytest.mark.parametrize("name", ["gs-drums", "two-ports", "program-change", "program-change-elsewhere"])
def test_other_programs_files(name):
    assert not broken_by_replacing((REPORTS / f"{name}.mid").read_bytes(), (3, 6))


@pytest.mark.parametrize("data", [BAND, as_type_0(BAND)], ids=["tracks", "type 0"])
def test_a_part_is_found_by_its_family_and_nothing_else_changes(data):
    prompt, midi, records = rewrite_bars(data, (5, 8), [33])
    changed = (events(data) - events(midi)) + (events(midi) - events(data))
    [channel] = {sound.channel for sound in play(data) if sound.instrument == 32}
    assert (prompt.instruments, {record["program"] for record in records}) == ([32], {32})
    assert {message[0] for _, message in changed} == {0x80 | channel, 0x90 | channel}
    assert (min(changed)[0], max(changed)[0]) == (4 * BAR, 8 * BAR)
    assert len(prompt.given_ids) == (read_notes(data).instrument != 32).sum()


def test_a_part_or_a_bar_that_is_not_there():
    with pytest.raises(MidiError, match=r"no violin to write again; it has .*acoustic bass"):
        READER.to_replace(BAND, (1, 2), [40])
    with pytest.raises(MidiError, match="no bar 19: the piece has 18"):
        READER.to_replace(BAND, (17, 19))


def test_a_note_played_early_belongs_to_the_next_bar():
    early = (
        f"{quarters(60, 62, 64)} 00 904140 8340 804100 00 903040 20 803000 {quarters(60, 62, 64)} 8340 903240 20 803200"
    )
    prompt = READER.to_replace(smf(f"{early} {ONE_BAR} {END}"), (2, 2))
    assert read_notes(prompt.write(prompt.ids[:0])[0]).pitch.tolist() == [60, 62, 64, 65, 50, 60, 62, 64, 65]


def test_the_old_notes_bends_go_and_the_next_note_keeps_its_own():
    bent = f"{quarters(60, 62)} 00 e00060 {quarters(64)} 00 e00020 {quarters(65)}"
    data = smf(f"{ONE_BAR} {bent} {quarters(67)} 00 e00040 {ONE_BAR} {END}")
    assert [sound.bend for sound in play(rewrite_bars(data, (2, 2))[1])][4:10] == [0, 0, 0, 0, -4096, 0]


def test_a_new_note_ends_before_its_key_is_played_again():
    data = smf(END, f"{ONE_BAR} {ONE_BAR} {quarters(67, 60)} {END}")
    sounds = [(sound.start, sound.end) for sound in play(rewrite_bars(data, (2, 2))[1]) if sound.pitch == 67]
    assert sounds == [(2 * BAR - 480, 2 * BAR - 1), (2 * BAR, 2 * BAR + 480)]


def test_a_note_is_left_out_while_its_channel_plays_another_instrument():
    data = smf(f"00 c049 {ONE_BAR} {quarters(60, 62)} 00 c028 {quarters(64, 65)} {ONE_BAR} {END}")
    prompt = READER.to_replace(data, (2, 2))
    flute = prompt.ids.copy()
    flute[0, 5] += 24
    midi, records = prompt.write(flute)
    assert (prompt.instruments, len(records)) == ([40, 73], 2)
    assert [sound.instrument for sound in play(midi)] == [73] * 6 + [40] * 4


@pytest.mark.parametrize("name", ["daw-export", "gs-drums", "two-ports", "mpe", "program-change-elsewhere"])
def test_the_new_notes_alone_sound_as_in_the_whole_file(name):
    data = (REPORTS / f"{name}.mid").read_bytes()
    parts = [int(read_notes(data).instrument.max())]
    (_, whole, records), (_, alone, _) = (rewrite_bars(data, (3, 4), parts, only_new) for only_new in (False, True))
    notes = read_notes(alone)
    assert sorted(notes.onset.round(6)) == sorted(record["start"] for record in records)
    assert set(notes.instrument) == {*parts}
    assert {(sound.key, sound.tone) for sound in play(alone)} <= {(sound.key, sound.tone) for sound in play(whole)}


def test_the_new_notes_alone_keep_tempo_metre_and_key_and_no_other_track():
    conductor = f"{meta(3, 'Voice')} 00 ff580403021808 00 ff59020200 00 ff510307a120 {meta(5, 'la')} 00 c035"
    data = smf(f"{conductor} {ONE_BAR} 00 ff51030f4240 {ONE_BAR} {END}", f"00 c120 {quarters(40, channel=1)} {END}")
    alone = double_melody(data, 73, only_new=True)[0]
    assert [track.name for track in open_mido(alone).tracks] == ["", "Flute"]
    assert {event for event in events(alone, "track_name") if event[1][0] == 0xFF} == {
        event for event in events(data, "track_name", "lyrics") if event[1][0] == 0xFF
    }
    midi, records = repeat_ending(BAND, only_new=True)
    assert (len(read_notes(midi)), read_notes(midi).onset.min()) == (len(records), pytest.approx(records[0]["start"]))

import json
from dataclasses import replace

import numpy as np
import pytest
import symusic
from support import CASES, CLEAN, EXAMPLES, RESAVINGS, as_type_0, cases, random_midi

import midibert
from tokenization import read_notes
from tokenization.midi.chunks import split_chunks
from training.data.augment import flatten


def played(notes):
    return sorted((round(note["start"], 3), note["pitch"], note["velocity"]) for note in notes)


def in_file(data):
    notes = read_notes(data)
    return sorted(
        zip(notes.onset.round(6).round(3).tolist(), notes.pitch.tolist(), notes.velocity.tolist(), strict=True)
    )


def test_a_flat_score_gets_dynamics_on_the_full_scale(run, melody, tmp_path):
    flat = EXAMPLES / "greensleeves.mid"
    status, [line], _ = run("dynamics", flat, "-o", "played.mid", "--json", "--plot")
    notes = json.loads(line)["notes"]
    velocity = np.array([note["velocity"] for note in notes])
    assert (status, notes[0].keys()) == (0, {"track", "start", "end", "pitch", "velocity"})
    assert len(set(velocity)) > 20
    assert 6 < velocity.std() < 25
    tune = np.array([note["label"] == "melody" for note in melody(flat)])
    assert velocity[tune].mean() > velocity[~tune].mean() + 5
    assert in_file(tmp_path / "played.mid") == played(notes)
    assert (tmp_path / "played.png").stat().st_size > 10_000


@pytest.mark.parametrize("case", cases("same", "read"), ids=lambda case: case["file_name"])
def test_only_the_velocity_bytes_change(dynamics, case):
    data = (CASES / case["file_name"]).read_bytes()
    notes = dynamics(data)
    written = midibert.set_velocities(data, notes)
    assert in_file(written) == played(notes)
    before, after = bytes(split_chunks(data)), written
    assert sum(old != new for old, new in zip(before, after, strict=True)) <= len(notes) == int(case["notes"])
    if case["outcome"].startswith("same"):
        assert [note[1:] for note in played(notes)] == [note[1:] for note in played(dynamics(CLEAN))]


@pytest.mark.parametrize("seed", range(8))
def test_each_note_gets_its_own_velocity_and_the_old_ones_restore_the_file(melody, seed):
    for data in (random_midi(seed), as_type_0(random_midi(seed))):
        notes = melody(data)
        assert midibert.set_velocities(data, notes) == data
        marked = [note | {"velocity": 1 + (note["pitch"] + note["velocity"]) % 127} for note in notes]
        old, new = read_notes(data), read_notes(midibert.set_velocities(data, marked))
        assert (new.velocity == 1 + (old.pitch + old.velocity) % 127).all()


def test_how_a_file_is_saved_does_not_matter(dynamics):
    data = (EXAMPLES / "amazing-grace.mid").read_bytes()
    expected = played(dynamics(data))
    assert all(played(answer) == expected for answer in dynamics([resave(data) for resave in RESAVINGS], batch_size=2))


def velocities(notes, answer):
    """The answer's velocities, by row of `notes`."""
    new = np.empty(len(notes))
    new[notes.listing()] = [note["velocity"] for note in answer]
    return new


def test_old_velocities_give_only_the_level(dynamics):
    notes = read_notes(EXAMPLES / "amazing-grace.mid")
    shuffled = replace(notes, velocity=np.random.default_rng(0).permutation(notes.velocity))
    assert played(dynamics(shuffled)) == played(dynamics(notes))


@pytest.mark.parametrize("seed", range(6))
def test_each_instrument_keeps_its_mean(dynamics, seed):
    notes = read_notes(EXAMPLES / "ode-to-joy.mid")
    notes = replace(notes, velocity=np.random.default_rng(seed).integers(3, 124, 129)[notes.instrument])
    new = velocities(notes, dynamics(notes))
    assert new.std() > 0
    for instrument in np.unique(notes.instrument):
        its = notes.instrument == instrument
        assert new[its].mean() == pytest.approx(notes.velocity[its].mean(), abs=1)


def test_a_score_at_full_velocity_gets_room_for_accents(dynamics):
    notes = flatten(read_notes(EXAMPLES / "greensleeves.mid"), 127)
    new = velocities(notes, dynamics(notes))
    assert new.mean() > 112
    assert new.std() > 5


def test_the_amount_blends_old_and_new(dynamics):
    notes = read_notes(EXAMPLES / "amazing-grace.mid")
    none, half, full = (velocities(notes, dynamics(notes, amount=amount)) for amount in (0, 0.5, 1))
    assert (none == notes.velocity).all()
    np.testing.assert_allclose(half, (none + full) / 2, atol=1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        dynamics(notes, amount=50)


def test_ghost_notes_stay_faint_and_change_nothing_else(dynamics):
    ghosts, clean = (played(dynamics(CASES / "reports" / f"ghost-notes{twin}.mid")) for twin in ("", "-clean"))
    assert set(clean) < set(ghosts)
    assert set(ghosts) - set(clean) <= set(in_file(CASES / "reports" / "ghost-notes.mid"))


def test_the_pedal_as_a_controller_and_in_the_lengths_give_the_same_velocities(dynamics):
    dry, pedalled, written = (symusic.Score(EXAMPLES / "greensleeves.mid") for _ in range(3))
    notes, bar = written.tracks[0].notes, 3 * dry.tpq
    for line in range(0, dry.end(), bar):
        for tick, value in ((line + 1, 127), (line + bar, 0)):
            pedalled.tracks[0].controls.append(symusic.ControlChange(tick, 64, value))
    for note in notes:
        again = [other.time for other in notes if other.pitch == note.pitch and other.time > note.time]
        note.duration = max(note.end, min([-(-note.end // bar) * bar, dry.end(), *again])) - note.time
    without, *answers = map(played, dynamics([dry, pedalled, pedalled.dumps_midi(), written.dumps_midi()]))
    assert without != answers[0] == answers[1] == answers[2]
    assert midibert.set_velocities(pedalled, dynamics(pedalled, amount=0)) == pedalled.dumps_midi()


def test_a_velocity_that_would_silence_a_note_is_refused(dynamics):
    with pytest.raises(ValueError, match="from 1 to 127, not 0"):
        midibert.set_velocities(CLEAN, [note | {"velocity": 0} for note in dynamics(CLEAN)])

"""Files and oracles that the tests share. mido is the independent reader."""

import csv
import io
import struct
from collections import Counter
from pathlib import Path

import mido
import numpy as np

from tokenization.midi.reading import read_timed_notes
from tokenization.notes import DRUMS
from tokenization.schemes.beat_scheme import MetricalNotes
from tokenization.vocabulary import STEPS_PER_BEAT

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CASES = ROOT / "tests" / "midi-cases"
REPORTS = CASES / "reports"
CLEAN = CASES / "clean.mid"
END = "00 ff2f00"


def cases(*outcomes):
    with (CASES / "expected.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["outcome"].startswith(outcomes)]


def smf(*tracks, division=480, kind=1, announced=None):
    """A file from tracks spelled in hex, or given as bytes."""
    bodies = [bytes.fromhex(track) if isinstance(track, str) else track for track in tracks]
    header = b"MThd" + struct.pack(">IHHH", 6, kind, len(bodies) if announced is None else announced, division)
    return header + b"".join(b"MTrk" + len(body).to_bytes(4) + body for body in bodies)


def meta(kind, text):
    """A meta event at no delay, in hex."""
    payload = text.encode() if isinstance(text, str) else text
    return f"00 ff{kind:02x}{len(payload):02x}{payload.hex()}"


def sysex(body):
    """A system-exclusive message at no delay, in hex."""
    return f"00 f0{len(bytes.fromhex(body)) + 1:02x} {body} f7"


def rows(notes, *more):
    """Notes as sorted (start, end, pitch, velocity, instrument, ...)."""
    columns = (notes.onset.round(4), notes.end.round(4), notes.pitch, notes.velocity, notes.instrument, *more)
    return sorted(zip(*(np.asarray(column).tolist() for column in columns), strict=True))


def assert_same_within_a_tick(edited, original, columns=((), ())):
    """A split may move a note-off back by one tick, and with it a note of no length."""
    after, before = (in_ticks(data, *more) for data, more in zip((edited, original), columns, strict=True))
    np.testing.assert_array_equal(after[:, :-2], before[:, :-2])
    assert np.isin(before[:, -2:] - after[:, -2:], (0, 1)).all()
    assert (after[:, -2] == before[:, -2])[before[:, -1] > before[:, -2]].all()


def in_ticks(data, *more):
    """Notes as sorted rows of (..., pitch, velocity, instrument, start, end)."""
    notes, timeline = read_timed_notes(data)
    times = (np.rint(timeline.ticks(seconds)) for seconds in (notes.onset, notes.end))
    return np.array(sorted(zip(*more, notes.pitch, notes.velocity, notes.instrument, *times, strict=True)))


def supported_share(melody, accompaniment):
    """The share of melody notes whose pitch class sounds in the accompaniment during their beat."""
    metrical, pitched = MetricalNotes.of(melody), accompaniment[accompaniment.instrument != DRUMS]
    length = 60 / metrical.notes.tempo
    begins = melody.onset - ((metrical.onset + 1.5) % STEPS_PER_BEAT - 1.5) / STEPS_PER_BEAT * length
    during = (pitched.onset < (begins + 0.95 * length)[:, None]) & (pitched.end > (begins + 0.05 * length)[:, None])
    return float((during & (pitched.pitch % 12 == melody.pitch[:, None] % 12)).any(1).mean())


def open_mido(data):
    return mido.MidiFile(file=io.BytesIO(data))


def save_mido(midi):
    buffer = io.BytesIO()
    midi.save(file=buffer)
    return buffer.getvalue()


def events(data, *skipped):
    """How often each (tick, message) occurs in a file."""
    found = Counter()
    for track in open_mido(data).tracks:
        tick = 0
        for message in track:
            tick += message.time
            if message.type not in ("end_of_track", *skipped):
                found[tick, bytes(message.bytes())] += 1
    return found


def random_midi(seed):
    """A band with tempo and metre changes, controllers, lyrics, system-exclusive messages and overlapping notes."""
    rng = np.random.default_rng(seed)

    def draw(low, high=None):
        return int(rng.integers(low, high))

    timed = [[(draw(9000), mido.MetaMessage("set_tempo", tempo=draw(200_000, 900_000))) for _ in range(draw(4))]]
    timed[0].append((0, mido.MetaMessage("time_signature", numerator=draw(2, 13), denominator=2 ** draw(1, 4))))
    timed[0].append((0, mido.Message("sysex", data=[0x7E, 0x7F, 9, 1])))
    for channel in rng.permutation(16)[: draw(1, 6)].tolist():
        track = [
            (0, mido.MetaMessage("track_name", name=f"Player {channel}")),
            (0, mido.Message("program_change", channel=channel, program=draw(128))),
        ]
        for _ in range(draw(1, 60)):
            start, note = 30 * draw(300), {"channel": channel, "note": draw(50, 62)}
            track.append((start, mido.Message("note_on", velocity=draw(1, 128), **note)))
            track.append((start + 30 * draw(20), mido.Message(("note_on", "note_off")[draw(2)], velocity=0, **note)))
        for _ in range(draw(8)):
            track.append((draw(9000), mido.Message("control_change", channel=channel, control=64, value=draw(128))))
            track.append((draw(9000), mido.Message("pitchwheel", channel=channel, pitch=draw(-8192, 8192))))
            track.append((draw(9000), mido.MetaMessage(("lyrics", "marker", "text")[draw(3)], text="la")))
        timed.append(track)

    midi = mido.MidiFile(ticks_per_beat=(96, 120, 480, 960)[draw(4)])
    for track in timed:
        track.sort(key=lambda pair: pair[0])
        deltas = np.diff([0, *(tick for tick, _ in track)]).tolist()
        midi.tracks.append(mido.MidiTrack(m.copy(time=delta) for (_, m), delta in zip(track, deltas, strict=True)))
    return save_mido(midi)


def as_type_0(data):
    midi = open_mido(data)
    return save_mido(mido.MidiFile(type=0, ticks_per_beat=midi.ticks_per_beat, tracks=[midi.merged_track]))


def with_finer_ticks(data):
    midi = open_mido(data)
    tracks = [mido.MidiTrack(message.copy(time=message.time * 7) for message in track) for track in midi.tracks]
    return save_mido(mido.MidiFile(ticks_per_beat=midi.ticks_per_beat * 7, tracks=tracks))


def with_tracks_reversed(data):
    midi = open_mido(data)
    midi.tracks.reverse()
    return save_mido(midi)


RESAVINGS = [as_type_0, with_finer_ticks, with_tracks_reversed]

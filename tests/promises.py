"""What each edit promises about the sound, checked through the player. Each function returns the broken promises."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from player import DRUMS, play
from support import events

from tokenization import read_notes
from tokenization.editing.note_edits import regroup_notes
from tokenization.editing.prompt_reader import PromptReader
from tokenization.midi.reading import read_timed_notes
from tokenization.schemes.beat_scheme import encode_metrical, onset_steps, select_rows
from tokenization.vocabulary import FIRST_VALUE

NAMES = ["melody", "countermelody", "accompaniment"]
READER = PromptReader(640)


def match(before, after):
    """Pair each sound of `after` with the same note of `before`. Return the pairs, and the new sounds."""
    waiting = defaultdict(list)
    for sound in before:
        waiting[sound.key].append(sound)
    pairs, unmatched, new = [], [], []
    for sound in after:
        if same := waiting[sound.key]:
            best = min(same, key=lambda old: (old.tone != sound.tone, abs((old.end or 0) - (sound.end or 0))))
            same.remove(best)
            pairs.append((best, sound))
        else:
            unmatched.append(sound)
    for sound in unmatched:  # A note of no length may move back by a tick.
        if waiting[later := (sound.start + 1, *sound.key[1:])]:
            waiting[later].pop()
        else:
            new.append(sound)
    return pairs, new


def changes(pairs, may_lengthen=False, until=np.inf):
    faults, starts = Counter(), {sound.key[:4] for sound, _ in pairs}
    for old, new in pairs:
        faults["another tone"] += old.tone != new.tone
        if old.end is not None:
            # A note that is never released gets a note-off when its key is played again.
            replayed = new.release != new.start and (new.release, *new.key[1:4]) in starts
            faults["cut short"] += new.end is not None and new.end < min(old.end, until) - 1 and not replayed
            if not may_lengthen and old.release > old.start:  # A note that the file itself silenced may now sound.
                faults["held longer"] += new.end is None or new.end > old.end
    return faults


def broken_by_splitting(data, seed, drop=False):
    """Split at random, which crosses between tracks far more often than music does."""
    count, sounds = len(read_notes(data)), play(data)
    groups = np.random.default_rng(seed).integers(3, size=count).tolist()
    groups = [None if drop and group == 0 and number else group for number, group in enumerate(groups)]
    pairs, new = match(sounds, after := play(regroup_notes(data, groups, NAMES)))
    faults = changes(pairs, may_lengthen=drop)
    faults["notes added or lost"] += len(new) + abs(len(after) - count + groups.count(None))
    return +faults


def repeat_ending(data, start=None, only_new=False):
    """Continue with the file's own last notes, in place of the generator's."""
    prompt = READER.to_continue(data, start)
    steps, first = onset_steps(prompt.ids), max(len(prompt.ids) - 200, 0)
    again = select_rows(prompt.ids, slice(first, None), origin=steps[first] - (prompt.first - steps[-1]))
    return prompt.write(again, only_new)


def double_melody(data, program, only_new=False):
    """Accompany with the file's own notes on one instrument, in place of the generator's."""
    prompt = READER.to_accompany(data)
    ids = prompt.given_ids.copy()
    ids[:, 1] = FIRST_VALUE + program
    return prompt.write(ids, only_new)


def rewrite_bars(data, bars, parts=None, only_new=False):
    """Replace bars with their own notes, a tone higher and twice as long, in place of the generator's."""
    prompt = READER.to_replace(data, bars, parts)
    notes = read_notes(data)
    onset = prompt.clock.onsets(notes)
    rows = (onset >= prompt.first) & (onset < prompt.end) & np.isin(notes.instrument, prompt.instruments)
    if not rows.any():
        return prompt, *prompt.write(prompt.ids[:0], only_new)
    notes = replace(notes, pitch=(notes.pitch + 2).clip(max=127), end=2 * notes.end - notes.onset)
    ids = encode_metrical(prompt.clock.count(notes[rows], onset[rows], 120))[0]
    return prompt, *prompt.write(select_rows(ids, slice(None), onset_steps(prompt.ids).max(initial=0)), only_new)


def broken_by_replacing(data, bars, parts=None):
    """The other bars keep their events and their sound, and the new notes sound on their instruments."""
    prompt, midi, records = rewrite_bars(data, bars, parts)
    before, (start, end) = play(data), prompt.clock.ticks(np.array([prompt.first, prompt.end]))
    early = prompt.clock.ticks(prompt.first + 3) - start
    pairs, new = match([sound for sound in before if not start <= sound.start < end - early], play(midi))
    outside = [(old, sound) for old, sound in pairs if not start - early <= old.start < end]
    faults = changes([pair for pair in outside if pair[0].start >= end], may_lengthen=True)
    faults["notes lost"] = sum(not start - early <= sound.start < end for sound in before) - len(outside)
    kept, written = (
        Counter(
            {
                event: n
                for event, n in events(file, "note_on", "note_off").items()
                if not start - early <= event[0] < end
            }
        )
        for file in (data, midi)
    )
    faults["other events"] = (kept - written).total() + (written - kept).total()
    timeline = prompt.clock.timeline
    sounds = {(sound.start, sound.pitch, sound.instrument) for sound in play(midi)}
    for record in records:
        tick = round(timeline.ticks(np.array([record["start"]]))[0])
        program = DRUMS if record["program"] is None else record["program"]
        faults["wrong instrument"] += (tick, record["pitch"], program) not in sounds
    faults["new note too long"] = sum(sound.release is None or sound.release > end for sound in new if parts is None)
    return +faults


def broken_by_adding(data, midi, records, continues):
    """The file's notes keep their sound, and the new ones sound whole and audibly, on their instruments."""
    pairs, new = match(play(data), play(midi))
    faults = changes(pairs, continues, until=new[0].start if continues and new else np.inf)  # It lifts the pedal.
    timeline, promised = read_timed_notes(midi)[1], defaultdict(list)
    for record in records:
        start, end = np.rint(timeline.ticks(np.array([record["start"], record["end"]])))
        promised[start, record["pitch"], record["velocity"]].append((record["program"], end))
    faults["notes added or lost"] += abs(len(new) - len(records))
    usual = defaultdict(int)  # the level of each channel's last note
    for old, _ in pairs:
        usual[old.port, old.channel] = old.volume * old.expression
    for sound in new:
        wanted = promised[sound.start, sound.pitch, sound.velocity]
        ends = [end for program, end in wanted if sound.instrument == (DRUMS if program is None else program)]
        faults["wrong instrument"] += not ends
        faults["new note stuck"] += sound.end is None
        faults["new note cut short"] += bool(ends) and sound.end is not None and sound.end < min(ends)
        level = sound.volume * sound.expression
        faults["new note faint"] += level < 0.45 * min(usual.get((sound.port, sound.channel), 12_700), 2000)
    faults["tempo changes"] += continues and len({sound.tempo for sound in new if sound.start > new[0].start + 480}) > 1
    return +faults

"""Send seeded mutations of the examples through the reader, under caps: `python tests/mutations.py 100000`."""

import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from support import EXAMPLES

from midibert.audio import render
from tokenization import MidiBertTokenizer, MidiError, read_notes
from tokenization.editing.note_edits import regroup_notes, replace_velocities
from tokenization.editing.prompt_reader import PromptReader
from tokenization.schemes.scheme_registry import SCHEMES

EXTRA_MEMORY, SECONDS_EACH = 1 << 30, 5
FRAGMENTS = [b"MTrk", b"MThd", b"\xff\x2f\x00", b"\xff\xff\xff\x7f", b"\xff\x51\x03\0\0\0", b"\xff\x51\x03\xff\xff\xff"]
FRAGMENTS += [
    b"\xff\x58\x04\xff\xff\0\0",
    b"\xff\x58\x04\x01\x1e\0\0",
    b"\xf0\x7f",
    b"\xf7",
    b"\0\0\0\0",
    b"\x80",
    b"\xe7\0",
]


def mutate(original, rng):
    data = bytearray(original)
    for kind in rng.integers(7, size=rng.integers(1, 4)):
        at, size = int(rng.integers(40 if rng.random() < 0.2 else len(data) + 1)), int(rng.geometric(0.1))
        word = FRAGMENTS[rng.integers(len(FRAGMENTS))]
        replaced, new = [
            (1, rng.bytes(1)),
            (1, bytes([rng.integers(128)])),
            (len(word), word),
            (0, b"\0" + word),
            (size, b""),
            (0, data[at : at + size]),
            (size, rng.bytes(size)),
        ][kind]
        data[at : at + replaced] = new
    return bytes(data[: rng.integers(len(data) + 1)] if rng.random() < 0.02 else data)


def use_in_every_way(data, notes, tokenizers):
    assert len(read_notes(regroup_notes(data, [0] * len(notes), ["melody"]))) == len(notes)
    assert set(read_notes(replace_velocities(data, [9] * len(notes))).velocity) == {9}
    for tokenizer in tokenizers:
        tokenizer(data)
    reader = PromptReader(640)
    for prompt in (reader.to_continue(data), reader.to_accompany(data)):
        read_notes(prompt.until(prompt.step_after(10)).write(prompt.ids[-20:])[0])
    prompt = reader.to_replace(data, (2, 3))
    read_notes(prompt.write(prompt.ids[-20:])[0])
    render(data, 0, 0.2)


def main(count):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + EXTRA_MEMORY,) * 2)
    originals, outcomes = [path.read_bytes() for path in sorted(EXAMPLES.glob("*.mid"))], Counter()
    tokenizers = [MidiBertTokenizer(scheme=scheme) for scheme in SCHEMES]
    for seed in range(count):
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)  # which kills the process, even inside a library
        data = mutate(originals[seed % len(originals)], np.random.default_rng(seed))
        try:
            notes = read_notes(data)
            assert np.isfinite(notes.end).all()
            assert (notes.end >= notes.onset).all()
            if seed % 25 == 0:
                use_in_every_way(data, notes, tokenizers)
            outcomes["read"] += 1
        except MidiError:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    print(outcomes["read"], "read,", outcomes["refused"], "refused")


if __name__ == "__main__":
    main(int(sys.argv[1]))

"""A second search of a library, and building a dataset of it."""

import hashlib
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import miditok
from inputs import Input
from timing import each, fastest, header, row, run_python, start_seconds

import midibert


def time_search(folders: Sequence[Input]) -> None:
    """Print a table. The peer only reads and hashes the files, as any search by content must."""
    header("Library", "Second search, s", "Against reading and hashing")
    pipeline = midibert.load("similarity", "cpu")

    def search(sample: Input) -> None:
        midibert.Library(sample.path, pipeline).search(sample.files[0])

    for sample in folders:
        search(sample)
        ours, peer = fastest(partial(search, sample), partial(each, _digest, sample.files))
        row([sample.name, f"{ours:.2f}", f"{ours / peer:.1f} times as long"])


def _digest(path: Path) -> None:
    hashlib.sha256(path.read_bytes())


def time_dataset(folders: Sequence[Input]) -> None:
    """Print a table. The peer only tokenizes; ours also finds copies and versions, deals splits and writes."""
    header("Building a dataset", "Python, s", "Times MidiTok", "Command, after its start, s", "Its peak, GB")
    for sample in folders:
        with tempfile.TemporaryDirectory() as output:
            build = partial(midibert.build_dataset, sample.path, output, force=True)
            ours, peer = fastest(build, partial(each, miditok.REMI(), sample.files), rounds=1)
            whole, peak = run_python("-m", "midibert", "dataset", sample.path, "-o", output, "--force")
        row([sample.name, f"{ours:.1f}", f"{peer / ours:.1f}", f"{whole - start_seconds():.1f}", f"{peak:.2f}"])

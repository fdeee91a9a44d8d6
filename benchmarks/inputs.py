"""What is timed: folders sampled from the user's, and three single files."""

import random
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import miditok
import numpy as np

from tokenization import MidiError, Notes, read_notes
from tokenization.midi.writing import write_notes

_SONG_SECONDS, _CLIP, _LONG = 240, 200, 100_000


@dataclass(frozen=True)
class Input:
    """A file, or a folder of them."""

    name: str
    path: Path

    @cached_property
    def files(self) -> list[Path]:
        """Its files."""
        return sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]

    @cached_property
    def notes(self) -> int:
        """How many notes they have."""
        return sum(len(read_notes(path)) for path in self.files)


def sample_folder(source: Path, count: int, seed: int, scratch: Path) -> Input:
    """Copy random files that MidiTok can read too."""
    paths, remi, drawn = sorted(source.rglob("*.mid")), miditok.REMI(), 0
    (folder := scratch / f"{source.name}-{count}").mkdir()
    for path in random.Random(seed).sample(paths, len(paths)):
        try:
            read_notes(path)
            remi(path)
        except MidiError, RuntimeError:
            continue
        shutil.copyfile(path, folder / f"{drawn}.mid")
        if (drawn := drawn + 1) == count:
            break
    return Input(f"{drawn:,} files of {source.name}", folder)


def single_files(folder: Input, scratch: Path) -> list[Input]:
    """Return a folder's song nearest to four minutes, between a clip of it and a very long file of it repeated."""
    song = min(folder.files, key=lambda path: abs(read_notes(path).end.max() - _SONG_SECONDS))
    piece, made = read_notes(song), []
    for size in (_CLIP, _LONG):
        repeats, rows = np.divmod(np.arange(size), len(piece))
        tiled, offset = piece[piece.listing()[rows]], repeats * (piece.end.max() + 1)
        long = Notes.in_free_time(
            tiled.onset + offset, tiled.end + offset, tiled.pitch, tiled.velocity, tiled.instrument
        )
        (path := scratch / f"{size}.mid").write_bytes(write_notes(long))
        made.append(Input(f"{size:,} notes", path))
    return [made[0], Input(f"a song of {len(piece):,} notes", song), made[1]]

from dataclasses import replace

import numpy as np
import pytest

from tokenization import Notes
from training.data.augment import transpose
from training.scoring.generation.alignment import MelodyIndex, local_scores, top_intervals


def smith_waterman(first, second):
    table = np.zeros((len(first) + 1, len(second) + 1), int)
    for i, j in np.ndindex(len(first), len(second)):
        step = 1 if first[i] == second[j] else -1
        table[i + 1, j + 1] = max(0, table[i, j] + step, table[i, j + 1] - 2, table[i + 1, j] - 2)
    return table.max()


def line(pitches, step=0.5):
    onset, pitch = np.arange(len(pitches)) * step, np.array(pitches)
    notes = Notes.in_free_time(onset, onset + step, pitch, pitch, pitch * 0)
    return replace(notes, beat=onset * 2 % 4, metre=np.full((len(pitch), 2), 4))


@pytest.mark.parametrize("seed", range(10))
def test_alignment_agrees_with_the_plain_recurrence(seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(3, size=25)
    others = np.stack(
        [rng.integers(3, size=27), np.insert(first, [8, 17], 5), np.append(np.delete(first, 12), [7] * 3)]
    )
    assert local_scores(first, others).tolist() == [smith_waterman(first, other) for other in others]


def test_a_transposed_excerpt_is_a_copy_and_a_random_line_is_not():
    rng = np.random.default_rng(0)
    pieces = [line(rng.integers(55, 75, 300)) for _ in range(20)]
    copied, unrelated = top_intervals(transpose(pieces[7][100:150], 3)), top_intervals(line(rng.integers(55, 75, 50)))
    assert MelodyIndex(pieces).nearest(copied) == 1
    assert MelodyIndex(pieces).nearest(unrelated) < 0.2

import numpy as np
import pytest
import torch

from modeling_midibert.generator.context import COLUMNS, END, ONSET, PITCH, PITCH_CLASS
from modeling_midibert.generator.given_roll import roll_features, roll_prefix_sums
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT


def melody(pitches):
    """A note to a beat."""
    columns = torch.zeros(len(COLUMNS), 1, len(pitches), dtype=torch.long)
    columns[ONSET] = STEPS_PER_BEAT * torch.arange(len(pitches))
    columns[END], columns[PITCH], columns[PITCH_CLASS] = (
        columns[ONSET] + STEPS_PER_BEAT,
        pitches + FIRST_VALUE,
        pitches % 12 + 1,
    )
    return columns


@pytest.mark.parametrize("seed", range(3))
def test_the_roll_loses_no_precision_after_an_hour_at_the_fastest_tempo(seed):
    pitches = torch.from_numpy(np.random.default_rng(seed).integers(0, 60, 60 * 400))
    onsets = STEPS_PER_BEAT * torch.arange(1, 20)[None]
    at_the_end = roll_features(roll_prefix_sums(melody(pitches)), onsets + STEPS_PER_BEAT * (len(pitches) - 20))
    assert all(
        map(torch.equal, at_the_end, roll_features(roll_prefix_sums(melody(pitches[-20:])), onsets), strict=True)
    )

"""A classifier two-sample test: how well a random forest tells written bars from the real ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from hub_cards.results import Estimate
from tokenization.notes import Floats
from tokenization.vocabulary import STEPS_PER_BEAT

from ..predictions import Predictions
from .measures import best_earlier_f1, instruments_by_bar
from .passage import Passage, bar_f1

FOLDS = 5
MAJOR_SCALES = np.array([np.roll([1, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1], tonic) for tonic in range(12)])


def passage_features(prompt: Passage, passage: Passage, bars: range) -> Floats:
    """Return a passage's statistics, their change from as many bars before it, and its likeness to earlier bars."""
    own = _statistics(passage, bars)
    change = own - _statistics(prompt, range(max(bars.start - len(bars), 0), bars.start))
    likeness = best_earlier_f1(prompt, passage, bars)
    return np.concatenate([own, change, np.abs(change), np.quantile(likeness if len(likeness) else 0, [0, 0.5, 1])])


def discriminator_auc(written: Floats, real: Floats, groups: Sequence[str]) -> Estimate:
    """Return the ROC-AUC in cross-validation by group, for pairs of rows of features. 0.5 is chance."""
    labels = np.repeat([1, 0], len(groups))
    forest = RandomForestClassifier(200, min_samples_leaf=3, random_state=0)
    probabilities = cross_val_predict(
        forest, np.vstack([written, real]), labels, groups=[*groups] * 2, cv=GroupKFold(FOLDS), method="predict_proba"
    )
    predictions = Predictions(["real", "written"], [probabilities], [probabilities.argmax(1)], [labels], [*groups] * 2)
    return predictions.score("", "", "").metrics["roc_auc"]


def _statistics(passage: Passage, bars: range) -> Floats:
    """Describe density, rhythm, dynamics, harmony, melody and repetition."""
    notes = passage.during(bars).shifted(-bars.start)
    length = len(bars) * notes.bar_length
    notes = replace(notes, duration=np.minimum(notes.duration, length - notes.onset))
    pitched = notes.pitched
    lines = pitched[np.lexsort((pitched.pitch, pitched.onset, pitched.instrument))]
    is_top = np.diff(lines.onset, append=-1) != 0
    leaps = np.abs(np.diff(lines.pitch[is_top]))[np.diff(lines.instrument[is_top]) == 0]
    chroma = pitched.sounding(np.arange(3, length, 6)) @ np.eye(12)[pitched.pitch % 12] > 0
    classes = np.bincount(pitched.pitch % 12, minlength=12) / max(len(pitched), 1)
    similarities = [bar_f1(part, len(bars)) for part in (pitched, notes)]
    statistics: list[Any] = [
        *np.log1p([len(pitched), len(notes) - len(pitched), len(np.unique(notes.onset)), int(is_top.sum())]),
        *_moments(instruments_by_bar(notes, range(len(bars)))),
        *_moments(np.log1p(np.bincount(notes.bar, minlength=len(bars)))),
        *(_moments(notes.onset % steps == 0)[0] for steps in (STEPS_PER_BEAT, 12, 6)),
        *_moments(np.log1p(pitched.duration)),
        *_moments(notes.velocity),
        *_moments(pitched.pitch),
        *np.log1p([len(np.unique(column)) for column in (pitched.duration, notes.velocity, pitched.pitch)]),
        *np.bincount(np.digitize(leaps, [1, 3, 6, 13]), minlength=5) / max(len(leaps), 1),
        (MAJOR_SCALES @ classes).max(),
        -(classes * np.log2(classes.clip(1e-9))).sum(),
        *_moments(chroma.sum(1)),
        *((chroma & np.roll(chroma, interval, 1)).any(1).mean() for interval in (1, 2, 6)),
        *(_moments(similarity.diagonal(lag))[0] for similarity in similarities for lag in (1, 2, 4)),
    ]
    return np.array(statistics)


def _moments(values: NDArray[Any]) -> tuple[float, float]:
    return (float(values.mean()), float(values.std())) if len(values) else (0.0, 0.0)

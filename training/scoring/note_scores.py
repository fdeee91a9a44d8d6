"""Measure the models that answer for every note."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from hub_cards.results import Measurement
from tokenization.editing.sustain import read_sustained
from tokenization.schemes.note_scheme import encode_notes
from tokenization.vocabulary import FIELD_VALUES, NO_LABEL

from ..beats import quantise
from ..data import augment
from ..data.corpora import Corpus
from ..data.sources import Sources, open_dataset
from ..metrics import mean_by_group
from ..tasks.markings import MARKINGS, marking, marking_probabilities
from ..tasks.masking import cloze_counts, mask_notes
from ..tasks.melody_labels import MELODY, LabelledSong, label_song, read_lakh, read_pop909
from ..tasks.note_targets import is_played, within_instruments
from ..tasks.track_labels import label_notes
from .baselines import skyline
from .predictions import Predictions, score_dynamics

_PUBLISHED = {"melody": {"Chou et al., with the leak": 0.962}, "velocity": {"Chou et al.": 0.521}}
SCORES_WITH_MELODY = ("mozart_melody", "lieder")
TWO_CLASSES = ("accompaniment", "melody")
_FLAT_VELOCITY = 72
_CLOZE_PIECES, _CLOZE_NOTES = 50, 512


def score_melody(pipeline: Any, sources: Sources, split: str) -> Iterator[Measurement]:
    """Yield the F1 of the tune as users bring it, and the accuracy over three parts as the paper measures it."""
    if "pop909" in sources:
        songs = list(read_pop909(sources["pop909"], split))
        merged = [song.on_one_track() for song in songs]
        yield _tune(pipeline, merged, f"POP909 {split}, one track and one velocity")
    if "lakh" in sources:
        yield _tune(pipeline, list(read_lakh(sources["lakh"], split)), f"Lakh {split}, with its instruments")
    for name in filter(sources.__contains__, SCORES_WITH_MELODY):
        scores = [label_song(piece).on_one_track() for piece in Corpus(sources[name], [split])]
        yield _tune(pipeline, scores, f"{name} {split}, one track and one velocity")
    if "pop909" in sources and all(song.beats for song in songs):
        predictions = Predictions(pipeline.labels)
        for song in map(LabelledSong.as_score, songs):
            predictions.add(pipeline.probabilities(song.notes), song.label, song.group)
        measure = f"POP909 {split}, sixteenths on the beats, no velocity, pitch order"
        yield predictions.score("parts", "paper", measure, beside=_PUBLISHED["melody"])
        yield score_two_classes(predictions, "paper", measure)


def score_two_classes(parts: Predictions, protocol: str, measure: str) -> Measurement:
    """Score answers over the three parts with melody and countermelody as one class, as Chou et al. also do."""
    sides = [part != "accompaniment" for part in parts.labels]
    return parts.merged(TWO_CLASSES, sides).score("two classes", protocol, measure, "melody")


def _tune(pipeline: Any, songs: list[LabelledSong], measure: str) -> Measurement:
    ours, baseline = Predictions(["other", "melody"]), Predictions(["other", "melody"])
    column = pipeline.labels.index("melody")
    for song in songs:
        probabilities = pipeline.probabilities(song.notes)
        found, truth = pipeline.choose(song.notes, probabilities) == column, song.label == MELODY
        ours.add(np.stack([1 - probabilities[:, column], probabilities[:, column]], 1), truth, song.group, found)
        baseline.add(np.eye(2)[skyline(song.notes).astype(int)], truth, song.group)
    beside = {"skyline": baseline.score("", "", "", "melody").metrics["f1"]["value"]}
    return ours.score("melody", "grouped", measure, "melody", beside=beside)


def score_tracks(pipeline: Any, sources: Sources, split: str) -> Iterator[Measurement]:
    """Yield how well a model's labels match the names of the tracks."""
    for name, source in sources.items():
        predictions = Predictions(pipeline.labels)
        for piece in Corpus(source, [split]):
            if (named := (truth := label_notes(piece, pipeline.labels)) != NO_LABEL).any():
                probabilities = pipeline.probabilities(augment.merge_parts(piece.notes))
                predictions.add(
                    probabilities[named], truth[named], piece.group, pipeline.choose(piece.notes, probabilities)[named]
                )
        if predictions.truth:
            yield predictions.score("notes", "grouped", f"{name} {split}, by track name")


def score_velocities(pipeline: Any, sources: Sources, split: str) -> Iterator[Measurement]:
    """Yield the correlation with played velocities in each corpus, and POP909's accuracy over six classes."""
    for name, source in sources.items():
        corpus, pieces, solo = Corpus(source, [split]), [], []
        files = open_dataset(source)[split].select_columns("midi")
        for row, piece in zip(corpus.rows.tolist(), corpus, strict=True):
            if is_played(piece.notes).mean() > 0.9 and piece.row.get("kind") != "score":
                _, notes = read_sustained(files[row]["midi"])  # as the pipeline reads a file
                pieces.append(piece)
                solo.append(augment.merge_parts(notes) if np.ptp(notes.instrument) else augment.merge_tracks(notes))
        if not pieces:
            continue
        flat, groups = [augment.flatten(notes, _FLAT_VELOCITY) for notes in solo], [piece.group for piece in pieces]
        distributions = [pipeline.probabilities(notes) for notes in flat]
        predicted = [
            within_instruments(pipeline.choose(*pair), pair[0]) for pair in zip(flat, distributions, strict=True)
        ]
        played = [within_instruments(notes.velocity, notes) for notes in solo]
        by_pitch = score_dynamics("", [within_instruments(notes.pitch, notes) for notes in solo], played, groups)
        beside = {"pitch alone": by_pitch.metrics["correlation"]["value"]}
        yield score_dynamics(f"{name} {split}", predicted, played, groups, beside=beside)
        if name != "pop909":
            continue
        as_played, as_written = Predictions(MARKINGS), Predictions(MARKINGS)
        for piece, probabilities in zip(pieces, distributions, strict=True):
            as_played.add(marking_probabilities(probabilities), marking(piece.notes.velocity), piece.group)
            if piece.beats:
                notes, kept = quantise(augment.merge_parts(piece.notes), piece.beats)
                as_written.add(
                    marking_probabilities(pipeline.probabilities(augment.flatten(notes[kept], _FLAT_VELOCITY))),
                    marking(notes.velocity[kept]),
                    piece.group,
                )
        yield as_played.score("velocity", "grouped", f"POP909 {split}, six classes, timing as in the file")
        if as_written.truth:
            measure = f"POP909 {split}, six classes, sixteenths on the beats"
            yield as_written.score("velocity", "paper", measure, beside=_PUBLISHED["velocity"])


def score_cloze(model: Any, sources: Sources, split: str) -> Iterator[Measurement]:
    """Yield each field's accuracy on excerpts in which 15% of the notes are wholly masked."""
    rng, shares, groups = np.random.default_rng(0), [], []
    for name, source in sources.items():
        for piece in islice(Corpus(source, [split]), _CLOZE_PIECES):
            ids, labels = mask_notes(encode_notes(augment.excerpt(piece.notes, _CLOZE_NOTES, 1, rng)[0])[0], rng)
            correct, masked, _ = cloze_counts(model, ids, labels)
            shares.append(correct / np.where(masked, masked, np.nan))
            groups.append(f"{name}/{piece.group}")
    for field, accuracy in zip(FIELD_VALUES, np.transpose(shares), strict=True):
        if (known := ~np.isnan(accuracy)).any():
            metrics = {"accuracy": mean_by_group(accuracy[known], np.array(groups)[known])}
            yield Measurement("cloze", "grouped", f"{field}, {split} splits", int(known.sum()), "accuracy", metrics)

"""Multi-task training: each note's part, hand, velocity, chord, key and beat, from corpora that know some of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from modeling_midibert.configuration_midibert import multitask_labels
from tokenization.notes import Floats, Ints, Notes
from tokenization.vocabulary import NO_LABEL, UNKNOWN

from ..data import augment
from ..data.corpora import Corpus, Piece
from ..data.mixing import Mixture, choose_shares
from ..data.pedals import Pedals
from ..data.sources import Sources
from ..task import MetricSums, Task
from .arranging import arrange, assign_parts
from .joint_model import ACCEPTED, COLUMNS, NOTE_TASKS, JointModel
from .masking import PITCH, VELOCITY, corrupt
from .melody_labels import MELODY, LabelledSong, label_song
from .note_targets import MetricalPlaces, hand_targets, harmony_targets, transpose_targets, velocity_targets
from .piece_targets import piece_targets
from .score_arrangements import drift, misplace_bars

_VALIDATED_NOTES = 1536
_MOST_ARRANGED = 4  # excerpts' worth of a solo piece's notes, which bounds an example's cost
_WALTZ_SHARE, _PEDAL_SHARE = 0.12, 0.4
_KNOWN_LEAD_FACTOR = 3.0  # Only half of the band songs have a known lead, and those teach the most.

Targets = dict[str, NDArray[Any]]


class MultiTask(Task):
    """Examples are excerpts of `notes` notes, with every target that their corpus has.

    `shares` weighs the corpora by name. The beats of those in `unmeasured` are not known, whatever their files say.
    `masked_share` of the examples are also corrupted for the masked-LM head.
    """

    model_class = JointModel
    labels = multitask_labels(NOTE_TASKS)

    def __init__(
        self,
        sources: Sources,
        shares: Mapping[str, float] | None = None,
        notes: int = 768,
        unmeasured: Sequence[str] = (),
        masked_share: float = 0.2,
        validation_pieces: int = 24,
    ) -> None:
        chosen = choose_shares(sources, shares or {})
        self.size, self.names, self.unmeasured, self.masked_share = notes, list(chosen), unmeasured, masked_share
        self.mixture = Mixture(sources, chosen, _favour_known_leads)
        corpora = zip(chosen, self.mixture.corpora, strict=True)
        self.pedals = [Pedals(sources[name], "train", corpus) for name, corpus in corpora]
        self.targets: dict[tuple[int, int], Targets] = {}  # by corpus and piece, since they are slow to work out
        self.validation = []
        for name in chosen:
            pieces = _sample(Corpus(sources[name], ["validation"]), validation_pieces)
            self.validation.append((name, self.collate([self._validation_example(name, piece) for piece in pieces])))

    def settings(self) -> dict[str, Any]:
        """Return the configuration's description of the heads."""
        heads = [asdict(task) | {"labels": list(task.labels)} for task in NOTE_TASKS]
        return {"pipeline_task": "midi-analysis", "note_tasks": heads}

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Arrange a piece at random, and cut an excerpt."""
        name, piece, known = self._draw(index, rng)
        places = self._places(name, piece)
        song = LabelledSong.of(piece, known["part"].astype(np.int64))
        if name in self.unmeasured and len(piece.track_names) == 1 and "chord" not in known:
            song = replace(song, notes=augment.hide_bars(song.notes))
        if places and (places.beats_per_bar == 4).all() and rng.random() < _WALTZ_SHARE:
            notes, in_three, kept = places.in_three(piece.notes)
            if kept.any():
                song, places = replace(song, notes=notes, beats=None)[kept], in_three
        if not song.is_band and (spare := len(song.notes) - _MOST_ARRANGED * self.size) > 0:
            first = rng.integers(-self.size, spare + self.size).clip(0, spare)  # Openings and endings are not rare.
            song = song[np.argsort(song.notes.onset, kind="stable")[first : first + _MOST_ARRANGED * self.size]]
        arranged = arrange(song, piece, known.get("chord"), rng)
        if rng.random() < 0.2 and len(arranged.notes) > 64:  # Missing notes make a piece harder to learn by heart.
            arranged = arranged[rng.random(len(arranged.notes)) > rng.uniform(0, 0.12)]

        # The register tells much of a part and a hand, but chords and keys must be seen on every root.
        semitones = int(rng.integers(-5, 7)) if "chord" in known else round(rng.normal(0, 3))
        tempo = rng.normal(0, 0.11 if piece.beats or song.is_band else 0.2)
        notes = augment.stretch(augment.transpose(arranged.notes, semitones), np.exp(tempo))
        passages = int(rng.integers(1, 5) if song.is_band else rng.choice([1, 1, 1, 2]))
        size = min(int(rng.integers(16, 300)), self.size) if rng.random() < 0.04 else self.size
        excerpt, rows = augment.excerpt(notes, size, passages if size == self.size else 1, rng)
        targets = _arranged_targets(known, places, replace(arranged, notes=notes)[rows], semitones)
        is_flat = np.ptp(notes.velocity) == 0
        if song.is_band != arranged.is_band or not is_flat:  # Velocities are targets only where they are hidden.
            del targets["velocity"]
        if arranged.is_band:
            del targets["hand"]
        targets |= {task: np.full(len(rows), rng.choice(labels)) for task, labels in piece_targets(name, piece).items()}

        is_masked, bars = rng.random() < self.masked_share, rng.random()
        if bars < 0.14:
            excerpt = augment.hide_bars(excerpt)
        elif bars < 0.46 and not is_masked:
            excerpt = misplace_bars(excerpt, rng)
        if is_flat:
            excerpt = augment.flatten(excerpt, int(rng.integers(40, 128)))
        example = self._tokenize(assign_parts(excerpt, rng), targets)
        if is_flat and rng.random() < (0.5 if "velocity" in targets else 0.1):  # as the dynamics pipeline does
            example["input_ids"][:, VELOCITY] = UNKNOWN
        return _corrupted(example, rng) if is_masked else example

    def _draw(self, index: int, rng: Generator) -> tuple[str, Piece, Targets]:
        """Return a corpus's name, a piece, perhaps with the pedal written into its lengths, and its targets."""
        which, number = place = self.mixture.place_of(index, rng)
        piece = self.mixture.corpora[which][number]
        if place not in self.targets:
            self.targets[place] = _piece_notes_targets(piece)
        if rng.random() < _PEDAL_SHARE:
            piece = self.pedals[which].hold(piece, number)
        return self.names[which], piece, self.targets[place]

    def _places(self, name: str, piece: Piece) -> MetricalPlaces | None:
        return None if name in self.unmeasured else MetricalPlaces.of(piece)

    def _tokenize(self, notes: Notes, targets: Targets) -> dict[str, Any]:
        tokens = self.tokenizer(notes, return_note_index=True)
        labels = np.full((len(notes), len(COLUMNS)), NO_LABEL, np.int16)
        for task, target in targets.items():
            labels[:, COLUMNS.index(task)] = target[tokens["note_index"]]
        return {"input_ids": tokens["input_ids"].astype(np.int16), "part_ids": tokens["part_ids"], "labels": labels}

    def _validation_example(self, name: str, piece: Piece) -> dict[str, Any]:
        """Return the opening of a piece as one flat track. A band keeps its instruments, and loses its click."""
        known = _piece_notes_targets(piece, guesses=False)
        song = LabelledSong.of(piece, known["part"])[np.argsort(piece.notes.onset, kind="stable")[:_VALIDATED_NOTES]]
        notes = drift(song.notes, np.random.default_rng(0), 0.05, 0.012) if song.is_band else song.on_one_track().notes
        song = replace(song, notes=augment.flatten(notes, 80))
        return self._tokenize(song.notes, _arranged_targets(known, self._places(name, piece), song))

    @torch.no_grad()
    def measure(self, model: Any, item: tuple[str, Mapping[str, Any]]) -> MetricSums:
        """Return a corpus's figures by note: F1 of melody, beats and downbeats, correlation, or accuracy."""
        name, batch = item
        logits = model(**{key: batch[key].to(model.device) for key in batch if key != "labels"}).logits.float()
        guesses = []
        for task, scores in zip(NOTE_TASKS, logits.split([len(task.labels) for task in NOTE_TASKS], -1), strict=True):
            expected = (scores.softmax(-1) * torch.arange(len(task.labels), device=scores.device)).sum(-1)
            guesses.append(expected if task.correlation_weight else scores.argmax(-1).float())
        sums: dict[str, Any] = defaultdict(lambda: np.zeros(2))
        for guess, labels in zip(torch.stack(guesses, -1).cpu().numpy(), batch["labels"].numpy(), strict=True):
            for metric, fraction in _figures(dict(zip(ACCEPTED, guess.T, strict=True)), labels).items():
                sums[f"{name}/{metric}"] += fraction
        return {metric: (float(total), float(count)) for metric, (total, count) in sums.items()}


def _favour_known_leads(corpus: Corpus) -> Floats | int:
    if "melody_track" not in corpus.table.column_names:
        return 1
    return np.where([cell in (None, "") for cell in corpus.table["melody_track"][:]], 1, _KNOWN_LEAD_FACTOR)[
        corpus.rows
    ]


def _sample(corpus: Corpus, count: int) -> list[Piece]:
    return [corpus[index] for index in np.random.default_rng(0).permutation(len(corpus))[:count].tolist()]


def _piece_notes_targets(piece: Piece, guesses: bool = True) -> Targets:
    targets = {
        "part": label_song(piece, guesses).label,
        "hand": hand_targets(piece),
        "velocity": velocity_targets(piece),
    }
    small = {task: target.astype(np.int8) for task, target in targets.items()}
    return small | {task: target.astype(np.int16) for task, target in harmony_targets(piece).items()}


def _arranged_targets(known: Targets, places: MetricalPlaces | None, song: LabelledSong, semitones: int = 0) -> Targets:
    """Return the targets of an arrangement's notes, given those of the piece's."""
    targets = {task: target[song.rows] for task, target in known.items()} | {"part": song.label}
    for task in targets.keys() & {"chord", "bass", "key"}:
        targets[task] = transpose_targets(targets[task], semitones)
    targets = {task: np.where(song.rows >= 0, target, NO_LABEL) for task, target in targets.items()}
    if places and (own := song.rows >= 0).any():
        for task, target in places.targets(song.rows[own], song.notes[own]).items():
            targets[task] = np.full(len(own), NO_LABEL)
            targets[task][own] = target
    return targets


def _corrupted(example: dict[str, Any], rng: Generator) -> dict[str, Any]:
    """Mask an example. The notes that keep their pitch keep their targets."""
    ids, fields = corrupt(example["input_ids"], rng)
    labels = example["labels"]
    labels[ids[:, PITCH] != example["input_ids"][:, PITCH], : len(NOTE_TASKS)] = NO_LABEL
    labels[:, -fields.shape[1] :] = fields
    return example | {"input_ids": ids.astype(np.int16)}


def _figures(guess: Targets, labels: Ints) -> MetricSums:
    """Return one piece's figures, given each task's answers."""
    true = dict(zip(COLUMNS, labels.T, strict=True))
    known = {task: true[task] >= 0 for task in guess}
    sums = {task: (np.sum(guess[task] == true[task]), known[task].sum()) for task in ("hand", "chord", "key")}
    if len(set(played := true["velocity"][known["velocity"]])) > 1:
        sums["dynamics"] = (np.nan_to_num(np.corrcoef(guess["velocity"][known["velocity"]], played)[0, 1]), 1)
    sums["melody"] = _f1_sums((guess["part"] == MELODY) & known["part"], true["part"] == MELODY)
    beats = [(values["beat_phase"] == 0) & known["beat_phase"] for values in (guess, true)]
    downbeats = [on & (values["beat_number"] == 0) for on, values in zip(beats, (guess, true), strict=True)]
    return sums | {"beat": _f1_sums(*beats), "downbeat": _f1_sums(*downbeats)}


def _f1_sums(predicted: Any, true: Any) -> tuple[float, float]:
    return 2.0 * np.sum(predicted & true), float(predicted.sum() + true.sum())

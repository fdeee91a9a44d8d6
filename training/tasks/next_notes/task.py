"""Next-note prediction on passages, each with a random subset of what `generate` can be given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch.nn.utils.rnn import pad_sequence

from modeling_midibert.configuration_midibert import MidiBertGeneratorConfig
from modeling_midibert.decoding.generation import Band
from modeling_midibert.generator import controls
from modeling_midibert.generator.conditioning import NO_ENDING, STYLE_NOTES, make_control_vector
from modeling_midibert.generator.context import END, FOUR_BEATS, MAX_GAP, ONSET, PITCH_CLASS, read_columns
from modeling_midibert.generator.next_note_head import PREDICTED_FIELDS
from modeling_midibert.generator.retrieval import NO_NOTES, Retriever
from modeling_midibert.modeling_generator import MidiBertForCausalLM
from tokenization.notes import Ints, Notes
from tokenization.schemes.beat_scheme import MetricalNotes
from tokenization.tokenization_midibert import MidiBertTokenizer
from tokenization.vocabulary import FIRST_VALUE, NO_LABEL, STEPS_PER_BEAT

from ...data.corpora import Corpus, Piece
from ...data.mixing import Mixture, choose_shares
from ...data.sources import Sources, open_dataset
from ...task import MetricSums, Task
from ..melody_labels import named_melody
from ..piece_targets import GENRES, piece_targets
from . import augmentation
from .control_targets import Analyses, Harmony, add_controls
from .note_table import NoteTable
from .passages import Passage, split_parts

# Shares of the examples. An ending is tried more often than it is found.
_GIVEN_PARTS = 0.22  # of a band's
_GIVEN_WITH_LEAD = 0.25  # more where the lead is known, and twice that on a piano
_CUT_OPENING, _DAMAGED = 0.15, 0.25
_FORMS = {"middle": 0.47, "reharmonised": 0.09, "infilling": 0.18, "ending": 0.18, "encore": 0.08}
_KEEP_GENRE, _KEEP_INSTRUMENTS, _KEEP_STYLE = 0.6, 0.8, 0.6
_PLAYING_NOTES = 192  # about four bars of a band
_BAND_COUNT, _MAX_BAND_SIZE = 8, 6


class NextNotesTask(Task):
    """Examples are passages of `notes` notes, with matches from all that precedes them.

    `shares` weights the corpora by name, and `genres` gives each its genre, where its artists have none. The pieces of
    those in `unfinished` are cut off, so they do not teach endings. The folder `analyses` has the encoder's labels for
    some corpora, under their names. A piece with neither those nor its own teaches no chords and keys.
    """

    model_class = MidiBertForCausalLM
    tokenizer = MidiBertTokenizer(scheme="beat")
    config = MidiBertGeneratorConfig(**tokenizer.layout)

    def __init__(
        self,
        sources: Sources,
        notes: int = 1024,
        shares: Mapping[str, float] | None = None,
        genres: Mapping[str, str] | None = None,
        unfinished: Sequence[str] = (),
        analyses: str | None = None,
        validation_pieces: int = 12,
    ) -> None:
        shares = choose_shares(sources, shares or {})
        self.note_count, self.corpus_names, self.mixture = notes, list(shares), Mixture(sources, shares)
        self.genres, self.unfinished = genres or {}, unfinished
        self.analyses = {name: Analyses(Path(analyses, name) if analyses else None) for name in shares}
        self.validation = [
            (name, batch)
            for name in shares
            if "validation" in open_dataset(sources[name])
            for batch in self._validation_batches(Corpus(sources[name], ["validation"]), validation_pieces)
        ]

    def adopt(self, config: Any) -> None:
        """Add bands from data that has no genres, to compose with when no genre is asked for."""
        self.config = config
        if not self.genres.keys() & {*self.corpus_names}:
            rng = np.random.default_rng(0)
            new_bands = [_describe_band(self.mixture.draw(index, rng).notes) for index in range(_BAND_COUNT)]
            config.bands = [band for band in config.bands if band["genre"]] + new_bands

    def example(self, index: int, rng: Generator) -> dict[str, Any]:
        """Vary a piece, cut a passage, and describe it to the network."""
        name, piece = self.corpus_names[self.mixture.corpus_of(index)], self.mixture.draw(index, rng)
        is_lead, semitones = named_melody(piece), round(rng.normal(0, 3))
        is_band = bool(np.ptp(piece.notes.instrument))
        has_given = rng.random() < (_GIVEN_PARTS * is_band + _GIVEN_WITH_LEAD * bool(is_lead.any()) * (2 - is_band))
        table = augmentation.varied_table(piece, is_lead, semitones, rng)
        labels = self.analyses[name].labels(piece)
        harmony = Harmony.of(labels[0], labels[1], table, semitones) if labels else None

        form, last_step = rng.choice([*_FORMS], p=[*_FORMS.values()]), None
        if form == "encore":
            (table, join), harmony = augmentation.play_again(table, rng), None
            last_step = join + int(rng.integers(8, 64)) * STEPS_PER_BEAT
        elif form == "reharmonised" and harmony:
            harmony, table = harmony.reharmonise(table, join := augmentation.random_bar(table, rng), rng)
            last_step = join + int(rng.integers(8, 64)) * STEPS_PER_BEAT
        elif form == "ending" and name not in self.unfinished:
            if ended := augmentation.end_on_final_chord(table, harmony.last_tonic if harmony else None):
                table = ended
                if rng.random() < 0.5:  # A take ends where it is told to, which is seldom where the form would.
                    coda = int(table.during(int(table.step[-1] - rng.integers(1, 4) * FOUR_BEATS)).bar_start[0])
                    table, harmony = augmentation.jump(table, augmentation.random_bar(table, rng), coda), None
                last_step = int(table.step[-1])
        elif rng.random() < _CUT_OPENING * (1 + 2 * has_given):
            table = augmentation.from_bar(table, augmentation.random_bar(table[: 1 + len(table) * 2 // 3], rng))
            last_step = 0

        passage = self._passage(table, has_given, form == "infilling", last_step, rng)
        example = self._inputs(passage, harmony, rng)
        if form == "ending" and last_step and passage.stop > passage.written.step[-1]:
            example["last_onset"] = np.array(last_step - passage.origin)
        return example | {"control_vector": self._control_vector(name, piece, passage, rng)}

    def _passage(
        self, table: NoteTable, has_given: bool, has_gap: bool, last_step: int | None, rng: Generator
    ) -> Passage:
        """Choose the parts and the place. With a `last_step`, the passage reaches that far."""
        written, given = split_parts(table, rng) if has_given else (table, table[:0])
        if last_step is None:  # Drawing from past both ends lets them be seen as often as the middle.
            last_row = int(
                rng.integers(self.note_count // 2, max(len(written), self.note_count) + self.note_count // 4)
            )
        else:
            last_row = int(written.step.searchsorted(last_step, "right"))
        passage = Passage.up_to(written, given, min(last_row, len(written) - 1), self.note_count)
        if has_gap:
            passage = Passage.infilling(written, given, self.note_count, rng)
        if rng.random() < _DAMAGED and len(notes := written[passage.rows]):
            passage = replace(passage, written=augmentation.damage(written, notes, rng))
        return (
            passage if len(passage.written[passage.rows]) else Passage(table[:1], table[:0], 0, int(table.step[0]) + 1)
        )

    def _inputs(self, passage: Passage, harmony: Harmony | None = None, rng: Generator | None = None) -> dict[str, Any]:
        """Return the model's arguments for a passage. With `rng`, some of its controls are among them."""
        first, origin = passage.rows.start, passage.origin
        notes = passage.written[passage.rows][: self.note_count]
        known = self._columns(passage.written[: first + len(notes)])
        prompt = known[:, : passage.written.step.searchsorted(passage.gap.start) if passage.gap else first]
        resume = passage.gap.stop if passage.gap else 0
        retriever = Retriever(prompt, self._columns(passage.given), self._columns(passage.following), resume)
        retriever.add(known[:, prompt.shape[1] :])
        before = known[:, first - 1 : first] if first else np.zeros((len(known), 1), np.int64)

        writes_lead = len(passage.given) > 0 and bool(notes.is_lead.any())
        last_step = int(notes.step[-1]) + FOUR_BEATS - origin
        control_ids = controls.blank_controls(last_step, writes_lead, resume - origin if passage.gap else None)
        if rng:
            add_controls(control_ids, origin, notes, known, harmony, rng)
        ids, is_target = notes.tokens(origin), notes.is_target.copy()
        is_target[0] &= not first
        return {
            "input_ids": ids,
            "labels": np.where(is_target[:, None], ids[:, :1], NO_LABEL),
            "matches": retriever.match(known[:, first:], before),
            "melody_ids": passage.heard.tokens(origin).astype(np.int16),
            "control_ids": control_ids.astype(np.int16),
            "last_onset": np.array(NO_ENDING),
        }

    def _columns(self, table: NoteTable) -> Ints:
        if not len(table):
            return NO_NOTES
        origin = max(int(table.step[0]) - MAX_GAP, 0)  # A token's gap cannot reach far into a long piece.
        notes: Ints = read_columns(torch.from_numpy(table.tokens(origin))[None], self.config)[:, 0].numpy()
        notes[ONSET] += origin
        notes[END] += origin * (notes[PITCH_CLASS] > 0)
        return notes

    def _control_vector(self, name: str, piece: Piece, passage: Passage, rng: Generator) -> Any:
        genre, rows = self.genres.get(name), passage.rows
        if artist_genres := piece_targets(name, piece).get("genre"):
            genre = GENRES[artist_genres[-1 if rng.random() < 0.25 else 0]]
        keeps_instruments = len(passage.given) or rng.random() < _KEEP_INSTRUMENTS
        # Those of the passage's end tell the network who plays on or comes back. The context shows who has played.
        playing = passage.written.instrument[rows][-_PLAYING_NOTES:]
        instruments = np.unique(playing).tolist() if keeps_instruments else []
        reference = passage.written[: rows.start + int(rng.integers(16, 1 + STYLE_NOTES))][-STYLE_NOTES:]
        keeps_style = rng.random() < _KEEP_STYLE * (0.4 if len(passage.given) else 1)
        reference_ids = torch.from_numpy(reference.tokens()) if keeps_style else None
        genre = genre if rng.random() < _KEEP_GENRE else None
        return make_control_vector(self.config, genre, instruments, reference_ids).numpy()

    def collate(self, examples: list[dict[str, Any]]) -> Mapping[str, Any]:
        """Pad each argument to its own length."""
        batch = {}
        for key in examples[0]:
            tensors = [torch.from_numpy(example[key]) for example in examples]
            padding = NO_LABEL if key == "labels" else 0
            batch[key] = pad_sequence(tensors, True, padding) if tensors[0].ndim else torch.stack(tensors)
        # With a row of padding, the weights for given notes get a gradient at every step, as DDP needs.
        batch["melody_ids"] = F.pad(batch["melody_ids"], (0, 0, 0, 1))
        return batch

    def _validation_batches(self, corpus: Corpus, count: int, batch_size: int = 4) -> list[Mapping[str, Any]]:
        """Return a passage from each of `count` pieces, with no augmentation and no conditioning."""
        rng, examples = np.random.default_rng(0), []
        for piece in map(corpus.__getitem__, rng.permutation(len(corpus))[:count].tolist()):
            table = NoteTable.of(MetricalNotes.of(piece.notes), piece.notes.onset, named_melody(piece))
            examples.append(
                self._inputs(Passage.up_to(table, table[:0], int(rng.integers(len(table))), self.note_count))
            )
        return [self.collate(examples[first : first + batch_size]) for first in range(0, len(examples), batch_size)]

    @torch.no_grad()
    def measure(self, model: Any, item: tuple[str, Mapping[str, Any]]) -> MetricSums:
        """Return the loss per note: in all, for each field, and for the corpus."""
        name, batch = item[0], {key: value.to(model.device) for key, value in item[1].items()}
        is_target = batch.pop("labels")[..., 0] >= FIRST_VALUE
        targets = read_columns(batch["input_ids"], model.config)[[*PREDICTED_FIELDS.values()]].permute(1, 2, 0)
        logits = model(**batch).logits[is_target].float().transpose(1, 2)
        losses = F.cross_entropy(logits, targets[is_target], reduction="none").sum(0).tolist()
        totals = dict(zip(PREDICTED_FIELDS, losses, strict=True)) | dict.fromkeys(
            ["note_loss", f"{name}/loss"], sum(losses)
        )
        return {metric: (total, len(logits)) for metric, total in totals.items()}

    def score(self, metrics: Mapping[str, float]) -> float:
        """Return the negative loss, so that higher is better."""
        return -metrics["note_loss"]


def _describe_band(notes: Notes) -> Band:
    """Return a piece's busiest instruments, its tempo and its metre."""
    programs, counts = np.unique(notes.instrument, return_counts=True)
    metrical = MetricalNotes.of(notes).notes
    numerator, denominator = metrical.metre[len(notes) // 2].tolist()
    return {
        "genre": None,
        "instruments": sorted(programs[np.argsort(-counts)[:_MAX_BAND_SIZE]].tolist()),
        "bpm": int(np.median(metrical.tempo).clip(40, 240).round()),
        "metre": f"{numerator}/{denominator}" if 1 < numerator <= 12 and denominator in (4, 8) else "4/4",
    }

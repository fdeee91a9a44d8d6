"""The autoregressive head over a note's fields: gap, instrument, pitch, duration, velocity."""

import torch
from torch import Tensor, nn

from tokenization.vocabulary import FIRST_VALUE

from ..blocks.zero_layers import ZeroEmbedding, ZeroLinear
from ..configuration_midibert import MidiBertGeneratorConfig
from .candidates import NOTE_VALUE_SIZES, PITCH_SIZES, Candidates, MatchedChords
from .conditioning import PITCH_CLASS_SETS, NoteConditioning
from .context import (
    AGE_BINS,
    DURATION,
    FOUR_BEATS,
    GAP,
    GAP_IDS,
    INSTRUMENT,
    ONSET,
    PITCH,
    PITCH_IDS,
    POSITION,
    VELOCITY,
    ContextFeatures,
    ages_by_id,
    cached_tensor,
    column_sizes,
)
from .retrieval import GAP_SIZES, INSTRUMENT_SIZES

PREDICTED_FIELDS = {"gap": GAP, "instrument": INSTRUMENT, "pitch": PITCH, "duration": DURATION, "velocity": VELOCITY}
_MAX_DISTANCE = 24  # ids from the instrument's previous value; larger distances share a logit
_DISTANCE_BINS = 2 * _MAX_DISTANCE + 1
_ORDER_BINS = 3  # an instrument is below, the same as or above the previous note's


class FieldHead(nn.Module):
    """An MLP over one field. Each id's logit is an absolute term plus relative terms, such as one for its interval.

    With `candidate_sizes`, the numbers of retrieved candidates and of their features, it is also a pointer network:
    each candidate adds a term to its id's logit. An `ordinal` field gets one for the distance from the first, too.
    """

    def __init__(
        self,
        width: int,
        size: int,
        relative_bins: int,
        given_sizes: list[int],
        candidate_sizes: tuple[int, int] | None,
        ordinal: bool,
    ) -> None:
        super().__init__()
        self.size, self.output_sizes, self.ordinal = size, [size, relative_bins], ordinal
        self.read = nn.Linear(width, width)
        self.given = nn.ModuleList(nn.Embedding(given_size, width) for given_size in given_sizes)
        self.score = nn.Linear(width, size + relative_bins)
        if candidate_sizes:
            count, features = candidate_sizes
            self.candidate_features = ZeroLinear(features, width)
            self.first_candidate = ZeroEmbedding(size, width)
            self.pointer = ZeroLinear(width, count + ordinal * _DISTANCE_BINS)

    def forward(
        self, hidden: Tensor, given: list[Tensor], relative_bins: list[Tensor], candidates: Candidates | None
    ) -> tuple[Tensor, Tensor]:
        """Return logits, (batch, notes, size), and the hidden layer.

        `given` has the ids, (batch, notes), of the fields that this one is conditioned on. Each of `relative_bins`
        has the shape of the logits, and selects a relative term for each id.
        """
        hidden = self.read(hidden)
        for table, ids in zip(self.given, given, strict=True):
            hidden = hidden + table(ids)
        if candidates:
            first = candidates.ids[..., 0]
            hidden = (
                hidden + self.candidate_features(candidates.features.to(hidden.dtype)) + self.first_candidate(first)
            )
        hidden = hidden.relu()
        logits, relative_logits = self.score(hidden).split_with_sizes(self.output_sizes, -1)
        for bins in relative_bins:
            logits = logits + relative_logits.gather(-1, bins)
        if candidates:
            terms, count = self.pointer(hidden), candidates.ids.shape[-1]
            logits = logits.scatter_add(-1, candidates.ids, terms[..., :count] * (candidates.ids > 0))
            if self.ordinal:
                logits = logits + terms.gather(-1, _distance_bins(first, self.size, offset=count))
        return logits, hidden


class NextNoteHead(nn.Module):
    """Predicts gap and instrument from the previous note's hidden state, and the other fields from the note's own.

    Each method returns logits, (batch, notes, ids). Of `notes` it reads only the fields that are predicted earlier.
    A `lookup` is one of `Retriever`. It and the candidates are None for a model without `extended_inputs`.
    """

    def __init__(self, config: MidiBertGeneratorConfig) -> None:
        super().__init__()
        width, sizes = config.hidden_size, column_sizes(config)

        def head(field: str, relative_bins: int, given: list[str], candidate_sizes: tuple[int, int]) -> FieldHead:
            retrieved, ordinal = candidate_sizes if config.extended_inputs else None, field != "instrument"
            return FieldHead(width, sizes[field], relative_bins, [sizes[name] for name in given], retrieved, ordinal)

        self.gaps = head("gap", FOUR_BEATS, ["pitch", "duration"], GAP_SIZES)
        self.instruments = head("instrument", AGE_BINS + _ORDER_BINS, ["pitch", "gap", "position"], INSTRUMENT_SIZES)
        self.pitches = head("pitch", AGE_BINS + _DISTANCE_BINS, [], PITCH_SIZES)
        self.durations = head("duration", _DISTANCE_BINS, ["pitch"], NOTE_VALUE_SIZES)
        self.velocities = head("velocity", _DISTANCE_BINS, ["pitch", "duration"], NOTE_VALUE_SIZES)
        if config.extended_inputs:
            self.set_weights = ZeroLinear(width, PITCH_CLASS_SETS)

    def gap(self, previous_hidden: Tensor, previous: Tensor, lookup: Tensor | None) -> Tensor:
        """Score the steps to the next onset, with a relative term for the position in the bar that each leads to."""
        position = torch.embedding(_position_after_gap(previous.device), previous[POSITION] % FOUR_BEATS)
        candidates = None if lookup is None else Candidates.unpack(lookup, GAP_SIZES[0])
        return self.gaps(previous_hidden, [previous[PITCH], previous[DURATION]], [position], candidates)[0]

    def instrument(self, previous_hidden: Tensor, history: Tensor, notes: Tensor, lookup: Tensor | None) -> Tensor:
        """Score the instruments, with relative terms for the time since each played, and its order after the last."""
        previous, head = history[..., -1], self.instruments
        ages = ages_by_id(history, history[INSTRUMENT], head.size, notes[ONSET])
        order = _distance_bins(previous[INSTRUMENT], head.size, max_distance=1, offset=AGE_BINS)
        candidates = None if lookup is None else Candidates.unpack(lookup, INSTRUMENT_SIZES[0])
        return head(previous_hidden, [previous[PITCH], notes[GAP], notes[POSITION]], [ages, order], candidates)[0]

    def pitch(
        self, hidden: Tensor, context: ContextFeatures, chords: MatchedChords | None, timed: NoteConditioning
    ) -> Tensor:
        """Score the pitches, with relative terms for the time since the instrument played each, and the interval.

        Further terms weigh each pitch's part in some sets of pitch classes, such as the asked chord, in any key alike.
        """
        head = self.pitches
        interval = _distance_bins(context.last_note[PITCH], head.size, offset=AGE_BINS)
        logits, hidden = head(hidden, [], [context.pitch_ages, interval], chords and chords.pitches)
        if chords:
            sets = timed.pitch_class_sets(context.chroma).to(hidden.dtype)
            terms = self.set_weights(hidden)[..., None, : sets.shape[2]] @ sets
            logits = logits + terms[:, :, 0].index_select(-1, _pitch_classes(hidden.device))
        return logits

    def duration(
        self, hidden: Tensor, context: ContextFeatures, notes: Tensor, candidates: Candidates | None
    ) -> Tensor:
        """Score the durations, with a relative term for the change from the instrument's previous note."""
        head = self.durations
        return head(hidden, [notes[PITCH]], [_distance_bins(context.last_note[DURATION], head.size)], candidates)[0]

    def velocity(
        self, hidden: Tensor, context: ContextFeatures, notes: Tensor, candidates: Candidates | None
    ) -> Tensor:
        """Score the velocities, with a relative term for the change from the instrument's previous note."""
        head = self.velocities
        change = _distance_bins(context.last_note[VELOCITY], head.size)
        return head(hidden, [notes[PITCH], notes[DURATION]], [change], candidates)[0]


def _distance_bins(reference: Tensor, size: int, max_distance: int = _MAX_DISTANCE, offset: int = 0) -> Tensor:
    """Bin the clipped distance from `reference`, (batch, notes), to each id: (batch, notes, size), from `offset` up."""
    return torch.embedding(_distance_table(size, max_distance, offset, reference.device), reference)


@cached_tensor
def _distance_table(size: int, max_distance: int, offset: int, device: torch.device) -> Tensor:
    ids = torch.arange(size, device=device)
    return (ids - ids[:, None]).clamp(-max_distance, max_distance) + max_distance + offset


@cached_tensor
def _pitch_classes(device: torch.device) -> Tensor:
    return (torch.arange(PITCH_IDS, device=device) - FIRST_VALUE) % 12


@cached_tensor
def _position_after_gap(device: torch.device) -> Tensor:
    """Return the position in a bar of 4/4 that each gap leads to: (positions, gap ids)."""
    return (torch.arange(FOUR_BEATS, device=device)[:, None] + torch.arange(GAP_IDS, device=device)) % FOUR_BEATS

"""Constrained decoding: masks over each field's ids that keep a piece playable, on its grid and inside its span."""

from bisect import bisect_right

import numpy as np

from tokenization.notes import DRUMS
from tokenization.vocabulary import FIRST_VALUE, STEPS_PER_BEAT

from ..generator.context import FOUR_BEATS, INSTRUMENT, NOTE_COUNT, ONSET
from .generation_spec import GAPS, ONSET_TOLERANCE, PITCHES, GenerationSpec, Mask

_MAX_SILENCE = 2 * FOUR_BEATS  # between any two onsets
_MAX_INSTRUMENT_REST = 4 * FOUR_BEATS  # of an instrument that must play
_ACTIVE_WITHIN = 2 * FOUR_BEATS  # An instrument that played this recently joins the final chord.
MAX_NOTES_AT_ONSET = 40
_NONE = -1  # an instrument or a pitch, before the first note at an onset


class DecodingConstraints:
    """The decoding state of one piece. Masks and arguments are in ids.

    Each note goes through `gap_mask`, `accept_gap`, `instrument_mask`, `accept_instrument`, `pitch_mask` and
    `accept_note`, in that order. The notes at one onset ascend by instrument and then by pitch, so none is doubled.
    """

    def __init__(self, spec: GenerationSpec, duration_steps: list[int]) -> None:
        self.spec, self.duration_steps = spec, duration_steps
        self.onset, self.note_count = (int(spec.prompt[column].max(initial=0)) for column in (ONSET, NOTE_COUNT))
        instruments, onsets = (spec.prompt[INSTRUMENT] - FIRST_VALUE).tolist(), spec.prompt[ONSET].tolist()
        self.last_played: dict[int, int] = dict(zip(instruments, onsets, strict=True))  # an onset, by instrument
        self.skipped_steps = 0  # added to the sampled gap, to reach a start that is further away than any gap
        self.instrument = self.pitch = _NONE  # of the last note at this onset
        self.notes_at_onset = self.chord_size = 0  # of all instruments, and of the current one
        self.required_instruments: list[int] = []  # those that must still play at this onset
        self.is_forced = False  # whether the model would have left this onset without them
        self.done = False

    def gap_mask(self) -> Mask:
        """Return the gaps that may come next."""
        if not self.note_count:
            self.skipped_steps = self.spec.first_onset
            return GAPS == 0
        min_gap = max(self.spec.first_onset - self.onset, 1)
        self.skipped_steps = max(min_gap - FOUR_BEATS, 0) // FOUR_BEATS * FOUR_BEATS
        min_gap -= self.skipped_steps
        max_gap = _MAX_SILENCE if self.notes_at_onset else min_gap + 2 * STEPS_PER_BEAT
        position, length = self.spec.bars.locate(self.onset + self.skipped_steps)
        mask = self.spec.onset_grid[(position + GAPS) % length % STEPS_PER_BEAT]
        mask[: FIRST_VALUE + min_gap] = False
        mask[FIRST_VALUE + max_gap + 1 :] = False
        mask[FIRST_VALUE] = 0 < self.notes_at_onset < MAX_NOTES_AT_ONSET and self._can_add_note()
        return mask

    def accept_gap(self, gap_id: int) -> int:
        """Advance to the next note's onset, and return the gap in steps. Past the last onset the piece is done."""
        spec, previous_onset = self.spec, self.onset
        self.is_forced = bool(self.required_instruments) and gap_id != FIRST_VALUE
        if self.notes_at_onset and (gap_id == FIRST_VALUE or self.is_forced):
            return 0
        self.onset = min(previous_onset + self.skipped_steps + gap_id - FIRST_VALUE, spec.last_onset)
        self.done |= bool(self.notes_at_onset) and previous_onset == spec.last_onset
        self.done |= self.onset != spec.last_onset and self.onset >= spec.end - ONSET_TOLERANCE
        self.instrument, self.pitch, self.notes_at_onset = _NONE, _NONE, 0
        is_last = self.onset == spec.last_onset
        is_on_beat = spec.bars.locate(self.onset)[0] % STEPS_PER_BEAT == 0
        calls_back = spec.all_must_play and (is_last or is_on_beat or not self.note_count)
        if is_last or calls_back:
            rests = {instrument: self._rest(instrument) for instrument in spec.instruments}
            self.required_instruments = [
                instrument
                for instrument, rest in rests.items()
                if (is_last and rest <= _ACTIVE_WITHIN) or (calls_back and rest > _MAX_INSTRUMENT_REST)
            ]
        return self.onset - previous_onset

    def instrument_mask(self) -> Mask:
        """Return the instruments that may play next."""
        mask = np.zeros(FIRST_VALUE + DRUMS + 1, bool)
        lowest = self.instrument + (self.notes_at_onset > 0 and not self._can_extend_chord())
        for instrument in self.spec.instruments:
            mask[FIRST_VALUE + instrument] = lowest <= instrument
        return mask

    def accept_instrument(self, instrument_id: int) -> int:
        """Set the instrument of the current note, and return its id: that of one which must play, if it is passed."""
        instrument = instrument_id - FIRST_VALUE
        if self.required_instruments and (self.is_forced or instrument > self.required_instruments[0]):
            instrument = self.required_instruments[0]
        if instrument != self.instrument:
            self.instrument, self.pitch, self.chord_size = instrument, _NONE, 0
        self.last_played[instrument] = self.onset
        self.required_instruments = [other for other in self.required_instruments if other != instrument]
        return FIRST_VALUE + instrument

    def pitch_mask(self) -> Mask:
        """Return the pitches that the instrument may play."""
        return self.spec.pitch_masks[self.instrument] & (self.pitch < PITCHES)

    def accept_note(self, pitch_id: int, duration_id: int) -> int:
        """Complete the note, and return its duration id after clipping.

        The final chord lasts to the end, and no note overlaps it or the end.
        """
        self.pitch = pitch_id - FIRST_VALUE
        self.note_count += 1
        self.notes_at_onset += 1
        self.chord_size += 1
        is_final = self.onset == self.spec.last_onset
        latest_end = self.spec.end if is_final else min(self.spec.last_onset, self.spec.end)
        max_duration = max(bisect_right(self.duration_steps, latest_end - self.onset) - 1, 1)
        return FIRST_VALUE + (max_duration if is_final else min(max(duration_id - FIRST_VALUE, 1), max_duration))

    def _can_add_note(self) -> bool:
        return self.instrument < self.spec.instruments[-1] or self._can_extend_chord()

    def _can_extend_chord(self) -> bool:
        return self.chord_size < self.spec.max_chord_sizes[self.instrument] and bool(self.pitch_mask().any())

    def _rest(self, instrument: int) -> float:
        """Return the steps since an instrument's last onset."""
        return self.onset - self.last_played.get(instrument, -np.inf)

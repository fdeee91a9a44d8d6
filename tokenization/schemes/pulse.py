"""Find the pulse of music that does not keep to its file's bar lines, without a model."""

from dataclasses import replace

import numpy as np

from ..notes import Floats, Ints, Notes

_RATE = 250  # samples a second
_WINDOW = 90.0  # seconds, from the end
_SHORTEST, _LONGEST = 0.055, 0.75  # seconds to a pulse
_MIN_ONSETS, _MIN_PULSES = 12, 4
_MIN_STRENGTH = 0.6  # of 1, which is every onset exactly on a pulse
_USUAL_BEAT = 0.46  # seconds
_DIVISIONS = (1, 2, 3, 4, 6, 8)  # pulses to a beat
SNAP = 0.021  # seconds: a little over a frame of a games console


def fit_pulse(notes: Notes) -> Notes | None:
    """Return the notes with the tempo and bars of their own steady pulse, or None if they have none."""
    recent = notes[notes.onset >= notes.onset.max() - _WINDOW]
    if (found := _find_pulse(recent.onset)) is None:
        return None
    period, phase = found
    pulse_index = np.rint((recent.onset - phase) / period).astype(np.int64)
    weights = np.sqrt(np.minimum(recent.end - recent.onset, 2) + 0.05)
    accents = np.bincount(pulse_index - pulse_index.min(), weights).astype(np.float64)
    division, beats = _find_metre(accents, period)
    downbeat = pulse_index.min() + _find_downbeat(accents, division, beats)

    count = (notes.onset - phase) / period
    count = np.where(np.abs(count - count.round()) * period < SNAP, count.round(), count)
    return replace(
        notes,
        onset=phase + count * period,
        beat=(count - downbeat) / division % beats,
        metre=np.full((len(notes), 2), (beats, 4)),
        tempo=np.full(len(notes), 60 / (period * division)),
    )


def find_tatum(gaps: Floats) -> float:
    """Return the period in seconds of which the inter-onset intervals are most nearly multiples.

    Unlike a periodogram of the onsets, this needs no constant phase, so it works under rubato.
    """
    periods = np.geomspace(0.08, 0.4, 60)
    ratios = gaps / periods[:, None]
    return float(periods[np.abs(ratios - ratios.round().clip(1)).clip(max=0.5).sum(1).argmin()])


def _find_pulse(onset: Floats) -> tuple[float, float] | None:
    """Return the period and the phase, in seconds, of the slowest strong peak in the onsets' Fourier transform."""
    samples = np.rint((onset - onset.min()) * _RATE).astype(np.int64)
    onset_counts = np.bincount(samples).clip(max=3)
    if np.count_nonzero(onset_counts) < _MIN_ONSETS:
        return None
    size = 1 << (8 * len(onset_counts)).bit_length()
    rates = np.fft.rfftfreq(size, 1 / _RATE)
    strength = (
        np.abs(np.fft.rfft(onset_counts, size))
        / onset_counts.sum()
        * ((rates >= 1 / _LONGEST) & (rates <= 1 / _SHORTEST))
    )
    if strength.max() < _MIN_STRENGTH + 0.8 / np.sqrt(np.count_nonzero(onset_counts)):  # A few onsets fit by chance.
        return None
    first = rates[np.argmax(strength >= 0.95 * strength.max())]
    rate = rates[np.argmax(strength * (rates < 1.2 * first))]
    cycles = onset * rate - np.angle(np.exp(2j * np.pi * rate * onset).sum()) / (2 * np.pi)
    near = np.abs(cycles - cycles.round()) < 0.25
    if len(np.unique(cycles.round()[near])) < _MIN_PULSES:  # A strum or a burst fits any slow pulse.
        return None
    period, phase = np.polyfit(cycles.round()[near], onset[near], 1)
    return float(period), float(phase)


def _find_metre(accents: Floats, period: float) -> tuple[int, int]:
    """Return the pulses to a beat and the beats to a bar that maximise the accents' autocorrelation."""
    centred = accents - accents.mean()

    def autocorrelation(lag: int) -> float:
        return float(centred[lag:] @ centred[:-lag] / (centred @ centred + 1e-9)) if lag < len(centred) else 0.0

    def score(metre: tuple[int, int]) -> float:
        division, beats = metre
        repeats = autocorrelation(division) + autocorrelation(division * beats) + autocorrelation(2 * division * beats)
        return repeats - np.log2(period * division / _USUAL_BEAT) ** 2 - 0.1 * (beats == 3) - 0.1 * (division % 3 == 0)

    return max(((division, beats) for division in _DIVISIONS for beats in (4, 3)), key=score)


def _find_downbeat(accents: Floats, division: int, beats: int) -> int:
    """Return the pulse on which a bar begins: the most accented beat among the most accented set of beats."""
    pulses: Ints = np.arange(len(accents))
    in_bar = np.bincount(pulses % (division * beats), accents, division * beats).reshape(beats, division)
    in_bar[0, 0] *= 1.1  # When in doubt, the music starts with the bar.
    offset = int(in_bar.sum(0).argmax())
    return int(in_bar[:, offset].argmax()) * division + offset

"""The baselines for written bars: two rules that copy bars from elsewhere in the piece."""

import numpy as np

from .passage import Passage, count_common_notes

CONTEXT_BARS = 4


def copying_baselines(known: Passage, bars: range) -> dict[str, Passage]:
    """Fill some bars by each rule. `known` has the notes before them, and maybe notes after them."""
    return {
        "last four bars": _copy(known, bars, CONTEXT_BARS),
        "best match": _copy(known, bars, _best_lag(known, bars)),
    }


def _best_lag(known: Passage, bars: range) -> int:
    """Return how far back the pitched notes around `bars` match best. A negative lag points to later bars."""
    count = max(int(known.bar.max(initial=0)) + 1, bars.start)
    before, after = range(max(bars.start - CONTEXT_BARS, 0), bars.start), range(bars.stop, bars.stop + CONTEXT_BARS)
    context = np.array([bar for bar in (*before, *after) if bar < count])
    lags = np.array([*range(CONTEXT_BARS, bars.start + 1), *range(-len(bars), bars.stop - count - 1, -1)])
    # Bars outside the piece are read from one more bar, which is empty.
    sources = context - lags[:, None]
    sources[(sources < 0) | (sources > count)] = count
    common, total = (counts[context, sources].sum(1) for counts in count_common_notes(known.pitched, count + 1))
    return int(lags[(common / total.clip(1)).argmax()])


def _copy(known: Passage, bars: range, lag: int) -> Passage:
    """Copy what lies `lag` bars back, again and again if that is fewer than are needed."""
    source = known.during(range(bars.start - lag, bars.stop - lag))
    repeats = range(2 * lag, len(bars) + lag, lag) if lag > 0 else ()
    return source.shifted(lag).joined([source.shifted(shift) for shift in repeats]).during(bars)

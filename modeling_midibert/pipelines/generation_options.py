"""What the generation pipeline is asked for, checked before any file is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokenization.harmony.chord_charts import parse_chart, parse_key
from tokenization.instruments import find_instruments
from tokenization.vocabulary import STEPS_PER_BEAT

from ..decoding.generation import DEFAULT_SECONDS, MAX_SECONDS, check_seconds

MAX_BARS = 2000
_MAX_BEATS = 24_000  # `MAX_SECONDS` at the fastest tempo that can be asked for
_LOOP_BARS = 8
_GENRE_ALIASES = {"game": "nes", "8bit": "nes", "chiptune": "nes", "rocknroll": "rockandroll", "rap": "hiphop"}


@dataclass(frozen=True)
class GenerationOptions:
    """The pipeline's arguments that say what to write, and where. `docs/generation.md` describes them."""

    seconds: float | None = None
    bars: int | None = None
    start: float | None = None
    replace: Any = None
    accompany: bool = False
    melody: bool | None = None
    loop: bool = False
    ending: bool = True
    chords: str | Sequence[str] | None = None
    key: str | None = None
    only_new: bool = False
    instruments: str | int | Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None:
            check_seconds(self.seconds)
        if self.bars is not None and self.bars not in range(1, MAX_BARS + 1):
            raise ValueError(f"the number of bars must be a whole number from 1 to {MAX_BARS:,}")
        if self.seconds is not None and self.bars is not None:
            raise ValueError("give the length in seconds or in bars, not both")
        if self.replaced_bars and (self.seconds or self.bars or self.start is not None):
            raise ValueError("the bars to replace are the place and the length: leave out seconds, bars and the start")
        if self.replaced_bars and (self.accompany or self.loop):
            raise ValueError(f"ask to replace bars or {'to accompany' if self.accompany else 'for a loop'}, not both")
        self.chart(self.key_name or "C major")

    @property
    def replaced_bars(self) -> tuple[int, int] | None:
        """The numbers of the first and the last bar to write again."""
        if (bars := self.replace) is None:
            return None
        bars = (bars.start, bars.stop - 1) if isinstance(bars, range) else bars
        text = "-".join(map(str, bars)) if isinstance(bars, list | tuple) else str(bars)
        number = r"(\d{1,9})(?:\.0)?"
        match = re.fullmatch(rf"(?:bars?)?{number}(?:(?:[-\u2010-\u2015\u2212]|\.\.|to){number})?", _squeeze(text))
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise ValueError(f"the bars to replace must be such as 9-12 or 9, counted from 1, not {text[:40]!r}")
        return int(match[1]), int(match[2] or match[1])

    @property
    def key_name(self) -> str | None:
        """The key, such as `F# minor`."""
        return None if self.key is None else parse_key(self.key)

    @property
    def programs(self) -> list[int] | None:
        """The instruments as General MIDI programs."""
        return None if self.instruments is None else find_instruments(self.instruments)

    def chart(self, piece_key: str | None) -> list[list[str]]:
        """Return each bar's chords. Roman numerals are in the key asked for, or else in the piece's."""
        return [] if self.chords is None else parse_chart(self.chords, self.key_name or piece_key)

    def with_length(self, prompt: Any) -> Any:
        """Return a `PromptFile` that ends where it is asked to."""
        chart = self.chart(prompt.key)
        if not self.replaced_bars:
            prompt = prompt.until(self._end(prompt, chart))
        if self.seconds is None and prompt.seconds(prompt.end) - prompt.start > MAX_SECONDS:
            raise ValueError(f"the new music would be longer than {MAX_SECONDS:,} seconds, which is the limit")
        if prompt.end - prompt.first > _MAX_BEATS * STEPS_PER_BEAT:
            raise ValueError(f"the new music would be longer than {_MAX_BEATS:,} quarter notes, which is the limit")
        if (self.bars or self.replaced_bars) and len(chart) > (bars := prompt.bars_until(prompt.end)):
            raise ValueError(f"the chords fill {len(chart)} bars, not {bars}; share bars with |, as in C G | Am F")
        return prompt

    def _end(self, prompt: Any, chart: Sequence[Sequence[str]]) -> int:
        if self.bars:
            return int(prompt.bar_line(int(self.bars)))
        is_added = bool(len(prompt.given_ids))
        if self.seconds is None and is_added:
            return int(prompt.end)
        end = int(prompt.step_after(self.seconds or DEFAULT_SECONDS))
        if not self.loop and (self.seconds or not chart):
            return end
        # Whole bars, and whole turns of the chords. An ending gets one more bar, to return to the first chord.
        bars = prompt.bars_until(end - 2 * STEPS_PER_BEAT) if self.seconds or not self.loop else _LOOP_BARS
        turn = len(chart) or 1
        returns = self.ending and not self.loop and chart[-1][-1] != chart[0][0]
        return int(prompt.bar_line(max(round(bars / turn), 1) * turn + returns))


def find_genre(name: str | None, genres: Sequence[str]) -> str | None:
    """Return the genre that a name such as `Hip Hop` stands for, or else the name."""
    if name is None or name in genres:
        return name
    by_letters = {re.sub(r"[\W_]", "", genre.lower()): genre for genre in genres}
    letters = re.sub(r"[\W_]", "", name.lower().replace("&", "and"))
    return by_letters.get(letters) or by_letters.get(_GENRE_ALIASES.get(letters, ""), name)


def _squeeze(text: str) -> str:
    return re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", text[:100].lower())

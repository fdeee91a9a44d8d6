"""The `midi-generation` pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from tokenization.instruments import find_instruments
from tokenization.notes import Ints

from ..decoding.generation import PROMPT_NOTES, check_seed, check_time
from ..decoding.instrument_limits import max_chord_size, pitch_range
from ..papers.gpt2_generator import Gpt2Generator
from .generation_options import GenerationOptions, find_genre
from .pipeline_base import MidiPipeline, PassThrough

Watch = Callable[[list[list[dict[str, Any]]]], bool | None]
_WATCHED_EVERY = 16  # notes
_MELODY_INSTRUMENT = 73  # a flute
_LOWEST_MELODY_PITCH = 44  # An instrument that reaches lower may as well play the bass line.


class MidiGenerationPipeline(MidiPipeline):
    """Continues a piece, adds parts to it, writes some of its bars again, or composes when there is no piece.

    A piece gives a list with a dictionary for each of its `variations`: `midi`, the bytes of the file, `notes`, the
    new ones, the `seed`, and the `start` and `end` in seconds of what was written. The arguments are those of
    `GenerationOptions` and of `generate`. `watch` is called with each variation's latest notes as they are written,
    and stops the writing by returning True.

    `analyzer`, a `midi-analysis` pipeline, finds the bars where a file's own are missing or wrong.
    """

    model: Any
    parallel_pieces = False  # Writing is mostly Python.

    def __init__(self, *args: Any, analyzer: Callable[[bytes], Any] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.analyzer = analyzer
        self.generator: Any = Gpt2Generator(self.model) if self.tokenizer.scheme == "melody-chord" else self.model

    def __call__(self, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Write for one piece, for several or for none."""
        return super().__call__(inputs, *args, **kwargs)

    def bar_lines(self, piece: Any) -> list[float]:
        """Return the seconds at which the bars begin, as `replace` counts them, and at which the last one ends."""
        return list(self._reader().bar_lines(piece))

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {name: value for name, value in parameters.items() if value is not None}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        """Pass the piece on. How it is read depends on what is asked."""
        return {"piece": PassThrough(input_)}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        if isinstance(batch := input_tensors["piece"], list):
            return {"answer": [PassThrough(self._write(piece.value, **parameters)) for piece in batch]}
        return {"answer": PassThrough(self._write(batch.value, **parameters))}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> list[dict[str, Any]]:
        """Hand the variations over."""
        return list(model_outputs["answer"].value)

    def _reader(self) -> Any:
        return self.tokenizer.prompt_reader(PROMPT_NOTES, self.analyzer)

    def _write(
        self,
        piece: Any,
        variations: int | None = None,
        seed: int | None = None,
        genre: str | None = None,
        bpm: float | None = None,
        metre: str | None = None,
        watch: Watch | None = None,
        **controls: Any,
    ) -> list[dict[str, Any]]:
        asked = {field.name: controls.pop(field.name) for field in fields(GenerationOptions) if field.name in controls}
        options, seed = GenerationOptions(**asked), check_seed(seed)
        genre = find_genre(genre, self.generator.config.genres)
        band = self.generator.choose_band(genre, seed)
        if piece is None:
            time = check_time(band["bpm"] if bpm is None else bpm, metre or band["metre"])
            prompt, genre = self._begin(options, *time), band["genre"]
        elif bpm is None and metre is None:
            prompt = self._open(piece, options)
        else:
            raise ValueError("bpm and metre are for composing from nothing: a prompt has its own")
        prompt = options.with_length(prompt)

        lead = self._writes_melody(options, prompt, genre)
        if instruments := _choose_instruments(options, prompt, band if genre or piece is None else None, lead):
            prompt.inserter.check_room(instruments)
        chords = prompt.place_chords(chart) if (chart := options.chart(prompt.key)) else []
        chords += [(prompt.end, chords[0][1] if options.loop else "N")] if chords else []
        settings = {"num_return_sequences": variations, "genre": genre, "instruments": instruments, "seed": seed}
        settings |= {"chords": chords or None, "key": options.key_name, "lead": lead or None}
        if self.generator.config.extended_inputs and not chords:
            settings["cadence"] = settings["key"] or prompt.key
        writer = _Writer(self.generator, prompt, watch, controls | {k: v for k, v in settings.items() if v is not None})
        written = writer.write_loop() if options.loop else writer.write(options.ending and not prompt.music_follows)

        start = prompt.seconds(prompt.bar_line(0) if options.loop else prompt.first)
        about = {"seed": seed, "start": start, "end": prompt.seconds(prompt.end)}
        answers = (prompt.write(ids, options.only_new) for ids in written)
        return [{"midi": midi, "notes": notes, **about} for midi, notes in answers]

    def _begin(self, options: GenerationOptions, bpm: float, metre: tuple[int, int]) -> Any:
        needs = {"accompanying": options.accompany, "replacing bars": options.replaced_bars}
        needs |= {"a time to go on from": options.start is not None}
        if what := next((what for what, asked in needs.items() if asked), None):
            raise ValueError(f"{what} needs a piece")
        return self._reader().blank(bpm, metre, options.key_name)

    def _open(self, piece: Any, options: GenerationOptions) -> Any:
        if options.replaced_bars:
            return self._reader().to_replace(piece, options.replaced_bars, options.programs)
        if options.accompany or options.melody:
            return self._reader().to_accompany(piece, options.start)
        return self._reader().to_continue(piece, options.start)

    def _writes_melody(self, options: GenerationOptions, prompt: Any, genre: str | None) -> bool:
        """Unless told, write a melody over block chords, if no band and no instrument but a high solo one is asked."""
        if options.melody is not None or not (prompt.chords_alone and self.generator.config.extended_inputs):
            return bool(options.melody)
        if (programs := options.programs) is None:
            return genre is None
        is_solo = len(programs) == 1 and max_chord_size(programs[0]) == 1
        return is_solo and pitch_range(programs[0])[0] >= _LOWEST_MELODY_PITCH


def _choose_instruments(options: GenerationOptions, prompt: Any, band: Any, lead: bool) -> list[int] | None:
    """Return who plays. None leaves a continuation the prompt's instruments."""
    if options.replaced_bars:
        return list(prompt.instruments)
    if options.programs or len(prompt.ids):
        return options.programs
    if lead:
        return [_MELODY_INSTRUMENT]
    return find_instruments(band["instruments"]) if band else list(prompt.instruments) or None


class _Writer:
    """Calls `generate` for one prompt, and returns each variation's new ids."""

    def __init__(self, model: Any, prompt: Any, watch: Watch | None, settings: dict[str, Any]) -> None:
        self.model, self.prompt, self.watch, self.settings = model, prompt, watch, settings
        self.previewers: list[Callable[[Ints], list[dict[str, Any]]]] = []
        self.stopped = False

    def write(self, ending: bool) -> list[Ints]:
        """Fill the prompt's span."""
        prompt = self.prompt
        return self._generate([prompt.ids], [prompt.following_ids], (prompt.first, prompt.end), ending=ending)

    def write_loop(self) -> list[Ints]:
        """Write the first half, and then fill in the second up to a copy of the first."""
        prompt, bars = self.prompt, self.prompt.bars_until(self.prompt.end)
        middle = prompt.bar_line(bars // 2) if bars > 1 else (prompt.bar_line(0) + prompt.end) // 2
        if not prompt.first < middle < prompt.end:
            raise ValueError("there is no room for a loop: it needs a whole bar")
        halves = self._generate([prompt.ids], [prompt.following_ids], (prompt.first, middle), ending=False)
        if self.stopped:
            return halves
        so_far, copies = [np.concatenate([prompt.ids, ids]) for ids in halves], [*map(prompt.repeated, halves)]
        settings = {"ending": False, "num_return_sequences": 1, "seed": self.settings["seed"] + 1}
        rests = self._generate(so_far, copies, (middle, prompt.end), **settings)
        return [np.concatenate(parts) for parts in zip(halves, rests, strict=True)]

    def _generate(
        self, earlier: Sequence[Ints], following: Sequence[Ints], span: tuple[int, int], **settings: Any
    ) -> list[Ints]:
        given = [self.prompt.given_ids] * len(earlier)
        rows = {"input_ids": earlier, "melody_ids": given, "following_ids": following}
        inputs: dict[str, Any] = {
            name: pad_sequence([*map(torch.from_numpy, ids)], batch_first=True, padding_side="left")
            for name, ids in rows.items()
            if any(map(len, ids))
        }
        if not inputs:
            inputs = dict(zip(("bpm", "metre"), self.prompt.time, strict=True))
        settings, shown = self.settings | settings, max(map(len, earlier))
        length = shown

        def show(ids: torch.Tensor, scores: None = None, every: int = _WATCHED_EVERY) -> torch.Tensor:
            nonlocal shown
            if self.watch and not self.stopped and ids.shape[1] - shown >= every:
                self.previewers = self.previewers or [self.prompt.previewer() for _ in ids]
                latest, shown = ids[:, shown:].numpy(), ids.shape[1]
                self.stopped = bool(self.watch([view(row) for view, row in zip(self.previewers, latest, strict=True)]))
            return torch.full((len(ids),), self.stopped)

        if self.watch:
            settings["stopping_criteria"] = [*settings.get("stopping_criteria", ()), show]
        show(written := self.model.generate(**inputs, span=span, **settings).cpu(), every=1)
        return [ids[ids[:, 0] > 0] for ids in written[:, length:].numpy()]

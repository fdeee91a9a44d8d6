"""The tokenizer that `AutoTokenizer` loads."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizerBase

from .editing.prompt_reader import PromptReader
from .editing.sustain import read_sustained
from .midi.reading import Source, read_timed_notes
from .midi.timing import Timeline
from .midi.writing import write_notes
from .notes import Ints, Notes
from .schemes.scheme_registry import SCHEMES
from .vocabulary import NO_LABEL

FORMAT_VERSION = 2
_PAD_VALUES = {
    "attention_mask": 0,
    "part_ids": 0,
    "token_type_ids": 0,
    "special_tokens_mask": 1,
    "note_index": -1,
    "labels": NO_LABEL,
}
_NO_TRUNCATION = (False, None, "do_not_truncate")


class MidiBertTokenizer(PreTrainedTokenizerBase):
    """Turns MIDI into ids by one of the `SCHEMES`, and back.

    The `note` scheme also returns `part_ids`: for each token, the number of its part in `Notes.part`.

    With `track_order`, CP and REMI list the notes of one onset track by track, as their authors do. That gives away
    the melody of a file whose tracks are its parts.
    """

    vocab_files_names = {}  # noqa: RUF012
    prompt_reader = PromptReader  # for the pipeline that writes into files

    def __init__(
        self, format_version: int = FORMAT_VERSION, scheme: str = "note", track_order: bool = False, **kwargs: Any
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this tokenizer has format {format_version}; upgrade MidiBERT to open it")
        if scheme not in SCHEMES:
            raise ValueError(f"there is no scheme {scheme!r}; choose from {', '.join(SCHEMES)}")
        if track_order and not scheme.startswith(("cp", "remi")):
            raise ValueError("only CP and REMI can keep the order of the tracks")
        self.scheme, self.track_order = scheme, track_order
        super().__init__(format_version=FORMAT_VERSION, scheme=scheme, track_order=track_order, **kwargs)
        self.model_input_names = ["input_ids", *["part_ids"] * (scheme == "note"), "attention_mask"]

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of a token's ids."""
        return tuple(SCHEMES[self.scheme].sizes)

    @property
    def pad_token_id(self) -> int:
        """The padding of the first field. In CP each field has its own."""
        return SCHEMES[self.scheme].pads[0]

    @property
    def mask_token_id(self) -> Any:
        """The id that hides a value: one for all fields, a list of each field's own, or None."""
        masks = SCHEMES[self.scheme].masks
        return [*masks] if len({*masks}) > 1 else next(iter(masks), None)

    @property
    def layout(self) -> dict[str, Any]:
        """What a model must know about the ids, as arguments for its configuration."""
        scheme = SCHEMES[self.scheme]
        return {"field_names": [*scheme.sizes], "field_sizes": [*scheme.sizes.values()], **deepcopy(scheme.layout)}

    def read(self, midi: Source) -> Notes:
        """Return the notes of a path, bytes or a `symusic.Score`. Notes that are already read pass through."""
        return self.read_timed(midi)[0]

    def read_timed(self, midi: Source) -> tuple[Notes, Timeline | None]:
        """Return the notes, and the file's tempo map and time signatures if there is a file."""
        # The class `Notes` differs between installed and remote code, so `isinstance` cannot tell.
        return (cast(Notes, midi), None) if hasattr(midi, "onset") else read_timed_notes(midi)

    def read_sustained(self, midi: Source) -> tuple[Notes, Notes]:
        """Return the notes of `read`, and the same with the sustain pedal written into their lengths."""
        return (cast(Notes, midi),) * 2 if hasattr(midi, "onset") else read_sustained(midi)

    def __call__(
        self,
        midi: Source | Sequence[Source],
        padding: bool | str = False,
        truncation: bool | str | None = False,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        return_tensors: str | None = None,
        return_note_index: bool = False,
        *,
        add_special_tokens: bool = True,
        stride: int = 0,
        padding_side: str | None = None,
        return_attention_mask: bool | None = None,
        return_token_type_ids: bool | None = None,
        return_special_tokens_mask: bool = False,
        return_overflowing_tokens: bool = False,
        return_length: bool = False,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Tokenize one piece or a list of them. `note_index` maps a token to its row in `read(midi)`, or -1.

        The other arguments are those of every `transformers` tokenizer. No scheme adds special tokens or logs, so
        `add_special_tokens` and `verbose` change nothing. `return_overflowing_tokens` cuts each piece into windows
        of `max_length` that overlap by `stride`. `length` counts tokens before padding.
        """
        limit = None if truncation in _NO_TRUNCATION else max_length or self.model_max_length
        if limit and return_overflowing_tokens and not 0 <= stride < limit:
            raise ValueError(f"stride must be from 0 to {limit - 1}, which is less than max_length")
        pieces: list[dict[str, Any]] = []
        for number, source in enumerate(midi if isinstance(midi, list | tuple) else [midi]):
            columns = self._encode_piece(source)
            if not return_note_index:
                del columns["note_index"]
            count = len(columns["input_ids"])
            if return_token_type_ids:
                columns["token_type_ids"] = np.zeros(count, np.int64)
            if return_special_tokens_mask:
                columns["special_tokens_mask"] = np.zeros(count, np.int64)
            for window in self._windows(count, limit, stride if return_overflowing_tokens else None):
                pieces.append({name: column[window] for name, column in columns.items()})
                if return_length:
                    pieces[-1]["length"] = len(pieces[-1]["input_ids"])
                if return_overflowing_tokens:
                    pieces[-1]["overflow_to_sample_mapping"] = number
        batch = self.pad(
            pieces, padding, max_length, pad_to_multiple_of, padding_side, return_attention_mask, return_tensors
        )
        if isinstance(midi, list | tuple) or return_tensors or return_overflowing_tokens:
            return batch
        return BatchEncoding({key: rows[0] for key, rows in batch.items()})

    def _encode_piece(self, source: Source) -> dict[str, Ints]:
        has_parts = "part_ids" in self.model_input_names
        notes, timeline = self.read_timed(source)
        notes = notes.with_numbered_parts() if has_parts and timeline is None else notes
        ids, order = SCHEMES[self.scheme].encode(notes, timeline, self.track_order)
        return {"input_ids": ids, **({"part_ids": notes.part[order]} if has_parts else {}), "note_index": order}

    def _windows(self, count: int, limit: int | None, overlap: int | None) -> list[slice]:
        """Return the tokens that truncation keeps and, given an `overlap`, the further windows."""
        if limit is None or count <= limit:
            return [slice(None)]
        starts = range(1) if overlap is None else range(0, count - overlap, limit - overlap)
        if self.truncation_side == "left":
            return [slice(max(count - start - limit, 0), count - start) for start in starts]
        return [slice(start, start + limit) for start in starts]

    def pad(
        self,
        encoded_inputs: Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]],
        padding: bool | str = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_attention_mask: bool | None = None,
        return_tensors: str | None = None,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Bring tokenized pieces, and their per-note labels, to one length."""
        if isinstance(encoded_inputs, Mapping):
            given = dict(encoded_inputs)
        else:
            given = {key: [piece[key] for piece in encoded_inputs] for key in encoded_inputs[0]}
        batch: dict[str, list[Any]] = {
            key: [row if type(row) is int else np.asarray(row) for row in rows] for key, rows in given.items()
        }
        batch.setdefault("attention_mask", [np.ones(len(ids), np.int64) for ids in batch["input_ids"]])
        if return_attention_mask is False:
            del batch["attention_mask"]
        lengths = {len(ids) for ids in batch["input_ids"]}

        if padding and padding != "do_not_pad":
            if padding == "max_length" and max_length is None:
                raise ValueError('padding="max_length" needs max_length')
            length = max_length if padding == "max_length" and max_length else max(lengths)
            length += -length % (pad_to_multiple_of or 1)
            left = (padding_side or self.padding_side) == "left"
            pad_values = _PAD_VALUES | {"input_ids": SCHEMES[self.scheme].pads}
            # Labels of whole pieces, such as multi-label targets, do not have a row for each token.
            counts = [(len(ids),) for ids in batch["input_ids"]]
            for key in [
                key for key in batch.keys() & pad_values if [np.shape(row)[:1] for row in batch[key]] == counts
            ]:
                batch[key] = [_extend(row, length, pad_values[key], left) for row in batch[key]]
            lengths = {max(unpadded, length) for unpadded in lengths}
        if return_tensors is None:
            return BatchEncoding(batch)
        if len(lengths) > 1:
            raise ValueError("the pieces differ in length: pass padding=True to get one tensor")
        return BatchEncoding({key: np.stack(rows) for key, rows in batch.items()}, tensor_type=return_tensors)

    def encode(self, midi: Source, **kwargs: Any) -> Any:
        """Return a piece's `input_ids` alone."""
        return self(midi, **kwargs)["input_ids"]

    def decode(self, token_ids: Any, skip_special_tokens: bool = True) -> bytes | list[bytes]:  # type: ignore[override]
        """Return the bytes of a MIDI file for a piece's ids, or a list of them for a batch. Padding never sounds."""
        scheme = SCHEMES[self.scheme]
        sizes = [*scheme.sizes.values()]
        shape = (len(sizes),) if len(sizes) > 1 else ()
        if len(token_ids) and np.ndim(token_ids[0]) > len(shape):
            return self.batch_decode(token_ids)
        ids = np.asarray(token_ids.cpu() if hasattr(token_ids, "cpu") else token_ids, dtype=np.int64)
        if ids.shape[1:] != shape or (ids < 0).any() or (ids >= sizes).any():
            raise ValueError(f"expected one row of {len(sizes)} ids per token, below {sizes}")
        return write_notes(scheme.decode(ids), every_tempo=scheme.on_beats)

    def batch_decode(self, sequences: Any, skip_special_tokens: bool = True) -> list[bytes]:  # type: ignore[override]
        """Return one MIDI file per piece."""
        return [self.decode(ids) for ids in sequences]  # type: ignore[misc]

    @property
    def vocab_size(self) -> int:
        """The number of ids over all fields."""
        return sum(self.layout["field_sizes"])

    def __len__(self) -> int:
        return self.vocab_size

    @property
    def added_tokens_decoder(self) -> dict[int, Any]:
        """Nothing can be added to the fields."""
        return {}

    @property
    def added_tokens_encoder(self) -> dict[str, int]:
        """Nothing can be added to the fields."""
        return {}

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        """Write nothing: the format version fixes the vocabulary."""
        return ()


def _extend(row: Ints, length: int, pad_value: Any, left: bool) -> Ints:
    if len(row) >= length:
        return row
    extra = np.full((length - len(row), *row.shape[1:]), pad_value).astype(row.dtype)
    return np.concatenate([extra, row] if left else [row, extra])

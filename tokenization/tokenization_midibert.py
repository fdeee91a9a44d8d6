"""The tokenizer that `AutoTokenizer` loads."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizerBase

from .note_scheme import (
    DURATIONS,
    FIELD_VALUES,
    FIRST_VALUE,
    PAD,
    STEPS_PER_SECOND,
    UNKNOWN,
    decode_notes,
    encode_notes,
)
from .notes import Ints, Notes
from .reading import Source, read_notes
from .writing import write_notes

FORMAT_VERSION = 1
_FILLERS = {"input_ids": PAD, "attention_mask": 0, "note_index": -1, "labels": -100}
_UNCUT = (False, None, "do_not_truncate")


class MidiBertTokenizer(PreTrainedTokenizerBase):
    """Turns MIDI into one row of ids per note, and back."""

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012
    vocab_files_names = {}  # noqa: RUF012
    pad_token_id = PAD
    mask_token_id = UNKNOWN
    fields = tuple(FIELD_VALUES)

    def __init__(self, format_version: int = FORMAT_VERSION, **kwargs: Any) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this tokenizer has format {format_version}; upgrade MidiBERT to open it")
        super().__init__(format_version=format_version, **kwargs)

    @property
    def layout(self) -> dict[str, Any]:
        """What a model must know about the ids, as arguments for `MidiBertConfig`."""
        return {
            "field_names": list(FIELD_VALUES),
            "field_sizes": [FIRST_VALUE + count for count in FIELD_VALUES.values()],
            "steps_per_second": STEPS_PER_SECOND,
            "duration_steps": DURATIONS.tolist(),
        }

    def read(self, midi: Source) -> Notes:
        """Return the notes of a path, bytes or a `symusic.Score`. Notes that are already read pass through."""
        return cast(Notes, midi) if hasattr(midi, "onset") else read_notes(midi)

    def __call__(
        self,
        midi: Source | Sequence[Source],
        padding: bool | str = False,
        truncation: bool | str | None = False,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        return_tensors: str | None = None,
        return_note_index: bool = False,
    ) -> BatchEncoding:
        """Tokenize one piece or a list of them. `note_index` maps each token to its row in `read(midi)`."""
        batched = isinstance(midi, list | tuple)
        kept = slice(None if truncation in _UNCUT else max_length or self.model_max_length)
        pieces = []
        for source in midi if isinstance(midi, list | tuple) else [midi]:
            ids, order = (array[kept] for array in encode_notes(self.read(source)))
            pieces.append({"input_ids": ids, "note_index": order} if return_note_index else {"input_ids": ids})
        batch = self.pad(pieces, padding, max_length, pad_to_multiple_of, return_tensors=return_tensors)
        return batch if batched or return_tensors else BatchEncoding({key: rows[0] for key, rows in batch.items()})

    def pad(  # type: ignore[override]
        self,
        encoded_inputs: Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]],
        padding: bool | str = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: str | None = None,
    ) -> BatchEncoding:
        """Bring tokenized pieces, and their per-note labels, to one length."""
        if isinstance(encoded_inputs, Mapping):
            given = dict(encoded_inputs)
        else:
            given = {key: [piece[key] for piece in encoded_inputs] for key in encoded_inputs[0]}
        batch = {key: [np.asarray(row) for row in rows] for key, rows in given.items()}
        batch.setdefault("attention_mask", [np.ones(len(ids), np.int64) for ids in batch["input_ids"]])
        lengths = {len(ids) for ids in batch["input_ids"]}

        if padding and padding != "do_not_pad":
            if padding == "max_length" and max_length is None:
                raise ValueError('padding="max_length" needs max_length')
            length = max_length if padding == "max_length" and max_length else max(lengths)
            length += -length % (pad_to_multiple_of or 1)
            left = (padding_side or self.padding_side) == "left"
            for key in batch.keys() & _FILLERS:
                batch[key] = [_extend(row, length, _FILLERS[key], left) for row in batch[key]]
            lengths = {max(own, length) for own in lengths}
        if return_tensors is None:
            return BatchEncoding(batch)
        if len(lengths) > 1:
            raise ValueError("the pieces differ in length: pass padding=True to get one tensor")
        return BatchEncoding({key: np.stack(rows) for key, rows in batch.items()}, tensor_type=return_tensors)

    def encode(self, midi: Source, **kwargs: Any) -> Any:
        """Return a piece's `input_ids` alone."""
        return self(midi, **kwargs)["input_ids"]

    def decode(self, token_ids: Any) -> bytes | list[bytes]:  # type: ignore[override]
        """Return the bytes of a MIDI file for ids of shape (notes, fields), or a list of them for a batch."""
        if len(token_ids) and np.ndim(token_ids[0]) == 2:
            return self.batch_decode(token_ids)
        ids = np.asarray(token_ids.cpu() if hasattr(token_ids, "cpu") else token_ids, dtype=np.int64)
        sizes = self.layout["field_sizes"]
        if ids.shape[1:] != (len(sizes),) or (ids < 0).any() or (ids >= sizes).any():
            raise ValueError(f"expected one row of {len(sizes)} ids per note, below {sizes}")
        return write_notes(decode_notes(ids))

    def batch_decode(self, sequences: Any) -> list[bytes]:  # type: ignore[override]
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


def _extend(row: Ints, length: int, filler: int, left: bool) -> Ints:
    if row.ndim == 0 or len(row) >= length:  # A label for the whole piece has no length.
        return row
    extra = np.full((length - len(row), *row.shape[1:]), filler).astype(row.dtype)
    return np.concatenate([extra, row] if left else [row, extra])

"""The generator's loss on whole pieces, with no conditioning."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from hub_cards.results import Measurement
from modeling_midibert.generator.context import read_columns
from modeling_midibert.generator.next_note_head import PREDICTED_FIELDS
from modeling_midibert.modeling_generator import MidiBertForCausalLM
from tokenization.notes import Ints
from tokenization.schemes.beat_scheme import encode_on_beats

from ...data.sources import Sources
from ...metrics import mean_by_group
from .ngrams import ngram_loss
from .songs import held_out_pieces

_CHUNK_NOTES = 1024  # in one forward pass, which bounds the memory


def score_loss(
    model: MidiBertForCausalLM, sources: Sources, split: str, pieces: int = 25, kind: str | None = None
) -> Measurement:
    """Return the mean loss of some pieces, drawn evenly from the corpora, beside that of adaptive n-grams."""
    chosen = [piece for piece, _ in islice(held_out_pieces([*sources.values()], split), pieces)]
    texts = [encode_on_beats(piece.notes)[0] for piece in chosen]
    metrics = {"loss": mean_by_group(np.array([piece_loss(model, ids) for ids in texts]), [p.group for p in chosen])}
    beside = {"adaptive n-grams": _ngram_loss(model, texts)}
    measure = f"{kind or f'{split} splits'}: whole pieces"
    return Measurement("next note", "grouped", measure, len(chosen), "loss", metrics, beside=beside)


@torch.inference_mode()
def piece_loss(model: MidiBertForCausalLM, ids: Ints) -> float:
    """Return the nats per note of a piece's tokens."""
    total, cache = 0.0, None
    for chunk in torch.tensor(ids, device=model.device)[None].split(_CHUNK_NOTES, 1):
        output = model(chunk, labels=chunk, cache=cache, use_cache=True)
        total, cache = total + float(output.loss) * chunk.shape[1], output.cache
    return total / len(ids)


def _ngram_loss(model: MidiBertForCausalLM, texts: Sequence[Ints]) -> float:
    columns = (read_columns(torch.from_numpy(ids)[None], model.config)[:, 0].numpy() for ids in texts)
    return round(float(np.mean([ngram_loss(notes[[*PREDICTED_FIELDS.values()]].T) for notes in columns])), 4)

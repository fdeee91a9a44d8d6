"""Examples of all kinds of music, from which a user's classifier learns what is none of its labels.

They are stored as hand-crafted features, which hold no notes and fit any encoder. To make them again from the corpora
in `data`, run `python -m training.probes.stranger_bank`.
"""

from pathlib import Path

import numpy as np

from modeling_midibert.configuration_midibert import OTHER, PieceTask
from modeling_midibert.heads.passages import COUNTED, FIXED

from ..data.sources import Sources, name_sources
from ..data.splitting import FOLDS
from .feature_extractor import EncodedPiece, FeatureExtractor
from .labelled_pieces import TaskPieces
from .trunk import load_trunk

_PATH = Path(__file__).with_suffix(".npz")
_PIECES = {"lakh_more": 130, "nes": 20, "pop909": 15, "pop1k7": 20, "pianist8": 30, "emopia": 15, "asap": 30}
_PIECES |= {"dcml": 25, "lieder": 15, "piano_midi_de": 30}
_AUGMENTED = 0.25  # of the pieces, which are short clips or in another medium
_LEVELS = 100  # of a share's square root


def bank_pieces(label: int, width: int) -> list[EncodedPiece]:
    """Return the examples under a label. Their features are padded with zeros to `width`."""
    with np.load(_PATH) as bank:
        features = np.hstack([(bank["roots"].T / _LEVELS) ** 2, bank["measures"]]).astype(np.float16)
    features = np.pad(features, ((0, 0), (0, width - FIXED)))
    return [EncodedPiece((label,), f"stranger {at}", at % FOLDS, row[None]) for at, row in enumerate(features)]


def write_bank(sources: Sources) -> None:
    """Store a sample of the corpora's train splits."""
    corpora, takes = dict.fromkeys(_PIECES, OTHER), ["whole", "restyled", "clip"]
    task = PieceTask([OTHER], corpora=corpora, most_pieces=_PIECES, takes=takes, encoded_notes=1)
    pieces = FeatureExtractor(load_trunk("encoder"), task).encode_for_training(
        TaskPieces(sources, task).fitted(["train"])
    )
    chosen = np.random.default_rng(0).choice(3, len(pieces), p=[1 - _AUGMENTED, _AUGMENTED / 2, _AUGMENTED / 2])
    features = np.stack([piece.features[take] for piece, take in zip(pieces, chosen, strict=True)])
    roots = np.rint(np.sqrt(features[:, :COUNTED]) * _LEVELS).astype(np.uint8)
    np.savez_compressed(_PATH, roots=np.ascontiguousarray(roots.T), measures=features[:, COUNTED:FIXED])


if __name__ == "__main__":
    write_bank(name_sources(["data"]))

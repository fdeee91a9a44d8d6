import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from songs import make_song
from support import EXAMPLES

from modeling_midibert.configuration_midibert import PieceTask
from tokenization import read_notes
from training.data.metadata import SPLITS
from training.probes.calibration import DEFAULT_SCALE, calibrate
from training.probes.feature_extractor import FeatureExtractor
from training.probes.labelled_pieces import TaskPieces
from training.probes.ridge import fit_ridge, predict


@pytest.mark.parametrize("rows", [10, 60], ids=["dual", "primal"])
def test_ridge_agrees_with_scikit_learn(rows):
    rng = np.random.default_rng(0)
    features, targets, weights = rng.normal(size=(rows, 20)), rng.normal(size=(rows, 3)), rng.uniform(1, 3, rows)
    variance = np.trace(np.cov(features.T, aweights=weights, bias=True))
    fits = fit_ridge(*map(torch.tensor, (features, targets, weights)), [0.1, 2])
    for penalty, scores in zip([0.1, 2], predict(fits, torch.tensor(features)), strict=True):
        ridge = Ridge(penalty * (variance + 1)).fit(features, targets, weights / weights.mean())
        np.testing.assert_allclose(scores, ridge.predict(features), atol=1e-8)


def test_calibration_recovers_the_true_logits():
    torch.manual_seed(0)
    logits = torch.randn(4000, 3) + torch.tensor([1.0, 0, -1])
    accepted = torch.eye(3, dtype=torch.bool)[torch.multinomial(logits.softmax(-1), 1)[:, 0]]
    scores = (logits - torch.tensor([1.0, 0, -1]))[..., None] / DEFAULT_SCALE * 3
    scales, bias, _ = calibrate(scores, accepted, torch.ones(4000), groups=4000)
    torch.testing.assert_close(scores @ scales + bias, logits, atol=0.3, rtol=0)


def test_strangers_are_other_and_the_unseen_are_never_fitted(tmp_path):
    rows = ["file_name,composer,group,split"]
    for seed, person in enumerate(["Known", "Known, K.", "Trained", "Unseen"] * 3):
        make_song(seed, bars=4).dump_midi(tmp_path / f"{seed}.mid")
        rows.append(f'{seed}.mid,"{person}",{seed},{SPLITS[seed // 4]}')
    (tmp_path / "metadata.csv").write_text("\n".join(rows))
    task = PieceTask(["Known", "other"], labelled_by="person", rename={"Known, K.": "Known"}, unseen=["Unseen"])
    pieces = TaskPieces({"songs": str(tmp_path)}, task, SPLITS)
    fitted = sorted((piece.row["composer"], *piece.labels) for piece in pieces.fitted())
    assert fitted == [("Known", "Known")] * 2 + [("Known, K.", "Known")] * 2 + [("Trained", "other")] * 2
    assert [piece.row["composer"] for piece in pieces.unseen_strangers()] == ["Unseen"] * 3
    assert [piece.labels for piece in pieces.held_out()] == [("Known",)] * 2
    assert len({piece.fold for piece in pieces.all if piece.group == "Trained"}) == 1


def test_heads_are_fitted_to_the_features_that_the_pipeline_pools(classifier, tokenizer):
    trunk, pieces = classifier.model.midibert, [read_notes(path) for path in sorted(EXAMPLES.glob("*.mid"))]
    features = FeatureExtractor(trunk, PieceTask()).encode((notes, None) for notes in pieces)
    for notes, own in zip(pieces, features, strict=True):
        ids = tokenizer.encode(notes, return_tensors="pt")
        ids[..., 6:] = tokenizer.mask_token_id
        with torch.no_grad():
            [passages], [counts] = trunk.passages(ids)
        np.testing.assert_allclose(own, counts @ passages / counts.sum(), atol=0.01)

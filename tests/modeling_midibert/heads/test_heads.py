import numpy as np
import pytest
import torch
from songs import MOODS, make_song
from support import CASES, CLEAN, EXAMPLES
from transformers import (
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

from hub_cards import find_model
from modeling_midibert.encoder.views import NoteValues
from modeling_midibert.heads.harmony import find_harmony

TRUNK = find_model("trunk")
PIECES = [CLEAN, CASES / "one-note.mid", EXAMPLES / "ode-to-joy.mid", CASES / "days-of-silence.mid"]


def test_the_trunk_fills_in_masked_pitches(tokenizer):
    model = AutoModelForMaskedLM.from_pretrained(TRUNK)
    ids = tokenizer.encode(EXAMPLES / "ode-to-joy.mid", return_tensors="pt")
    masked, labels = ids.clone(), torch.full_like(ids, -100)
    masked[:, ::11, 0], labels[:, ::11, 0] = tokenizer.mask_token_id, ids[:, ::11, 0]
    output = model(masked, labels=labels)
    assert (output.logits.argmax(-1) == labels)[:, ::11, 0].float().mean() > 0.6
    torch.testing.assert_close(
        output.loss, torch.nn.functional.cross_entropy(output.logits.flatten(0, 2), labels.flatten())
    )
    assert (output.logits.argmax(-1) < torch.tensor(model.config.field_sizes)).all()


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_classified_piece_does_not_depend_on_its_batch(classifier, tokenizer, side):
    batch = tokenizer.pad([tokenizer(piece) for piece in PIECES], padding_side=side, return_tensors="pt")
    with torch.no_grad():
        alone = [classifier.model(**tokenizer(piece, return_tensors="pt")).logits for piece in PIECES]
        torch.testing.assert_close(classifier.model(**batch).logits, torch.cat(alone), atol=2e-3, rtol=0)


@pytest.mark.parametrize("auto_class", [AutoModelForSequenceClassification, AutoModelForTokenClassification])
def test_both_heads_train_under_the_stock_trainer(auto_class, tokenizer, tmp_path):
    def example(seed):
        notes = tokenizer.read(make_song(seed, [*MOODS][seed % 2], bars=6 + seed % 3))
        tokens = tokenizer(notes, return_note_index=True)
        labels = notes.track[tokens["note_index"]] if auto_class is AutoModelForTokenClassification else seed % 2
        return {"input_ids": tokens["input_ids"], "labels": labels}

    settings = {"max_steps": 20, "per_device_train_batch_size": 2, "learning_rate": 1e-3, "disable_tqdm": True}
    arguments = TrainingArguments(tmp_path, use_cpu=True, report_to=[], save_strategy="no", **settings)
    model = auto_class.from_pretrained(TRUNK, num_labels=2)
    trainer = Trainer(
        model, arguments, DataCollatorWithPadding(tokenizer), [*map(example, range(16))], processing_class=tokenizer
    )
    trainer.train()
    predicted = trainer.predict([*map(example, range(16, 24))])
    known = predicted.label_ids >= 0
    assert np.mean(predicted.predictions.argmax(-1)[known] == predicted.label_ids[known]) > 0.85
    trainer.save_model()
    tokens = tokenizer(CLEAN, return_tensors="pt")
    torch.testing.assert_close(auto_class.from_pretrained(tmp_path)(**tokens).logits, model.eval()(**tokens).logits)


@pytest.mark.parametrize("tonic", [0, 5, 11])
@pytest.mark.parametrize("minor", [0, 1])
def test_keys_and_chords_are_named(tonic, minor):
    triads = [[0, 4 - minor, 7], [5, 9 - minor, 12], [7, 11, 14], [0, 4 - minor, 7]]
    pitch = torch.tensor(triads).view(1, -1) + 60 + tonic
    onset, every = torch.arange(12)[None] // 3 * 100, pitch > 0
    harmony = find_harmony(NoteValues(every, onset, every * 100, pitch, every * 80, every * 0, every * 0, every))
    assert (harmony.tonic.unique().tolist(), harmony.minor_key.unique().tolist()) == ([tonic], [minor])
    assert ((harmony.root[0, ::3] - tonic) % 12).tolist() == [0, 5, 7, 0]
    assert harmony.quality[0, ::3].tolist() == [minor, minor, 0, minor]


def test_labels_on_a_scale_add_their_correlation_to_the_loss(dynamics, tokenizer):
    tokens = tokenizer([CLEAN, EXAMPLES / "amazing-grace.mid"], padding=True, return_tensors="pt")
    labels = torch.where(tokens["attention_mask"] > 0, tokens["input_ids"][..., 0] // 4, -100)
    with torch.no_grad():
        output = dynamics.model(**tokens, labels=labels)
    expected, known = output.logits.softmax(-1) @ torch.arange(32.0), labels >= 0
    each = [
        np.corrcoef(guess[real], true[real])[0, 1] for guess, true, real in zip(expected, labels, known, strict=True)
    ]
    plain = torch.nn.functional.cross_entropy(output.logits[known], labels[known])
    added = dynamics.model.config.correlation_weight * (1 - np.average(each, weights=known.sum(1)))
    assert added > 0
    assert float(output.loss - plain) == pytest.approx(added, abs=1e-3)

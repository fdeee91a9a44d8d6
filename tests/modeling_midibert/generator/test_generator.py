import numpy as np
import pytest
import torch
from support import CASES, CLEAN, EXAMPLES
from transformers import GenerationConfig, StoppingCriteria

from modeling_midibert.decoding.sampling import Sampler
from modeling_midibert.generator.conditioning import make_control_vector
from modeling_midibert.generator.context import read_columns
from modeling_midibert.generator.next_note_head import PREDICTED_FIELDS
from tokenization import read_notes
from tokenization.instruments import INSTRUMENT_NAMES, find_instruments

BAND = EXAMPLES / "ode-to-joy.mid"


def tokens(generator, piece, **options):
    return generator.tokenizer(piece, return_tensors="pt", **options)


@torch.no_grad()
def test_cached_and_uncached_logits_agree_past_the_context(generator):
    model = generator.model
    ids = tokens(generator, CASES / "600-bars.mid")["input_ids"][:, : 3 * model.config.context_size]
    cache, parts, at = None, [], 0
    for size in [500, *[1] * 30, 7, 300, *[1] * 140, 1000]:
        output = model(ids[:, at : at + size], cache=cache, use_cache=True)
        cache, at = output.cache, at + size
        parts.append(output.logits)
    torch.testing.assert_close(torch.cat(parts, 1), model(ids).logits, atol=2e-3, rtol=1e-4)
    assert cache.layers[0].keys.buffer.shape[-2] < 2 * model.config.context_size


@torch.no_grad()
@pytest.mark.parametrize("field_index", range(5))
def test_no_field_sees_itself_or_what_comes_later(generator, field_index):
    ids = tokens(generator, BAND)["input_ids"][:, :200]
    changed = ids.clone()
    changed[:, 101:] = ids[:, 1:100]
    for field in list(PREDICTED_FIELDS)[field_index:]:
        changed[0, 100, generator.tokenizer.fields.index(field)] += 1
    before, after = (generator.model(inputs).logits[0].flatten(0, 1) for inputs in (ids, changed))
    torch.testing.assert_close(before[: 501 + field_index], after[: 501 + field_index])
    assert not torch.allclose(before[501 + field_index :], after[501 + field_index :])


@torch.no_grad()
@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_changes_no_logit(generator, side):
    pieces = [generator.tokenizer(piece) for piece in (CLEAN, BAND)]
    batch = generator.tokenizer.pad(pieces, padding_side=side, return_tensors="pt")
    padded = generator.model(**batch).logits[0, batch["attention_mask"][0].bool()]
    torch.testing.assert_close(padded, generator.model(**tokens(generator, CLEAN)).logits[0], atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_the_loop_samples_from_the_logits_of_a_whole_pass(generator, monkeypatch):
    model, seen, sample = generator.model, [], Sampler.__call__
    monkeypatch.setattr(
        Sampler,
        "__call__",
        lambda s, logits, *rest, **more: seen.append(logits[0, 0]) or sample(s, logits, *rest, **more),
    )
    prompt = tokens(generator, BAND)["input_ids"][:, :480]
    ids = model.generate(prompt, max_new_tokens=60, seed=0, genre="rock")
    control = make_control_vector(model.config, "rock", (prompt[0, :, 1].unique() - 2).tolist(), prompt[0])
    parallel_logits = model(ids, control_vector=control[None]).logits[0, 480:].flatten(0, 1)
    for stepwise, parallel in zip(seen, parallel_logits, strict=True):
        torch.testing.assert_close(stepwise, parallel[: len(stepwise)], atol=2e-3, rtol=1e-4)


@torch.no_grad()
def test_the_loss_is_nats_per_note_and_music_is_likelier_than_its_shuffle(generator):
    model, ids = generator.model, tokens(generator, BAND)["input_ids"]
    output = model(ids, labels=ids)
    targets = read_columns(ids, model.config)[list(PREDICTED_FIELDS.values())].permute(1, 2, 0)
    log_probabilities = output.logits.log_softmax(-1).gather(-1, targets[..., None])
    torch.testing.assert_close(output.loss, -log_probabilities.sum() / ids.shape[1])
    shuffled = ids.clone()
    shuffled[0, :, 0] = ids[0, torch.randperm(ids.shape[1], generator=torch.Generator().manual_seed(0)), 0]
    assert model(shuffled, labels=shuffled).loss > output.loss + 2


def test_a_batch_of_prompts_goes_on_as_each_would(generator):
    batch = tokens(generator, [CLEAN, BAND], padding=True)
    together = generator.model.generate(**batch, max_new_tokens=12, do_sample=False)
    assert torch.equal(together[:, :-12], batch["input_ids"])
    for piece, sequence in zip((CLEAN, BAND), together, strict=True):
        alone = generator.model.generate(**tokens(generator, piece), max_new_tokens=12, top_k=1)
        assert torch.equal(sequence[-12:], alone[0, -12:])


def test_settings_come_from_the_call_the_configuration_and_torchs_seed(generator):
    model, settings = generator.model, GenerationConfig(do_sample=True, max_new_tokens=15, num_return_sequences=2)
    torch.manual_seed(3)
    first, second = (model.generate(generation_config=settings) for _ in range(2))
    torch.manual_seed(3)
    assert torch.equal(model.generate(generation_config=settings), first)
    assert first.shape == (2, 15, 9)
    assert not torch.equal(first, second)
    assert model.generate(generation_config=settings, max_new_tokens=3).shape == (2, 3, 9)
    for wrong, cause in [
        ({"num_beams": 4}, "no use for num_beams"),
        ({"temperature": 0}, "above 0"),
        ({"top_p": 2}, "at most 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.generate(**wrong)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.3, 0.2, 0]),
        ({"top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"top_p": 0.7}, [0.625, 0.375, 0, 0]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38, 0]),
    ],
)
def test_the_sampler_draws_as_its_settings_say(settings, expected):
    logits = torch.tensor([0.5, 0.3, 0.2, 9.0]).log().expand(4000, 1, 4)
    drawn = Sampler(GenerationConfig(do_sample=True, **settings), 0, 4000)(logits, np.array([True, True, True, False]))
    assert np.bincount(drawn, minlength=4) / 4000 == pytest.approx(expected, abs=0.025)


def test_streaming_and_stopping(generator):
    class Streamer(list):
        put = list.append

        def end(self):
            self.append("end")

    class FirstStopsSooner(StoppingCriteria):
        def __call__(self, input_ids, scores):
            return input_ids.shape[1] >= 298 + torch.tensor([4, 7])

    streamer = Streamer()
    ids = generator.model.generate(
        **tokens(generator, CLEAN), num_return_sequences=2, streamer=streamer, stopping_criteria=[FirstStopsSooner()]
    )
    assert (ids[..., 0] > 0).sum(1).tolist() == [302, 305]
    assert streamer.pop() == "end"
    assert torch.equal(torch.cat([streamer[0], torch.stack(streamer[1:], 1)], 1), ids)


def test_ids_decode_to_a_piece_of_the_length_asked(generator):
    ids = generator.model.generate(seconds=8, bpm=90, metre="3/4", instruments="flute, cello", seed=0)
    notes = read_notes(generator.tokenizer.decode(ids[0]))
    assert notes.end.max() == pytest.approx(8, abs=0.05)
    assert (set(notes.instrument), notes.metre[0].tolist(), round(notes.tempo[0])) == ({42, 73}, [3, 4], 90)


@pytest.mark.parametrize(
    "typed",
    ["piano,bass,drums", " Drums, PIANO ,bass,", ["piano", "bass,drum_kit"], "piano bass drums", [0, 33, "drums"]],
)
def test_instruments_as_people_type_them(typed):
    assert find_instruments(typed) == [0, 33, 128]


def test_instrument_names():
    assert [find_instruments(name) for name in INSTRUMENT_NAMES] == [[program] for program in range(129)]
    assert find_instruments("electric guitar double bass") == [27, 43]
    for typed, cause in [
        ("violyn", "try violin"),
        ("129", "no instrument"),
        ("-1", "no instrument"),
        (range(16), "1 to 15"),
    ]:
        with pytest.raises(ValueError, match=cause):
            find_instruments(typed)

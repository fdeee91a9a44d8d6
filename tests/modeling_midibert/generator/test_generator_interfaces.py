"""What users of transformers and PEFT do with a causal language model."""

import copy

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from support import EXAMPLES, ROOT
from transformers import AutoModelForCausalLM

from modeling_midibert import MidiGenerationPipeline
from modeling_midibert.generator.conditioning import make_control_vector
from modeling_midibert.generator.controls import CONTROLS
from tokenization import read_notes

SHIPPED = ROOT / "hub_cards" / "generator"


@pytest.fixture
def model(generator):
    return copy.deepcopy(generator.model)


@pytest.fixture(scope="module")
def ids(generator):
    return generator.tokenizer(EXAMPLES / "ode-to-joy.mid", return_tensors="pt")["input_ids"][:, :150]


def gradients(model, ids, **options):
    model.train().zero_grad()
    control = make_control_vector(model.config, "rock")[None]
    options |= {"control_vector": control, "control_ids": torch.ones(1, 1, len(CONTROLS), dtype=torch.long)}
    model(input_ids=ids, labels=ids, melody_ids=ids, **options).loss.backward()
    return {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}


@pytest.mark.parametrize("targets", [["query_key_value"], "all-linear"])
def test_a_lora_adapter_trains_reloads_generates_and_merges(generator, model, ids, targets, tmp_path):
    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules=targets))
    assert all(gradient.any() for name, gradient in gradients(adapted, ids).items() if "lora_B" in name)
    torch.optim.Adam(adapted.parameters(), lr=3e-3).step()
    adapted.eval().save_pretrained(tmp_path)

    reloaded = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(SHIPPED), tmp_path)
    with torch.no_grad():
        output = reloaded(input_ids=ids, labels=ids)
        torch.testing.assert_close(output.logits, adapted(input_ids=ids).logits)
        assert output.loss < generator.model(ids, labels=ids).loss
    options = {"input_ids": ids, "max_new_tokens": 20, "seed": 0, "temperature": 1.5}
    sampled = reloaded.generate(**options)
    assert torch.equal(sampled, adapted.generate(**options))
    assert not torch.equal(sampled, generator.model.generate(**options))
    with torch.no_grad():
        torch.testing.assert_close(reloaded.merge_and_unload()(ids).logits, output.logits, atol=1e-3, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*gradient_checkpointing_enable.*:FutureWarning")
@pytest.mark.parametrize(("lora", "reentrant"), [(False, False), (True, True)])
def test_gradient_checkpointing_recomputes_the_layers_and_gives_the_same_gradients(model, ids, lora, reentrant):
    calls = []
    model.midibert.layers[0].register_forward_pre_hook(lambda *_: calls.append(1))
    if lora:
        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", target_modules=["feed_out"]))
    expected = gradients(model, ids)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    torch.testing.assert_close(gradients(model, ids), expected)
    assert len(calls) == 1 + 2
    torch.testing.assert_close(gradients(model, ids, use_cache=True), expected)


@torch.no_grad()
def test_hidden_states_attentions_and_input_embeddings(model, ids):
    plain = model(ids, output_attentions=False, output_hidden_states=False)
    output = model(ids, output_hidden_states=True)
    assert plain.hidden_states is plain.attentions is None
    assert torch.equal(output.logits, plain.logits)
    config = model.config
    assert [state.shape for state in output.hidden_states] == [(1, 150, config.hidden_size)] * 5
    assert torch.equal(output.hidden_states[-1][:, -1:], model(ids, use_cache=True).cache.last_hidden)
    config.output_hidden_states = True
    torch.testing.assert_close(model(ids, return_dict=False), (output.logits, output.hidden_states))
    assert isinstance(table := model.get_input_embeddings(), torch.nn.Embedding)
    assert table.embedding_dim == config.hidden_size
    with pytest.raises(ValueError, match="output_attentions is not supported"):
        model(ids, output_attentions=True)


@torch.no_grad()
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_scores_and_generates(generator, ids, dtype):
    model = AutoModelForCausalLM.from_pretrained(SHIPPED, dtype=dtype)
    output = model(ids, labels=ids)
    assert output.logits.dtype == dtype
    assert output.loss.item() == pytest.approx(generator.model(ids, labels=ids).loss.item(), rel=0.02)
    assert model.generate(ids, max_new_tokens=8, seed=0)[0, -8:, 0].all()
    pipeline = MidiGenerationPipeline(model, generator.tokenizer, device="cpu")
    [answer] = pipeline(melody := EXAMPLES / "greensleeves.mid", accompany=True, seconds=3, seed=0)
    assert len(read_notes(answer["midi"])) > len(read_notes(melody))

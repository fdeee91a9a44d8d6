import pytest
import torch
from mps import MpsLimits, UnsupportedOnMps, with_mps_limits
from support import CLEAN, EXAMPLES

from modeling_midibert.generator.conditioning import make_control_vector
from modeling_midibert.generator.controls import CONTROLS

BAND = EXAMPLES / "ode-to-joy.mid"


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("operation", "cause"),
    [(lambda ids: torch._add_relu(ids.float(), 1), "aten::_add_relu"), (lambda ids: ids.double(), "float64")],
)
def test_the_guard_refuses_what_mps_lacks(mode, operation, cause):
    with mode(), MpsLimits(), pytest.raises(UnsupportedOnMps, match=cause):
        operation(torch.arange(3))


def test_the_guard_reaches_a_pipelines_model(melody):
    with (
        melody.model.register_forward_pre_hook(lambda *_: torch.ones(1).double()),
        pytest.raises(UnsupportedOnMps, match="float64"),
    ):
        with_mps_limits(melody)(CLEAN)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("melody", {}),
        ("analyze", {}),
        ("dynamics", {}),
        ("classifier", {"timeline": True}),
        ("similarity", {}),
        ("similarity", {"per_note": True}),
    ],
)
def test_the_encoders_pipelines_need_nothing_that_mps_lacks(request, name, options):
    pipeline = request.getfixturevalue(name)
    assert len(with_mps_limits(pipeline)(BAND, **options)) == len(pipeline(BAND, **options))


@pytest.mark.parametrize(("piece", "options"), [(CLEAN, {}), (CLEAN, {"accompany": True}), (None, {"genre": "rock"})])
def test_generation_needs_nothing_that_mps_lacks(generator, piece, options):
    options = {"seed": 0, "variations": 2, "max_new_tokens": 4, **options}
    assert with_mps_limits(generator)(piece, **options) == generator(piece, **options)


def test_a_training_step_of_the_generator_needs_nothing_that_mps_lacks(generator):
    model, ids = generator.model, generator.tokenizer(BAND, return_tensors="pt")["input_ids"][:, :40]
    with MpsLimits():
        control = make_control_vector(model.config, "rock", reference_ids=ids[0])[None]
        timed = torch.ones(1, 1, len(CONTROLS), dtype=torch.long)
        loss = model(ids, labels=ids, melody_ids=ids, control_vector=control, control_ids=timed).loss
        gradients = torch.autograd.grad(loss, [*model.parameters()])
    assert all(gradient.any() for gradient in gradients)

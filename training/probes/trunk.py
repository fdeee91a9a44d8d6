"""Load the frozen encoder that the heads for whole pieces are fitted on."""

from dataclasses import asdict
from typing import Any

from hub_cards.loading import Name, find_model, load_model, read_config
from modeling_midibert.configuration_midibert import MidiBertConfig
from modeling_midibert.heads.analysis_histograms import ANALYSIS_TASKS
from modeling_midibert.modeling_midibert import MidiBertModel


def load_trunk(name: Name) -> MidiBertModel:
    """Return a model's encoder. That of a multi-task model keeps its heads for melody, chords, keys and beats."""
    if not isinstance(config := read_config(name), MidiBertConfig):
        raise ValueError(f"{name} is not an encoder, which a head for whole pieces starts from")
    plain: dict[str, Any] = {"embedding_size": 0, "correlation_weight": 0.0, "note_tasks": [], "pipeline_task": None}
    if not {*ANALYSIS_TASKS} <= (tasks := config.token_tasks()).keys():
        return MidiBertModel.from_pretrained(find_model(name), dtype="float32", **plain)
    model = load_model(name, "cpu")
    settings = config.to_dict() | plain | {"pooled_tasks": [asdict(tasks[task]) for task in ANALYSIS_TASKS]}
    trunk = MidiBertModel(MidiBertConfig.from_dict(settings | {"id2label": None, "label2id": None}))
    heads = {f"note_heads.{key}": weight for key, weight in model.classifier.state_dict().items()}
    weights = model.midibert.state_dict() | heads
    trunk.load_state_dict({key: weights[key] for key in trunk.state_dict()})
    return trunk.eval()

"""Configuration, trunk, heads and pipelines. Importing this package registers them with `transformers`."""

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration_midibert import MidiBertConfig
from .modeling_midibert import (
    MidiBertForMaskedLM,
    MidiBertForSequenceClassification,
    MidiBertForTokenClassification,
    MidiBertModel,
)
from .pipeline_classification import MidiClassificationPipeline
from .pipeline_dynamics import MidiDynamicsPipeline
from .pipeline_embedding import MidiEmbeddingPipeline
from .pipeline_melody import MidiMelodyPipeline
from .pipelines import PIPELINES

AUTO_MODELS = {
    AutoModel: MidiBertModel,
    AutoModelForMaskedLM: MidiBertForMaskedLM,
    AutoModelForSequenceClassification: MidiBertForSequenceClassification,
    AutoModelForTokenClassification: MidiBertForTokenClassification,
}

AutoConfig.register(MidiBertConfig.model_type, MidiBertConfig)
for _auto_class, _model_class in AUTO_MODELS.items():
    _auto_class.register(MidiBertConfig, _model_class)
for _task, (_pipeline_class, _head) in PIPELINES.items():
    PIPELINE_REGISTRY.register_pipeline(_task, _pipeline_class, pt_model=_head)
    # With this mark, `save_pretrained` would store the pipeline's code without the model's. Exports have both.
    delattr(_pipeline_class, "_registered_impl")

__all__ = [
    "MidiBertConfig",
    "MidiBertForMaskedLM",
    "MidiBertForSequenceClassification",
    "MidiBertForTokenClassification",
    "MidiBertModel",
    "MidiClassificationPipeline",
    "MidiDynamicsPipeline",
    "MidiEmbeddingPipeline",
    "MidiMelodyPipeline",
]

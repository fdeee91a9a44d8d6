"""The MidiBERT trunk and its heads."""

import math
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from .attention import rotary_turns
from .configuration_midibert import MidiBertConfig
from .features import BINS, NEIGHBOUR_FEATURES, PIECE_FEATURES, neighbour_features, piece_features
from .layers import EnsembleLayer, NoteLayer
from .pipeline_melody import MidiMelodyPipeline  # noqa: F401  (`save_pretrained` keeps only imported files)
from .views import DRUMS, Ensemble, Sounds, View

_FAMILY = 8  # General MIDI groups its programs in eights.


class MidiBertEmbeddings(nn.Module):
    """The sum of a note's own fields, its relations to its neighbours, and its place in the piece."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__()
        self.columns = [config.field_names.index(name) for name in config.embedded_fields]
        sizes = [config.field_sizes[column] for column in self.columns]
        sizes += [DRUMS // _FAMILY + 1] + [BINS] * (2 * NEIGHBOUR_FEATURES)
        self.offsets = [sum(sizes[:index]) for index in range(len(sizes))]
        self.table = nn.Embedding(sum(sizes), config.hidden_size)
        self.piece = nn.Linear(PIECE_FEATURES, config.hidden_size)
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, ids: Tensor, sounds: Sounds, views: dict[str, View], ensemble: Ensemble) -> Tensor:
        """Return (batch, notes, width)."""
        relations = [neighbour_features(view) for view in views.values()]
        rows = torch.cat([ids[..., self.columns], sounds.instrument[..., None] // _FAMILY, *relations], -1)
        rows += torch.tensor(self.offsets, device=rows.device)
        looked_up = F.embedding_bag(rows.flatten(0, 1), self.table.weight, mode="sum").unflatten(0, ids.shape[:2])
        return self.norm(looked_up + self.piece(piece_features(sounds, ensemble, views["part"]).to(looked_up.dtype)))


class MidiBertPreTrainedModel(PreTrainedModel):
    """What all MidiBERT models share."""

    config: MidiBertConfig
    config_class = MidiBertConfig
    base_model_prefix = "midibert"


class MidiBertModel(MidiBertPreTrainedModel):
    """One vector per note, for pieces of any length."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        if not config.field_names:
            raise ValueError("the configuration does not describe the tokens: use MidiBertConfig(**tokenizer.layout)")
        windows = {"score": config.score_window, "part": config.part_window}
        self.stride = math.lcm(*windows.values())
        self.embeddings = MidiBertEmbeddings(config)
        # Layers of one view take turns to shift their windows. The two views start out of step.
        shifts = {"score": cycle([True, False]), "part": cycle([False, True])}
        self.layers = nn.ModuleList(
            EnsembleLayer(config) if view == "ensemble" else NoteLayer(config, windows[view], next(shifts[view]))
            for view in config.layer_views
        )
        self.norm = nn.LayerNorm(config.hidden_size)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_hidden_states: bool | None = None,
    ) -> BaseModelOutput:
        """Read `input_ids` of shape (batch, notes, fields). Padding may be on either side."""
        config = self.config
        real = input_ids[..., 0] != config.pad_token_id
        if attention_mask is not None:
            real &= attention_mask.bool()
        # Move the padding to the end, and add some to fill the last window.
        place = torch.where(real, real.cumsum(1) - 1, real.sum(1, keepdim=True) + (~real).cumsum(1) - 1)[..., None]
        batch, length, fields = input_ids.shape
        length += -length % self.stride
        ids = input_ids.new_zeros(batch, length, fields)
        ids.scatter_(1, place.expand_as(input_ids), input_ids * real[..., None])

        sounds = Sounds.from_ids(ids, ids[..., 0] != 0, config)
        ensemble = Ensemble(sounds)
        # In the score, the drums stand apart from all that has a pitch.
        views = {"score": View(sounds, sounds.instrument // DRUMS), "part": View(sounds, sounds.instrument)}
        head_size = config.hidden_size // config.num_attention_heads
        turns = {name: rotary_turns(view, head_size) for name, view in views.items()}

        keep = config.output_hidden_states if output_hidden_states is None else output_hidden_states
        hidden, states = self.embeddings(ids, sounds, views, ensemble), []
        for layer, name in zip(self.layers, config.layer_views, strict=True):
            if keep:
                states.append(hidden)
            hidden = layer(hidden, ensemble) if name == "ensemble" else layer(hidden, views[name], turns[name])
        place = place.expand(-1, -1, config.hidden_size)
        states = [state.gather(1, place) for state in [*states, self.norm(hidden)]]
        return BaseModelOutput(last_hidden_state=states[-1], hidden_states=tuple(states) if keep else None)


class MidiBertForTokenClassification(MidiBertPreTrainedModel):
    """A label for every note."""

    def __init__(self, config: MidiBertConfig) -> None:
        super().__init__(config)
        self.midibert = MidiBertModel(config)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)  # type: ignore[arg-type]
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool | None = None,
    ) -> TokenClassifierOutput:
        """Classify the notes.

        `labels` is (batch, notes), with -100 where there is none. Where the data only narrows the choice,
        it is (batch, notes, labels), with a 1 for every label that counts as right.
        """
        trunk = self.midibert(input_ids, attention_mask, output_hidden_states, return_dict=True)
        logits = self.classifier(trunk.last_hidden_state)
        loss = None if labels is None else _note_loss(logits.float(), labels)
        return TokenClassifierOutput(loss=loss, logits=logits, hidden_states=trunk.hidden_states)


def _note_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.ndim == 2:
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())
    allowed = labels > 0
    known = allowed.any(-1)
    return -logits.log_softmax(-1)[known].masked_fill(~allowed[known], -torch.inf).logsumexp(-1).mean()

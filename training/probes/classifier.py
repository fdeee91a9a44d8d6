"""Train a classifier of whole pieces: one frozen encoder, and a linear probe for each task."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from accelerate import Accelerator

from modeling_midibert.configuration_midibert import OTHER, MidiBertConfig, PieceTask, label_maps
from modeling_midibert.modeling_midibert import MidiBertForSequenceClassification, MidiBertModel
from modeling_midibert.pipelines.pipeline_classification import RESERVED_KEYS

from ..data.sources import Sources
from ..engine.distributed import main_processes_first
from .feature_extractor import FeatureExtractor
from .labelled_pieces import LabelledPiece, TaskPieces
from .linear_probe import fit_head
from .pooling import feature_sections

MOST_LABELS = 500
_FEWEST_GROUPS = 2  # of a label, beside one in the test split


def train_classifier(
    trunk: MidiBertModel, sources: Sources, accelerator: Accelerator, tasks: Mapping[str, dict[str, Any]]
) -> MidiBertForSequenceClassification:
    """Return a sequence classifier on a copy of `trunk`. `tasks` has the settings of a `PieceTask` by name."""
    if reserved := [name for name in tasks if name in RESERVED_KEYS]:
        raise ValueError(f"a task cannot be named {reserved[0]}")
    trunk.to(accelerator.device)
    fitted, heads = [], []
    for name, settings in tasks.items():
        if unknown := settings.keys() - asdict(PieceTask()).keys():
            raise ValueError(f"the task {name} has no setting {unknown.pop()}")
        task = replace(PieceTask(**settings), name=name)
        with main_processes_first(accelerator):
            if not (pieces := TaskPieces(sources, task).fitted()):
                raise ValueError(f"the data has no piece with a label for the task {name}")
            task = replace(task, labels=task.labels or _find_labels(pieces, task.stranger_bank))
            encoded = FeatureExtractor(trunk, task).encode_for_training(pieces, accelerator.is_main_process)
        heads.append(fit_head(encoded, task, feature_sections(trunk)))
        fitted.append(task)
    model = _new_classifier(trunk, fitted)
    for new_head, head in zip(model.heads, heads, strict=True):
        new_head.load_state_dict(head.state_dict())
    return model.eval()


def _find_labels(pieces: Sequence[LabelledPiece], with_other: bool) -> list[str]:
    groups = defaultdict(set)
    for piece in pieces:
        groups[piece.labels[0]].add(piece.group)
    if not 2 <= len(groups) <= MOST_LABELS:
        raise ValueError(f"a classifier needs 2 to {MOST_LABELS} labels, not {len(groups)}; --tracks labels notes")
    if scarce := [label for label in groups if len(groups[label]) < _FEWEST_GROUPS]:
        raise ValueError(f"the label {scarce[0]} needs at least {_FEWEST_GROUPS + 1} different songs")
    return sorted(groups) + [OTHER] * (with_other and OTHER not in groups)


def _new_classifier(trunk: MidiBertModel, tasks: Sequence[PieceTask]) -> MidiBertForSequenceClassification:
    labels = [label for task in tasks for label in task.labels]
    settings = {"tasks": [asdict(task) for task in tasks], **label_maps(labels)}
    model = MidiBertForSequenceClassification(MidiBertConfig.from_dict(trunk.config.to_dict() | settings))
    model.midibert.load_state_dict(trunk.state_dict())
    return model

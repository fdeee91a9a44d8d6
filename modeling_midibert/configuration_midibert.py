"""The configuration of a MidiBERT model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from transformers import PreTrainedConfig

from tokenization.vocabulary import PAD, STEPS_PER_BEAT, STEPS_PER_SECOND

FORMAT_VERSION = 2
VELOCITY_RANGE = re.compile(r"velocity (\d+)-(\d+)")  # a label of a dynamics model
OTHER = "other"  # a classifier's label for music that has none of its other labels


@dataclass(frozen=True)
class DerivedField:
    """A coarse or cyclic function of one token field: its value // step % size."""

    field: str
    step: int
    size: int


DERIVED_FIELDS = {
    "pitch_class": DerivedField("pitch", 1, 12),
    "loudness": DerivedField("velocity", 4, 32),
    "length": DerivedField("duration", 8, 32),
    "subdivision": DerivedField("position", 1, STEPS_PER_BEAT),
    "beat": DerivedField("position", STEPS_PER_BEAT, 16),
    "beats_in_bar": DerivedField("metre", 1, 32),
}


def label_maps(labels: Sequence[str]) -> dict[str, Any]:
    """Return the settings of a configuration that name its labels."""
    return {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}


@dataclass(frozen=True)
class NoteTask:
    """One task of a multi-task token classifier: an entry of `MidiBertConfig.note_tasks`."""

    name: str
    labels: Sequence[str]
    hidden_size: int = 0  # of its MLP, or 0 for a linear head
    pitch_classes: bool = False  # whether the labels come in twelves, from C to B
    weight: float = 1.0  # in the loss
    correlation_weight: float = 0.0  # as in `MidiBertConfig`


@dataclass(frozen=True)
class PieceTask:
    """One task of a sequence classifier: an entry of `MidiBertConfig.tasks`."""

    labels: Sequence[str] = ()
    name: str = "label"
    members: int = 1  # linear probes in its ensemble

    # How the pipeline applies it.
    as_piano: bool = False  # whether every piece is reduced to one piano, without drums
    needs: str | None = None  # "pitches" or "piano"
    genres: Sequence[str] = ()  # the answers of the task `genre` under which it applies
    covers_all: bool = False  # whether any music has one of its labels
    on_request: bool = False  # whether it answers only when it is named

    # How its head is fitted, which cross-validation repeats.
    corpora: Mapping[str, str] = field(default_factory=dict)  # each with its pieces' label, or "" for their own
    labelled_by: str = "label"  # that column, or "person", or the tables of "genre" or "mood"
    rename: Mapping[str, str] = field(default_factory=dict)
    shortest: int = 1  # notes
    most_pieces: int | Mapping[str, int] | None = None  # to train on, of each label in each corpus
    takes: Sequence[str] = ("whole", "varied")  # the augmentations of each training piece
    most_augmented: Mapping[str, int] = field(default_factory=dict)  # the pieces that get more than the first of them
    encoded_notes: int | None = None  # of a training piece. Its hand-crafted features are of all its notes.
    weights: Mapping[str, float] = field(default_factory=dict)  # of feature groups, where not the default
    corpus_weights: Mapping[str, float] = field(default_factory=dict)  # in the regression, where not 1
    class_balance: float = 0.75  # At 0 the probabilities follow the class priors, and at 1 they ignore them.
    stranger_prior: float = 0.5  # the share of `OTHER` that the probabilities assume
    unseen: Sequence[str] = ()  # strangers who are kept out of training, to measure on
    stranger_bank: bool = False  # whether the shipped examples of other music are `OTHER` too

    @property
    def knows_strangers(self) -> bool:
        """Whether its label `OTHER` stands for all music that it was not taught."""
        return OTHER in self.labels and (self.stranger_bank or self.labelled_by == "person")


def multitask_labels(tasks: Sequence[NoteTask]) -> list[str]:
    """Return the name of each logit of a multi-task token classifier, such as `hand left`."""
    return [f"{task.name} {label}" for task in tasks for label in task.labels]


class BaseConfig(PreTrainedConfig):
    """The shape of a block, and what a model must know about the tokens, which is `tokenizer.layout`.

    Attributes:
        duration_steps: The length, in steps, of each value of the duration field.
        pipeline_task: The pipeline that a token classifier serves, such as "midi-dynamics". With none, it labels
            notes through "midi-melody".

    """

    hidden_size: int = 96
    intermediate_size: int = 288
    num_attention_heads: int = 3
    initializer_range: float = 0.02

    field_names: list[str] = field(default_factory=list)
    field_sizes: list[int] = field(default_factory=list)
    steps_per_second: int = STEPS_PER_SECOND
    duration_steps: list[int] = field(default_factory=list)
    pad_token_id: int = PAD
    pipeline_task: str | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"this model has format {self.format_version}; upgrade MidiBERT to open it")
        super().__post_init__(**kwargs)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read a stored configuration. New labels mean a new task. One that names no task is migrated by its labels."""
        if {"num_labels", "id2label"} & kwargs.keys():
            config_dict = config_dict | {"pipeline_task": None}
        elif not config_dict.get("pipeline_task") and (labels := config_dict.get("id2label")):
            is_dynamics = all(map(VELOCITY_RANGE.fullmatch, labels.values()))
            config_dict = config_dict | {"pipeline_task": "midi-dynamics" if is_dynamics else None}
        return super().from_dict(config_dict, **kwargs)

    def token_tasks(self) -> dict[str, NoteTask]:
        """Return the tasks of a multi-task token classifier. Other models have none."""
        return {}

    def label_names(self) -> list[str]:
        """Return the labels in the order of the logits."""
        return [label for _, label in sorted((self.id2label or {}).items())]


class MidiBertGeneratorConfig(BaseConfig):
    """The generator's shape: `MidiBertGeneratorConfig(**tokenizer.layout)`.

    Attributes:
        context_size: How many notes each layer looks back on.
        extended_inputs: Whether it reads retrieved matches, `control_ids`, and the bass and drums of given notes.
        genres: The genres that it can be asked for.
        bands: What it starts from when there is no prompt: each has a `genre`, `instruments` and `bpm`.

    """

    model_type = "midibert-generator"

    hidden_size: int = 192
    intermediate_size: int = 640
    num_attention_heads: int = 4
    num_hidden_layers: int = 4
    context_size: int = 512
    extended_inputs: bool = False
    genres: list[str] = field(default_factory=lambda: ["nes", "rock", "classical", "pop-piano"])
    bands: list[dict[str, Any]] = field(default_factory=list)


class MidiBertConfig(BaseConfig):
    """The encoder's shape: `MidiBertConfig(**tokenizer.layout)`.

    Attributes:
        layer_views: What each layer reads. "score" is all notes in order of time, "part" is each
            part's own notes, and "ensemble" is the mean of each part over the whole piece.
        score_window: How many notes attend to one another in a "score" layer.
        part_window: The same for a "part" layer.
        embedded_fields: Fields with a table of their own. Times, durations and relative velocities
            always reach the model through its derived features.
        traits: Which of `DERIVED_FIELDS` have a table too.
        context_features: Whether chroma and a tempogram around each note are inputs.
        pooled_depths: The depths whose states a piece head pools, beside the last.
        pooled_tasks: The `NoteTask`s, such as key and beats, whose predictions a piece head also pools.
        classifier_hidden_size: The hidden size of a single-task token classifier's MLP, or 0 for a linear head.
        correlation_weight: For note labels that lie on a scale, how much the loss asks that each piece's
            expected labels correlate with its true ones, whatever its overall level.
        embedding_size: The width of the encoder's `pooler_output`, one vector for a piece, or 0 for none.
        tasks: The `PieceTask`s of a sequence classifier, whose logits are theirs in turn.
        note_tasks: Likewise the `NoteTask`s of a token classifier.

    """

    model_type = "midibert"

    layer_views: list[str] = field(
        default_factory=lambda: ["part", "ensemble", *["score", "part"] * 3, "ensemble", "score", "part"]
    )
    score_window: int = 256
    part_window: int = 64
    conv_kernel: int = 7
    hidden_dropout: float = 0.0
    ensemble_dropout: float = 0.1
    embedded_fields: list[str] = field(default_factory=lambda: ["pitch", "instrument"])
    traits: list[str] = field(default_factory=lambda: list(DERIVED_FIELDS))
    context_features: bool = False
    pooled_depths: list[int] = field(default_factory=lambda: [4, 8])
    pooled_tasks: list[dict[str, Any]] = field(default_factory=list)
    classifier_hidden_size: int = 0
    correlation_weight: float = 0.0
    embedding_size: int = 0
    tasks: list[dict[str, Any]] = field(default_factory=list)
    note_tasks: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version == 1:  # It has no derived fields.
            self.traits, self.format_version = [], FORMAT_VERSION
        super().__post_init__(**kwargs)

    def token_tasks(self) -> dict[str, NoteTask]:
        """Return the tasks of a multi-task token classifier, or none if the labels were given the usual way."""
        tasks = [NoteTask(**settings) for settings in self.note_tasks]
        return {task.name: task for task in tasks} if self.label_names() == multitask_labels(tasks) else {}

    def piece_tasks(self) -> dict[str, PieceTask]:
        """Return the tasks of a sequence classifier. Labels given the usual way are one task, named `label`."""
        labels = self.label_names()
        if labels != [label for task in self.tasks for label in task["labels"]]:
            return {PieceTask.name: PieceTask(labels)}
        tasks = ({key: value for key, value in task.items() if key != "steps"} for task in self.tasks)  # of release 0.4
        return {settings["name"]: PieceTask(**settings) for settings in tasks}

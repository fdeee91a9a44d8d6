"""Choose the measurements that fit a model and the data."""

from collections.abc import Iterator, Sequence

from transformers import AutoModelForMaskedLM

from hub_cards.loading import Name, auto_class, load_model, load_pipeline, pipeline_name, read_config
from hub_cards.results import Measurement
from modeling_midibert import MidiBertPaperConfig
from modeling_midibert.pipelines.pipeline_classification import MidiClassificationPipeline

from ..data.sources import Sources
from ..papers.scores import BASELINES, score_baseline, score_paper_model
from .analysis_scores import score_analysis, score_hands
from .chunk_scores import PROTOCOLS, score_chunks
from .generation.generation_scores import score_generator
from .library_scores import LibraryScores
from .note_scores import SCORES_WITH_MELODY, score_cloze, score_melody, score_tracks, score_velocities
from .piece_scores import PieceScores
from .similarity_scores import score_similarity


def evaluate_model(
    name: Name, sources: Sources, split: str = "test", tasks: Sequence[str] = (), device: str | None = None
) -> Iterator[Measurement]:
    """Yield a model's results under the grouped protocol and, where the data allows, under the papers'."""
    if name in BASELINES:
        yield from score_baseline(str(name), sources, split, tasks)
        return
    config = read_config(name)
    if pipeline_name(config) == "midi-generation" and (tasks or not isinstance(config, MidiBertPaperConfig)):
        yield from score_generator(name, sources, split, tasks, device)
        return
    if tasks and (pipeline_name(config) != "midi-classification" or isinstance(config, MidiBertPaperConfig)):
        raise ValueError("only a generator or a classifier of several tasks has some to choose from")
    if isinstance(config, MidiBertPaperConfig):
        yield from score_paper_model(load_model(name, device), sources, split)
    elif auto_class(config) is AutoModelForMaskedLM:
        yield from score_cloze(load_model(name, device), sources, split)
    elif (pipeline := load_pipeline(name, device)).task == "midi-classification":
        yield from _score_classifier(pipeline, sources, split, tasks)
    elif pipeline.task == "midi-embedding":
        yield from score_similarity(pipeline, sources, split)
    elif pipeline.task == "midi-analysis":
        yield from score_analysis(pipeline, sources, split)
    elif pipeline.task == "midi-hands":
        yield from score_hands(pipeline, sources, split)
    elif pipeline.task == "midi-dynamics":
        yield from score_velocities(pipeline, sources, split)
    elif pipeline.finds_parts and sources.keys() & {"pop909", "lakh", *SCORES_WITH_MELODY}:
        yield from score_melody(pipeline, sources, split)
    else:
        yield from score_tracks(pipeline, sources, split)


def _score_classifier(
    pipeline: MidiClassificationPipeline, sources: Sources, split: str, tasks: Sequence[str]
) -> Iterator[Measurement]:
    pipeline.check_tasks(tasks)
    available = [name for name, task in pipeline.model.tasks.items() if task.corpora.keys() <= sources.keys()]
    library = LibraryScores(pipeline, sources)
    for name in tasks or available:
        scores = PieceScores(pipeline.model, name, sources, split)
        # The genres have test pieces enough, and only a sample of their corpora is ever trained on.
        if split != "test" or not scores.task.corpora or name not in ("genre", "family"):
            yield from scores.cross_validated()
        if split == "test":
            yield from library.held_out(name)
            yield from library.strangers(name)
            yield from scores.on_chous_split()
            if name in PROTOCOLS and scores.task.corpora:
                yield from score_chunks(pipeline.model, name, sources)
    if split == "test" and not tasks and len(available) == len(pipeline.model.tasks) > 1:
        yield from library.mixed_library()

"""Choose the measurements that fit a model and the data."""

from collections.abc import Iterator, Sequence
from typing import Any

from hub_cards.loading import Name, find_model, load_pipeline, read_config
from hub_cards.results import Result
from modeling_midibert.modeling_midibert import MidiBertForMaskedLM

from .chunk_scores import PUBLISHED, score_chunks
from .note_scores import score_cloze, score_melody, score_tracks, score_velocities
from .piece_scores import PieceScores
from .similarity import score_similarity
from .sources import Sources


def evaluate_model(
    name: Name, sources: Sources, split: str = "test", tasks: Sequence[str] = (), device: str | None = None
) -> Iterator[Result]:
    """Yield a model's results under the grouped protocol and, where the data allows, under the papers'."""
    pipeline: Any = load_pipeline(name, device)
    if tasks and pipeline.task != "midi-classification":
        raise ValueError("only a classifier has tasks to choose from")
    if MidiBertForMaskedLM.__name__ in (read_config(name).architectures or ()):
        yield from score_cloze(
            MidiBertForMaskedLM.from_pretrained(find_model(name)).to(pipeline.device), sources, split
        )
    elif pipeline.task == "midi-classification":
        yield from _score_classifier(pipeline, sources, split, tasks)
    elif pipeline.task == "midi-embedding":
        yield from score_similarity(pipeline, sources, split)
    elif pipeline.task == "midi-dynamics":
        yield from score_velocities(pipeline, sources, split)
    elif pipeline.finds_parts and sources.keys() & {"pop909", "lakh"}:
        yield from score_melody(pipeline, sources, split)
    else:
        yield from score_tracks(pipeline, sources, split)


def _score_classifier(pipeline: Any, sources: Sources, split: str, tasks: Sequence[str]) -> Iterator[Result]:
    pipeline.check_tasks(tasks)
    have = [name for name, task in pipeline.model.tasks.items() if task.corpora.keys() <= sources.keys()]
    for name in tasks or have:
        scores = PieceScores(pipeline.model, name, sources, split)
        if not scores.task.most_pieces or split != "test":
            yield from scores.cross_validated()
        if split == "test":
            yield from scores.held_out()
            yield from scores.on_chous_split()
            if name in PUBLISHED and scores.task.corpora:
                yield from score_chunks(pipeline.model, name, sources)

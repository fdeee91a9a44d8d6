"""Measure a generator: have it write each scenario's takes, and sum their figures up beside the references'."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain, islice, tee

import numpy as np
import torch
from sklearn.utils.parallel import Parallel, delayed

from hub_cards.loading import Name, load_pipeline
from hub_cards.results import Measurement
from tokenization.notes import Floats

from ...data.sources import Sources, corpus_name
from ...metrics import mean_by_group
from .cases import Case, make_batches
from .discriminator import FOLDS, discriminator_auc, passage_features
from .judges import Judges
from .loss import score_loss
from .passage import Passage
from .scenarios import MEDIUM, REAL, SCENARIOS, Scenario
from .songs import corpora_by_kind, held_out_pieces, held_out_songs

PIECES = 100  # of each kind of music
TASKS = (*SCENARIOS, "loss")
_BATCHES_PER_PROCESS = 3  # Fewer do not repay starting one.


def score_generator(
    name: Name, sources: Sources, split: str, tasks: Sequence[str] = (), device: str | None = None
) -> Iterator[Measurement]:
    """Yield the results of some `TASKS`, or of all of ours that the model and the corpora allow."""
    if unknown := [task for task in tasks if task not in TASKS]:
        raise ValueError(f"a generator has no task {unknown[0]}; choose from {', '.join(TASKS)}")
    pipeline, judges = load_pipeline(name, device), Judges(sources, device)
    model, abilities = pipeline.model, pipeline.generator.config
    if "loss" in tasks and model is not pipeline.generator:
        raise ValueError("the GPT-2's loss is per token: evaluate it with no task")
    tasks = tasks or [task for task in TASKS if task != "angioni" and (task != "chords" or abilities.extended_inputs)]
    kinds = corpora_by_kind(sources)
    songs = {kind: tee(held_out_songs(corpora, split), 1)[0] for kind, corpora in kinds.items()}
    for task in tasks:
        if task == "loss":
            for kind, corpora in kinds.items():
                if any(islice(held_out_pieces(corpora, split), 1)):
                    yield score_loss(model, {corpus_name(source): source for source in corpora}, split, PIECES, kind)
            continue
        scenario = SCENARIOS[task]
        by_kind = {kind: scenario.cases(copy(songs[kind]), PIECES) for kind in kinds if scenario.with_songs}
        if scenario.from_nothing:
            by_kind["from nothing"] = scenario.cases_from_nothing(abilities.genres, PIECES)
        for kind, cases in by_kind.items():
            if cases:
                yield from summarise(task, kind, cases, write_takes(name, str(model.device), scenario, cases), judges)


def write_takes(name: Name, device: str, scenario: Scenario, cases: Sequence[Case]) -> list[Passage]:
    """Return a take for each case. Writing is mostly Python, so on a CPU each of torch's threads becomes a process."""
    batches = make_batches(cases, scenario.batch_size)
    processes = max(min(torch.get_num_threads(), len(batches) // _BATCHES_PER_PROCESS), 1) if device == "cpu" else 1
    jobs = (delayed(_write)(name, device, scenario, batches[first::processes]) for first in range(processes))
    takes = {seed: take for share in Parallel(processes)(jobs) for seed, take in share.items()}
    return [takes[case.seed] for case in cases]


def summarise(
    task: str, kind: str, cases: Sequence[Case], takes: Sequence[Passage], judges: Judges
) -> Iterator[Measurement]:
    """Yield the mean of each figure of the takes, beside those of the references."""
    scenario, references = SCENARIOS[task], [SCENARIOS[task].references(case) for case in cases]
    passages = {name: [of_case[name] for of_case in references] for name in references[0]}
    written, *others = (
        [scenario.measure(case, passage, judges) for case, passage in zip(cases, row, strict=True)]
        for row in (takes, *passages.values())
    )
    for measure in dict.fromkeys(measure for figures in written for measure in figures):
        rows = [index for index, figures in enumerate(written) if measure in figures]
        values = np.array([written[index][measure] for index in rows], float)
        metrics = {measure.metric: mean_by_group(values, [cases[index].song.group for index in rows])}
        beside = {
            name: round(float(np.mean([figures[index][measure] for index in rows])), 4)
            for name, figures in zip(passages, others, strict=True)
            if (name, measure.metric) != (REAL, "f1")
        }
        yield Measurement(task, "grouped", f"{kind}: {measure.text}", len(rows), measure.metric, metrics, beside=beside)
    if task == "continue" and len({case.song.group for case in cases}) >= FOLDS:
        yield _discriminate(task, kind, cases, takes, passages)


def _write(name: Name, device: str, scenario: Scenario, batches: Sequence[Sequence[Case]]) -> dict[int, Passage]:
    """Return the takes by their cases' seeds."""
    pipeline = load_pipeline(name, device)
    pairs = (zip(batch, scenario.write(pipeline, batch), strict=True) for batch in batches)
    return {case.seed: take for case, take in chain.from_iterable(pairs)}


def _discriminate(
    task: str, kind: str, cases: Sequence[Case], takes: Sequence[Passage], references: dict[str, list[Passage]]
) -> Measurement:
    def features(passages: Sequence[Passage]) -> Floats:
        pairs = zip(cases, passages, strict=True)
        return np.array([passage_features(case.prompt, passage, case.bars[:MEDIUM]) for case, passage in pairs])

    real, groups = features(references[REAL]), [case.song.group for case in cases]
    metrics = {"roc_auc": discriminator_auc(features(takes), real, groups)}
    beside = {
        name: discriminator_auc(features(passages), real, groups)["value"]
        for name, passages in references.items()
        if name != REAL
    }
    measure = f"{kind}: a classifier tells {MEDIUM} written bars from the real ones"
    return Measurement(task, "grouped", measure, len(cases), "roc_auc", metrics, beside=beside)

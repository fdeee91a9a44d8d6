"""The papers' tables as runs: each row with its recipe and its published figure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .scores import ANGIONI_TASKS, BASELINES


class _ChouModel(NamedTuple):
    recipes: str
    pretrained_on: str | None  # a scheme
    accuracies: tuple[float | None, ...]  # as published, for each of `_CHOU_TASKS`


class _AngioniModel(NamedTuple):
    recipes: str  # or a baseline
    macro_f1: tuple[float, ...]  # as published, for each of `ANGIONI_TASKS`


_SCHEMES = ("cp-score", "cp-performance", "remi-score", "remi-performance")
_CHOU_TASKS = ("melody", "velocity", "style", "emotion")
_CHOU = {
    "MidiBERT, CP score": _ChouModel("cp-score", "cp-score", (0.9615, 0.5211, 0.6746, 0.6422)),
    "MidiBERT, CP performance": _ChouModel("cp-performance", "cp-performance", (0.9583, None, 0.8175, 0.7064)),
    "MidiBERT, REMI score": _ChouModel("remi-score", "remi-score", (0.9097, 0.4902, 0.6719, 0.6774)),
    "MidiBERT, REMI performance": _ChouModel("remi-performance", "remi-performance", (0.8923, None, 0.7530, 0.6618)),
    "MidiBERT, CP performance, windows of 128": _ChouModel(
        "cp-performance+window-128",
        "cp-performance",
        (0.9543, None, 0.8032, 0.6404),
    ),
    "MidiBERT, CP score, no pre-training": _ChouModel("cp-score", None, (None,) * 4),
    "Bi-LSTM, CP score": _ChouModel("cp-score+chou-lstm", None, (0.8866, 0.4377, 0.6032, 0.5413)),
    "Bi-LSTM, REMI score": _ChouModel("remi-score+chou-lstm", None, (0.8996, 0.4456, 0.5197, 0.5346)),
}
_ANGIONI = {
    "One-block transformer": _AngioniModel("", (0.70, 0.93, 0.84, 0.92)),
    "LSTM": _AngioniModel("+angioni-lstm", (0.65, 0.91, 0.82, 0.89)),
    "CNN": _AngioniModel("+angioni-cnn", (0.61, 0.89, 0.78, 0.87)),
    "Nearest neighbours": _AngioniModel("knn", (0.21, 0.35, 0.45, 0.61)),
    "Random forest": _AngioniModel("random-forest", (0.15, 0.43, 0.77, 0.67)),
    "Support vector machine": _AngioniModel("svm", (0.20, 0.25, 0.44, 0.67)),
}


@dataclass(frozen=True)
class Run:
    """A recipe or a baseline, which is also its name, and the run that it starts from."""

    recipe: str
    start: Run | None = None
    task: str = ""  # of a baseline
    corpus: str = ""  # the only one that it is given

    @property
    def name(self) -> str:
        """Its folder, and its key among the results."""
        return "+".join(filter(None, [self.recipe, self.task, self.corpus, "pretrained" * bool(self.start)]))

    @property
    def is_large(self) -> bool:
        """Whether it needs GPUs unless it is scaled down."""
        return self.recipe.startswith(("chou", "gpt2")) and "lstm" not in self.recipe


@dataclass(frozen=True)
class TableRow:
    """A model in one table. With no runs, it is another's system, cited as published."""

    table: str
    model: str
    published: float | None
    paper: Run | None = None
    grouped: Run | None = None


def table_rows() -> Iterator[TableRow]:
    """Yield the rows of every table."""
    yield from _chous_rows()
    yield TableRow("style", "Kim et al.'s piano-roll CNN, the better of two figures", 0.6757)
    yield TableRow("style", "MusicBERT-small", 0.3725)
    yield TableRow("emotion", "Kim et al.'s piano-roll CNN", 0.6000)
    yield TableRow("emotion", "MusicBERT-small", 0.7778)
    yield TableRow("two classes", "Skyline", 0.6676, Run("skyline"), Run("skyline"))
    yield TableRow("two classes", "Simonetta et al.'s piano-roll CNN", 0.8913)
    for model, (recipe, figures) in _ANGIONI.items():
        for task, published in zip(ANGIONI_TASKS, figures, strict=True):
            run = Run(recipe, task=task) if recipe in BASELINES else Run(f"angioni-{task}{recipe}")
            yield TableRow(task, model, published, run, run if run.task else Run(f"{run.recipe}+grouped"))
    for scheme in _SCHEMES:
        cloze = {"cp-score": 0.7873, "remi-score": 0.704}.get(scheme)
        yield TableRow("cloze", f"MidiBERT, {scheme}", cloze, None, Run(f"chou-pretrain+{scheme}"))
    yield TableRow("next token", "GPT-2, on Lakh", None, None, Run("gpt2-pretrain"))
    for corpus in ("nes", "rock", "classical"):
        yield TableRow(
            "next token", f"GPT-2, then {corpus}", None, None, Run("gpt2-genre", Run("gpt2-pretrain"), corpus=corpus)
        )


def _chous_rows() -> Iterator[TableRow]:
    for model, (recipes, scheme, figures) in _CHOU.items():
        for task, published in zip(_CHOU_TASKS, figures, strict=True):
            run = Run(f"chou-{task}+{recipes}", Run(f"chou-pretrain+{scheme}") if scheme else None)
            if task in ("style", "emotion"):
                yield TableRow(task, model, published, run, replace(run, recipe=f"{run.recipe}+grouped"))
            elif task == "melody":  # Their split is by song, but their order of the notes gives the label away.
                leaking = replace(run, recipe=f"{run.recipe}+track-order")
                yield TableRow("parts", model, published, leaking, run)
                if recipes == "cp-performance":
                    yield TableRow("two classes", model, 0.9870, leaking, run)
            elif "score" in recipes:
                yield TableRow(task, model, published, run, run)

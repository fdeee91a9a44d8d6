"""Run the papers' experiments, and put the figures on their page: `python training/reproduce.py --only composer`."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hub_cards.loading import find_model
from hub_cards.markdown import table
from hub_cards.results import RESULTS, Estimate, read_results
from hub_cards.staging import write_file
from training.data.sources import Sources, name_sources, require_source
from training.engine.recipe import read_recipe
from training.papers.experiments import Run, TableRow, table_rows
from training.papers.scores import BASELINES
from training.running import run_recipe
from training.scoring.evaluation import evaluate_model
from training.script_errors import exit_on_error

PAGE = Path(__file__).parents[1] / "docs" / "papers.md"
FIGURES = PAGE.with_suffix(".json")
_SECTION = re.compile(r"(<!-- table of ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SHIPPED_MODELS = {"parts": "melody", "two classes": "melody", "velocity": "dynamics", "cloze": "", "next token": ""}

RunFigures = dict[str, Any]  # `scaled_down`, and the headline figure of each task and protocol


def run_experiment(run: Run, sources: Sources, folder: Path, full: bool, settings: Sequence[str]) -> RunFigures:
    """Train a run and those that it starts from, unless they are finished, and measure it on its test split."""
    small = run.is_large and not full
    model = folder / run.name / "model"
    corpora = {run.corpus: require_source(sources, run.corpus)} if run.corpus else sources
    if run.start and not (folder / run.start.name / "model").exists():
        run_experiment(run.start, sources, folder, full, ())
    if run.recipe not in BASELINES and not model.exists():
        start = str(folder / run.start.name / "model") if run.start else None
        run_recipe(read_recipe(run.recipe + "+small" * small, settings, start), corpora, model.parent)
    results = evaluate_model(
        run.recipe if run.recipe in BASELINES else model, corpora, tasks=[run.task] * bool(run.task)
    )
    figures = {f"{result.task}, {result.protocol}": result.metrics[result.headline] for result in results}
    return {"scaled_down": small or bool(settings), **figures}


def refreshed(text: str, figures: dict[str, RunFigures]) -> str:
    """Return the page with a fresh table between each `<!-- table of NAME -->` and its `<!-- end -->`."""

    def cell(row: TableRow, run: Run | None, protocol: str) -> str:
        if not run or not (measured := figures.get(run.name)):
            return "not run" if run else ""
        task = "tokens" if row.table in ("cloze", "next token") else row.table
        figure = measured.get(f"{task}, {protocol}") or measured[f"{task}, paper"]
        return _figure(figure) + " †" * measured["scaled_down"]

    def section(match: re.Match[str]) -> str:
        lines = [
            [
                row.model,
                f"{row.published:.3f}" if row.published else "",
                cell(row, row.paper, "paper"),
                cell(row, row.grouped, "grouped"),
            ]
            for row in table_rows()
            if row.table == match[2]
        ]
        header = ["Model", "Published", "Our run, their protocol", "Our run, grouped"]
        return f"{match[1]}{table(header, lines + _shipped_row(match[2]))}\n{match[3]}"

    return _SECTION.sub(section, text)


def _shipped_row(task: str) -> list[list[str]]:
    if not (name := _SHIPPED_MODELS.get(task, "classifier")):
        return []
    ours = "family" if task == "genre" else task  # The papers' genres are corpora.
    results = [result for result in read_results(find_model(name) / RESULTS) if result.task == ours]
    cells = {result.protocol: _figure(result.metrics[result.headline]) for result in reversed(results)}
    if name != "classifier":  # Its figure is on their beats and in pitch order.
        cells = {"grouped": cells["paper"], "paper": cells["paper"] * (task == "velocity")} if cells else {}
    return [[f"Our {name} model", "", cells.get("paper", ""), cells.get("grouped", "")]] if cells else []


def _figure(figure: Estimate) -> str:
    return f"{figure['value']:.3f} ({figure['low']:.2f}-{figure['high']:.2f})"


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(error) from None


def main(argv: Sequence[str] | None = None) -> None:
    """Run the script."""
    parser = ArgumentParser(description=f"{__doc__} Run it again to resume.")
    parser.add_argument(
        "--only", type=_pattern, default="", metavar="PATTERN", help="a regular expression for the runs' names"
    )
    parser.add_argument("--list", action="store_true", help="name the runs that are still to do, and start none")
    parser.add_argument("--full", action="store_true", help="do not scale BERT and GPT-2 down; this needs a GPU")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="such as train.epochs=2")
    parser.add_argument("--data", nargs="+", default=["data"], help="corpora, or a folder of them (default: data)")
    parser.add_argument("--output", type=Path, help="for the models (default: runs/papers, or runs/papers-full)")
    parser.add_argument("--figures", type=Path, default=FIGURES, help="where the figures are kept")
    args = parser.parse_args(argv)

    def stored() -> dict[str, RunFigures]:
        return dict(json.loads(args.figures.read_bytes())) if args.figures.exists() else {}

    with exit_on_error(parser):
        for run in dict.fromkeys(run for row in table_rows() for run in (row.paper, row.grouped) if run):
            done = stored().get(run.name)
            if not args.only.search(run.name) or (done and not (args.full and done["scaled_down"])):
                continue
            print(run.name, flush=True)
            if not args.list:
                folder = args.output or Path("runs", "papers" + "-full" * args.full)
                figures = run_experiment(run, name_sources(args.data), folder, args.full, args.set)
                runs = stored() | {run.name: figures}
                lines = (f"{json.dumps(name)}: {json.dumps(runs[name])}" for name in sorted(runs))
                write_file(args.figures, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        if args.figures == FIGURES and not args.list:
            PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8"), stored()), encoding="utf-8")


if __name__ == "__main__":
    main()

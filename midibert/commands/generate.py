"""`midibert generate`."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from hub_cards import load_pipeline
from modeling_midibert.pipelines.generation_options import GenerationOptions
from tokenization.midi.finding import InputFile
from tokenization.midi.reading import read_bytes

from ..files.jobs import FileJob, draw_roll, picture
from ..files.listing import instrument_name, list_notes
from ..files.report import Answer, printable, report

_OPTIONS = tuple(field.name for field in fields(GenerationOptions))
_CONTROLS = ("genre", "bpm", "metre", "novelty", "variations", "seed", "temperature", "top_p", "top_k")


def run(args: Namespace) -> int:
    """Write in each prompt, or compose from nothing, and write the files and pictures if asked."""
    job, controls = FileJob(args), {name: getattr(args, name) for name in (*_OPTIONS, *_CONTROLS)}
    GenerationOptions(**{name: controls[name] for name in _OPTIONS})  # A typing mistake is reported once.
    pipeline = load_pipeline(args.model, args.device, "midi-generation")

    def work(source: InputFile) -> Answer:
        paths = [job.paths(source, f"-{n + 1}" * (args.variations > 1)) for n in range(args.variations)]
        data = read_bytes(source.path) if source.path else None
        written = pipeline(data, **controls)
        if not all(variation["notes"] for variation in written):
            raise ValueError(f"no new notes were written with seed {written[0]['seed']}; ask for more, or another seed")
        answers = []
        for targets, variation in zip(paths, written, strict=True):
            if "output" in targets:
                job.outputs.write(targets["output"], variation["midi"])
            if plot := targets.get("plot"):
                figure = draw_roll({"notes": list_notes(variation["midi"], variation["notes"])}, printable(plot.stem))
                job.outputs.write(plot, picture(figure, plot.suffix[1:]))
            answers.append({"notes": variation["notes"]} | {kind: str(path) for kind, path in targets.items()})
        return {name: written[0][name] for name in ("seed", "start", "end")} | {"variations": answers}

    if args.files:
        return report(job.inputs, work, _describe, args.json)
    nothing = InputFile("", Path("composition.mid"))
    result = work(nothing)
    return report([nothing], lambda _: result, _describe, args.json)


def _describe(result: Answer, name: str) -> str:
    lines = []
    for variation in result["variations"]:
        notes = variation["notes"]
        written = ", ".join(printable(variation[key]) for key in ("output", "plot") if key in variation)
        band = ", ".join(sorted({*map(instrument_name, notes)}))
        times = " to ".join("{:.0f}:{:04.1f}".format(*divmod(round(result[key], 1), 60)) for key in ("start", "end"))
        about = f"{len(notes):,} new notes from {times}, seed {result['seed']}, for {band}"
        lines.append(f"{name}: " * bool(name) + about + (f" -> {written}" if written else " (add -o to save them)"))
    return "\n".join(lines)

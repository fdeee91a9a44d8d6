"""Speed beside the peers, in one run: `python benchmarks/speed.py FOLDER`, on an otherwise idle machine."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import miditok
import numpy as np
import torch
from transformers import BertConfig, BertModel

import midibert
from tokenization import MidiBertTokenizer, MidiError, Notes, read_notes
from tokenization.writing import write_notes

_BERT_WINDOW = 512  # notes, as in the MidiBERT paper
_NEAREST = {
    "cp-score": "CPWord",
    "cp-performance": "CPWord",
    "remi-score": "REMI",
    "remi-performance": "REMI",
    "melody-chord": "Structured",
}
_MODELS = {"melody": "melody", "dynamics": "dynamics", "classify": "classifier", "similar": "similarity"}


def fastest(*jobs: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Time the jobs in turn, so that a slow spell hits them all, and return each one's best time."""
    best = [np.inf] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def run_command(*arguments: str | Path) -> tuple[float, float]:
    """Return the seconds that Python takes with these arguments, and its peak memory in GB, on Linux."""
    # A child's peak starts at its parent's, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", launcher, sys.executable, *arguments])
    return time.perf_counter() - start, int(peak) * 1024 / 1e9


def sample(folder: Path, count: int) -> list[Path]:
    """Draw files that both tokenizers can read."""
    paths = sorted(folder.rglob("*.mid"))
    random.Random(0).shuffle(paths)
    remi, drawn = miditok.REMI(), []
    for path in paths:
        try:
            read_notes(path)
            remi(path)
        except (MidiError, RuntimeError):
            continue
        drawn.append(path)
        if len(drawn) == count:
            break
    return drawn


def compare(name: str, paths: Sequence[Path]) -> None:
    """Print notes per second from file to answer. BERT-base is given its tokens for free."""
    tokenizer, remi = MidiBertTokenizer(), miditok.REMI()
    bert, window = BertModel(BertConfig()).eval(), torch.randint(1000, (1, _BERT_WINDOW))
    notes = sum(len(read_notes(path)) for path in paths)

    each = partial(partial, _each, paths=paths)
    ours, theirs = fastest(each(tokenizer), each(remi), rounds=5)
    _row(f"Tokenize, {name}", notes / ours, "MidiTok REMI", notes / theirs)
    with torch.inference_mode():
        jobs = [each(midibert.load(model, "cpu")) for model in _MODELS.values()]
        *pipelines, theirs = fastest(*jobs, lambda: bert(window), rounds=2)
    for command, seconds in zip(_MODELS, pipelines, strict=True):
        _row(f"Pipeline of `{command}`, {name}", notes / seconds, "BERT-base", _BERT_WINDOW / theirs)
    with tempfile.TemporaryDirectory() as output:
        for command, options in {"melody": ["-o", output], "dynamics": ["-o", output], "classify": []}.items():
            links = [Path(output) / f"{index}.{command}" for index in range(len(paths))]
            for link, path in zip(links, paths, strict=True):
                link.symlink_to(path.resolve())
            seconds, _ = run_command("-m", "midibert", command, "--device", "cpu", "--json", *options, *links)
            _row(f"`{command} --json` with start-up, {name}", notes / seconds, "BERT-base", _BERT_WINDOW / theirs)


def compare_schemes(name: str, paths: Sequence[Path]) -> None:
    """Print notes per second for the papers' tokens, each beside MidiTok's nearest scheme."""
    notes = sum(len(read_notes(path)) for path in paths)
    for scheme, peer in _NEAREST.items():
        played = scheme.endswith("performance")
        settings = miditok.TokenizerConfig(use_tempos=played, use_velocities=not scheme.endswith("score"))
        tokenizers = MidiBertTokenizer(scheme=scheme), getattr(miditok, peer)(settings)
        ours, theirs = fastest(*(partial(_each, tokenizer, paths) for tokenizer in tokenizers))
        _row(f"Tokenize as `{scheme}`, {name}", notes / ours, f"MidiTok {peer}", notes / theirs)


def _each(job: Callable[[Path], Any], paths: Sequence[Path]) -> None:
    for path in paths:
        job(path)


def _row(job: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {job} | {ours:,.0f} | {peer} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)


def scale(path: Path) -> None:
    """Print time and memory for one piece, repeated up to several lengths."""
    piece, melody = read_notes(path), midibert.load("melody", "cpu")
    classifier = midibert.load("classifier", "cpu")
    print(
        "\n| Notes in one file | Melody pipeline, s | `melody -o`, s | Its peak memory, GB | Classifier pipeline, s |"
    )
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for size in (200, 10_000, 100_000):
            laps, rows = np.divmod(np.arange(size), len(piece))
            own, offset = piece[np.argsort(piece.onset)[rows]], laps * (piece.end.max() + 1)
            long = Notes.in_free_time(own.onset + offset, own.end + offset, own.pitch, own.velocity, own.instrument)
            file = Path(folder) / f"{size}.mid"
            file.write_bytes(write_notes(long))
            seconds, classified = fastest(partial(melody, file), partial(classifier, file), rounds=2)
            whole, peak = run_command(
                "-m", "midibert", "melody", "--device", "cpu", file, "-o", file.with_suffix(".out")
            )
            print(f"| {size:,} | {seconds:.2f} | {whole:.1f} | {peak:.2f} | {classified:.2f} |", flush=True)
    bare, _ = run_command("-c", "import torch; from transformers import PreTrainedModel")
    helped, _ = run_command("-m", "midibert", "--help")
    print(f"\n`midibert --help`: {helped:.2f} s. Importing torch and `PreTrainedModel`: {bare:.1f} s.")


def main() -> None:
    """Print Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="MIDI files to draw from")
    parser.add_argument("--files", type=int, default=40, help="how many to draw from each folder")
    parser.add_argument("--schemes", action="store_true", help="time only the papers' tokenizers")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{torch.get_num_threads()} threads on {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}\n")
    print("| Job | Notes/s | Peer | Its notes/s | Ratio |\n|---|---|---|---|---|")
    samples = {folder.name: sample(folder, args.files) for folder in args.folders}
    for name, paths in samples.items():
        (compare_schemes if args.schemes else compare)(name, paths)
    if not args.schemes:
        scale(next(iter(samples.values()))[0])


if __name__ == "__main__":
    main()

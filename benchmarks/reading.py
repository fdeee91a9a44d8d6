"""The jobs that read music, through every interface, beside BERT-base."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from gradio_client import Client, handle_file
from inputs import Input
from timing import (
    bert_rate,
    each,
    fastest,
    header,
    import_seconds,
    matrix_rate,
    operations,
    row,
    run_python,
    start_seconds,
)

import midibert

JOBS = {
    "melody": "melody",
    "analyze": "encoder",
    "dynamics": "dynamics",
    "classify": "classifier",
    "similar": "similarity",
}
_COUNTED = 5  # files of a folder, whose operations stand for all


def time_reading(inputs: Sequence[Input], jobs: Sequence[str], space: str | None) -> None:
    """Print how many times as fast as BERT-base each job is, from file to answer."""
    interfaces = ["Bare model", "Pipeline", "Command, after its start", "Space"]
    header("Job", "Input", *interfaces, "Share of matrix rate", "Command against `import torch`", "Its peak, GB")
    client = space and Client(space, verbose=False, download_files=False)
    for sample in inputs:
        peer = sample.notes / bert_rate()
        for job in jobs:
            pipeline = midibert.load(JOBS[job], "cpu")
            ways = [partial(each, partial(_bare, pipeline), sample.files), partial(pipeline, sample.files)]
            if client and job != "similar":
                ways.append(partial(each, partial(_ask, client, job), sample.files))
            bare, piped, *served = fastest(*ways, rounds=3 if sample.notes < 20_000 else 1)
            whole, peak = _command(job, sample)

            counted = sample.files[:_COUNTED]
            work = operations(partial(each, pipeline, counted)) / sum(len(midibert.read_notes(f)) for f in counted)
            after = f"{peer / (whole - start_seconds()):.0f}" if sample.notes >= 20_000 else ""
            ratios = [f"{peer / bare:.0f}", f"{peer / piped:.0f}", after, f"{peer / served[0]:.0f}" if served else ""]
            share = work * sample.notes / piped / matrix_rate()
            row([job, sample.name, *ratios, f"{share:.0%}", f"{whole / import_seconds():.2f}", f"{peak:.2f}"])


def time_beside_busy_core(song: Input) -> None:
    """Print how much longer some jobs take while another program holds a core."""
    header(f"On {song.name}", "Beside a busy core, against idle")
    for job, name in (JOBS | {"generate": "generator"}).items():
        options = {"seconds": 10, "seed": 0} if job == "generate" else {}
        work = partial(midibert.load(name, "cpu"), song.path, **options)
        [idle] = fastest(work)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            busy = sum(fastest(work, work, work, rounds=1)) / 3  # The best round would be one that was not disturbed.
            other.kill()
        row([job, f"{busy / idle:.2f}"])


@torch.inference_mode()
def _bare(pipeline: Any, path: Path) -> None:
    pipeline.model(**pipeline.tokenizer(path, return_tensors="pt"))


def _ask(client: Client, job: str, path: Path) -> None:
    client.predict(handle_file(path), api_name=f"/{job}")


def _command(job: str, sample: Input) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["HF_HOME"] = home  # an empty cache
        files = [sample.files[0], "--in", sample.path] if job == "similar" else [sample.path]
        return run_python("-m", "midibert", job, "--device=cpu", "--json", *files)

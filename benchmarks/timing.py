"""Timers, baselines and Markdown tables."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count
from transformers import BertConfig, BertModel

WINDOW = 512  # notes, as in the MidiBERT paper
_SIDE = 2048
# torch's counter does not know its attention kernel for the CPU.
_FORWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
_BACKWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward
_ATTENTION: dict[Any, Any] = {
    _FORWARD: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
    _BACKWARD: lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4]),
}


def fastest(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Time the jobs in turn, so that a slow spell hits them all, and return each one's best time."""
    gc.freeze()  # A peer that makes many objects must not pay for collections that walk over our libraries.
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def each(job: Callable[[Path], object], paths: Sequence[Path]) -> None:
    """Do a job on one file after another."""
    for path in paths:
        job(path)


def run_python(*arguments: str | Path) -> tuple[float, float]:
    """Return the seconds that Python takes with these arguments, and its peak memory in GB, on Linux."""
    # A child's peak starts at its parent's, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", launcher, sys.executable, *arguments])
    return time.perf_counter() - start, int(peak) * 1024 / 1e9


@cache
def import_seconds() -> float:
    """Return how long Python takes to import torch."""
    return min(run_python("-c", "import torch")[0] for _ in range(3))


@cache
def start_seconds() -> float:
    """Return how long a command takes with next to no work: its imports, and loading a model."""
    clip = Path(__file__).parents[1] / "examples" / "greensleeves.mid"
    return min(run_python("-m", "midibert", "melody", clip)[0] for _ in range(2))


@torch.inference_mode()
def bert_rate() -> float:
    """Return the notes that BERT-base reads in a second, in fp32, given its tokens for free."""
    window = torch.randint(1000, (1, WINDOW))
    return WINDOW / fastest(lambda: _bert()(window), rounds=2)[0]


@cache
def _bert() -> BertModel:
    return BertModel(BertConfig()).eval()


@cache
def matrix_rate() -> float:
    """Return the operations a second of one large matrix product in fp32."""
    matrix = torch.rand(_SIDE, _SIDE)
    return 2 * _SIDE**3 / fastest(lambda: matrix @ matrix)[0]


def operations(job: Callable[[], object]) -> int:
    """Count a job's multiplications and additions, attention included."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The counter sees only its own thread.
    with FlopCounterMode(display=False, custom_mapping=_ATTENTION) as counter:
        job()
    torch.set_num_threads(threads)
    return counter.get_total_flops()


def header(*names: str) -> None:
    """Begin a Markdown table."""
    print()
    row(names)
    print("|---" * len(names) + "|")


def row(cells: Iterable[object]) -> None:
    """Add a row to it."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)

"""Generation beside transformers' GPT-2 at Angioni et al.'s size, with its cache on."""

import tempfile
from collections.abc import Sequence
from functools import partial

import torch
from inputs import Input
from timing import fastest, header, row, run_python, start_seconds
from transformers import GPT2Config, GPT2LMHeadModel

import midibert

_TOKENS_PER_NOTE, _GPT2_NOTES = 4, 64


def time_writing(prompts: Sequence[Input]) -> None:
    """Print a table of continuations, from file to file, and one of short and long compositions."""
    generator = midibert.load("generator", "cpu")
    gpt2 = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_embd=512, n_layer=8, n_head=8)).eval()
    tokens = _TOKENS_PER_NOTE * _GPT2_NOTES
    peer = partial(
        gpt2.generate, torch.zeros(1, 4).long(), min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True
    )

    header("30 seconds after", "New notes", "Notes/s", "Times GPT-2", "Times real time", "Cost of 4 variations")
    for prompt in prompts:
        write = partial(generator, prompt.path, seconds=30, seed=0)
        notes = len(write()[0]["notes"])
        one, four, theirs = fastest(write, partial(write, variations=4), peer, rounds=2)
        ratio = notes / one * theirs / _GPT2_NOTES
        row([prompt.name, notes, f"{notes / one:.0f}", f"{ratio:.1f}", f"{30 / one:.0f}", f"{four / one:.2f}"])

    header("Composing", "Notes", "Notes/s", "Times GPT-2", "Pipeline, s", "Command, after its start, s", "Its peak, GB")
    for seconds in (60, 600):
        written: list[int] = []
        compose = partial(generator, seconds=seconds, genre="pop-piano", seed=0)
        elapsed, theirs = fastest(lambda: written.append(len(compose()[0]["notes"])), peer, rounds=1)  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            options = ["--genre=pop-piano", "--seed=0", f"--seconds={seconds}", "--device=cpu", "-o", folder]
            whole, peak = run_python("-m", "midibert", "generate", *options)
        rate = written[0] / elapsed
        times = [f"{elapsed:.1f}", f"{whole - start_seconds():.1f}", f"{peak:.2f}"]
        row([f"{seconds} s", f"{written[0]:,}", f"{rate:.0f}", f"{rate * theirs / _GPT2_NOTES:.1f}", *times])

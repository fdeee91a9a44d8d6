"""Writing speed beside GPT-2, in one run: `python benchmarks/generation_speed.py PROMPT...`, on an idle machine."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from speed import fastest, run_command
from transformers import GPT2Config, GPT2LMHeadModel

import midibert

_TOKENS_PER_NOTE, _GPT2_NOTES = 4, 64


def main() -> None:
    """Print Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="+", type=Path, metavar="PROMPT", help="MIDI files to continue")
    prompts = parser.parse_args().prompts
    generator = midibert.load("generator", "cpu")
    gpt2 = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_embd=512, n_layer=8, n_head=8)).eval()  # as Angioni et al.'s
    tokens = _TOKENS_PER_NOTE * _GPT2_NOTES
    peer = partial(
        gpt2.generate, torch.zeros(1, 4).long(), min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True
    )

    print("| 30 seconds after | New notes | Notes/s | GPT-2's | Ratio | Times real time | Cost of 4 variations |")
    print("|---|---|---|---|---|---|---|")
    for prompt in prompts:
        write = partial(generator, prompt, seconds=30, seed=0)
        notes = len(write()[0]["notes"])
        one, four, theirs = fastest(write, partial(write, variations=4), peer, rounds=2)
        ours, theirs = notes / one, _GPT2_NOTES / theirs
        cells = f"{notes} | {ours:.0f} | {theirs:.1f} | {ours / theirs:.1f} | {30 / one:.0f} | {four / one:.2f}"
        print(f"| {prompt.name} | {cells} |", flush=True)

    print(
        "\n| Composed | Notes | Pipeline, s | Notes/s | Command, s | Its peak memory, GB |\n|---|---|---|---|---|---|"
    )
    for seconds in (60, 600):
        start = time.perf_counter()
        notes = len(generator(seconds=seconds, genre="pop-piano", seed=0)[0]["notes"])
        taken = time.perf_counter() - start
        with tempfile.TemporaryDirectory() as folder:
            options = ["--genre=pop-piano", "--seed=0", f"--seconds={seconds}", "--device=cpu", "-o", folder]
            whole, peak = run_command("-m", "midibert", "generate", *options)
        print(f"| {seconds} s | {notes:,} | {taken:.2f} | {notes / taken:.0f} | {whole:.1f} | {peak:.2f} |")


if __name__ == "__main__":
    main()

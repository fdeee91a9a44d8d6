"""How much of the machine pre-training uses: `python benchmarks/training_speed.py --data data`, when it is idle."""

import argparse
from dataclasses import replace
from typing import Any

import torch
from accelerate import Accelerator
from speed import fastest
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count
from transformers import BertConfig, BertForMaskedLM

from training.batches import Steps
from training.loop import train
from training.masked_notes import MaskedNotesTask
from training.recipe import read_recipe
from training.running import start_model
from training.sources import name_sources

_SIDE = 2048
# torch's counter does not know its attention kernel for the CPU.
_ATTENTION: dict[Any, Any] = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda *shapes, **_: sdpa_backward_flop_count(
        *shapes[:4]
    ),
}


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["data"])
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    recipe, accelerator = read_recipe("pretrain", ["data.validation_pieces=0"]), Accelerator(cpu=True)
    task, schedule = MaskedNotesTask(name_sources(args.data), **recipe.data), replace(recipe.train, steps=args.steps)
    model = start_model(task.model_class, (), recipe)

    batches = [batch for step in range(3) for _, batch in Steps(task, schedule, accelerator)[step]]
    with FlopCounterMode(display=False, custom_mapping=_ATTENTION) as counter:
        for batch in batches:
            model(**batch).loss.backward()
    operations, notes = counter.get_total_flops() / 3, sum(int(batch["attention_mask"].sum()) for batch in batches) / 3
    [record] = train(model, task, schedule, None, accelerator)

    matrix, bert, window = (
        torch.rand(_SIDE, _SIDE),
        BertForMaskedLM(BertConfig(vocab_size=1000)),
        torch.randint(1000, (1, 512)),
    )
    product, peer = fastest(lambda: matrix @ matrix, lambda: bert(window, labels=window).loss.backward())
    peak, rate, speed = 2 * _SIDE**3 / product, operations / record["step_seconds"], notes / record["step_seconds"]
    print("| Threads | Notes/s | Against BERT-base | GFLOP/s | Matrix multiply | Share | Waiting for data |")
    print("|---" * 7 + "|")
    print(
        f"| {torch.get_num_threads()} | {speed:,.0f} | {speed * peer / 512:.0f} | {rate / 1e9:.0f} | {peak / 1e9:.0f} "
        f"| {rate / peak:.0%} | {record['data_wait']:.1%} |"
    )


if __name__ == "__main__":
    main()

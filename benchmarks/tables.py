"""The tables of `speed.py`, in order."""

import os
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import torch
from demo import serving
from inputs import sample_folder, single_files
from pretraining import time_training
from reading import JOBS, time_beside_busy_core, time_reading
from searching import time_dataset, time_search
from serving import time_serving
from timing import bert_rate, import_seconds, matrix_rate
from tokenizing import time_tokenizing
from writing import time_writing


def print_tables(args: Namespace, scratch: Path, stack: ExitStack) -> None:
    """Sample the inputs, and print the tables that were asked for."""
    folders = [sample_folder(folder, count, args.seed, scratch) for folder in args.folders for count in args.files]
    files, only = single_files(folders[0], scratch), set(args.only)
    print(
        f"{torch.get_num_threads()} threads on {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}. "
        f"Matrix rate {matrix_rate() / 1e9:.0f} GFLOP/s, BERT-base {bert_rate():.0f} notes/s, "
        f"`import torch` {import_seconds():.1f} s."
    )
    read = [*files * ("files" in only), *folders * ("folders" in only)]
    space = stack.enter_context(serving(scratch)) if "space" in only or (read and not args.no_space) else ""
    if "tokens" in only:
        time_tokenizing([*files, *folders])
    if read:
        time_reading(read, args.jobs or list(JOBS), None if args.no_space else space)
    if "busy" in only:
        time_beside_busy_core(files[1])
    if "search" in only:
        time_search(folders)
    if "dataset" in only:
        time_dataset(folders)
    if "generate" in only:
        time_writing(files)
    if "space" in only:
        time_serving(files[1], space)
    if "training" in only:
        time_training(folders[0])

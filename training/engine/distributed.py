"""Let processes prepare data in turn, however long that takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import cast

import torch.distributed as dist
from accelerate import Accelerator

_TIMEOUT = timedelta(days=7)
_TURNS = 3


@contextmanager
def main_processes_first(accelerator: Accelerator) -> Iterator[None]:
    """Run the block in the main process, then in each other machine's first process, then in the rest.

    The early ones fill the caches. `Accelerator.main_process_first` waits in the default process group, which NCCL
    aborts after ten minutes. This waits in a group with a long timeout, and leaves the default to guard training.
    """
    if accelerator.num_processes == 1:
        yield
        return
    turn = 0 if accelerator.is_main_process else 1 if accelerator.is_local_main_process else 2
    group = cast(dist.ProcessGroup, dist.new_group(timeout=_TIMEOUT))
    # Every process joins the first barrier at once, because NCCL connects a group under the default timeout.
    for _ in range(1 + turn):
        dist.barrier(group)
    yield
    for _ in range(_TURNS - turn):
        dist.barrier(group)
    dist.destroy_process_group(group)

"""The processes that torchrun starts. Without it there is one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from ..common.errors import UserError
from ..common.machine import local_cores
from ..kernels import pick_device


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    cores: int = 1  # for each
    threads: int | None = None  # in place of PyTorch's own choice

    @property
    def leads(self) -> bool:
        """The first process alone validates, writes files and reads the clock."""
        return self.rank == 0

    def agreed[Value](self, value: Value) -> Value:
        """The leader's value, in every process."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def by_leader[Value](self, work: Callable[[], Value]) -> Value:
        """Only the leader does the work. Every process gets its result, or the user's mistake that stopped it."""
        result: Any = None
        try:
            result = work() if self.leads else None
        except UserError as error:
            result = error
        if isinstance(result := self.agreed(result), UserError):
            raise result
        return result


@contextmanager
def joined(device_name: str) -> Iterator[Processes]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(cores=local_cores())
        return
    on_gpus = pick_device(device_name).type == "cuda"
    if on_gpus:
        if (wanted := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > (gpus := torch.cuda.device_count()):
            raise UserError(f"Each process needs its own GPU. Pass --nproc-per-node={gpus}, not {wanted}.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # The others wait while the leader validates.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=timedelta(hours=2))
    try:
        cores = max(1, local_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        yield Processes(distributed.get_rank(), distributed.get_world_size(), cores)
    finally:
        distributed.destroy_process_group()

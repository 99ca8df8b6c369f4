"""Augmented batches. Each depends on the seed and its step alone, so a resumed run sees what it would have seen."""

import math
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import DataLoader, Dataset

from ..common.log import log
from ..dataset.augment import augmented, eased
from ..dataset.transforms import View, scale_for, scaled, whole_view
from ..tasks import stack_targets
from .plan import Plan
from .processes import Processes

DECODED_BYTES = 2**30  # of images kept in memory, by all loaders together
MAX_LOADERS = 12
SHARED_MEMORY = Path("/dev/shm")
BATCHES_A_LOADER = 4  # two that wait, one being made and one being read
LOADER_SECONDS = 300  # a loader that cannot send its batch says nothing
# Python's default would run the user's script again in each loader, and copy the dataset to it.
START_METHOD = "fork" if sys.platform == "linux" else None


class Batches(Dataset):
    def __init__(self, plan: Plan, processes: Processes) -> None:
        self.task, self.architecture, self.samples, self.processes = plan.task, plan.architecture, plan.train, processes
        self.settings, self.seed, self.size = plan.settings.train, plan.settings.seed, plan.architecture.size
        self._decoded: dict[int, View] = {}
        self._room, self._chances = DECODED_BYTES, np.array([*range(len(plan.train)), *plan.repeated])
        self._epoch, self._order = -1, np.arange(0)

    def _view(self, index: int) -> View:
        if index in self._decoded:
            return self._decoded[index]
        view = whole_view(self.samples[index], largest := self.size * self.settings.zoom)
        if scale_for(view.pixels, largest) < 0.5:
            view = scaled(view, largest)
        if self._room > 0:
            self._decoded[index] = view
            self._room -= view.pixels.nbytes
        return view

    def _example(self, number: int) -> tuple[np.ndarray, Any]:
        epoch, place = divmod(number, len(self.samples))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, default_rng([self.seed, 0, epoch]).permutation(self._chances)
        rng = default_rng([self.seed, 1, number])
        view = augmented(
            self._view(self._order[place]),
            lambda: self._view(int(rng.integers(len(self.samples)))),
            self.size,
            eased(self.settings, epoch),
            rng,
        )
        return view.pixels, self.task.targets(view.instances, self.architecture, self.size, self.size)

    def __getitem__(self, step: int) -> tuple[Tensor, Any]:
        first = (step * self.processes.count + self.processes.rank) * self.settings.batch
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # its threads would fight PyTorch's for the cores
        try:
            pixels, targets = zip(*map(self._example, range(first, first + self.settings.batch)))
        finally:
            cv2.setNumThreads(threads)
        return torch.from_numpy(np.stack(pixels)), stack_targets(targets)

    def loaders(self, device: torch.device) -> int:
        """An accelerator is fed by processes, as many as shared memory has room for. A CPU has no core to spare."""
        wanted = 0 if device.type == "cpu" else min(MAX_LOADERS, self.processes.cores - 1)
        if not wanted or not SHARED_MEMORY.exists():
            return wanted
        each = BATCHES_A_LOADER * self.processes.count * sum(x.nbytes for x in tree_leaves(self[0]))
        if (room := shutil.disk_usage(SHARED_MEMORY).free // each) < wanted:
            log.warning(
                f"{SHARED_MEMORY} has room for {room} of {wanted} loader processes, so training may wait for images. "
                f"In Docker, pass --shm-size={math.ceil(wanted * each / 1e9)}g."
            )
        return min(wanted, room)

    def stream(self, step: int, device: torch.device) -> Iterator[tuple[Tensor, Any]]:
        """Batches on the device, from this step on."""
        loaders, pinned = self.loaders(device), device.type == "cuda"
        self._room //= max(loaders, 1)
        while True:
            options: Any = {"num_workers": loaders, "timeout": loaders and LOADER_SECONDS, "pin_memory": pinned}
            options["multiprocessing_context"] = START_METHOD if loaders else None
            try:
                for batch in DataLoader(
                    self, None, sampler=range(step, sys.maxsize), generator=torch.Generator(), **options
                ):
                    pixels, targets = tree_map(lambda x: x.to(device, non_blocking=pinned), batch)
                    yield pixels.permute(0, 3, 1, 2), targets
                    step += 1
            except (OSError, RuntimeError) as error:
                if not loaders:
                    raise
                log.warning(f"The loader processes failed, so this one loads the images: {str(error).splitlines()[0]}")
                loaders = 0

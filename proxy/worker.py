"""A long-lived process that runs trials. It opens each cache once and never sees an image."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext

import torch

from ..cache.header import Header, read_cache_header
from ..cache.store import Features, Rows, write_cache
from ..kernels import autocast, pick_dtype, using_device
from ..settings.run import Run
from ..settings.schema import Settings
from .jobs import Job, Outcome
from .trial import Trial, run_trial

POLL_SECONDS = 2e-4


def interleave(trials: Sequence[Generator[bool, None, Outcome]], device: torch.device) -> list[Outcome]:
    """Step the first trial that would not wait for its GPU stream.

    The trials' small kernels then overlap, and the host sets up later trials while the GPU trains earlier ones.
    """
    streams = [torch.cuda.Stream() if device.type == "cuda" else None for _ in trials]
    reads, outcomes = dict.fromkeys(range(len(trials)), False), dict[int, Outcome]()

    def is_ready(index: int) -> bool:
        return not (reads[index] and (stream := streams[index]) and not stream.query())

    while reads:
        if (index := next(filter(is_ready, reads), None)) is None:
            time.sleep(POLL_SECONDS)
            continue
        with torch.cuda.stream(streams[index]) if streams[index] else nullcontext():
            try:
                reads[index] = next(trials[index])
            except StopIteration as end:
                outcomes[index] = end.value
                del reads[index]
    return [outcomes[index] for index in range(len(trials))]


@torch.no_grad()
def _levels(pyramid: torch.nn.Module, features: Features, batch: int) -> Iterator[Rows]:
    order = torch.arange(features.header.images).split(batch)
    for rows, (taps, _) in zip(order, features.batches(order)):
        with autocast(features.device, features.dtype):
            levels = pyramid(taps)
        yield levels, [features.truth[row] for row in rows.tolist()]


class Worker:
    def __init__(self, run: Run, settings: Settings, threads: int) -> None:
        self.run, self.settings, self.threads = run, settings, threads
        self._features: Features | None = None

    def _open(self, name: str, device: torch.device) -> Features:
        path = self.run.folder / name
        if self._features is None or self._features.header != read_cache_header(path):
            self._features = None  # free the device's memory first
            self._features = Features(path, device, pick_dtype(self.settings.precision, device))
        return self._features

    def score(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run trials on one cache together."""
        with using_device(self.settings, self.threads) as device:
            features = self._open(jobs[0].cache, device)
            outcomes = interleave([run_trial(job, features, self.settings) for job in jobs], device)
        if len(jobs) == 1:
            return outcomes
        # Only a candidate that runs out of memory alone is to blame for it.
        return [self.score([job])[0] if o.status == "out_of_memory" else o for job, o in zip(jobs, outcomes)]

    def cache_pyramid(self, job: Job, header: Header, threads: int) -> None:
        """Train a pyramid and cache its levels. No trial can run meanwhile, so it may take all `threads`."""
        with using_device(self.settings, threads) as device:
            features, proxy = self._open(job.cache, device), self.settings.proxy
            trial = Trial(job, features, self.settings, proxy.head_width)  # with its projection to the heads' width
            for _ in trial.steps():
                pass
            write_cache(
                self.run.pyramid,
                header,
                _levels(trial.learner.ema.model.get_submodule("pyramid"), features, proxy.batch),
            )

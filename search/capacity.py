"""How many workers a machine or a cluster holds."""

from dataclasses import dataclass

WORKER_BYTES = 2**30  # PyTorch, the kernels and a small trial; the features are shared


@dataclass(frozen=True)
class Capacity:
    workers: int
    threads: int  # for each worker
    slots: int  # trials that each worker keeps in flight
    gpu: bool

    def __str__(self) -> str:
        each = f"{self.slots} trial(s) in flight on its GPU" if self.gpu else f"{self.threads} thread(s)"
        return f"{self.workers} worker(s), each with {each}"


def fit_workers(wanted: int | None, cores: int, gpus: int, memory: float, gpu_trials: int) -> Capacity:
    """`wanted` counts trials at once. A GPU has one worker, and so one copy of the features."""
    room = min(gpus or cores, cores, int(memory // WORKER_BYTES))
    workers = max(1, min(wanted or room, room))
    if not gpus:
        return Capacity(workers, max(1, cores // workers), 1, gpu=False)
    return Capacity(workers, 1, min(gpu_trials, wanted // workers) if wanted else gpu_trials, gpu=True)

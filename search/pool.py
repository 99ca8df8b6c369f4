"""Runs trials on workers: in this process when there is one, otherwise on long-lived Ray actors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..proxy.jobs import Job, Outcome
from ..settings.console import say
from ..settings.errors import UserError
from ..settings.machine import local_cores, local_memory
from ..settings.run import Run
from ..settings.schema import Settings
from ..space import Genotype
from .capacity import Capacity, fit_workers
from .cluster import ray_session

RETRIES = 3  # of a call whose worker died
Done = Callable[[Outcome], None]


class InProcess:
    """A worker behind the interface of `Actors`."""

    def __init__(self, run: Run, settings: Settings, capacity: Capacity) -> None:
        from ..proxy.worker import Worker

        self.worker = Worker(run, settings, capacity.threads)

    def start(self, worker: int, method: str, *args: Any) -> None:
        self.result = getattr(self.worker, method)(*args)

    def finish(self) -> tuple[int, Any]:
        return 0, self.result


class Actors:
    def __init__(self, run: Run, settings: Settings, capacity: Capacity) -> None:
        import ray

        class Actor:
            def __init__(self) -> None:
                self.worker: InProcess | None = None

            def call(self, method: str, *args: Any) -> Any:
                self.worker = self.worker or InProcess(run, settings, capacity)
                return getattr(self.worker.worker, method)(*args)

        resources = {"num_cpus": capacity.threads, "num_gpus": int(capacity.gpu)}
        actor: Any = ray.remote(max_restarts=-1, max_task_retries=RETRIES, **resources)(Actor)  # type: ignore[call-overload]
        self.actors = [actor.remote() for _ in range(capacity.workers)]
        self.calls: dict[Any, int] = {}

    def start(self, worker: int, method: str, *args: Any) -> None:
        self.calls[self.actors[worker].call.remote(method, *args)] = worker

    def finish(self) -> tuple[int, Any]:
        """Wait for any call: its worker and its result."""
        import ray

        (call,), _ = ray.wait(list(self.calls))
        try:
            return self.calls.pop(call), ray.get(call)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from (None if isinstance(error.cause, (UserError, OSError)) else error)
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            raise UserError(
                f"A worker died {RETRIES + 1} times on one trial, most likely for lack of memory. "
                "Finished trials are kept: run the command again with fewer --workers."
            ) from None


class Pool:
    """Hands jobs to free workers, and calls each job's `done` as its outcome arrives."""

    def __init__(self, workers: InProcess | Actors, capacity: Capacity, spare_threads: int) -> None:
        self.workers, self.capacity, self.spare_threads = workers, capacity, spare_threads
        self._queued: list[tuple[Job, Done]] = []
        self._running: dict[int, tuple[Done, ...]] = {}

    def submit(self, job: Job, done: Done) -> None:
        """Returns once a worker has room for another job."""
        self._queued.append((job, done))
        if len(self._queued) == self.capacity.slots:
            self._start_queued()
        if len(self._running) == self.capacity.workers:
            self.wait()

    def _start_queued(self) -> None:
        worker = min(set(range(self.capacity.workers)) - self._running.keys())
        jobs, self._running[worker] = zip(*self._queued)
        self._queued = []
        self.workers.start(worker, "score", jobs)

    def wait(self) -> None:
        """Until some job has finished."""
        if self._queued:
            self._start_queued()
        worker, outcomes = self.workers.finish()
        for done, outcome in zip(self._running.pop(worker), outcomes):
            done(outcome)

    def drain(self) -> None:
        while self._queued or self._running:
            self.wait()

    def cache_pyramid(self, genotype: Genotype) -> None:
        self.drain()
        self.workers.start(0, "cache_pyramid", genotype, self.spare_threads)
        self.workers.finish()


def local_capacity(settings: Settings, wanted: int | None) -> Capacity:
    import torch

    from ..kernels import pick_device

    device = pick_device(settings.device)
    if device.type not in ("cpu", "cuda"):
        wanted = 1
    gpus = 0 if device.type != "cuda" else torch.cuda.device_count() if device.index is None else 1
    return fit_workers(wanted, local_cores(), gpus, local_memory(), settings.search.gpu_trials)


def _cluster_capacity(settings: Settings, wanted: int | None) -> Capacity:
    import ray

    free = ray.available_resources()  # an actor that asks for more would wait for ever
    cores, gpus = int(free.get("CPU", 0)), 0 if settings.device == "cpu" else int(free.get("GPU", 0))
    if not cores:
        raise UserError("The Ray cluster has no free CPU. Add a node, or wait for its other jobs.")
    return replace(fit_workers(wanted, cores, gpus, free.get("memory", 0), settings.search.gpu_trials), threads=1)


@contextmanager
def open_pool(
    run: Run, settings: Settings, wanted: int | None, address: str | None = None, jobs: int | None = None
) -> Iterator[Pool]:
    """As many of the `wanted` workers as fit, and no more than there are `jobs`, where their number is known."""
    useful = min(filter(None, (wanted, jobs)), default=None)

    def announce(capacity: Capacity) -> None:
        fewer = wanted and useful and useful > capacity.workers * capacity.slots
        say(f"{wanted} workers do not fit here; running {capacity}." if fewer else f"Running {capacity}.")

    if address:
        with ray_session(address):
            announce(capacity := _cluster_capacity(settings, useful))
            settings = replace(settings, device="cuda" if capacity.gpu else "cpu")
            yield Pool(Actors(run, settings, capacity), capacity, capacity.threads)
        return
    announce(capacity := local_capacity(settings, useful))
    threads = capacity.workers * capacity.threads
    if capacity.workers == 1:
        yield Pool(InProcess(run, settings, capacity), capacity, threads)
        return
    with ray_session(cpus=threads):
        yield Pool(Actors(run, settings, capacity), capacity, threads)

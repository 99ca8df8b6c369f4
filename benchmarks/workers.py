"""How busy the real driver keeps many Ray workers, whose trials only sleep."""

import argparse
import random
import time
from tempfile import TemporaryDirectory
from typing import Any

from harness import hardware

from nasfcos.costs.profiler import Profiler
from nasfcos.proxy.jobs import Job, Outcome
from nasfcos.search.bench import Bench
from nasfcos.search.journal import Journal
from nasfcos.search.quota import Allowance
from nasfcos.search.stages import PyramidStage
from nasfcos.settings.layers import build_settings, preset_layer
from nasfcos.settings.run import Run
from nasfcos.space import Architecture
from nasfcos.workers.capacity import Capacity
from nasfcos.workers.cluster import ray_session
from nasfcos.workers.pool import Pool

SMALL = {"backbone.name": "resnet18", "train.size": 128, "search.runtime": "torch", "device": "cpu"}
SMALL |= {"train.fpn_width": 32, "train.head_width": 32, "search.max_slowdown": None}


def sleeper(mean_seconds: float) -> type:
    class Sleeper:
        """Whole trials differ threefold in time, as real ones do, and are raced on a random reward."""

        def __init__(self, *_: Any) -> None: ...

        def call(self, name: str, header: None, method: str | None, jobs: tuple[Job, ...] = ()) -> tuple[Any, bool]:
            return [self.trial(job) for job in jobs], False

        def trial(self, job: Job) -> Outcome:
            reward, whole, rungs = random.gauss(0, 1), mean_seconds * random.uniform(0.5, 1.5), []
            for step, bar in [*job.rungs, (job.steps, None)]:
                rungs.append((step, reward := reward + random.gauss(0, 0.3)))
                if bar is not None and reward < bar:
                    break
            time.sleep(seconds := whole * step / job.steps)
            return Outcome("ok" if step == job.steps else "stopped", step, seconds, reward, {}, None, tuple(rungs))

    return Sleeper


def busy_share(workers: int = 64, trials: int = 2400, seconds: float = 20) -> tuple[float, float]:
    """The workers' share of time in trials, until the last one ends, and the driver's CPU seconds for each."""
    settings, capacity = build_settings(preset_layer("small"), SMALL), Capacity(workers, 1, 1, gpu=False)
    with TemporaryDirectory() as folder, ray_session(cpus=workers):
        from nasfcos.workers.actors import Actors

        run, base, stages = Run(folder), Architecture.of(settings), [PyramidStage()]
        costs = Profiler(base, 8, (128, 128), settings)
        actors = Actors(run, settings, lambda: capacity, sleeper(seconds))
        while len(actors._idle) < workers:  # on a cluster they start side by side
            actors.wait()
        journal, pool = Journal(run.journal, base), Pool(actors, 1)
        # Without a task, which would make every worker import PyTorch.
        bench = Bench(run, settings, None, stages, None, None, journal, costs, pool, time.monotonic)
        start, cpu = time.monotonic(), time.process_time()
        stages[0].run(bench, Allowance(bench, stages[0], stages, trials))
        wall, records = time.monotonic() - start, bench.journal.records
        return sum(record.seconds for record in records) / workers / wall, (time.process_time() - cpu) / len(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--trials", type=int, default=2400)
    parser.add_argument("--seconds", type=float, default=20, help="of a typical whole trial")
    share, cpu = busy_share(**vars(parser.parse_args()))
    print(f"{hardware('cpu')}\nThe workers were {share:.1%} busy. The driver took {1e3 * cpu:.0f} ms of CPU a trial.")


if __name__ == "__main__":
    main()

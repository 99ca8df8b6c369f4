"""A stage that samples a space: ask, run, record, tell."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, takewhile

from numpy.random import default_rng

from ..common.log import log, progress
from ..proxy.jobs import Job
from ..space import Architecture, Space
from .bench import Bench
from .journal import Record
from .limits import Limits
from .quota import Allowance
from .ranking import Standing, ranked
from .stage import Stage
from .strategies import make_strategy

MAX_LAG = 3  # times the least
OVERTAKING = 4  # typical trials in the time of the slowest
Slot = str | int  # a baseline's name, or a candidate's number


class SampledStage(Stage):
    samples = True
    narrowed = True  # its trials have the proxy's widths

    @abstractmethod
    def space(self, limits: Limits) -> Space: ...

    @abstractmethod
    def base(self, records: Sequence[Record], limits: Limits) -> Architecture:
        """The architecture whose part it varies."""

    def trials(self, records: Sequence[Record], base: Architecture) -> list[Record]:
        """Those whose rewards compare."""
        return [record for record in records if record.stage == self.name]

    def baselines(self, records: Sequence[Record], base: Architecture) -> dict[str, Architecture]:
        return {}

    def fits(self, limits: Limits, architecture: Architecture) -> bool:
        return limits.fits(architecture)

    def cache(self, bench: Bench, base: Architecture) -> str:
        """The file that its trials train on, made ready."""
        return bench.run.features.name

    def leaderboard(self, records: Sequence[Record], limits: Limits) -> list[Standing]:
        return ranked(self.trials(records, self.base(records, limits)))

    def run(self, bench: Bench, allowance: Allowance) -> None:
        """A resumed search goes through the same steps, and takes from the journal the trials that it holds."""
        settings, base = bench.settings, self.base(bench.records, bench.limits)
        cache, baselines = self.cache(bench, base), self.baselines(bench.records, base)
        done = {record.name or record.sample: record for record in self.trials(bench.records, base)}
        quota, untold = allowance.quota(done), deque[Slot]()
        finished = sum(1 for _ in takewhile(done.__contains__, chain(baselines, count())))
        if finished >= len(baselines) and not quota.allows(finished - len(baselines)):
            return
        strategy = make_strategy(self.space(bench.limits), base, settings, partial(self.fits, bench.limits))
        # A strategy forgets what it was asked at each restart, so only the latest questions need to be asked again.
        first_asked = finished - finished % strategy.span
        with progress(self.title) as advance:

            def record(result: Record) -> None:
                done[result.name or result.sample] = result
                advance(quota.fraction(), f"{len(done)} trials")

            for position, slot in enumerate(chain[Slot](baselines, count())):
                name, sample = (slot, None) if isinstance(slot, str) else (None, slot)
                if sample is not None and slot not in done and not quota.allows(sample):
                    break
                while len(untold) > _lag(position, bench):  # tell, in the order asked
                    while untold[0] not in done:
                        bench.pool.wait()
                    strategy.tell(done[untold.popleft()])
                asked = None
                if position >= first_asked:  # ask
                    if position and not position % strategy.span:
                        strategy.restart()
                    rng = default_rng([settings.seed, bench.stages.index(self), position])
                    asked = baselines[name] if name else strategy.ask(rng)
                if not (design := done[slot].architecture if slot in done else asked):
                    log.info(f"No further design within the limits was found after {sample} samples.")
                    break
                strategy.begin(design)
                if slot not in done:  # run, and record when it ends
                    job = Job(bench.task, design, cache, settings.proxy.steps, settings.seed, strategy.rungs())
                    bench.start(replace(job, narrowed=self.narrowed), record, stage=self.name, name=name, sample=sample)
                untold.append(slot)
            bench.pool.drain()


def _lag(position: int, bench: Bench) -> int:
    """How many trials are started before the first of them is told to the strategy.

    Workers then need not wait for a slow trial, and what is sampled does not depend on which finishes first.
    The first results matter most, so the lag starts short. But once trials are stopped early, each of the other workers
    gets through several while a slow one runs.
    """
    least = max(bench.settings.search.lookahead, 2 * bench.pool.in_flight)
    overtaking = min(3 * position // 4, OVERTAKING * (bench.pool.in_flight - 1))
    return min(max(position // 4, least, overtaking), MAX_LAG * least)

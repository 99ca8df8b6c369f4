"""What the stages of a search share. It starts trials, and records each in the journal as it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

from ..cache.header import Header
from ..cache.several import Caches
from ..common.files import replacing
from ..engine.events import Plot
from ..proxy.jobs import Job, Outcome
from ..settings.run import Run
from ..settings.schema import Settings
from ..workers.pool import Pool
from .journal import Journal, Record
from .limits import Limits

if TYPE_CHECKING:
    from ..costs.profiler import Profiler
    from ..tasks import Task
    from .stage import Stage


@dataclass
class Bench:
    run: Run
    settings: Settings
    task: Task
    stages: Sequence[Stage]
    features: Header
    caches: Caches  # of other backbones and sizes
    journal: Journal
    costs: Profiler
    pool: Pool
    clock: Callable[[], float]  # the search's seconds so far, over all its runs
    budget: float | None = None
    plot: Plot | None = None

    def __post_init__(self) -> None:
        self.limits, self.records = Limits(self.settings.search, self.costs.base, self.costs), self.journal.records
        # Jobs are always started in the same order, so the ones that a kill cut short get their own numbers back.
        taken = {record.trial for record in self.records}
        self._numbers = (number for number in count() if number not in taken)
        self._written = 0

    def write_costs(self) -> None:
        if (measured := len(self.costs.table) + len(self.costs.timings)) != self._written:
            self.costs.write(self.run.costs)
            self._written = measured

    def weights(self, record: Record) -> bytes:
        """Those that a trial kept. Where they have been deleted, training starts afresh."""
        return path.read_bytes() if (path := self.run.trial_weights(record.trial)).exists() else b""

    def start(self, job: Job, done: Callable[[Record], None], **place: Any) -> None:
        """`place` has the record's `stage`, `name` and `sample`, and a finalist's `finals`."""
        known = place | {
            "trial": (trial := next(self._numbers)),
            "budget": self.budget,
            "seed": job.seed,
            "rate": job.rate,
        }
        cost = self.costs.of if "finals" in place else self.costs.estimate  # a resumed search has more timings
        known |= {"architecture": job.architecture, "cost": cost(job.architecture)._asdict()}
        self.write_costs()  # whoever reads the journal needs those of all its designs

        def record(outcome: Outcome) -> None:
            times = {"seconds": round(outcome.seconds, 3), "clock": round(self.clock(), 3)}
            values: dict[str, Any] = known | outcome.figures() | times
            if outcome.weights:  # first, so that the journal never holds a trial without them
                with replacing(self.run.trial_weights(trial)) as partial:
                    partial.write_bytes(outcome.weights)
            self.journal.append(entry := Record(**values))
            if self.plot and entry.status == "ok":
                self.plot({f"{entry.stage}/reward": entry.reward, f"{entry.stage}/AP": entry.ap}, entry.trial)
            done(entry)

        self.pool.submit(job, record)

"""Starts trials, and writes each to the journal as it ends."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import count
from typing import Any

from ..dataset import Sample
from ..deploy.costs import Costs
from ..proxy.jobs import Job, Outcome
from .journal import Journal, Phase, Record
from .pool import Pool


class Bench:
    def __init__(
        self, journal: Journal, pool: Pool, costs: Costs, clock: Callable[[], float], truth: Sequence[Sample]
    ) -> None:
        """With `truth`, every trial measures AP."""
        self.journal, self.pool, self.costs, self.clock, self.truth = journal, pool, costs, clock, truth
        # Jobs are always started in the same order, so the ones that a kill cut short get their own numbers back.
        taken = {record.trial for record in journal.records}
        self._numbers = (number for number in count() if number not in taken)

    def start(
        self, job: Job, phase: Phase, name: str | None, sample: int | None, done: Callable[[Record], None]
    ) -> None:
        trial = next(self._numbers)

        def record(outcome: Outcome) -> None:
            times = {"seconds": round(outcome.seconds, 3), "clock": round(self.clock(), 3)}
            given = {"seed": job.seed, "rate": job.rate, "cost": self.costs.of(job.genotype)._asdict()}
            values: dict[str, Any] = asdict(outcome) | times | given
            self.journal.append(entry := Record(trial, phase, name, sample, job.genotype, **values))
            done(entry)

        self.pool.submit(replace(job, truth=job.truth or self.truth), record)

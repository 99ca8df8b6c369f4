"""One stage of the search: ask, run, record, tell."""

from collections.abc import Callable
from itertools import count

from numpy.random import default_rng

from ..controller import make_controller
from ..proxy.jobs import Job, Outcome
from ..settings.console import Advance
from ..settings.schema import Settings
from ..space import STAGES, Genotype, Stage, decode, encode, option_counts
from .journal import Journal, Record
from .pool import Pool
from .quota import Quota
from .ranking import comparable


class StageSearch:
    """Varies one part of `base`. Trials that the journal already holds are replayed, not run."""

    def __init__(
        self,
        stage: Stage,
        base: Genotype,
        quota: Quota,
        journal: Journal,
        pool: Pool,
        clock: Callable[[], float],
        advance: Advance,
    ) -> None:
        self.stage, self.base, self.quota = stage, base, quota
        self.journal, self.pool, self.clock, self.advance = journal, pool, clock, advance
        self.finished = comparable(journal.records, stage, base)
        self.candidates = {record.sample: record for record in self.finished if record.sample is not None}
        self.best = max((record.reward for record in self.finished if record.reward is not None), default=None)
        # Jobs are always started in the same order, so the ones that a kill cut short get their own numbers back.
        taken = {record.trial for record in journal.records}
        self.numbers = (number for number in count() if number not in taken)

    def run(self, baselines: dict[str, Genotype], settings: Settings) -> None:
        for name, genotype in baselines.items():
            if all(record.name != name for record in self.finished):
                self._start(genotype, name=name)

        controller = make_controller(option_counts(self.stage), settings.search, settings.seed)
        # Sampling runs a fixed number of trials ahead of learning. Workers then need not wait for a round's
        # slowest trial, and what is sampled does not depend on which trial finishes first.
        size, capacity = settings.search.round, self.pool.capacity
        lookahead = max(settings.search.lookahead, 2 * capacity.workers * capacity.slots)
        for sample in count():
            if sample not in self.candidates and not self.quota.allows(sample, self.finished):
                break
            if (end := sample - lookahead) > 0 and end % size == 0:
                trials = [self._await(earlier) for earlier in range(end - size, end)]
                controller.tell([encode(self.stage, t.genotype) for t in trials], [t.reward for t in trials])
            if sample not in self.candidates:
                choices = controller.ask(default_rng([settings.seed, STAGES.index(self.stage), sample]))
                self._start(decode(self.stage, choices, self.base), sample=sample)
        self.pool.drain()

    def _await(self, sample: int) -> Record:
        while sample not in self.candidates:
            self.pool.wait()
        return self.candidates[sample]

    def _start(self, genotype: Genotype, name: str | None = None, sample: int | None = None) -> None:
        trial = next(self.numbers)

        def done(outcome: Outcome) -> None:
            result = outcome.status, outcome.steps, outcome.reward, outcome.losses, round(outcome.seconds, 3)
            self._record(Record(trial, self.stage, name, sample, genotype, *result, round(self.clock(), 3)))

        self.pool.submit(Job(self.stage, genotype), done)

    def _record(self, record: Record) -> None:
        self.journal.append(record)
        self.finished.append(record)
        if record.sample is not None:
            self.candidates[record.sample] = record
        if record.reward is not None and (self.best is None or record.reward > self.best):
            self.best = record.reward
        best = "none yet" if self.best is None else f"{self.best:.4f}"
        self.advance(self.quota.fraction(len(self.candidates)), f"{len(self.candidates)} sampled, best reward {best}")

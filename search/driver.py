"""The progressive search: pyramids under the FCOS head, then heads on the best pyramid."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ..cache.store import Header, read_header
from ..proxy.pyramid import pyramid_header
from ..settings.console import progress, say
from ..settings.errors import UserError
from ..settings.run import Run
from ..settings.schema import Settings
from ..space import BUILT_IN, FCOS, Genotype, Stage
from .journal import Journal
from .pool import Pool
from .quota import Quota, TimeQuota, TrialQuota
from .ranking import comparable, leaderboard, ranked, write_genotype
from .stage import StageSearch

TITLES = {"fpn": "Pyramids", "head": "Heads"}


def ensure_pyramid(run: Run, features: Header, genotype: Genotype, settings: Settings, pool: Pool) -> None:
    if read_header(run.pyramid) != pyramid_header(features, genotype, settings):
        say("Training and caching the pyramid that heads are scored on.")
        pool.cache_pyramid(genotype)


class Search:
    """`trials` and `budget` are totals over every run of the search, so the same command resumes it."""

    def __init__(
        self, run: Run, settings: Settings, features: Header, trials: int | None, budget: float | None, start: float
    ) -> None:
        self.run, self.settings, self.features, self.budget = run, settings, features, budget
        self.trials = settings.search.trials if trials is None else trials
        self.journal = Journal(run.journal)
        self._start = start - max((record.clock for record in self.journal.records), default=0)

    def clock(self) -> float:
        return time.monotonic() - self._start

    def run_stages(self, stages: Sequence[Stage], pool: Pool) -> None:
        for stage in stages:
            pyramids = leaderboard(self.journal.records)["fpn"]
            base = pyramids[0].genotype if stage == "head" and pyramids else FCOS
            if stage == "head":
                ensure_pyramid(self.run, self.features, base, self.settings, pool)
            with progress(TITLES[stage]) as advance:
                search = StageSearch(
                    stage, base, self._quota(stage, base, stages), self.journal, pool, self.clock, advance
                )
                search.run(self._baselines(stage, base), self.settings)
            if not (board := leaderboard(self.journal.records))[stage]:
                raise UserError(
                    "Every trial diverged or ran out of memory. "
                    "Search in another --run with a lower proxy.lr or proxy.batch."
                )
            write_genotype(self.run.genotype, (board["head"] or board["fpn"])[0], self.settings)

    def _baselines(self, stage: Stage, base: Genotype) -> dict[str, Genotype]:
        if stage == "fpn":
            return {name: replace(base, fpn=known.fpn) for name, known in BUILT_IN.items()}
        heads = {name: known.head for name, known in BUILT_IN.items()}
        # When a longer search finds a better pyramid, the best head so far gets its chance on that one too.
        earlier = [r for r in self.journal.records if r.stage == "head" and r.genotype.fpn != base.fpn]
        for best in ranked(comparable(earlier, "head", earlier[-1].genotype))[:1] if earlier else []:
            if best.genotype.head not in heads.values():
                heads["earlier best"] = best.genotype.head
        return {name: replace(base, head=head) for name, head in heads.items()}

    def _quota(self, stage: Stage, base: Genotype, stages: Sequence[Stage]) -> Quota:
        share = self.settings.search.fpn_share if stage == "fpn" and len(stages) > 1 else 1
        if self.budget:
            records = self.journal.records
            clocks = pairwise([0.0, *(record.clock for record in records)])
            other_stages = sum(end - start for r, (start, end) in zip(records, clocks) if r.stage not in stages)
            return TimeQuota(self.clock, self.clock(), other_stages + self.budget * share)
        # Whatever was sampled in another stage, or on another pyramid, counts towards the total.
        sampled = [record for record in self.journal.records if record.sample is not None and record.stage in stages]
        elsewhere = len(sampled) - len(comparable(sampled, stage, base))
        return TrialQuota(min(round(self.trials * share), self.trials - elsewhere))

"""The best few designs and both baselines, trained longer on fresh seeds and compared by AP."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from ..dataset import Sample
from ..deploy.costs import MeasuredCosts
from ..proxy.jobs import Job
from ..settings.console import Advance
from ..settings.schema import Settings
from ..space import BUILT_IN, Genotype
from ..space.graph import canonical
from .bench import Bench
from .journal import Phase, Record
from .limits import Limits
from .ranking import Entry, front, leaderboards, within

WIDENINGS = (2, 1.5, 1.25)
MAX_EPOCHS = 12  # cached views are not augmented, and are soon learned by heart
MAX_SEEDS = 6


def _proposals(entries: list[Entry], limits: Limits, costs: MeasuredCosts) -> Iterator[tuple[str, Genotype]]:
    """The best design; the best that is light enough to be much wider; the best head alone; then the next best."""

    def widened(name: str, genotype: Genotype, factors: Sequence[float] = WIDENINGS) -> tuple[str, Genotype] | None:
        wider = [replace(genotype, widen=factor) for factor in factors if min(limits.latency, limits.flops) < math.inf]
        costs.price(wider)
        return next(((f"{name}, {g.widen:g}x as wide", g) for g in wider if limits.fits(g)), None)

    def on_plain(entry: Entry) -> tuple[str, Genotype]:
        return f"{entry.name}'s head on the plain FPN", replace(entry.genotype, fpn="fcos")

    named = [
        (entry.name if entry.record.name is None else f"trial {entry.record.trial}", entry.genotype)
        for entry in entries
    ]
    yield widened(*named[0]) or named[0]
    light = (widened(*named[entries.index(entry)], WIDENINGS[:2]) for entry in front(entries, limits))
    yield from filter(None, [next(filter(None, light), None)])
    for design in chain([on_plain(entries[0])], named):
        yield widened(*design) or design


def choose_finalists(
    records: Sequence[Record], count: int, limits: Limits, costs: MeasuredCosts
) -> dict[str, Genotype]:
    """By estimates alone, which a resumed search repeats. The baselines come first."""
    entries = within(leaderboards(records, limits) | {"final": []}, limits.untimed())
    chosen: dict[Hashable, tuple[str, Genotype]] = {canonical(g): (name, g) for name, g in BUILT_IN.items()}
    for name, genotype in _proposals(entries, limits, costs) if entries else []:
        if limits.fits(genotype):
            chosen.setdefault(canonical(genotype), (name, genotype))
        if len(chosen) == len(BUILT_IN) + count:
            break
    return dict(chosen.values())


def affordable(
    records: Sequence[Record], designs: int, settings: Settings, train_images: int, worker_seconds: float
) -> tuple[int, int]:
    """The steps and seeds that fill the time, going by the baselines' trials."""
    search, proxy = settings.search, settings.proxy
    times = {r.name: r.seconds for r in reversed(records) if r.stage == "fpn" and r.name in BUILT_IN}
    # The finalists cost about as much as plain FCOS, whose latency they share.
    field = times.get("nas-fcos", 0) + (designs - 1) * times.get("fcos", max(r.seconds for r in records))
    tuning = len(search.final_rates) if len(search.final_rates) > 1 else 0
    total = proxy.steps * worker_seconds / field  # steps for each design
    longest = max(search.final_length * proxy.steps, MAX_EPOCHS * train_images / proxy.batch)
    steps = round(min(max(total / (search.final_seeds + tuning), proxy.steps), longest))
    return steps, max(search.final_seeds, min(int(total / steps) - tuning, MAX_SEEDS))


class Finals:
    """Every design gets the same treatment: each rate on one seed, and then its best rate on the fresh seeds."""

    def __init__(
        self, designs: dict[str, Genotype], steps: int, bench: Bench, truth: Sequence[Sample], advance: Advance
    ) -> None:
        self.designs, self.steps, self.bench, self.truth, self.advance = designs, steps, bench, truth, advance
        self.done: dict[tuple[Phase, Genotype, int | None, float], Record] = {
            (r.stage, r.genotype, r.seed, r.rate): r
            for r in bench.journal.records
            if r.stage in ("tuning", "final") and (r.steps == steps or r.status != "ok")
        }

    def run(self, settings: Settings, seeds: int) -> None:
        rates, first = settings.search.final_rates, settings.seed + 1
        best = dict.fromkeys(self.designs, rates[0])
        if len(rates) > 1:
            self._train("tuning", [(name, first + MAX_SEEDS, rate) for name in self.designs for rate in rates])
            for name, genotype in self.designs.items():
                aps = (self.done["tuning", genotype, first + MAX_SEEDS, rate].ap for rate in rates)
                scores = [-1 if ap is None else ap for ap in aps]
                best[name] = rates[scores.index(max(scores))]
        self._train("final", [(name, first + seed, best[name]) for seed in range(seeds) for name in self.designs])

    def _train(self, phase: Phase, runs: list[tuple[str, int, float]]) -> None:
        keys = [(phase, self.designs[name], seed, rate) for name, seed, rate in runs]

        def note(record: Record) -> None:
            self.done[phase, record.genotype, record.seed, record.rate] = record
            self.advance(sum(key in self.done for key in keys) / len(keys), f"{phase}: {record.name}")

        for (name, seed, rate), key in zip(runs, keys):
            if key not in self.done:
                job = Job("fpn", self.designs[name], self.steps, seed, rate=rate, truth=self.truth)
                self.bench.start(job, phase, name, None, note)
        self.bench.pool.drain()

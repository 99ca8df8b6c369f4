"""Which designs go to the finals, and how wide."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice

from ..space import BUILT_IN, Architecture
from ..space.graph import canonical
from .bench import Bench
from .findings import Findings
from .limits import TIMING_NOISE
from .ranking import Standing, front

WIDENINGS = (2, 1.5, 1.25, 1)
SPARE_PROPOSALS = 5  # in place of those that repeat one another or prove too slow
Named = tuple[str, Architecture]


def _widest(design: Named, bench: Bench, least: float = 1) -> Named | None:
    """As wide as the limits allow, by the estimate and then by a timing of the whole. Without limits, as it is."""
    (name, architecture), limits = design, bench.limits
    limited = min(limits.latency, limits.flops) < math.inf
    wider = [
        replace(architecture, widen=factor) for factor in WIDENINGS if factor >= least and (limited or factor == 1)
    ]
    for architecture in filter(limits.fits, wider):
        bench.costs.time_whole([architecture])
        if limits.allows(architecture):
            return name if architecture.widen == 1 else f"{name}, {architecture.widen:g}x as wide", architecture
    return None


def _proposals(standings: list[Standing], bench: Bench) -> Iterator[Named | None]:
    """The best design; the best that is light enough to be much wider; the best head alone; then the next best."""

    def named(standing: Standing) -> Named:
        return standing.name, standing.architecture

    yield _widest(named(standings[0]), bench)
    light = (_widest(named(standing), bench, least=1.5) for standing in front(standings, bench.limits.untimed()))
    yield next(filter(None, light), None)
    name, best = named(standings[0])
    yield _widest((f"{name}'s head on the plain FPN", replace(best, fpn="fcos")), bench)
    for standing in standings[1:]:
        yield _widest(named(standing), bench)


def choose_finalists(bench: Bench) -> dict[str, Architecture]:
    """The baselines come first. Where the limits leave room to widen plain FCOS, that is one too."""
    limits, count = bench.limits, max(1, bench.settings.search.finalists)
    built_in = {name: limits.plain.built_in(name) for name in BUILT_IN}
    bench.costs.time_whole(built_in.values())
    has_room = limits.latency > TIMING_NOISE * bench.costs.estimate(limits.plain).latency
    baselines = [*built_in.items(), _widest(("fcos", limits.plain), bench) if has_room else None]
    chosen: dict[Hashable, Named] = {}
    for design in filter(None, baselines):
        chosen.setdefault(canonical(design[1]), design)
    # By estimates alone: a resumed search has timings that it lacked at first.
    candidates = Findings(bench.stages, [record for record in bench.records if not record.finals], limits)
    standings, full = [*candidates.within(limits.untimed())], len(chosen) + count
    for design in filter(None, islice(_proposals(standings, bench) if standings else [], count + SPARE_PROPOSALS)):
        chosen.setdefault(canonical(design[1]), design)
        if len(chosen) == full:
            break
    return dict(chosen.values())

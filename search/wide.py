"""The wide search: backbones and input sizes first, then necks and heads on the best, and then the best of those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from numpy.random import default_rng

from ..common.errors import MissingWeights, UserError
from ..common.log import log
from ..settings.schema import SearchSettings
from ..space import Architecture, Space
from ..space.known import BACKBONES, WIDE
from ..space.wide import DesignSpace
from .bench import Bench
from .halving import HalvingStage
from .journal import Record
from .limits import Limits
from .quota import Allowance
from .sampling import SampledStage
from .stage import Stage

# A multiple of the usual input size, and whether a level of stride 4 makes up for a small one.
VIEWS = (1, False), (1.25, False), (0.75, False), (0.75, True), (0.5, False)
BACKBONE_SHARE, DESIGN_SHARE, FINAL_SHARE = 0.4, 0.35, 0.25
FINALISTS_EACH = 2  # times search.finalists, as half are soon dropped
TIMED_ROUNDS = 3  # of finalists, until enough are within the limits
COVERING_DESIGNS = 300  # random ones, among which nearly every part occurs


class BackboneStage(HalvingStage):
    name, title = "backbone", "Backbones and input sizes"

    def share(self, settings: SearchSettings) -> float:
        return BACKBONE_SHARE

    def contenders(self, bench: Bench) -> Iterator[Architecture]:
        """Each with the first known neck and head that fits. They are timed only when their turn comes."""
        settings, plain, limits, tried = bench.settings, bench.limits.plain, bench.limits, set()
        named = settings.search.backbones or ((plain.backbone,) if settings.backbone.weights else ())
        backbones, errors = named or BACKBONES["gpu" if bench.pool.workers.capacity.gpu else "cpu"], []

        @cache
        def is_at_hand(backbone: str) -> bool:
            """One failed download from the built-in list should not end an evening's run."""
            from ..models.weights import load_backbone  # PyTorch takes seconds to import

            try:
                load_backbone(settings.backbone.named(backbone))
            except MissingWeights as error:
                log.warning(f"The search leaves out a backbone. {str(error).splitlines()[0]}")
                errors.append(error)
                return False
            return True

        for zoom, is_finer in [view for view in VIEWS if view[0] == 1 or not settings.train.size]:
            size, strides = max(64, round(zoom * plain.size / 32) * 32), plain.strides
            view = replace(plain, size=size, strides=(4, *strides) if is_finer and strides[0] == 8 else strides)
            for backbone in backbones:
                designs = (replace(view, backbone=backbone, fpn=neck, head=head) for neck, head in WIDE)
                design = next(filter(limits.fits, designs), None)
                if design and design not in tried and (named or is_at_hand(backbone)):
                    tried.add(design)
                    yield design
        if not tried and errors:
            raise errors[0]
        if not tried:
            raise UserError("No backbone fits the limits. Raise them, or name a lighter one in search.backbones.")


class DesignStage(SampledStage):
    name, title, narrowed = "design", "Necks and heads, on the best backbone", False

    def space(self, limits: Limits) -> Space:
        return DesignSpace(limits.plain)

    def share(self, settings: SearchSettings) -> float:
        return DESIGN_SHARE

    def base(self, records: Sequence[Record], limits: Limits) -> Architecture:
        return next((each.architecture for each in BackboneStage().leaderboard(records, limits)), limits.plain)

    def trials(self, records: Sequence[Record], base: Architecture) -> list[Record]:
        def view(design: Architecture) -> tuple:
            return design.backbone, design.size, design.taps

        return [record for record in super().trials(records, base) if view(record.architecture) == view(base)]

    def baselines(self, records: Sequence[Record], base: Architecture) -> dict[str, Architecture]:
        return {"the backbone's": base}

    def cache(self, bench: Bench, base: Architecture) -> str:
        return bench.caches.name(base)

    def run(self, bench: Bench, allowance: Allowance) -> None:
        space, base, rng = self.space(bench.limits), self.base(bench.records, bench.limits), default_rng(0)
        counts = [len(options) for options in space.options(base)]
        bench.costs.prepare(space.with_choices(base, rng.integers(counts).tolist()) for _ in range(COVERING_DESIGNS))
        super().run(bench, allowance)


class WideFinals(HalvingStage):
    name, title, least = "final", "Finalists", 2

    def share(self, settings: SearchSettings) -> float:
        return FINAL_SHARE

    def contenders(self, bench: Bench) -> list[Architecture]:
        """The backbone's own design is among them, as trials favour those that learn quickly."""
        stage, limits = DesignStage(), bench.limits
        best = [standing.architecture for standing in stage.leaderboard(bench.records, limits)]
        designs = [*dict.fromkeys([*best[:1], stage.base(bench.records, limits), *best])]
        count, passed = FINALISTS_EACH * max(1, bench.settings.search.finalists), list[Architecture]()
        for start in range(0, min(len(designs), TIMED_ROUNDS * count), count):  # estimates can be too low
            bench.costs.time_whole(batch := designs[start : start + count])
            if len(passed := passed + [*filter(limits.allows, batch)]) >= self.least:
                break
        return passed[:count]


WIDE_STAGES: tuple[Stage, ...] = BackboneStage(), DesignStage(), WideFinals()

"""What a search has found, from its files alone. They can be read while it runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..common.errors import UserError
from ..common.files import free_name, read_json, write_json
from ..common.hashing import digest
from ..common.log import log
from ..costs.table import read_costs
from ..settings.run import Run
from ..settings.schema import Settings
from ..space import BUILT_IN, Architecture, to_genotype
from .journal import Journal, Record
from .limits import Limits
from .names import design_names
from .ranking import Standing, front
from .stage import Stage


def refuse_strangers_genotype(path: Path) -> None:
    with suppress(UserError, TypeError):
        if not path.exists() or "origin" in read_json(path):
            return
    raise UserError(f"{path} was not written by a search, and would be replaced. Move it, or choose another place.")


class Findings:
    def __init__(self, stages: Sequence[Stage], records: Sequence[Record], limits: Limits) -> None:
        self.stages, self.records, self.limits = stages, records, limits
        self.names = design_names(records, limits.plain)
        self.boards = {
            stage.name: [
                each._replace(name=self.names[each.architecture]) for each in stage.leaderboard(records, limits)
            ]
            for stage in stages
        }

    @classmethod
    def read(cls, stages: Sequence[Stage], run: Run, settings: Settings) -> Self:
        base = Architecture.of(settings)
        if costs := read_costs(run.costs, base):  # the size may have followed the data
            costs.base = base = replace(base, size=costs.target.get("size", base.size))
        limits = Limits(settings.search, base, costs)
        return cls(stages, Journal(run.journal, base).records, limits)

    def within(self, limits: Limits) -> Iterator[Standing]:
        """The designs that can be the result, on the best evidence first: that of the latest stage."""
        seen: set[Architecture] = set()
        for stage in reversed(self.stages):
            for standing in self.boards[stage.name]:
                if (design := stage.deliverable(standing.architecture, limits)) not in seen and limits.allows(design):
                    seen.add(design)
                    name = self.names.get(design, f"{standing.name} with a lighter head")
                    yield standing._replace(architecture=design, name=name)

    @cached_property
    def result(self) -> Standing | None:
        return next(self.within(self.limits), None)

    def describe(self, standing: Standing) -> dict[str, Any]:
        design, limits = standing.architecture, self.limits
        finals = {"ap": standing.merit, "aps": standing.aps} if standing.aps else {}
        judged: dict[str, Any] = {
            "cost": limits.cost(design) or None,
            "label": standing.name,
            "fits": limits.allows(design),
        }
        judged |= {"backbone": design.backbone, "size": design.size}
        return replace(standing.record, architecture=design).to_json(limits.plain) | finals | judged

    def write_genotype(self, path: Path, standing: Standing, settings: Settings) -> None:
        """With the settings that make the trainer build the network that was searched, and where it came from."""
        evidence, shape = self.describe(standing), standing.architecture.settings()
        if not settings.train.size and standing.architecture.size == self.limits.plain.size:
            del shape["train.size"]  # it follows the data
        origin = {key: evidence[key] for key in ("label", "trial", "stage", "reward", "ap", "cost")}
        document = to_genotype(standing.architecture) | {"settings": shape}
        refuse_strangers_genotype(path)
        if path.exists() and not self._wrote(read_json(path)):
            log.info(
                f"The genotype that was there, edited or from another search, is now {path.rename(free_name(path))}."
            )
        write_json(path, document | {"origin": origin | {"preset": settings.preset, "digest": digest(document)}})

    def _wrote(self, document: dict[str, Any]) -> bool:
        origin = dict(document.pop("origin"))
        is_ours = any((r.trial, r.reward) == (origin.get("trial"), origin.get("reward")) for r in self.records)
        return is_ours and origin.get("digest") == digest(document)

    def _rows(self, board: list[Standing], shown: int) -> list[dict[str, Any]]:
        """The best few, and the baselines and finalists wherever they came."""
        return [
            {"rank": rank, **self.describe(standing)}
            for rank, standing in enumerate(board, 1)
            if rank <= shown or standing.aps or standing.record.name in BUILT_IN
        ]

    def summary(self, shown: int = 5) -> dict[str, Any]:
        records, limits, boards = self.records, self.limits, self.boards
        latest = next((stage for stage in reversed(self.stages) if boards[stage.name]), None)
        seconds = max((record.clock for record in records), default=0)
        return {
            "trials": len(records),
            "sampled": sum(record.sample is not None for record in records),
            "stopped": sum(record.status == "stopped" for record in records),
            "failed": sum(record.reward is None for record in records),
            "seconds": seconds,
            "trials_a_minute": 60 * len(records) / seconds if seconds else 0,
            "priced_for": limits.costs and limits.costs.target,
            "max_latency": limits.latency if limits.latency < float("inf") else None,
            "verdict": latest and latest.verdict(boards[latest.name], limits),
            "result": self.result and self.describe(self.result),
            "titles": {stage.name: stage.title for stage in self.stages},
            "leaderboard": {name: self._rows(board, shown) for name, board in boards.items()},
            "front": {name: [*map(self.describe, front(board, limits))] for name, board in boards.items()},
        }

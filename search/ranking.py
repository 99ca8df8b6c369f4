"""The order of a stage's designs."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from ..space import Architecture
from .journal import Record
from .limits import Limits


class Standing(NamedTuple):
    """A design, and the evidence for it."""

    architecture: Architecture
    record: Record
    aps: tuple[float, ...] = ()  # a finalist's, one for each seed
    name: str = ""  # `Findings` gives it

    @property
    def merit(self) -> float:
        return fmean(self.aps) if self.aps else self.record.reward or 0


def ranked(records: Iterable[Record]) -> list[Standing]:
    """Best first, each design once, of the trials that ran to the end. The earlier trial wins a tie."""
    best: dict[Architecture, Standing] = {}
    for record in sorted((r for r in records if r.status == "ok"), key=lambda r: (-(r.reward or 0), r.trial)):
        best.setdefault(record.architecture, Standing(record.architecture, record))
    return list(best.values())


def front(board: Sequence[Standing], limits: Limits) -> list[Standing]:
    """Of one leaderboard, the designs that no faster one beats, from the best to the fastest."""
    kept, latency = list[Standing](), float("inf")
    for standing in board if limits.costs else []:
        if (own := limits.cost(standing.architecture)["latency"]) < latency:
            kept.append(standing)
            latency = own
    return kept

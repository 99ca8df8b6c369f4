"""A stage that trains contenders on cached features, drops the less promising half, and trains the others on."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from ..common.log import progress
from ..common.units import points
from ..proxy.jobs import Job
from ..space import Architecture
from .bench import Bench
from .journal import Record
from .limits import Limits
from .quota import Allowance
from .ranking import Standing
from .stage import Stage

FIRST_LENGTH = 2  # in trials
MAX_EPOCHS = 12  # cached views are not augmented, and are soon learned by heart
FIRST_SHARE = 0.5  # of the stage's time, for its first round
LATENCY_POWER = 0.15  # fitted to trained designs; see benchmarks/ranking.py


def promise(ap: float, latency: float) -> float:
    """Trials give all designs the same steps, but in a training's time, a faster design takes more of them."""
    return ap / latency**LATENCY_POWER


def _standings(records: Sequence[Record]) -> list[Standing]:
    """Those that came furthest lead, and among them the most promising."""

    def place(record: Record) -> tuple[float, ...]:
        return -record.steps, -promise(record.ap or 0, (record.cost or {}).get("latency") or 1), record.trial

    best: dict[Architecture, Standing] = {}
    for record in sorted((record for record in records if record.status == "ok"), key=place):
        best.setdefault(record.architecture, Standing(record.architecture, record, (record.ap or 0,)))
    return list(best.values())


class HalvingStage(Stage):
    """Each round doubles the survivors' steps. They keep their weights, so that no step is taken twice."""

    least = 1  # contenders, whatever the time

    @abstractmethod
    def contenders(self, bench: Bench) -> Iterable[Architecture]:
        """The most promising first, as time may run out before the last."""

    def leaderboard(self, records: Sequence[Record], limits: Limits) -> list[Standing]:
        return _standings([record for record in records if record.stage == self.name])

    def verdict(self, board: Sequence[Standing], limits: Limits) -> dict[str, Any] | None:
        if not (winner := next((each for each in board if limits.allows(each.architecture)), None)):
            return None
        count = len(board)
        outcome = f"was the best of the last {count} designs" if count > 1 else "was the only design that time allowed"
        return {
            "outcome": "unproven",
            "headline": f"In screening, {winner.name} {outcome}. Only full trainings can show a gain.",
            "detail": f"AP {points(winner.merit)} after {winner.record.steps} steps on frozen features.",
            "winner": winner.name,
            "ap": winner.merit,
            "seeds": 1,
            "gains": {},
        }

    def run(self, bench: Bench, allowance: Allowance) -> None:
        proxy, start = bench.settings.proxy, bench.clock()
        first, longest = FIRST_LENGTH * proxy.steps, MAX_EPOCHS * bench.features.train_images / proxy.batch
        closing = start + FIRST_SHARE * (allowance.end() - start)
        rounds: dict[Architecture, list[Record]] = {}
        for record in bench.records:
            if record.stage == self.name:
                rounds.setdefault(record.architecture, []).append(record)

        def survivors(level: int) -> list[Architecture]:
            board = _standings([own[level] for own in rounds.values() if len(own) > level])
            return [standing.architecture for standing in board[: math.ceil(len(board) / 2)]]

        def train(design: Architecture, level: int) -> None:
            def note(record: Record) -> None:
                own.append(record)
                advance(
                    (bench.clock() - start) / max(allowance.end() - start, 1),
                    f"{design.backbone}: {record.steps} steps",
                )

            if len(own := rounds.setdefault(design, [])) == level:
                done, weights = (own[-1].steps, bench.weights(own[-1])) if own else (0, b"")
                place = bench.task, design, bench.caches.name(design), (first << level) - done, bench.settings.seed
                job = Job(*place, measures_ap=True, narrowed=False, earlier_steps=done, weights=weights)
                bench.start(job, note, stage=self.name, name=None, sample=None)

        def needed(level: int) -> list[Architecture]:
            """The caches of the others would fill a disk."""
            return [*survivors(level), *(design for design, own in rounds.items() if len(own) == level)]

        with progress(self.title) as advance:
            for number, design in enumerate(self.contenders(bench), 1):
                train(design, 0)
                bench.caches.keep_only(needed(0))
                if number >= self.least and bench.clock() > closing:
                    break
            bench.pool.drain()
            level = 0
            while len(left := survivors(level)) > 1 and first << level + 1 <= max(longest, 2 * first):
                if bench.clock() > allowance.end():
                    break
                bench.caches.keep_only(left)
                level += 1
                for design in left:
                    train(design, level)
                bench.pool.drain()
        bench.caches.keep_only(
            [standing.architecture for standing in self.leaderboard(bench.records, bench.limits)[:1]]
        )

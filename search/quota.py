"""When a stage has sampled enough: by a number of trials, or by time."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from .journal import Record

RECENT = 16  # trials whose times predict the next one's
MIN_SAMPLES = 2  # whatever the time, or a short search would compare only the baselines


@dataclass(frozen=True)
class TrialQuota:
    candidates: int

    def allows(self, sample: int, finished: list[Record]) -> bool:
        return sample < self.candidates

    def fraction(self, candidates_done: int) -> float:
        return candidates_done / max(self.candidates, 1)


@dataclass(frozen=True)
class TimeQuota:
    clock: Callable[[], float]
    start: float
    end: float

    def allows(self, sample: int, finished: list[Record]) -> bool:
        """Whether a typical trial would end in time."""
        typical = fmean([record.seconds for record in finished[-RECENT:]] or [0])
        return sample < MIN_SAMPLES or self.clock() + typical < self.end

    def fraction(self, candidates_done: int) -> float:
        return (self.clock() - self.start) / max(self.end - self.start, 1)


Quota = TrialQuota | TimeQuota

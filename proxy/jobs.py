"""What a worker is asked, and what it answers."""

from dataclasses import dataclass
from typing import Literal

from ..space import Genotype, Stage

Status = Literal["ok", "diverged", "out_of_memory"]


@dataclass(frozen=True)
class Job:
    stage: Stage
    genotype: Genotype  # the FPN stage trains all of it, the head stage only its head


@dataclass(frozen=True)
class Outcome:
    status: Status
    steps: int
    seconds: float
    losses: dict[str, float] | None = None  # on the proxy's validation images

    @property
    def reward(self) -> float | None:
        return -sum(self.losses.values()) if self.losses else None

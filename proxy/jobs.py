"""What a worker is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..dataset import Sample
from ..space import Genotype, Stage

Status = Literal["ok", "stopped", "diverged", "out_of_memory"]


class Rung(NamedTuple):
    """A check along the way. A trial whose reward there is below the bar stops."""

    step: int
    bar: float | None = None


@dataclass(frozen=True)
class Job:
    stage: Stage  # the FPN stage trains all of the genotype, the head stage only its head
    genotype: Genotype
    steps: int
    seed: int
    rungs: tuple[Rung, ...] = ()
    rate: float = 1  # multiplies proxy.lr
    truth: Sequence[Sample] = ()  # the scoring images as they were cached; with them, AP is measured too


@dataclass(frozen=True)
class Outcome:
    status: Status
    steps: int
    seconds: float
    reward: float | None = None
    losses: dict[str, float] | None = None  # on the proxy's validation images
    ap: float | None = None
    rungs: tuple[tuple[int, float], ...] = ()  # each rung that it reached: the step, and the reward there

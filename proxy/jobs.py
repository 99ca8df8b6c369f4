"""What a worker is asked, and what it answers."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..cache.header import Header
from ..common.hashing import digest
from ..settings.schema import Settings
from ..space import Architecture, to_genotype

if TYPE_CHECKING:
    from ..tasks import Task

Status = Literal["ok", "stopped", "diverged", "out_of_memory"]


class Rung(NamedTuple):
    """A check along the way. A trial whose reward there is below the bar stops."""

    step: int
    bar: float | None = None


@dataclass(frozen=True)
class Job:
    task: Task
    architecture: Architecture
    cache: str  # the name of a file in the run; what follows its maps is trained
    steps: int
    seed: int
    rungs: tuple[Rung, ...] = ()
    rate: float = 1  # multiplies proxy.lr
    measures_ap: bool = False
    narrowed: bool = True  # to the widths of the proxy
    earlier_steps: int = 0
    weights: bytes | None = None  # to go on from, or empty to start afresh; the trained ones then come back


@dataclass(frozen=True)
class Outcome:
    status: Status
    steps: int
    seconds: float
    reward: float | None = None
    losses: dict[str, float] | None = None  # on the proxy's validation images
    ap: float | None = None
    rungs: tuple[tuple[int, float], ...] = ()  # each rung that it reached: the step, and the reward there
    weights: bytes | None = None  # as safetensors, since a worker may have another disk

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "weights"}


def pyramid_work(task: Task, design: Architecture, cache: str, taps: Header, settings: Settings) -> tuple[Job, Header]:
    """The job that trains a pyramid for heads to be scored on, and the header of its levels' cache.

    The `source` of that cache is all that heads depend on; its fingerprint adds how the pyramid was trained.
    """
    proxy, fpn = settings.proxy, to_genotype(design)["fpn"]
    source = digest(taps.fingerprint, proxy.head_width, design.strides)
    identity = digest(source, fpn, asdict(proxy), asdict(settings.head), settings.seed)
    job = Job(task, design, cache, max(1, round(proxy.steps * proxy.pyramid_length)), settings.seed)
    return job, replace(taps, fingerprint=identity, source=source, strides=list(design.strides), fpn=fpn)

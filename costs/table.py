"""What an architecture costs where it will run, from a table of its parts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import UserError
from ..common.files import read_json, write_json
from ..common.hashing import digest
from ..space import Architecture, to_genotype
from ..space.parts import Part, parts, shape_for

BACKBONE = Part("backbone")


class Cost(NamedTuple):
    params: int
    flops: int
    latency: float  # ms for one image, from pixels to raw predictions


class _Keys(dict[Part, str]):
    """The table's key for each part of the architectures of one shape."""

    def __init__(self, shape: Architecture, base: Architecture) -> None:
        self.shape, self.base = shape, base

    def __missing__(self, part: Part) -> str:
        shape = shape_for(part, self.shape, self.base)
        words = *part, float(shape.widen), *shape.settings(self.base).items()
        return self.setdefault(part, "/".join(map(str, words)))


class Costs:
    """`table` has a cost for each part. `timings` has whole networks' latencies, as multiples of that of `base`.

    `target` says what they were measured for: the input, the runtime and the machine.
    """

    def __init__(
        self, base: Architecture, target: dict[str, Any], table: dict[str, Cost], timings: dict[str, float]
    ) -> None:
        self.base, self.target, self.table, self.timings = base, target, table, timings
        self._keys: dict[tuple[Any, ...], _Keys] = {}

    def keys(self, architecture: Architecture, of: Iterable[Part]) -> list[str]:
        if (shape := architecture.shape) not in self._keys:
            self._keys[shape] = _Keys(architecture, self.base)
        return [*map(self._keys[shape].__getitem__, of)]

    def _sum(self, architecture: Architecture, of: Iterable[Part]) -> Cost:
        """Parts are measured at one input size. At another, their work grows with the number of pixels."""
        params, flops, latency = map(sum, zip(*map(self.table.__getitem__, self.keys(architecture, of))))
        pixels = (architecture.size / self.base.size) ** 2
        return Cost(params, round(flops * pixels), round(latency * pixels, 3))

    def estimate(self, architecture: Architecture) -> Cost:
        return self._sum(architecture, [BACKBONE, *parts(architecture)])

    def trained_flops(self, architecture: Architecture) -> int:
        """Of the pyramid and the head."""
        return self._sum(architecture, parts(architecture)).flops

    def timing_key(self, architecture: Architecture) -> str:
        return digest(to_genotype(architecture, self.base))

    def of(self, architecture: Architecture) -> Cost:
        """With the latency of the whole network, where that was timed."""
        cost, ratio = self.estimate(architecture), self.timings and self.timings.get(self.timing_key(architecture))
        return cost._replace(latency=round(ratio * self.estimate(self.base).latency, 3)) if ratio else cost

    def write(self, path: Path) -> None:
        write_json(path, {"target": self.target, "table": self.table, "timings": self.timings}, indent=None)


def read_costs(path: Path, base: Architecture) -> Costs | None:
    if not path.exists():
        return None
    stored = read_json(path)
    try:
        table = {key: Cost(*row) for key, row in stored["table"].items()}
        return Costs(base, dict(stored["target"]), table, dict(stored["timings"]))
    except KeyError, TypeError, ValueError, AttributeError:
        raise UserError(f"{path} is damaged. Delete it, and the next search measures the costs again.") from None

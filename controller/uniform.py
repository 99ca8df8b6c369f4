"""Random search: the control that a learning strategy has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator


@dataclass(frozen=True)
class Uniform:
    option_counts: Sequence[int]

    def ask(self, rng: Generator) -> list[int]:
        return [int(rng.integers(count)) for count in self.option_counts]

    def tell(self, choices: Sequence[Sequence[int]], rewards: Sequence[float | None]) -> None:
        """It learns nothing."""

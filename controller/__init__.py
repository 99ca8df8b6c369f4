"""Search strategies. They see only how many options each decision has."""

from collections.abc import Sequence
from typing import Protocol

from numpy.random import Generator

from ..settings.schema import SearchSettings
from .reinforce import Reinforce
from .uniform import Uniform


class Controller(Protocol):
    def ask(self, rng: Generator) -> list[int]:
        """One choice for each decision. Asking changes nothing, so a resumed search need not ask again."""

    def tell(self, choices: Sequence[Sequence[int]], rewards: Sequence[float | None]) -> None:
        """Learn from a round of trials. A trial that failed has no reward."""


def make_controller(option_counts: Sequence[int], settings: SearchSettings, seed: int) -> Controller:
    if settings.strategy == "random":
        return Uniform(option_counts)
    return Reinforce(option_counts, settings.lr, settings.entropy, seed)

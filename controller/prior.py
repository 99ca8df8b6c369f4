"""The distribution that a controller starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

Prior = np.ndarray  # (decisions, most options) log-probabilities
IMPOSSIBLE = -1e9  # finite, so that sums over all options are too
FIDELITY = 0.7  # how often a decision follows one of the examples


def make_prior(allowed: Sequence[Sequence[bool]], examples: Sequence[Sequence[int]] = ()) -> Prior:
    """Uniform over each decision's allowed options, or leaning towards the choices of `examples`."""
    possible = np.array([[*row, *[False] * (max(map(len, allowed)) - len(row))] for row in allowed])
    weights = (1 - FIDELITY) / possible.sum(1, keepdims=True) * possible
    for choices in examples:
        weights[range(len(choices)), choices] += FIDELITY / len(examples)
    weights *= possible
    return np.log(weights / weights.sum(1, keepdims=True), np.full_like(weights, IMPOSSIBLE), where=possible)


def draw(log_probabilities: np.ndarray, rng: Generator) -> np.ndarray:
    """One choice along the last axis."""
    return (log_probabilities + rng.gumbel(size=log_probabilities.shape)).argmax(-1)


@dataclass(frozen=True)
class Fixed:
    """Random search: the control that a learning strategy has to beat."""

    prior: Prior

    def ask(self, rng: Generator, count: int) -> np.ndarray:
        return draw(np.broadcast_to(self.prior, (count, *self.prior.shape)), rng)

    def tell(self, choices: Sequence[Sequence[int]], rewards: Sequence[float | None]) -> None:
        """It learns nothing."""

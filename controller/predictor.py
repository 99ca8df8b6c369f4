"""Predicts how a design would rank, from its feature vector: the mean of a Gaussian process."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

NOISE = 0.5  # as a variance, where the scores have 1
MIN_SCALE = 0.1  # keeps a feature that has barely varied so far from dominating the distances


def normal_scores(rewards: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each reward's rank, on a normal scale. Hopeless designs would otherwise drown the differences among good ones."""
    ordered = np.sort(rewards)
    middle = (ordered.searchsorted(rewards, "left") + ordered.searchsorted(rewards, "right")) / 2
    return ndtri(middle / len(ordered))


class Predictor:
    def __init__(self, features: np.ndarray, scores: np.ndarray) -> None:
        self._scale = (features.std(0) + MIN_SCALE) * np.sqrt(2 * features.shape[1])
        self._known = features / self._scale
        self._weights = np.linalg.solve(self._likeness(features) + NOISE * np.eye(len(scores)), scores)

    def _likeness(self, features: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(features / self._scale, self._known, "sqeuclidean"))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self._likeness(features) @ self._weights

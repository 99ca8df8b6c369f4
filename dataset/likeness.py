"""How alike two pictures look: the correlation of their sketches."""

from collections.abc import Sequence

import numpy as np

from .images import SKETCH_SIDE
from .records import Sample

SAME_SHOT = 0.85  # neighbouring frames of a video
LOOK_ALIKE = 0.98  # a fixed camera, or a resized copy
ROWS_AT_ONCE = 512


def continues_shot(samples: Sequence[Sample]) -> list[bool]:
    """For each picture, whether it could be the frame after the one before it."""
    vectors = _unit_vectors(samples)
    return [False, *((vectors[1:] * vectors[:-1]).sum(axis=1) > SAME_SHOT).tolist()]


def look_alikes(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    """The samples that look like one of the others."""
    vectors, references = _unit_vectors(samples), _unit_vectors(others).T
    return [
        samples[start + int(row)]
        for start in range(0, len(samples), ROWS_AT_ONCE)
        for row in np.flatnonzero((vectors[start : start + ROWS_AT_ONCE] @ references).max(axis=1) > LOOK_ALIKE)
    ]


def _unit_vectors(samples: Sequence[Sample]) -> np.ndarray:
    length = SKETCH_SIDE**2
    sketches = b"".join(sample.sketch or bytes(length) for sample in samples)
    vectors = np.frombuffer(sketches, np.uint8).reshape(-1, length).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)

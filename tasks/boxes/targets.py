"""FCOS target assignment: which box, if any, each location of the pyramid must predict."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from ...common.jit import compiled
from ...dataset import Instances
from ...dataset.boxes import box_areas

BACKGROUND, IGNORED = 0, -1
RANGE_IN_STRIDES, RANGE_SIZE = 8, 800  # FCOS gives a level the boxes that reach 8 strides, in an 800 px input
CENTRE_RADIUS = 1.5  # strides
MIN_DISTANCE = 0.1  # strides; a box is grown by this much around a location that it does not cover
FAR = 1e10  # above any squared distance in an input


class Targets(NamedTuple):
    labels: Tensor  # (..., locations) int16: IGNORED, BACKGROUND, or the class + 1
    distances: Tensor  # (..., locations, 4) float32: to the left, top, right and bottom sides, in strides


def locations(height: int, width: int, strides: Sequence[int]) -> Tensor:
    """(locations, 3): the x, y and stride of each, in the order of the head's predictions.

    In tensor operations, which an exported graph repeats for any size of input.
    """
    levels = []
    for stride in strides:
        rows, columns = (torch.arange(0, side, stride).float() + stride / 2 for side in (height, width))
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        levels.append(torch.stack([x, y, torch.full_like(x, stride)], -1).view(-1, 3))
    return torch.cat(levels)


@lru_cache(maxsize=16)
def _locations(height: int, width: int, strides: tuple[int, ...]) -> np.ndarray:
    return locations(height, width, strides).numpy()


def assign(instances: Instances, height: int, width: int, strides: tuple[int, ...], reach: float) -> Targets:
    """Targets for one view. A `reach` above 1 sends objects to finer levels than FCOS does."""
    return assign_with_owners(instances, height, width, strides, reach)[0]


def assign_with_owners(
    instances: Instances, height: int, width: int, strides: tuple[int, ...], reach: float
) -> tuple[Targets, np.ndarray]:
    """Also each location's row among the instances, or -1."""
    boxes, ignored = instances.boxes.astype(np.float32), instances.ignored
    x, y, stride = grid = np.ascontiguousarray(_locations(height, width, strides).T)
    limits = np.array([0, *strides[:-1], np.inf]) * RANGE_IN_STRIDES / RANGE_SIZE * min(height, width) * reach
    level, counted = np.digitize(stride, strides), np.flatnonzero(~ignored)
    owner = _owners(boxes[counted], box_areas(boxes[counted]), grid, limits[level - 1], limits[level])
    rows, positive = np.append(counted, -1)[owner], owner >= 0

    hidden = (_sides(boxes[ignored, None], x, y) > 0).all(-1).any(0)
    labels, distances = np.where(hidden, IGNORED, BACKGROUND).astype(np.int16), np.ones((len(x), 4), np.float32)
    sides = _sides(boxes[rows[positive]], x[positive], y[positive]) / stride[positive, None]
    distances[positive] = np.where((sides > 0).all(1, keepdims=True), sides, sides.clip(min=MIN_DISTANCE))
    labels[positive] = instances.labels[rows[positive]] + 1
    return Targets(torch.from_numpy(labels), torch.from_numpy(distances)), rows


def _sides(boxes: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([x - boxes[..., 0], y - boxes[..., 1], boxes[..., 2] - x, boxes[..., 3] - y], -1)


@register_jitable
def _relation(box: np.ndarray, x: float, y: float, low: float, high: float) -> tuple[bool, bool, float, float]:
    """Whether a location is inside a box and on its level, and how far from its centre, across and down."""
    left, top, right, bottom = x - box[0], y - box[1], box[2] - x, box[3] - y
    on_level = low < max(left, top, right, bottom) <= high
    return min(left, top, right, bottom) > 0, on_level, abs(left - right) / 2, abs(top - bottom) / 2


@compiled(nogil=True)
def _owners(boxes: np.ndarray, areas: np.ndarray, grid: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The index of each location's box, or -1. A location's level takes boxes that reach from `low` to `high`."""
    x, y, stride = grid[0], grid[1], grid[2]
    owner = np.full(len(low), -1)
    for box, corners in enumerate(boxes):
        for place in range(len(owner)):
            inside, on_level, across, down = _relation(corners, x[place], y[place], low[place], high[place])
            claims = inside and on_level and max(across, down) < CENTRE_RADIUS * stride[place]
            if claims and (owner[place] < 0 or areas[box] < areas[owner[place]]):
                owner[place] = box

    # A tiny, thin or hidden box may have won nothing. It takes the nearest location that no box depends on,
    # if possible one inside it, and then one on its own level.
    counts = np.bincount(owner + 1, minlength=len(boxes) + 1)  # of the background's locations, then of each box's
    for loser in np.flatnonzero(counts[1:] == 0):
        corners, cost = boxes[loser], np.full(len(owner), np.inf)
        for place in range(len(owner)):
            if owner[place] < 0 or counts[owner[place] + 1] > 1:
                inside, on_level, across, down = _relation(corners, x[place], y[place], low[place], high[place])
                cost[place] = across**2 + down**2 + FAR * (2 * (not inside) + (not on_level))
        best = cost.argmin()  # Numba cannot type an assignment expression here
        if cost[best] < np.inf:
            counts[owner[best] + 1] -= 1
            owner[best], counts[loser + 1] = loser, 1
    return owner

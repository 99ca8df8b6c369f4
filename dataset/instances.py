"""The ground truth of one image, from the readers to the criterion."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .boxes import box_areas
from .masks import Mask, as_column

MIN_VISIBLE = 0.3  # an object with less of its area in a window is ignored
COLUMNS = "boxes", "labels", "ignored", "masks", "keypoints", "areas", "texts"  # each has a row for each object


class Instances(NamedTuple):
    """What follows `ignored` is there only where the task needs it."""

    boxes: np.ndarray  # (n, 4) float32: left, top, right, bottom
    labels: np.ndarray  # (n,) int64: index into the dataset's classes
    ignored: np.ndarray  # (n,) bool: neither object nor background (iscrowd, ignore, difficult)
    masks: Any = None  # (n,) a Mask, or None for an object that has only a box
    keypoints: Any = None  # (n, points, 3) float32: x, y, and 0 where a point is not labelled
    areas: Any = None  # (n,) float32, beside keypoints: errors count relative to an object's size
    texts: Any = None  # (n,) what is written on each, or ""; only where the image has any
    flips: tuple[int, ...] = ()  # the point that each keypoint becomes in a mirror
    stuff: Instances | None = None  # regions that are no objects; their labels index the classes of stuff

    @staticmethod
    def joined(parts: Iterable[Instances]) -> Instances:
        first, *_ = every = list(parts)
        names = [name for name in COLUMNS if all(getattr(each, name) is not None for each in every)]
        columns: Any = dict.fromkeys(COLUMNS) | {n: np.concatenate([getattr(each, n) for each in every]) for n in names}
        stuff = [each.stuff for each in every if each.stuff]
        return first._replace(**columns, stuff=Instances.joined(stuff) if stuff else None)

    def take(self, which: np.ndarray | slice) -> Instances:
        columns: Any = {name: column[which] for name in COLUMNS if (column := getattr(self, name)) is not None}
        return self._replace(**columns)

    @property
    def can_mirror(self) -> bool:
        return self.keypoints is None or bool(self.flips)

    def scaled(self, factors: np.ndarray) -> Instances:
        """By a factor for each of a box's four coordinates."""
        return self._placed(factors[:2].tolist(), (0, 0))

    def moved(self, across: int, down: int) -> Instances:
        return self._placed((1, 1), (across, down))

    def mirrored(self, width: int) -> Instances:
        turned = self._placed((-1, 1), (width, 0))
        return turned if self.keypoints is None else turned._replace(keypoints=turned.keypoints[:, list(self.flips)])

    def clipped(self, width: int, height: int) -> Instances:
        """What an image of this size shows of them."""
        visible, clipped = self._shown(width, height)
        return clipped._replace(ignored=self.ignored | (visible < MIN_VISIBLE)).take(visible > 0)

    def _shown(self, width: int, height: int) -> tuple[np.ndarray, Instances]:
        boxes, points, stuff = self.boxes.clip(0, np.array([width, height] * 2, np.float32)), self.keypoints, None
        if points is not None:
            points = points * ((points[..., :2] >= 0) & (points[..., :2] <= (width, height))).all(-1, keepdims=True)
        if self.stuff:  # any part of it is still stuff
            shares, stuff = self.stuff._shown(width, height)
            stuff = stuff.take(shares > 0)
        masks = self._each_mask(lambda mask: mask.clipped(width, height))
        visible = box_areas(boxes) / np.maximum(box_areas(self.boxes), 1e-9)
        return visible, self._replace(boxes=boxes, masks=masks, keypoints=points, stuff=stuff)

    def _placed(self, scale: Sequence[float], shift: Sequence[float]) -> Instances:
        factors, offsets = (np.array([*pair] * 2, np.float32) for pair in (scale, shift))
        boxes, points = self.boxes * factors + offsets, self.keypoints
        if points is not None:
            points = np.dstack([points[..., :2] * factors[:2] + offsets[:2], points[..., 2]])
        return self._replace(
            boxes=boxes[:, [2, 1, 0, 3]] if scale[0] < 0 else boxes,
            masks=self._each_mask(lambda mask: mask.placed(scale, shift)),
            keypoints=points,
            areas=None if self.areas is None else self.areas * abs(factors[0] * factors[1]),
            stuff=self.stuff and self.stuff._placed(scale, shift),
        )

    def _each_mask(self, change: Callable[[Mask], Mask]) -> np.ndarray | None:
        return None if self.masks is None else as_column([mask and change(mask) for mask in self.masks])

"""What a detector finds in one image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..dataset import Instances
from ..dataset.masks import EMPTY, as_column

PRESENT = 0.5  # the probability from which a keypoint is drawn, or written as a label
COLUMNS = "boxes", "scores", "labels", "masks", "keypoints", "readings", "origins"  # a row for each


class Sight(NamedTuple):
    """One pass of the network over an image or a part of it, perhaps mirrored."""

    outputs: tuple[np.ndarray, ...]  # those after the boxes and the scores
    scale: np.ndarray  # (2,) an input's x and y times this,
    shift: np.ndarray  # (2,) plus this, are the image's
    window: tuple[float, float, float, float]  # what it saw of the image

    def moved(self, shift: np.ndarray) -> Sight:
        return self._replace(shift=self.shift + shift, window=tuple(np.tile(shift, 2) + self.window))

    def to_input(self, boxes: np.ndarray) -> np.ndarray:
        """Where it was mirrored, a box's left side lies to the right."""
        return (boxes - np.tile(self.shift, 2)) / np.tile(self.scale, 2)


@dataclass(frozen=True, eq=False)
class Detections:
    """It unpacks into its boxes, scores and labels. The rest is there where the model or a reader gives it."""

    boxes: np.ndarray  # (n, 4) left, top, right, bottom, in the source image's pixels
    scores: np.ndarray  # (n,) class probability x centerness
    labels: np.ndarray  # (n,) index into the model's classes
    masks: Any = None  # (n,) each a Mask
    keypoints: Any = None  # (n, points, 3) x, y, and the probability that the point is there
    readings: Any = None  # (n,) each a text, its score, and a plate's colour
    stuff: Detections | None = None  # regions with masks; their labels index the classes of stuff
    # Masks and keypoints are only made for what NMS keeps. Until then:
    origins: Any = None  # (n, 2) the index of each one's sight, and its location there
    sights: tuple[Sight, ...] = ()

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.boxes, self.scores, self.labels))

    @staticmethod
    def joined(parts: Iterable[Detections]) -> Detections:
        """Of candidates, from several sights."""
        every, sights, origins = list(parts), tuple[Sight, ...](), []
        for each in every:
            origins.append(each.origins + (len(sights), 0))
            sights += each.sights
        boxes, scores, labels = map(np.concatenate, zip(*every))
        return Detections(boxes, scores, labels, origins=np.concatenate(origins), sights=sights)

    def take(self, which: np.ndarray) -> Detections:
        columns: Any = {name: column[which] for name in COLUMNS if (column := getattr(self, name)) is not None}
        return replace(self, **columns)

    def above(self, score: float) -> Detections:
        return self.take(self.scores >= score)

    def scaled(self, factors: np.ndarray) -> Detections:
        """By a factor for each of a box's four coordinates."""
        masks = None if self.masks is None else as_column([mask.placed(factors, (0, 0)) for mask in self.masks])
        points = None if self.keypoints is None else self.keypoints * (*factors[:2], 1)
        stuff = self.stuff and self.stuff.scaled(factors)
        return replace(self, boxes=self.boxes * factors, masks=masks, keypoints=points, stuff=stuff)

    @staticmethod
    def of(truth: Instances) -> Detections:
        """Labels, as if they had been found."""
        truth = truth.take(~truth.ignored)
        masks = None if truth.masks is None else as_column([mask or EMPTY for mask in truth.masks])
        stuff = truth.stuff and Detections.of(truth.stuff)
        return Detections(truth.boxes, np.ones(len(truth.boxes)), truth.labels, masks, truth.keypoints, stuff=stuff)

    def by_sight(self) -> Iterator[tuple[Sight, np.ndarray, np.ndarray]]:
        """Each sight that found any of them, with their rows and their locations."""
        for index in np.unique(self.origins[:, 0]):
            (rows,) = np.nonzero(self.origins[:, 0] == index)
            yield self.sights[index], rows, self.origins[rows, 1]

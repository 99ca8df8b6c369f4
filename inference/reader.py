"""From crops, or from a detector's boxes, to their texts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ..dataset import Labelling
from ..dataset.masks import as_column
from ..dataset.texts import CHINESE_PLATE, Crop
from ..kernels import computing, using_device
from ..models.crnn import Crnn
from ..settings.schema import Settings
from ..space.reader import ReaderDesign
from ..tasks.detections import PRESENT, Detections
from ..tasks.text.decoding import decode
from .model import Model

BATCH = 64
MIN_QUADRILATERAL = 0.3  # of its box; corners that enclose less are wrong
BLUE, YELLOW = -3, 14  # on CIELAB's axis from blue to yellow


class Reading(NamedTuple):
    text: str
    score: float  # its probability
    colour: str | None = None  # of a Chinese plate


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    shrinks = pixels.shape[1] > 2 * size[0] or pixels.shape[0] > 2 * size[1]  # linear interpolation would skip pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def cut_out(image: np.ndarray, box: np.ndarray, keypoints: np.ndarray | None = None) -> np.ndarray:
    """The box; or what four keypoints enclose, in whatever order they come, made a rectangle."""
    if keypoints is not None and len(keypoints) == 4 and (keypoints[:, 2] >= PRESENT).all():
        left, right = np.split(keypoints[np.argsort(keypoints[:, 0]), :2].astype(np.float32), 2)
        corners = np.r_[left[np.argsort(-left[:, 1])], right[np.argsort(right[:, 1])]]  # from the bottom left
        if cv2.isContourConvex(corners) and cv2.contourArea(corners) >= MIN_QUADRILATERAL * np.prod(box[2:] - box[:2]):
            height, width = np.hypot(*np.diff(corners[:3], axis=0).T).round().clip(1).astype(int).tolist()
            upright = np.array([[0, height], [0, 0], [width, 0], [width, height]], np.float32)
            matrix = cv2.getPerspectiveTransform(corners - 0.5, upright - 0.5)
            return cv2.warpPerspective(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    near = np.rint(box[:2]).clip(0, np.subtract(image.shape[1::-1], 1)).astype(int)
    (left, top), (right, bottom) = near, np.maximum(np.rint(box[2:]).astype(int), near + 1)
    return image[top:bottom, left:right]


def plate_colour(crop: np.ndarray, text: str) -> str | None:
    """By the tint of its middle. Only green plates have eight characters."""
    if not CHINESE_PLATE.fullmatch(text):
        return None
    height, width = crop.shape[:2]
    middle = crop[height // 4 : height - height // 4, width // 10 : width - width // 10]
    light, _, tint = cv2.cvtColor(middle, cv2.COLOR_RGB2LAB).reshape(-1, 3).T - np.array([[0], [128], [128]])
    if len(text) == 8:
        return "green"
    if not BLUE < tint.mean() < YELLOW:
        return "blue" if tint.mean() < 0 else "yellow"
    return "white" if np.median(light) > light.mean() else "black"  # most of a plate is its background


class Reader(Model, ABC):
    """Call it with a crop's path, a PIL image, (height, width, 3) uint8 RGB pixels, or a list of these."""

    def __init__(self, design: ReaderDesign, settings: Settings, pattern: str | None = None) -> None:
        """`pattern` is the one that it was trained with."""
        self.design, self.settings, self.pattern = design, settings, settings.text.pattern or pattern

    @abstractmethod
    def probabilities(self, batch: np.ndarray) -> np.ndarray:
        """(batch, steps, 1 + alphabet), for (batch, height, width, 3) pixels of the design's size."""

    def __call__(self, images: Any) -> Any:
        many = isinstance(images, list | tuple)
        readings = list(self.readings(map(self.pixels, images if many else [images])))
        return readings if many else readings[0]

    def readings(self, crops: Iterable[np.ndarray]) -> Iterator[Reading]:
        inputs = (resized(crop, self.design.size) for crop in crops)
        for batch in batched(inputs, BATCH, strict=False):
            for pixels, steps in zip(batch, self.probabilities(np.stack(batch))):
                text, score = decode(steps, self.design.alphabet, self.pattern)
                yield Reading(text, score, plate_colour(pixels, text))

    def of_crops(self, crops: Sequence[Crop]) -> list[Reading]:
        return list(self.readings(cut_out(self.read(crop.sample.path), crop.box) for crop in crops))

    def of_detections(self, image: np.ndarray, found: Detections) -> Detections:
        """With their `readings`."""
        points = [None] * len(found.boxes) if found.keypoints is None else found.keypoints
        readings = self.readings(cut_out(image, box, own) for box, own in zip(found.boxes, points))
        return replace(found, readings=as_column(list(readings)))


class TorchReader(Reader):
    def __init__(self, model: Crnn, settings: Settings, pattern: str | None = None) -> None:
        super().__init__(model.architecture, settings, pattern)
        self.model = model

    @torch.no_grad()
    def probabilities(self, batch: np.ndarray) -> np.ndarray:
        with using_device(self.settings) as device, computing(self.settings, device):
            return self.model(torch.from_numpy(batch).to(device).permute(0, 3, 1, 2)).softmax(-1).cpu().numpy()


class WholeImage(Model):
    """Stands in for a detector where each image is a crop."""

    classes, labelling, confidence = ("text",), Labelling(), 0.0

    def __init__(self, reader: Reader) -> None:
        self.levels = reader.levels

    def detect(self, images: Iterable[np.ndarray], floor: float = 0) -> Iterator[Detections]:
        boxes = (np.array([[0, 0, *image.shape[1::-1]]], np.float32) for image in images)
        return (Detections(box, np.ones(1, np.float32), np.zeros(1, np.int64)) for box in boxes)

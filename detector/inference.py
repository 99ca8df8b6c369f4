"""From images of any size to detections in their own pixels."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..dataset import read_image
from ..dataset.boxes import box_areas, mirrored
from ..dataset.transforms import cut, rescale, scale_for
from ..kernels import computing
from ..settings.errors import UserError
from ..settings.schema import DetectSettings, Settings
from ..space.head import Predictions
from .network import Detector
from .nms import Detections, suppress
from .targets import locations

PADDING_MULTIPLE = 32
CANDIDATES_A_DETECTION = 3  # NMS sees this many times detect.max_detections from each view
BATCH = 8


def decode(predictions: Predictions, height: int, width: int) -> tuple[Tensor, Tensor]:
    """(batch, locations, 4) boxes in the input's pixels, and (batch, locations, classes) scores."""
    centres, strides = locations(height, width).to(predictions.distances.device).split([2, 1], 1)
    before, after = (predictions.distances * strides).chunk(2, -1)
    scores = predictions.classes.sigmoid() * predictions.centerness.sigmoid()[..., None]
    return torch.cat([centres - before, centres + after], -1), scores


def top_candidates(boxes: Tensor, scores: Tensor, settings: DetectSettings) -> list[Detections]:
    """From `decode`'s results, each image's best boxes before NMS."""
    classes, reaching = scores.shape[2], int((scores >= settings.min_score).sum((1, 2)).max())
    best, index = scores.flatten(1).topk(min(CANDIDATES_A_DETECTION * settings.max_detections, reaching))
    boxes = boxes.take_along_dim((index // classes)[..., None], 1)
    columns = (column.cpu().numpy() for column in (boxes, best, index % classes))
    return [Detections(*image).above(settings.min_score) for image in zip(*columns)]


@contextmanager
def _without_cudnn_timing() -> Iterator[None]:
    """cuDNN would time its algorithms again for every new shape of image."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


@dataclass(frozen=True)
class Framing:
    """How an image becomes a network's input: scaled, then padded on the right and below."""

    size: int  # of the shorter side
    canvas: tuple[int, int] | None = None  # a fixed width and height, into which every image is fitted instead

    def __str__(self) -> str:
        return "x".join(map(str, self.canvas or [self.size]))

    def __call__(self, image: np.ndarray, zoom: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The input's pixels, and the factor by which each of a box's four coordinates grew."""
        if self.canvas:
            width, height = self.canvas
            pixels, factors = rescale(image, zoom * min(width / image.shape[1], height / image.shape[0]))
        else:
            # Group norm sees the padding. So an image is padded by its own size alone.
            pixels, factors = rescale(image, scale_for(image, self.size * zoom))
            width, height = (side + -side % PADDING_MULTIPLE for side in pixels.shape[1::-1])
        return cut(pixels, 0, 0, width, height), factors


class BasePredictor(ABC):
    """Call it with an image's path or its (height, width, 3) uint8 RGB pixels.

    All that comes before and after the network is here, so that it is the same in every runtime.
    """

    def __init__(self, classes: tuple[str, ...], framing: Framing, settings: Settings, confidence: float) -> None:
        if framing.canvas and max(settings.detect.scales) > 1:
            raise UserError("A model of fixed size takes no detect.scales above 1. Export it without --fixed.")
        self.classes, self.framing, self.settings = classes, framing, settings
        self.confidence = confidence if settings.detect.confidence is None else settings.detect.confidence

    @abstractmethod
    def decoded(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        """What `decode` gives for (batch, height, width, 3) framed pixels."""

    def __call__(self, image: np.ndarray | str | PathLike) -> Detections:
        """The detections that reach `confidence`, best first."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise UserError(f"An image must be (height, width, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}.")
        return next(self.detect([pixels], self.confidence))

    def detect(self, images: Iterable[np.ndarray], floor: float = 0) -> Iterator[Detections]:
        """All detections down to detect.min_score, as AP needs them, or only those that reach `floor`."""
        # A box is only suppressed by better ones, so NMS need not see those below the floor.
        return (suppress(found, self.settings.detect).above(floor) for found in self.candidates(images, floor))

    def candidates(self, images: Iterable[np.ndarray], floor: float = 0) -> Iterator[Detections]:
        """Each image's boxes before NMS, from all of its test-time views."""
        detect, images = self.settings.detect, iter(images)
        detect = replace(detect, min_score=max(detect.min_score, floor))
        while batch := list(islice(images, BATCH)):
            flips = (False, True) if detect.flip else (False,)
            views = [self._view(batch, scale, flip, detect) for scale in detect.scales for flip in flips]
            for found in zip(*views):
                yield Detections(*map(np.concatenate, zip(*found)))

    def _view(self, images: list[np.ndarray], scale: float, flip: bool, detect: DetectSettings) -> list[Detections]:
        framed = [self.framing(np.ascontiguousarray(x[:, ::-1] if flip else x), scale) for x in images]
        by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(framed):
            by_shape[pixels.shape].append(index)
        found: dict[int, Detections] = {}
        for indices in by_shape.values():
            boxes, scores = self.decoded(np.stack([framed[index][0] for index in indices]))
            found.update(zip(indices, top_candidates(boxes, scores, detect)))
        results = []
        for index, (image, (_, factors)) in enumerate(zip(images, framed)):
            height, width = image.shape[:2]
            placed = (found[index].boxes / factors).clip(0, np.array([width, height] * 2, np.float32))
            placed = mirrored(placed, width) if flip else placed
            results.append(found[index]._replace(boxes=placed).take(box_areas(placed) > 0))
        return results


class Predictor(BasePredictor):
    """A detector in PyTorch, by default at the size at which it was trained."""

    def __init__(
        self, model: Detector, settings: Settings, confidence: float = 0, framing: Framing | None = None
    ) -> None:
        super().__init__(model.blueprint.classes, framing or Framing(model.blueprint.size), settings, confidence)
        self.model, self.device = model, next(model.parameters()).device

    @torch.no_grad()
    def decoded(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        with computing(self.settings, self.device), _without_cudnn_timing():
            predictions = self.model(torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2))
        return decode(predictions, *batch.shape[1:3])

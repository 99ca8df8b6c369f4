"""From images of any size to detections in their own pixels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
    centres, strides = torch.from_numpy(locations(height, width)).to(predictions.distances.device).split([2, 1], 1)
    before, after = (predictions.distances * strides).chunk(2, -1)
    scores = predictions.classes.sigmoid() * predictions.centerness.sigmoid()[..., None]
    return torch.cat([centres - before, centres + after], -1), scores


def top_candidates(boxes: Tensor, scores: Tensor, settings: DetectSettings) -> list[Detections]:
    """From `decode`'s results, each image's best boxes before NMS."""
    classes, count = scores.shape[2], min(CANDIDATES_A_DETECTION * settings.max_detections, scores[0].numel())
    best, index = scores.flatten(1).topk(count)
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


class Predictor:
    """Call it with an image's path or its (height, width, 3) uint8 RGB pixels."""

    def __init__(self, model: Detector, settings: Settings, confidence: float = 0) -> None:
        self.model, self.settings, self.classes = model, settings, model.blueprint.classes
        self.confidence = confidence if settings.detect.confidence is None else settings.detect.confidence
        self.device = next(model.parameters()).device

    def __call__(self, image: np.ndarray | str | PathLike) -> Detections:
        """The detections that reach `confidence`, best first."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise UserError(f"An image must be (height, width, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}.")
        return next(self.detect([pixels])).above(self.confidence)

    def detect(self, images: Iterable[np.ndarray]) -> Iterator[Detections]:
        """All detections down to detect.min_score, as AP needs them."""
        return (suppress(candidates, self.settings.detect) for candidates in self.candidates(images))

    def candidates(self, images: Iterable[np.ndarray]) -> Iterator[Detections]:
        """Each image's boxes before NMS, from all of its test-time views."""
        detect, images = self.settings.detect, iter(images)
        while batch := list(islice(images, BATCH)):
            flips = (False, True) if detect.flip else (False,)
            views = [self._view(batch, scale, flip) for scale in detect.scales for flip in flips]
            for found in zip(*views):
                yield Detections(*map(np.concatenate, zip(*found)))

    def _view(self, images: list[np.ndarray], scale: float, flip: bool) -> list[Detections]:
        size = self.model.blueprint.size * scale
        scaled = [rescale(np.ascontiguousarray(x[:, ::-1] if flip else x), scale_for(x, size)) for x in images]
        # Group norm sees the padding. So an image is padded by its own size alone, and runs with others of that size.
        by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(scaled):
            by_shape[tuple(side + -side % PADDING_MULTIPLE for side in pixels.shape[1::-1])].append(index)
        found: dict[int, Detections] = {}
        for (width, height), indices in by_shape.items():
            found.update(zip(indices, self._run(np.stack([cut(scaled[i][0], 0, 0, width, height) for i in indices]))))
        results = []
        for index, (image, (_, factors)) in enumerate(zip(images, scaled)):
            height, width = image.shape[:2]
            boxes = (found[index].boxes / factors).clip(0, np.array([width, height] * 2, np.float32))
            boxes = mirrored(boxes, width) if flip else boxes
            results.append(found[index]._replace(boxes=boxes).take(box_areas(boxes) > 0))
        return results

    @torch.no_grad()
    def _run(self, batch: np.ndarray) -> list[Detections]:
        settings = self.settings
        with computing(settings, self.device), _without_cudnn_timing():
            predictions = self.model(torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2))
        return top_candidates(*decode(predictions, *batch.shape[1:3]), settings.detect)

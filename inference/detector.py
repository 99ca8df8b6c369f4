"""From images of any size to detections in their own pixels."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor

from ..common.errors import InvalidValue
from ..common.log import warn_once
from ..dataset import Instances, Labelling
from ..dataset.boxes import box_areas, mirrored
from ..dataset.limits import MAX_BOXES
from ..kernels import computing, using_device
from ..models.network import Network
from ..settings.schema import DetectSettings, Settings
from ..tasks import Task, task_for
from ..tasks.boxes.decoding import further_outputs, top_candidates
from ..tasks.boxes.nms import USUAL_DETECTIONS
from ..tasks.detections import Detections, Sight
from .letterbox import Letterbox
from .model import AnyImage, Model
from .windows import owned, windows

BATCH = 8
WITHIN = {"masks": ("boxes",), "keypoints": ("boxes",), "panoptic": ("masks", "boxes")}  # what else a model can do


def detection_limit(
    settings: DetectSettings, truth: Sequence[Instances], task: Task | None = None, tiled: bool = False
) -> int:
    """The detections to keep in each image, for an AP."""
    most = max(int((~each.ignored).sum()) for each in truth)
    if settings.max_detections and settings.max_detections < most:
        warn_once(
            f"An image has {most} objects, and detect.max_detections lets only {settings.max_detections} be found."
        )
    usual = (task and task.usual_detections) or (MAX_BOXES if tiled else USUAL_DETECTIONS)
    return settings.max_detections or max(usual, 2 * most)


class Detector(Model, ABC):
    """Call it with an image's path, a PIL image, (height, width, 3) uint8 RGB pixels, or a list of these.

    All that comes before and after the network is here, so that it is the same in every runtime.
    """

    tile = 0  # if it was trained on tiles, their side

    def __init__(
        self,
        classes: tuple[str, ...],
        letterbox: Letterbox,
        settings: Settings,
        confidence: float,
        labelling: Labelling | None = None,
    ) -> None:
        """`labelling` is the model's."""
        if letterbox.canvas and max(settings.detect.scales) > 1:
            raise InvalidValue("A model of fixed size takes no detect.scales above 1. Export it with a free size.")
        self.classes, self.letterbox, self.settings = classes, letterbox, settings
        self.confidence = confidence if settings.detect.confidence is None else settings.detect.confidence
        self.model_task = task_for(labelling := labelling or Labelling())
        if (asked := settings.task or labelling.task) not in (labelling.task, *WITHIN.get(labelling.task, ())):
            raise InvalidValue(f"The model was trained for {labelling.task}, not for {asked}.")
        self.task = self.model_task if asked == labelling.task else task_for(Labelling(asked))
        if settings.detect.flip and self.labelling.points and not self.labelling.flips:
            raise InvalidValue("detect.flip needs to know which keypoints a mirror swaps, and the model does not.")

    @property
    def labelling(self) -> Labelling:
        return self.task.labelling

    @abstractmethod
    def decoded(self, batch: np.ndarray) -> tuple[Tensor, ...]:
        """What its task's `decode` gives for (batch, height, width, 3) letterboxed pixels."""

    @overload
    def __call__(self, images: AnyImage, confidence: float | None = None) -> Detections: ...

    @overload
    def __call__(self, images: list | tuple, confidence: float | None = None) -> list[Detections]: ...

    def __call__(self, images: Any, confidence: float | None = None) -> Any:
        """The detections that reach `confidence`, best first; for a list of images, a list of them."""
        if confidence is not None and not 0 <= confidence <= 1:
            raise InvalidValue(f"A confidence is from 0 to 1, not {confidence}.")
        many, floor = isinstance(images, list | tuple), self.confidence if confidence is None else confidence
        found = [self.task.shown(x, floor) for x in self.detect(map(self.pixels, images if many else [images]), floor)]
        return found if many else found[0]

    def _limited(self, floor: float, limit: int | None) -> DetectSettings:
        """Detections that reach a floor are few by themselves, so only the most that an image can hold limits them."""
        detect = self.settings.detect
        usual = MAX_BOXES if floor else self.task.usual_detections
        return replace(detect, max_detections=detect.max_detections or limit or usual)

    def detect(self, images: Iterable[np.ndarray], floor: float = 0, limit: int | None = None) -> Iterator[Detections]:
        """All detections down to detect.min_score, as AP needs them, or only those that reach `floor`."""
        detect = self._limited(floor, limit)
        # A box is only suppressed by better ones, so NMS need not see those below the floor.
        return (self.task.finished(found, detect, floor) for found in self.candidates(images, floor, limit))

    def candidates(
        self, images: Iterable[np.ndarray], floor: float = 0, limit: int | None = None
    ) -> Iterator[Detections]:
        """Each image's boxes before NMS, from all of its test-time views."""
        detect, images = self._limited(floor, limit), iter(images)
        detect = replace(detect, min_score=max(detect.min_score, floor))
        if self.tile:
            yield from (self._in_windows(image, detect) for image in images)
        for batch in batched(images, BATCH, strict=False):
            yield from self._views(batch, 1, detect)

    def _in_windows(self, image: np.ndarray, detect: DetectSettings) -> Detections:
        """At the scale of the training tiles. NMS then merges what two windows found at their seam."""
        parts = []
        for rows, columns in windows(image.shape[0], image.shape[1], self.tile, self.letterbox):
            window = image[rows.pixels, columns.pixels]
            zoom = self.letterbox.size / self.tile / self.letterbox.scale(*window.shape[:2])
            (found,) = self._views([window], zoom, detect)
            corner = np.array([columns.pixels.start, rows.pixels.start], np.float32)
            boxes, sights = found.boxes + np.tile(corner, 2), tuple(sight.moved(corner) for sight in found.sights)
            parts.append(replace(found, boxes=boxes, sights=sights).take(owned(boxes, rows, columns)))
        return Detections.joined(parts)

    def _views(self, images: Sequence[np.ndarray], zoom: float, detect: DetectSettings) -> Iterator[Detections]:
        flips = (False, True) if detect.flip else (False,)
        views = [self._view(images, zoom * scale, flip, detect) for scale in detect.scales for flip in flips]
        return map(Detections.joined, zip(*views))

    def _view(self, images: Sequence[np.ndarray], scale: float, flip: bool, detect: DetectSettings) -> list[Detections]:
        boxed = [self.letterbox(np.ascontiguousarray(x[:, ::-1] if flip else x), scale) for x in images]
        by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(boxed):
            by_shape[pixels.shape].append(index)
        found: dict[int, tuple[Detections, tuple[np.ndarray, ...]]] = {}
        for indices in by_shape.values():
            decoded = self.decoded(np.stack([boxed[index][0] for index in indices]))[: len(self.task.outputs)]
            found.update(zip(indices, zip(top_candidates(decoded[0], decoded[1], detect), further_outputs(decoded))))
        results = []
        for index, (image, (_, factors)) in enumerate(zip(images, boxed)):
            (height, width), (own, outputs) = image.shape[:2], found[index]
            placed = (own.boxes / factors).clip(0, np.array([width, height] * 2, np.float32))
            placed = mirrored(placed, width) if flip else placed
            scales, shift = np.array([-1 if flip else 1, 1]) / factors[:2], np.array([width * flip, 0])
            sight = Sight(outputs, scales, shift, (0, 0, width, height))
            results.append(replace(own, boxes=placed, sights=(sight,)).take(box_areas(placed) > 0))
        return results


class TorchDetector(Detector):
    """A detector in PyTorch, by default at the size at which it was trained."""

    def __init__(
        self,
        model: Network,
        settings: Settings,
        confidence: float = 0,
        letterbox: Letterbox | None = None,
        labelling: Labelling | None = None,
    ) -> None:
        letterbox = letterbox or Letterbox(model.architecture.size)
        super().__init__(model.classes, letterbox, settings, confidence, labelling)
        self.model = model

    @torch.no_grad()
    def decoded(self, batch: np.ndarray) -> tuple[Tensor, ...]:
        with using_device(self.settings) as device, computing(self.settings, device):
            torch.backends.cudnn.benchmark = False  # it would time its algorithms again for every new shape of image
            predictions = self.model(torch.from_numpy(batch).to(device).permute(0, 3, 1, 2))
        return self.model_task.decode(predictions, self.model.architecture, batch.shape[1], batch.shape[2])

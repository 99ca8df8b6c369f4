"""Detection of boxes, as FCOS does it. The tasks that find more than a box build on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from ...dataset import Instances
from ...models.head import Head
from ...models.task_heads import head_for
from ...settings.schema import DetectSettings, TrainSettings
from ...space import Architecture
from ..detections import Detections, Sight
from ..task import Losses, Task
from .decoding import decode, further_outputs, top_candidates
from .evaluation import Evaluation
from .loss import fcos_losses
from .nms import suppress
from .targets import assign


@dataclass(frozen=True)
class Boxes(Task):
    iou_aware: bool = False
    outputs: ClassVar[dict[str, str]] = {  # of `decode`, as an exported file describes them
        "boxes": "(batch, locations, 4) left, top, right and bottom in the input's pixels.",
        "scores": "(batch, locations, classes) from 0 to 1. "
        "Keep those that reach `confidence`, and apply NMS to each class.",
    }

    def for_training(self, settings: TrainSettings) -> Self:
        return replace(self, iou_aware=settings.score == "iou")

    def head(self, architecture: Architecture, classes: int) -> Head:
        return head_for(self.labelling, architecture, classes)

    def targets(self, instances: Instances, architecture: Architecture, height: int, width: int) -> Any:
        return assign(instances, height, width, architecture.strides, architecture.reach)

    def criterion(self, predictions: Any, targets: Any) -> Losses:
        return fcos_losses(predictions, targets, self.iou_aware)

    def decode(self, predictions: Any, architecture: Architecture, height: int, width: int) -> tuple[Tensor, ...]:
        return decode(predictions, height, width, architecture.strides)

    def detections(
        self, decoded: tuple[Tensor, ...], height: float, width: float, settings: DetectSettings
    ) -> list[Detections]:
        boxes = decoded[0].clamp(min=0).minimum(decoded[0].new_tensor([width, height] * 2))
        sights = (Sight(own, np.ones(2), np.zeros(2), (0, 0, width, height)) for own in further_outputs(decoded))
        candidates = zip(top_candidates(boxes, decoded[1], settings), sights)
        return [self.finished(replace(found, sights=(sight,)), settings) for found, sight in candidates]

    def finished(self, candidates: Detections, settings: DetectSettings, floor: float = 0) -> Detections:
        """Those that NMS leaves at `floor` or above, with all that the task says of each."""
        return replace(self.completed(suppress(candidates, settings).above(floor)), origins=None, sights=())

    def completed(self, found: Detections) -> Detections:
        return found

    def shown(self, found: Detections, confidence: float) -> Detections:
        """What a user is given of them."""
        return found.above(confidence)

    def metric(
        self,
        truth: Sequence[Instances],
        found: Sequence[Detections],
        classes: Sequence[str],
        limit: int,
        confidence: float | None = None,
    ) -> Evaluation:
        """A figure that needs a `confidence` takes the best one where none is given."""
        return Evaluation(truth, found, classes, limit)

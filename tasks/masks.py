"""Instance masks, from prototypes and each detection's coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..dataset import Instances, Mask
from ..dataset.masks import EMPTY, as_column, extent, regridded
from ..models.task_heads import MAP_STRIDE
from ..space import Architecture
from .boxes import Boxes
from .boxes.targets import Targets
from .detections import Detections, Sight
from .shapes import ShapeEvaluation, Slots, assign_slots, grown, interpolation, padded
from .task import Losses

SLOTS, CELLS = 32, 32  # every object is taught on a grid of one size, so small ones count as much as large ones
MARGIN = 0.15  # of its box: a mask is also taught around it, as a predicted box may be too large
MASK_WEIGHT, EDGE_WEIGHT = 2.0, 8.0
FINEST_STEP = 0.5  # of the input's pixels; a mask in a far larger image is made at this step, and then scaled up


class MaskTargets(NamedTuple):
    boxes: Targets
    slots: Slots
    cover: Tensor  # (..., slots, CELLS, CELLS) uint8


def sampled(sight: Sight, values: np.ndarray, box: Sequence[float]) -> tuple[np.ndarray, list[float], list[float]]:
    """One of its maps on the image's pixels in a box. Also the scale and the shift that put the result there."""
    corner = np.rint(box[:2])
    size = (np.rint(box[2:]) - corner).clip(1)
    cells = np.ceil(size / np.maximum(abs(sight.scale) * FINEST_STEP, 1))
    steps = size / cells
    result = regridded(values, sight.scale * MAP_STRIDE, corner - sight.shift, steps, cells.astype(int).tolist())
    return result, steps.tolist(), corner.tolist()


def as_mask(bitmap: np.ndarray, scale: Sequence[float], shift: Sequence[float]) -> Mask:
    return mask.placed(scale, shift) if (mask := Mask.of(bitmap)) else EMPTY


def _edges(cover: Tensor) -> Tensor:
    return torch.cat([cover.diff(dim=-1).flatten(-2), cover.diff(dim=-2).flatten(-2)], -1)


class MaskEvaluation(ShapeEvaluation):
    prefix = "mask"

    def __init__(
        self, truth: Sequence[Instances], found: Sequence[Detections], classes: Sequence[str], limit: int
    ) -> None:
        super().__init__(truth, found, classes, limit)
        objects, results = list[dict[str, Any]](), list[dict[str, Any]]()
        for each, own in zip(truth, found):
            # An object without a mask excuses whatever is found in its box.
            masks = [mask or _filled(box) for mask, box in zip(each.masks, each.boxes)]
            size, crowds = extent([*masks, *own.masks]), each.ignored | ~each.masks.astype(bool)
            objects += [{"segmentation": mask.rle(*size), "iscrowd": int(crowd)} for mask, crowd in zip(masks, crowds)]
            results += [{"segmentation": mask.rle(*size)} for mask in own.masks]
        self.score_shapes("segm", objects, results, limit)


def _filled(box: np.ndarray) -> Mask:
    return as_mask(np.ones((1, 1)), (box[2:] - box[:2]).tolist(), box[:2].tolist())


class Masks(Boxes):
    figure, usual_detections = "mask_AP", 100
    outputs: ClassVar[dict[str, str]] = Boxes.outputs | {
        "coefficients": "(batch, locations, prototypes).",
        "prototypes": f"(batch, prototypes, height / {MAP_STRIDE}, width / {MAP_STRIDE}). Weight them by a location's "
        "coefficients and add them up. Its mask is where that sum, scaled up, is above 0 inside its box.",
    }

    def targets(self, instances: Instances, architecture: Architecture, height: int, width: int) -> Any:
        boxes, slots, rows = assign_slots(instances, instances.masks.astype(bool), architecture, height, width, SLOTS)
        regions = grown(instances.boxes, MARGIN)
        covers = {row: instances.masks[row].sampled(regions[row], CELLS, CELLS) for row in set(rows)}
        cover = np.array([covers[row] for row in rows], np.uint8).reshape(-1, CELLS, CELLS)
        return MaskTargets(boxes, slots, padded(cover, SLOTS))

    def criterion(self, predictions: Any, targets: Any) -> Losses:
        slots, prototypes = targets.slots, predictions.maps
        coefficients = predictions.vectors.take_along_dim(slots.locations[..., None], 1)
        whole = (coefficients @ prototypes.flatten(2)).unflatten(2, prototypes.shape[2:])
        down, across = interpolation(grown(slots.boxes.to(whole.dtype), MARGIN), CELLS, *whole.shape[2:])
        logits, cover = down @ whole @ across.mT, targets.cover.to(whole.dtype) / 255
        wrong = F.binary_cross_entropy_with_logits(logits, cover, reduction="none").mean((2, 3))
        blurred = _edges(logits.sigmoid() - cover).square().mean(2)
        return super().criterion(predictions.boxes, targets.boxes) | {
            "mask": (MASK_WEIGHT * (wrong * slots.weights).sum(), slots.weights.sum()),
            "edge": (EDGE_WEIGHT * (blurred * slots.weights).sum(), slots.weights.sum()),
        }

    def decode(self, predictions: Any, architecture: Architecture, height: int, width: int) -> tuple[Tensor, ...]:
        return *super().decode(predictions.boxes, architecture, height, width), predictions.vectors, predictions.maps

    def completed(self, found: Detections) -> Detections:
        masks = as_column([EMPTY] * len(found.scores))
        for sight, rows, locations in found.by_sight():
            coefficients, prototypes = sight.outputs[:2]
            flat, (near, far) = prototypes.reshape(len(prototypes), -1), np.reshape(sight.window, (2, 2))
            regions = found.boxes[rows].clip(np.tile(near, 2), np.tile(far, 2))
            for row, weights, region in zip(rows, coefficients[locations], regions):
                logits, *place = sampled(sight, (weights @ flat).reshape(prototypes.shape[1:]), region)
                masks[row] = as_mask(logits > 0, *place)
        return replace(found, masks=masks)

    def metric(
        self,
        truth: Sequence[Instances],
        found: Sequence[Detections],
        classes: Sequence[str],
        limit: int,
        confidence: float | None = None,
    ) -> MaskEvaluation:
        return MaskEvaluation(truth, found, classes, limit)

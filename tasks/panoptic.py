"""Panoptic segmentation: the masks of things, and a class of stuff for the other pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from hotcoco import mask as coco
from hotcoco.panoptic import PanopticEval
from torch import Tensor
from torch.nn import functional as F

from ..dataset import Instances, Mask
from ..dataset.masks import extent
from ..dataset.sampling import evenly_spaced
from ..models.task_heads import MAP_STRIDE
from ..space import Architecture
from .detections import Detections, Sight
from .masks import MaskEvaluation, Masks, MaskTargets, as_mask, sampled
from .merging import as_regions, learned_order, merged
from .task import Losses

VOID = -1
ORDERING_IMAGES = 2000
Segments = list[tuple[int, Mask, bool]]  # the class among things and then stuff, the mask, and whether it is a crowd


class PanopticTargets(NamedTuple):
    things: MaskTargets
    stuff: Tensor  # (..., height / MAP_STRIDE, width / MAP_STRIDE) int16: a class, their number for things, or VOID


def _regions(sight: Sight) -> Iterator[tuple[int, Mask]]:
    logits, winners = sight.outputs[2], np.zeros(())
    best = np.full((), -np.inf, np.float32)
    for label in np.unique(logits.argmax(0)).tolist():  # only these are worth scaling up
        values, *place = sampled(sight, np.ascontiguousarray(logits[label]), sight.window)
        winners, best = np.where(values > best, label, winners), np.maximum(values, best)
    return ((int(label), as_mask(winners == label, *place)) for label in np.unique(winners) if label < len(logits) - 1)


def _tallies(truth: Segments, found: Segments, things: int, classes: int) -> np.ndarray:
    """(classes, 3) for one image: the matches' IoUs, their number, and half that of the segments without one."""
    height, width = extent([mask for _, mask, _ in truth + found])
    present, tallies = {label for label, _, _ in truth + found}, np.zeros((classes, 3))
    shared = {
        "images": [{"id": 1, "file_name": "", "height": height, "width": width}],
        "categories": [{"id": label, "name": str(label), "isthing": int(label < things)} for label in present],
    }

    def document(segments: Segments) -> dict[str, Any]:
        rows = ((label, mask.rle(height, width), crowd) for label, mask, crowd in segments)
        annotations = [
            {"id": number, "image_id": 1, "category_id": label, "segmentation": rle, "iscrowd": int(crowd)}
            for number, (label, rle, crowd) in enumerate(rows, 1)
            if coco.area(rle)
        ]
        return shared | {"annotations": annotations}

    (evaluation := PanopticEval(document(truth), document(found))).evaluate()
    for label, each in evaluation.results()["per_class"].items():
        tallies[label] = each["iou"], each["tp"], (each["fp"] + each["fn"]) / 2
    return tallies


def _quality(tallies: np.ndarray) -> dict[str, Any]:
    """Of (..., classes, 3), as means over the classes that occur."""
    overlaps, matches, misses = np.moveaxis(tallies, -1, 0)
    counts = np.ma.masked_equal(matches + misses, 0)
    figures = {"PQ": overlaps / counts, "SQ": overlaps / np.maximum(matches, 1) + 0 * counts, "RQ": matches / counts}
    return {name: np.ma.filled(each.sum(-1) / np.maximum(each.count(-1), 1), np.nan) for name, each in figures.items()}


class PanopticEvaluation(MaskEvaluation):
    def score_segments(self, segmented: Sequence[Detections], stuff: Sequence[str]) -> None:
        def segments(things: Any, crowds: bool) -> Segments:
            return [
                (start + label, mask, crowds and bool(part.ignored[row]))
                for start, part in ((0, things), (len(self.classes), things.stuff))
                for row, (label, mask) in enumerate(zip(part.labels.tolist(), part.masks))
                if mask
            ]

        self.stuff, counts = stuff, (len(self.classes), len(self.classes) + len(stuff))
        pairs = zip(self.truth, segmented)
        self._tallies = np.stack([_tallies(segments(a, True), segments(b, False), *counts) for a, b in pairs])

    def metrics(self) -> dict[str, Any]:
        def quality(classes: slice) -> dict[str, float | None]:
            figures = _quality(total[classes])
            return {name: float(value) if total[classes].any() else None for name, value in figures.items()}

        metrics, total, things = super().metrics(), self._tallies.sum(0), len(self.classes)
        each = [quality(slice(label, label + 1)) for label in range(len(total))]
        return metrics | {
            **quality(slice(None)),
            "PQ_things": quality(slice(things))["PQ"],
            "PQ_stuff": quality(slice(things, None))["PQ"],
            "by_class": {name: row | own for (name, row), own in zip(metrics["by_class"].items(), each)},
            "by_stuff": dict(zip(self.stuff, each[things:])),
        }

    def resampled(self, draws: np.ndarray) -> np.ndarray:
        return _quality(np.tensordot(draws, self._tallies, 1))["PQ"]


class Panoptic(Masks):
    figure = "PQ"
    outputs: ClassVar[dict[str, str]] = Masks.outputs | {
        "stuff": f"(batch, classes of stuff + 1, height / {MAP_STRIDE}, width / {MAP_STRIDE}) logits. "
        "The last stands for all things."
    }

    def fitted(self, truth: Sequence[Instances]) -> Self:
        order = learned_order(evenly_spaced(truth, ORDERING_IMAGES))
        return replace(self, labelling=replace(self.labelling, order=order))

    def targets(self, instances: Instances, architecture: Architecture, height: int, width: int) -> Any:
        assert instances.stuff
        rows, columns, things = height // MAP_STRIDE, width // MAP_STRIDE, len(self.labelling.stuff)
        classes = np.full((rows, columns), VOID, np.int16)
        regions = *zip(instances.stuff.labels, instances.stuff.masks), *((things, mask) for mask in instances.masks)
        for label, mask in regions:
            if mask:
                classes[mask.sampled((0, 0, width, height), columns, rows) > 127] = label
        return PanopticTargets(super().targets(instances, architecture, height, width), torch.from_numpy(classes))

    def criterion(self, predictions: Any, targets: Any) -> Losses:
        logits = predictions.stuff.movedim(1, -1).flatten(0, -2)
        wrong = F.cross_entropy(logits, targets.stuff.flatten().long(), ignore_index=VOID, reduction="sum")
        stuff = wrong, (targets.stuff != VOID).sum().to(wrong.dtype)
        return super().criterion(predictions.things, targets.things) | {"stuff": stuff}

    def decode(self, predictions: Any, architecture: Architecture, height: int, width: int) -> tuple[Tensor, ...]:
        return *super().decode(predictions.things, architecture, height, width), predictions.stuff

    def completed(self, found: Detections) -> Detections:
        regions = as_regions([region for sight in found.sights for region in _regions(sight)])
        return replace(super().completed(found), stuff=regions)

    def shown(self, found: Detections, confidence: float) -> Detections:
        return merged(found.above(confidence), set(self.labelling.order))

    def metric(
        self,
        truth: Sequence[Instances],
        found: Sequence[Detections],
        classes: Sequence[str],
        limit: int,
        confidence: float | None = None,
    ) -> PanopticEvaluation:
        evaluation = PanopticEvaluation(truth, found, classes, limit)
        confidence = evaluation.best_confidence() if confidence is None else confidence
        evaluation.score_segments([self.shown(each, confidence) for each in found], self.labelling.stuff)
        return evaluation

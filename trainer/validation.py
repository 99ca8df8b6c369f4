"""Scores a model while it trains, in the pixels of its input."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import batched, groupby
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from ..dataset import Sample
from ..dataset.sampling import evenly_spaced
from ..dataset.transforms import cut, scaled, whole_view
from ..inference.detector import BATCH, detection_limit
from ..inference.letterbox import Letterbox
from ..kernels import computing
from ..tasks.task import Metric
from .plan import Plan

CALIBRATION_IMAGES = 24
SIDES = attrgetter("height", "width")


def _with_objects(samples: Sequence[Sample]) -> list[Sample]:
    return evenly_spaced([sample for sample in samples if not sample.ignored.all()], CALIBRATION_IMAGES)


@torch.no_grad()
@torch.backends.cudnn.flags(enabled=True, benchmark=False)  # it would time its algorithms for every shape of image
def _metric(model: Any, plan: Plan, samples: Sequence[Sample]) -> Metric:
    letterbox, device, truth, found = Letterbox(plan.architecture.size), next(model.parameters()).device, [], []
    limit = detection_limit(plan.settings.detect, [sample.instances for sample in samples], plan.task)
    detect = replace(plan.settings.detect, max_detections=limit)
    for (height, width), alike in groupby(sorted(samples, key=SIDES), SIDES):
        for batch in batched(alike, BATCH, strict=False):
            views = [scaled(whole_view(sample, letterbox.size), letterbox.size) for sample in batch]
            pixels = [cut(view.pixels, 0, 0, *letterbox.shape(height, width)[::-1]) for view in views]
            with computing(plan.settings, device):
                predictions = model(torch.from_numpy(np.stack(pixels)).to(device).permute(0, 3, 1, 2))
            decoded = plan.task.decode(predictions, plan.architecture, *pixels[0].shape[:2])
            found += plan.task.detections(decoded, views[0].pixels.shape[0], views[0].pixels.shape[1], detect)
            truth += [view.instances for view in views]
    return plan.task.metric(truth, found, plan.classes, limit)


def validate(model: Any, plan: Plan, images: int) -> dict[str, Any]:
    """On an even sample of the validation images. Where these show no object, training images set the confidence."""
    model = deepcopy(model)
    model.backbone = model.backbone.folded()  # as a loaded model's is, since bf16 rounds the two forms differently
    samples = evenly_spaced(plan.val, images)
    samples += [] if _with_objects(samples) else _with_objects(plan.val)
    metric = _metric(model, plan, samples)
    metrics = metric.metrics()
    figures = {name: metrics.get(name) or 0.0 for name in ("AP", "AP50", plan.task.figure)}
    if not _with_objects(samples):
        metric = _metric(model, plan, samples + _with_objects(plan.train))
    return {"val_images": len(samples), **figures, "confidence": metric.best_confidence()}

"""The losses of boxes. They are dense and masked, so no shape depends on the data and nothing waits for the device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ...models.head import BINS, LOG_RANGE, DistributedPredictions, Predictions
from ..task import Losses
from .targets import BACKGROUND, IGNORED, Targets

FOCAL_ALPHA = 0.25
DISTRIBUTION_WEIGHT = 0.25
IOU_AWARE_GIOU_WEIGHT = 2  # as in Generalized Focal Loss


def _is_class(labels: Tensor, classes: int) -> Tensor:
    return labels[..., None] == torch.arange(1, classes + 1, device=labels.device)


def _focal(logits: Tensor, labels: Tensor) -> Tensor:
    """Summed, with gamma 2."""
    is_class = _is_class(labels, logits.shape[-1])
    wrong = torch.where(is_class, -logits, logits)  # the logit of the wrong answer
    weight = torch.where(is_class, FOCAL_ALPHA, 1 - FOCAL_ALPHA) * (labels != IGNORED)[..., None]
    return (weight * wrong.sigmoid().square() * F.softplus(wrong)).sum()


def _quality_focal(logits: Tensor, labels: Tensor, quality: Tensor) -> Tensor:
    """The same for a soft target, which is `quality` for a location's class and 0 for the others."""
    wanted = _is_class(labels, logits.shape[-1]) * quality[..., None]
    weight = (logits.sigmoid() - wanted).square() * (labels != IGNORED)[..., None]
    return (weight * F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")).sum()


def _logit_of_product(a: Tensor, b: Tensor) -> Tensor:
    """Of the probabilities that have these logits, without rounding either to 0 or 1."""
    return -torch.logaddexp(F.softplus(-b) - a, -b)


def _area(sides: Tensor) -> Tensor:
    width, height = sides[:2] + sides[2:]
    return width * height


def _iou_and_giou(got: Tensor, want: Tensor) -> tuple[Tensor, Tensor]:
    """Of boxes around one point, each given as (4, ...) distances."""
    overlap, hull = _area(torch.minimum(got, want)), _area(torch.maximum(got, want))
    union = _area(got) + _area(want) - overlap
    return (iou := overlap / union), iou - (hull - union) / hull


def centerness_of(sides: Tensor) -> Tensor:
    across, down = torch.minimum(sides[:2], sides[2:]) / torch.maximum(sides[:2], sides[2:])
    return (across * down).sqrt()


def _distribution(logits: Tensor, distances: Tensor) -> Tensor:
    """Each location's cross-entropy with the two bins around each side, weighted so that their mean is that side."""
    low, high = LOG_RANGE
    place = ((distances.log() - low) * ((BINS - 1) / (high - low))).clamp(0, BINS - 1)
    # The bins go first, as a CPU does not vectorise over so short a last axis.
    shares = (1 - (place - torch.arange(BINS, device=place.device).view(-1, 1, 1, 1)).abs()).clamp(min=0)
    return -(shares * logits.movedim(-1, 0).log_softmax(0)).sum(0).mean(-1)


def fcos_losses(predictions: Predictions | DistributedPredictions, targets: Targets, iou_aware: bool = False) -> Losses:
    """A score is the product of two outputs. FCOS teaches them apart; `iou_aware` teaches it the box's IoU."""
    got, want = (sides.movedim(-1, 0).contiguous() for sides in (predictions.distances, targets.distances))
    positive, (iou, giou) = (targets.labels > BACKGROUND).to(got.dtype), _iou_and_giou(got, want)
    centerness = centerness_of(want) * positive
    loose = ((1 - giou) * centerness).sum()
    if iou_aware:
        scores = _logit_of_product(predictions.classes, predictions.centerness[..., None])
        quality = iou.detach() * positive
        losses = {
            "focal": (_quality_focal(scores, targets.labels, quality), quality.sum().clamp(min=1)),
            "giou": (IOU_AWARE_GIOU_WEIGHT * loose, centerness.sum()),
        }
    else:
        off_centre = F.binary_cross_entropy_with_logits(predictions.centerness, centerness, positive, reduction="sum")
        losses = {
            "focal": (_focal(predictions.classes, targets.labels), positive.sum()),
            "giou": (loose, centerness.sum()),
            "centerness": (off_centre, positive.sum()),
        }
    if isinstance(predictions, DistributedPredictions):
        spread = _distribution(predictions.bins, targets.distances)
        losses["distribution"] = DISTRIBUTION_WEIGHT * (spread * centerness).sum(), centerness.sum()
    return losses

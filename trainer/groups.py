"""Which optimizer, rate and decay each parameter gets."""

from collections import defaultdict
from typing import Any

from torch import Tensor

from ..detector.network import Detector
from ..settings.schema import TrainSettings
from .schedule import batch_scale

OFFSET_LR_RATIO = 0.1  # at the full rate, one step could move a deformable tap by a pixel
OUTPUT_LAYERS = ("head.classes.", "head.box.", "head.centerness.")


def _treatment(name: str, parameter: Tensor, settings: TrainSettings) -> tuple[bool, float, float]:
    """Whether Muon trains it, its share of the rate, and its decay. Biases, norms and gains do not decay."""
    is_filter = parameter.ndim > 1 and name.endswith("weight")
    decay = settings.weight_decay if is_filter else 0.0
    if name.startswith("backbone."):
        return False, settings.backbone_lr_ratio, decay
    if ".field." in name:
        return False, OFFSET_LR_RATIO, decay
    mixes_channels = is_filter and parameter.shape[1] > 2  # unlike depthwise filters and the concat merge's pairs
    if settings.muon_lr_ratio and mixes_channels and not name.startswith(OUTPUT_LAYERS):
        return True, settings.muon_lr_ratio, decay
    return False, 1.0, decay


def parameter_groups(model: Detector, settings: TrainSettings, images_a_step: int) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[_treatment(name, parameter, settings)].append(parameter)
    lr = settings.lr * batch_scale(images_a_step)
    return [
        {"params": parameters, "muon": muon, "lr": lr * ratio, "weight_decay": decay}
        for (muon, ratio, decay), parameters in groups.items()
    ]

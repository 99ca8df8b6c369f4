"""The detection head: the pyramid's levels in, a prediction for every location out."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import kernels
from ..space import Architecture
from .operations import Maps, aligned, make_operation

CLASS_PRIOR = 0.01
MAX_LOG_DISTANCE = 10  # 22,000 strides; keeps areas finite in float32
BINS, LOG_RANGE = 12, (math.log(0.1), math.log(24))  # of a side's distribution: evenly spaced logarithms of strides


class Predictions(NamedTuple):
    """At least float32. Locations run level by level, row by row."""

    classes: Tensor  # (batch, locations, classes) logits
    distances: Tensor  # (batch, locations, 4) to the left, top, right and bottom sides, in strides
    centerness: Tensor  # (batch, locations) logits


class DistributedPredictions(NamedTuple):
    """Each side has a distribution, as in Generalized Focal Loss, and its distance is the geometric mean."""

    classes: Tensor
    distances: Tensor
    centerness: Tensor
    bins: Tensor  # (batch, locations, 4, BINS) logits


class Tower(nn.Module):
    def __init__(self, architecture: Architecture, ops: tuple[str, ...]) -> None:
        super().__init__()
        design, width, levels = architecture.head, architecture.widths[1], len(architecture.strides)
        groups = architecture.groups if design.norm == "group" else None

        def stack(names: tuple[str, ...], levels: int) -> nn.Module:
            return nn.Sequential(*(make_operation(name, width, groups, levels) for name in names))

        self.own = nn.ModuleList(stack(ops[: design.share_from], 1) for _ in range(levels))
        self.shared = stack(ops[design.share_from :], levels)

    def forward(self, levels: Maps) -> Maps:
        return self.shared([own([x])[0] for own, x in zip(self.own, levels)])


def exact(x: Tensor) -> Tensor:
    """In the precision of losses and box geometry."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _flat(maps: Maps) -> Tensor:
    """(batch, locations, channels)"""
    return exact(torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1))


class Head(nn.Module):
    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.class_tower, self.box_tower = (Tower(architecture, ops) for ops in architecture.head.towers)
        width = architecture.widths[1]
        is_direct = architecture.head.sides == "direct"
        outputs = classes, 4 if is_direct else 4 * BINS, 1
        self.classes, self.box, self.centerness = (nn.Conv2d(width, n, 3, padding=1) for n in outputs)
        self.scales = nn.Parameter(torch.ones(len(architecture.strides))) if is_direct else None
        self.centerness_on_box_tower = architecture.centerness == "box"
        for conv, bias in ((self.classes, -math.log(1 / CLASS_PRIOR - 1)), (self.box, 0), (self.centerness, 0)):
            nn.init.normal_(conv.weight, std=0.01)
            nn.init.constant_(conv.get_parameter("bias"), bias)

    def forward(self, levels: Maps) -> Any:
        return self.outputs(self.class_tower(levels), self.box_tower(levels))[0]

    def outputs(
        self, for_classes: Maps, for_boxes: Maps, *further: nn.Conv2d
    ) -> tuple[Predictions | DistributedPredictions, Tensor]:
        """From the towers' maps. Also the (batch, locations, channels) of `further` outputs of the box tower."""
        # They and centerness ride in the output convolution of their tower.
        on_class, on_box = ([], [self.centerness]) if self.centerness_on_box_tower else ([self.centerness], [])
        classes = _flat(kernels.conv3x3(for_classes, *aligned(self.classes, *on_class)))
        boxes = _flat(kernels.conv3x3(for_boxes, *aligned(self.box, *on_box, *further)))
        count, sides = self.classes.out_channels, self.box.out_channels
        centerness = boxes[..., sides] if on_box else classes[..., count]
        others = boxes[..., (start := sides + len(on_box)) : start + sum(conv.out_channels for conv in further)]
        if self.scales is None:
            bins = boxes[..., :sides].unflatten(-1, (4, BINS))
            values = torch.linspace(*LOG_RANGE, BINS, dtype=bins.dtype, device=bins.device)
            distances = (kernels.softmax(bins) * values).sum(-1).exp()
            return DistributedPredictions(classes[..., :count], distances, centerness, bins), others
        scales = torch.cat([scale.expand(x.shape[2] * x.shape[3], 1) for scale, x in zip(self.scales, for_boxes)])
        distances = (boxes[..., :4] * scales).clamp(max=MAX_LOG_DISTANCE).exp()
        return Predictions(classes[..., :count], distances, centerness), others

"""Some of timm's layers, written with our kernels. They add no state, so a model's weights keep their names."""

import torch
from timm.layers import BatchNormAct2d
from timm.models import FeatureListNet
from timm.models._efficientnet_blocks import DepthwiseSeparableConv, InvertedResidual, SqueezeExcite
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

from .. import kernels
from ..kernels.dispatch import runs_fast
from ..kernels.verified import in_cpu_bf16

LINEAR = nn.Identity()


def _is_fixed(norm: nn.Module) -> bool:
    return isinstance(norm, nn.BatchNorm2d) and not norm.training and norm.track_running_stats


class NormAct(BatchNormAct2d):
    def forward(self, x: Tensor) -> Tensor:
        return kernels.frozen_norm_act(x, self, self.act) if _is_fixed(self) else super().forward(x)


def _unit(x: Tensor, conv: nn.Module, norm: nn.Module, activation: nn.Module = LINEAR) -> Tensor:
    """`activation(norm(conv(x)))`. Some norms hold their activation, and folding leaves only that in their place."""
    if not runs_fast():
        return activation(norm(conv(x)))
    if type(norm) is nn.BatchNorm2d and _is_fixed(norm):
        return kernels.conv_norm_act(x, conv, norm, activation)
    if type(norm) is NormAct and _is_fixed(norm):
        return activation(kernels.conv_norm_act(x, conv, norm, norm.act))
    if type(norm) is nn.Identity:
        return kernels.conv_norm_act(x, conv, None, activation)
    return activation(kernels.conv_norm_act(x, conv, None, norm))


class Separable(DepthwiseSeparableConv):
    def forward(self, x: Tensor) -> Tensor:
        y = _unit(self.se(_unit(x, self.conv_dw, self.bn1)), self.conv_pw, self.bn2)
        return y + x if self.has_skip else y


class Inverted(InvertedResidual):
    def forward(self, x: Tensor) -> Tensor:
        y = _unit(_unit(x, self.conv_pw, self.bn1), self.conv_dw, self.bn2)
        y = _unit(self.se(y), self.conv_pwl, self.bn3)
        return y + x if self.has_skip else y


class Basic(BasicBlock):
    def forward(self, x: Tensor) -> Tensor:
        y = _unit(_unit(x, self.conv1, self.bn1, self.act1), self.conv2, self.bn2)
        y = self.se(y) if self.se else y
        return self.act2(y.add_(self.downsample(x) if self.downsample else x))


class Bottle(Bottleneck):
    def forward(self, x: Tensor) -> Tensor:
        y = _unit(_unit(x, self.conv1, self.bn1, self.act1), self.conv2, self.bn2, self.act2)
        y = _unit(y, self.conv3, self.bn3)
        y = self.se(y) if self.se else y
        return self.act3(y.add_(self.downsample(x) if self.downsample else x))


class Excite(SqueezeExcite):
    def forward(self, x: Tensor) -> Tensor:
        if not in_cpu_bf16(x):
            return kernels.scale_channels(x, self._gates(kernels.spatial_mean(x)))
        means = kernels.spatial_mean(x).to(self.conv_reduce.weight.dtype)
        with torch.autocast("cpu", enabled=False):  # casting these weights would take longer than using them
            gates = self._gates(means)
        return kernels.scale_channels(x, gates)

    def _gates(self, means: Tensor) -> Tensor:
        return self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))


class MaxPool(nn.MaxPool2d):
    def forward(self, x: Tensor) -> Tensor:
        shape = self.kernel_size, self.stride, self.padding
        if self.ceil_mode or self.return_indices or self.dilation != 1 or not all(isinstance(n, int) for n in shape):
            return super().forward(x)
        return kernels.max_pool(x, *shape)  # type: ignore[arg-type]


class ResNetStages(FeatureListNet):
    """A ResNet's stem is no block: its layers stand in line with the stages."""

    STEM = "conv1", "bn1", "act1"

    def forward(self, x: Tensor) -> list[Tensor]:  # type: ignore[override]
        maps = {self.STEM[-1]: (x := _unit(x, *(self[name] for name in self.STEM)))}
        for name, layer in list(self.items())[len(self.STEM) :]:
            maps[name] = x = layer(x)
        return [maps[name] for name in self.return_layers]


REPLACEMENTS = {ours.__base__: ours for ours in (NormAct, Separable, Inverted, Basic, Bottle, Excite, MaxPool)}
RARE_PARTS = "aa", "conv_s2d", "drop_block", "drop_path"  # a block that has one of these keeps timm's code


def use_kernels(model: nn.Module) -> None:
    if type(model) is FeatureListNet and tuple(model)[: len(ResNetStages.STEM)] == ResNetStages.STEM:
        model.__class__ = ResNetStages
    for module in model.modules():
        if all(isinstance(getattr(module, part, None), nn.Identity | None) for part in RARE_PARTS):
            module.__class__ = REPLACEMENTS.get(type(module), type(module))

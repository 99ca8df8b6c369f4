"""What each operation computes, in plain PyTorch. Feature maps are (batch, channels, height, width)."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..common.log import warn_once
from . import verified
from .dispatch import dispatched, runs_fast
from .layout import nchw, nhwc
from .verified import Pair

TAPS = 9
OFFSET_GROUPS = 2
# A field holds (row, column) offsets for each group and tap, then a gate logit for each group and tap.
GATES_START = 2 * OFFSET_GROUPS * TAPS
FIELD_CHANNELS = 3 * OFFSET_GROUPS * TAPS


def standardise(pixels: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """`mean` and `std` are (channels, 1, 1)."""
    if not (pixels.is_cpu and runs_fast()):
        return (pixels - mean) / std
    # PyTorch does not vectorise a loop over three channels, but it does one over a whole row.
    x, width = nhwc(pixels), pixels.shape[3]
    return nchw((x.flatten(2) - mean.flatten().repeat(width)).div_(std.flatten().repeat(width)).view(x.shape))


def softmax(logits: Tensor) -> Tensor:
    """Over a short last axis, which PyTorch does not vectorise on a CPU. ONNX Runtime prefers it last."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1) if logits.is_cpu and runs_fast() else logits.softmax(-1)


@dispatched
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Any convolution, with the arguments of `F.conv2d`."""
    return verified.conv2d(x, weight, bias, stride, padding, dilation, groups)


@dispatched
def conv3x3(maps: list[Tensor], weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    """One padded 3x3 convolution on several maps, such as the levels of a pyramid."""
    return [verified.conv2d(x, weight, bias, padding=1) for x in maps]


@dispatched
def conv1x1(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return verified.conv2d(x, weight, bias)


@dispatched
def depthwise_conv(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """A dilated convolution of each channel alone, padded to keep the size."""
    return verified.conv2d(x, weight, None, 1, weight.shape[-1] // 2 * dilation, dilation, len(weight))


@cache
def _learns_through_sampling(device: torch.device) -> bool:
    try:
        x = torch.zeros(1, 1, 1, 2, device=device, requires_grad=True)
        F.grid_sample(x, x, align_corners=False).sum().backward()
    except NotImplementedError:
        warn_once(f"PyTorch cannot train grid_sample on {device.type}, so deformable layers sample on the CPU.")
        return False
    return True


def _grid_sample(x: Tensor, grid: Tensor) -> Tensor:
    if x.is_mps and (x.requires_grad or grid.requires_grad) and not _learns_through_sampling(x.device):
        return F.grid_sample(x.cpu(), grid.cpu(), align_corners=False).to(x.device)
    return F.grid_sample(x, grid, align_corners=False)


@dispatched
def deform_conv(x: Tensor, field: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A modulated deformable 3x3 convolution. Channels of `field` past FIELD_CHANNELS are padding."""
    # Only the map's sides are read from a shape: in an exported graph, each such read costs several nodes.
    channels, (height, width) = int(weight.shape[1]), x.shape[2:]
    exact = torch.promote_types(x.dtype, torch.float32)  # half precision cannot address a pixel
    down, across = field[:, :GATES_START].to(exact).reshape(-1, TAPS, 2, height, width).unbind(2)
    gates = field[:, GATES_START:FIELD_CHANNELS].sigmoid().reshape(-1, 1, TAPS * height, width)
    tap = torch.arange(TAPS, device=x.device).view(TAPS, 1, 1)
    rows = down + (tap // 3 - 0.5 + torch.arange(height, dtype=exact, device=x.device).view(-1, 1))
    columns = across + (tap % 3 - 0.5 + torch.arange(width, dtype=exact, device=x.device))
    grid = torch.stack([columns / (width / 2), rows / (height / 2)], -1).reshape(-1, TAPS * height, width, 2) - 1
    groups = x.to(exact).reshape(-1, channels // OFFSET_GROUPS, height, width)
    samples = _grid_sample(groups, grid).to(x.dtype) * gates
    filters = weight.reshape(int(weight.shape[0]), channels * TAPS, 1, 1)
    return verified.conv2d(samples.reshape(-1, channels * TAPS, height, width), filters, bias)


@dispatched
def group_norm_relu(x: Tensor, norm: nn.GroupNorm) -> Tensor:
    # Unlike the module, torch.group_norm accepts a lone value in a group: one image at the 1x1 level.
    return torch.group_norm(x, norm.num_groups, norm.weight, norm.bias, norm.eps).relu()


@dispatched
def batch_norm_relu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    if x.numel() == x.shape[1]:  # one value a channel has no statistics of its own
        return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps).relu()
    return norm(x).relu()


@dispatched
def frozen_norm_act(x: Tensor, norm: nn.BatchNorm2d, activation: nn.Module) -> Tensor:
    """A batch norm with its stored statistics, then an activation."""
    return activation(F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps))


@dispatched
def conv_norm_act(x: Tensor, conv: nn.Module, norm: Any, activation: nn.Module) -> Tensor:
    """`norm` is None, or a batch norm with its stored statistics."""
    return frozen_norm_act(conv(x), norm, activation) if norm else activation(conv(x))


@dispatched
def spatial_mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


@dispatched
def scale_channels(x: Tensor, gates: Tensor) -> Tensor:
    """`gates` is (batch, channels, 1, 1)."""
    return x * gates.to(x.dtype)


@dispatched
def max_pool(x: Tensor, size: int, stride: int, padding: int) -> Tensor:
    return F.max_pool2d(x, size, stride, padding)


@dispatched
def weighted_sum(maps: list[Tensor], gains: Tensor) -> Tensor:
    """Two maps added, each with a gain for every channel. `gains` is (2, channels, 1, 1)."""
    gains = gains.to(maps[0].dtype)
    return torch.addcmul(gains[0] * maps[0], gains[1], maps[1])


@dispatched
def pair_sum(x: Tensor, weight: Tensor) -> Tensor:
    """Halve the channels: each output is a weighted sum of two neighbours. `weight` is (channels / 2, 2, 1, 1)."""
    return verified.conv2d(x, weight, groups=len(weight))


@dispatched
def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear resizing, up or down."""
    return F.interpolate(x, size, mode="bilinear")


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Self-attention among the locations of a map. It is small, and so can afford float32 on every device."""
    exact, channels = torch.promote_types(value.dtype, torch.float32), int(value.shape[1]) // heads
    q, k, v = (x.to(exact).flatten(2).unflatten(1, (heads, channels)) for x in (query, key, value))
    with torch.autocast("cuda" if value.is_cuda else "cpu", enabled=False):
        weights = (q.transpose(2, 3) @ k * channels**-0.5).softmax(-1)  # (batch, heads, queries, keys)
        return (v @ weights.transpose(2, 3)).reshape(value.shape).to(value.dtype)

"""What each operation computes, in plain PyTorch. Feature maps are (batch, channels, height, width)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dispatch import dispatched

TAPS = 9
OFFSET_GROUPS = 2
# A field holds (row, column) offsets for each group and tap, then a gate logit for each group and tap.
GATES_START = 2 * OFFSET_GROUPS * TAPS
FIELD_CHANNELS = 3 * OFFSET_GROUPS * TAPS


@dispatched
def conv3x3(maps: list[Tensor], weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    """One padded 3x3 convolution on several maps, such as the levels of a pyramid."""
    if torch.jit.is_tracing():  # the ONNX exporter loses the shape of a weight that was computed
        weight = weight.reshape([int(side) for side in weight.shape])
    return [F.conv2d(x, weight, bias, padding=1) for x in maps]


@dispatched
def conv1x1(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.conv2d(x, weight, bias)


@dispatched
def depthwise_conv(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """A dilated convolution of each channel alone, padded to keep the size."""
    if x.is_cpu and (x.dtype == torch.bfloat16 or torch.is_autocast_enabled("cpu")):
        # oneDNN's bf16 channels-last form gives wrong weight gradients when dilated.
        x, weight = x.contiguous(), weight.flatten().view(weight.shape)
    return F.conv2d(x, weight, None, 1, weight.shape[-1] // 2 * dilation, dilation, len(weight))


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
    samples = F.grid_sample(groups, grid, align_corners=False).to(x.dtype) * gates
    filters = weight.reshape(int(weight.shape[0]), channels * TAPS, 1, 1)
    return F.conv2d(samples.reshape(-1, channels * TAPS, height, width), filters, bias)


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
def weighted_sum(maps: list[Tensor], gains: Tensor) -> Tensor:
    """Two maps added, each with a gain for every channel. `gains` is (2, channels, 1, 1)."""
    gains = gains.to(maps[0].dtype)
    return torch.addcmul(gains[0] * maps[0], gains[1], maps[1])


@dispatched
def pair_sum(x: Tensor, weight: Tensor) -> Tensor:
    """Halve the channels: each output is a weighted sum of two neighbours. `weight` is (channels / 2, 2, 1, 1)."""
    return F.conv2d(x, weight, groups=len(weight))


@dispatched
def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear resizing, up or down."""
    return F.interpolate(x, size, mode="bilinear")

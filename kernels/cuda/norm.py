"""Group and batch norm with their ReLU. PyTorch's group norm converts maps to NCHW and, under autocast, to float32.

Each direction takes three steps: two sums for each channel over spans of an image, the pooling of those sums within
a group, and a pass that writes the result. The fewer the images, the more spans each has, so one image fills a GPU.
`sums` is (images, spans, 2, channels); what is pooled is (images, 2, channels), equal within a group.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from ..layout import nchw, nhwc
from .launch import helper, kernel, launch
from .rehearsal import rehearsed
from .tiles import TILE_CHANNELS, TILE_PIXELS, channel_tiles, load_row, load_tile, split_pixels, store_tile, store_total

SPANS_A_BATCH = 1024
# One program holds all the sums of a group.
MAX_SPANS, BATCH_SPANS, MAX_GROUP = tl.constexpr(128), tl.constexpr(1024), 32


@helper
def _span_pixels(start: int, span_length: int, area: int) -> tuple[tl.tensor, tl.tensor]:
    """A tile of pixels from `start` in this program's span, and which of them exist. Grids start (images, spans)."""
    pixel = tl.program_id(1) * span_length + start + tl.arange(0, TILE_PIXELS)
    return tl.program_id(0) * area + pixel, pixel < area


@helper
def _store_sums(sums: tl.tensor, first: tl.tensor, second: tl.tensor, CHANNELS: tl.constexpr) -> None:
    sums += (tl.program_id(0).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)) * 2 * CHANNELS
    store_total(sums, first, CHANNELS)
    store_total(sums + CHANNELS, second, CHANNELS)


@helper
def _group_sums(
    sums: tl.tensor, spans: int, CHANNELS: tl.constexpr, GROUP: tl.constexpr, LANES: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """On a grid of (images, groups): the group's channels, which of them exist, and both sums over the whole image."""
    channel, member = tl.program_id(1) * GROUP + tl.arange(0, LANES), tl.arange(0, LANES) < GROUP
    span = tl.arange(0, BATCH_SPANS if GROUP == 1 else MAX_SPANS)[:, None]
    address = sums + (tl.program_id(0).to(tl.int64) * spans + span) * 2 * CHANNELS + channel[None, :]
    present = (span < spans) & member[None, :]
    first, second = tl.load(address, present, other=0.0), tl.load(address + CHANNELS, present, other=0.0)
    return channel, member, tl.sum(first, 0), tl.sum(second, 0)


@helper
def _store_pooled(
    pooled: tl.tensor, channel: tl.tensor, member: tl.tensor, first: float, second: float, CHANNELS: tl.constexpr
) -> None:
    pooled += tl.program_id(0).to(tl.int64) * 2 * CHANNELS
    tl.store(pooled + channel, first, member)
    tl.store(pooled + CHANNELS + channel, second, member)


@helper
def _load_pooled(pooled: tl.tensor, CHANNELS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    pooled += tl.program_id(0).to(tl.int64) * 2 * CHANNELS
    return load_row(pooled, CHANNELS), load_row(pooled + CHANNELS, CHANNELS)


@kernel
def _sum_moments(x: tl.tensor, sums: tl.tensor, span_length: int, area: int, CHANNELS: tl.constexpr) -> None:
    """Sum deviations from the first pixel, and their squares, so that a large mean does not cancel the variance."""
    origin = load_row(x + tl.program_id(0).to(tl.int64) * area * CHANNELS, CHANNELS)
    total = tl.zeros((TILE_PIXELS, TILE_CHANNELS), tl.float32)
    squares = tl.zeros_like(total)
    for start in range(0, span_length, TILE_PIXELS):
        pixel, present = _span_pixels(start, span_length, area)
        deviation = tl.where(present[:, None], load_tile(x, pixel, present, CHANNELS) - origin, 0.0)
        total += deviation
        squares += deviation * deviation
    _store_sums(sums, total, squares, CHANNELS)


@kernel
def _pool_moments(
    x: tl.tensor,
    sums: tl.tensor,
    stats: tl.tensor,
    running_mean: tl.tensor,
    running_var: tl.tensor,
    batches: tl.tensor,
    momentum: float,
    eps: float,
    spans: int,
    area: int,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A group's mean and inverse deviation. Its variance is that within its channels plus that between them."""
    channel, member, total, squares = _group_sums(sums, spans, CHANNELS, GROUP, LANES)
    origin = tl.load(x + tl.program_id(0).to(tl.int64) * area * CHANNELS + channel, member, other=0.0)
    drift = total / area
    means = origin.to(tl.float32) + drift
    mean = tl.sum(means, 0) / GROUP
    within, between = squares / area - drift * drift, tl.where(member, means - mean, 0.0)
    variance = tl.maximum(tl.sum(within + between * between, 0) / GROUP, 0.0)
    _store_pooled(stats, channel, member, mean, 1 / tl.sqrt(variance + eps), CHANNELS)
    if batches is not None:
        old_mean, old_var = tl.load(running_mean + channel), tl.load(running_var + channel)
        tl.debug_barrier()
        tl.store(running_mean + channel, (1 - momentum) * old_mean + momentum * mean)
        tl.store(running_var + channel, (1 - momentum) * old_var + momentum * variance * area / (area - 1))
        tl.atomic_add(batches, 1, tl.program_id(1) == 0)


@kernel
def _normalize(
    x: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    stats: tl.tensor,
    y: tl.tensor,
    span_length: int,
    area: int,
    CHANNELS: tl.constexpr,
) -> None:
    """One span of the output."""
    gain, bias = load_row(gains, CHANNELS), load_row(biases, CHANNELS)
    mean, scale = _load_pooled(stats, CHANNELS)
    for start in range(0, span_length, TILE_PIXELS):
        pixel, present = _span_pixels(start, span_length, area)
        value = (load_tile(x, pixel, present, CHANNELS) - mean) * scale * gain + bias
        store_tile(y, pixel, present, tl.where(value < 0, 0.0, value), CHANNELS)  # unlike a maximum, keeps NaN


@kernel
def _sum_gradients(
    x: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    stats: tl.tensor,
    d_y: tl.tensor,
    sums: tl.tensor,
    span_length: int,
    area: int,
    CHANNELS: tl.constexpr,
) -> None:
    """One span's share of the gains' and the biases' gradients."""
    gain, bias = load_row(gains, CHANNELS), load_row(biases, CHANNELS)
    mean, scale = _load_pooled(stats, CHANNELS)
    d_gain = tl.zeros((TILE_PIXELS, TILE_CHANNELS), tl.float32)
    d_bias = tl.zeros_like(d_gain)
    for start in range(0, span_length, TILE_PIXELS):
        pixel, present = _span_pixels(start, span_length, area)
        normal = (load_tile(x, pixel, present, CHANNELS) - mean) * scale
        d_value = tl.where(normal * gain + bias > 0, load_tile(d_y, pixel, present, CHANNELS), 0.0)
        d_gain += d_value * normal
        d_bias += d_value
    _store_sums(sums, d_gain, d_bias, CHANNELS)


@kernel
def _pool_gradients(
    gains: tl.tensor,
    sums: tl.tensor,
    trend: tl.tensor,
    spans: int,
    area: int,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """The slope and offset of a group's gradient against its normalized values: the part that the norm cancels."""
    channel, member, d_gain, d_bias = _group_sums(sums, spans, CHANNELS, GROUP, LANES)
    gain = tl.load(gains + channel, member, other=0.0).to(tl.float32)
    slope, offset = tl.sum(gain * d_gain, 0) / area / GROUP, tl.sum(gain * d_bias, 0) / area / GROUP
    _store_pooled(trend, channel, member, slope, offset, CHANNELS)


@kernel
def _normalize_backward(
    x: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    stats: tl.tensor,
    d_y: tl.tensor,
    trend: tl.tensor,
    d_x: tl.tensor,
    span_length: int,
    area: int,
    CHANNELS: tl.constexpr,
) -> None:
    """One span of the input's gradient."""
    gain, bias = load_row(gains, CHANNELS), load_row(biases, CHANNELS)
    mean, scale = _load_pooled(stats, CHANNELS)
    slope, offset = _load_pooled(trend, CHANNELS)
    for start in range(0, span_length, TILE_PIXELS):
        pixel, present = _span_pixels(start, span_length, area)
        normal = (load_tile(x, pixel, present, CHANNELS) - mean) * scale
        d_value = tl.where(normal * gain + bias > 0, load_tile(d_y, pixel, present, CHANNELS), 0.0)
        store_tile(d_x, pixel, present, (d_value * gain - normal * slope - offset) * scale, CHANNELS)


class _Plan:
    """The grids, trailing arguments and buffers of the kernels, for one shape of map."""

    def __init__(self, x: Tensor, groups: int) -> None:
        images, height, width, channels = x.shape
        area, group = height * width, channels // groups
        most = (BATCH_SPANS if group == 1 else MAX_SPANS).value
        spans, span_length = split_pixels(area, min(most, triton.cdiv(SPANS_A_BATCH, images)))
        self.span_grid, self.span_sizes = (images, spans, channel_tiles(channels)), (span_length, area, channels)
        self.group_grid = images, groups
        self.group_sizes = spans, area, channels, group, triton.next_power_of_2(group)
        self.sums = x.new_empty(images, spans, 2, channels, dtype=torch.float32)
        self.pooled = x.new_empty(images, 2, channels, dtype=torch.float32)

    def on_spans(self, function: Any, *args: Any) -> None:
        launch(function, self.span_grid, *args, *self.span_sizes)

    def on_groups(self, function: Any, *args: Any) -> None:
        launch(function, self.group_grid, *args, *self.group_sizes)


class Running(NamedTuple):
    """A batch norm's statistics, which the forward pass updates."""

    mean: Tensor | None = None
    variance: Tensor | None = None
    batches: Tensor | None = None
    momentum: float = 0.0


class GroupNormRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gains: Tensor, biases: Tensor, groups: int, eps: float, kept: Running) -> Tensor:
        x = nhwc(x)
        plan, y = _Plan(x, groups), torch.empty_like(x)
        plan.on_spans(_sum_moments, x, plan.sums)
        plan.on_groups(_pool_moments, x, plan.sums, plan.pooled, *kept, eps)
        plan.on_spans(_normalize, x, gains, biases, plan.pooled, y)
        ctx.save_for_backward(x, gains, biases, plan.pooled)
        ctx.groups = groups
        return nchw(y)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, gains, biases, stats), d_y = ctx.saved_tensors, nhwc(d_y)
        plan, d_x = _Plan(x, ctx.groups), torch.empty_like(x)
        plan.on_spans(_sum_gradients, x, gains, biases, stats, d_y, plan.sums)
        plan.on_groups(_pool_gradients, gains, plan.sums, plan.pooled)
        plan.on_spans(_normalize_backward, x, gains, biases, stats, d_y, plan.pooled, d_x)
        return nchw(d_x), *plan.sums.sum((0, 1)), None, None, None


@rehearsed
def group_norm_relu(x: Tensor, norm: nn.GroupNorm) -> Tensor:
    if x.shape[1] > MAX_GROUP * norm.num_groups:
        return NotImplemented
    return GroupNormRelu.apply(x, norm.weight, norm.bias, norm.num_groups, norm.eps, Running())


@rehearsed
def _batch_norm_relu(x: Tensor, norm: Any) -> Tensor:
    """A group norm of the batch as one tall image, with a group for each channel."""
    images, channels, height, width = x.shape
    running = Running(norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum)
    tall = nchw(nhwc(x).view(1, images * height, width, channels))
    y = GroupNormRelu.apply(tall, norm.weight, norm.bias, channels, norm.eps, running)
    return nchw(nhwc(y).view(images, height, width, channels))


def batch_norm_relu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    if type(norm) is not nn.BatchNorm2d or not norm.training or norm.momentum is None or x.numel() == x.shape[1]:
        return NotImplemented
    return _batch_norm_relu(x, norm)

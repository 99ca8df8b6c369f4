"""Depthwise convolution. oneDNN's backward pass is slow, and wrong for dilated filters in channels-last bf16."""

import torch
from numba import intp, prange
from numpy import ndarray
from torch import Tensor

from ..depthwise import Depthwise
from .launch import helper, kernel
from .simd import LANES, load, splat, store


@helper
def _taps_inside(position: int, extent: int, size: int, dilation: int) -> tuple[int, int]:
    """The range of a filter's taps, along one axis, that fall on the map."""
    half = size // 2
    return max(0, half - position // dilation), min(size, half + (extent - 1 - position) // dilation + 1)


@kernel
def _convolve(x: ndarray, taps: ndarray, dilation: int, y: ndarray) -> None:
    images, height, width, channels = x.shape
    size = len(taps)
    reach = size // 2 * dilation
    for index in prange(images * height):
        n, row = divmod(intp(index), height)
        first_i, end_i = _taps_inside(row, height, size, dilation)
        for column in range(width):
            first_j, end_j = _taps_inside(column, width, size, dilation)
            for c in range(0, channels, 2 * LANES):  # two sums at once hide the latency of each
                low = high = splat(0)
                for i in range(first_i, end_i):
                    for j in range(first_j, end_j):
                        r, s = row - reach + i * dilation, column - reach + j * dilation
                        low = low + load(taps, (i, j, c)) * load(x, (n, r, s, c))
                        high = high + load(taps, (i, j, c + LANES)) * load(x, (n, r, s, c + LANES))
                store(y, (n, row, column, c), low)
                store(y, (n, row, column, c + LANES), high)


@kernel
def _correlate(x: ndarray, d_y: ndarray, dilation: int, d_taps: ndarray) -> None:
    """Each image's share of the filter's gradient."""
    images, height, width, channels = x.shape
    size = d_taps.shape[1]
    for n in prange(images):
        for row in range(height):
            first_i, end_i = _taps_inside(row, height, size, dilation)
            for i in range(first_i, end_i):
                r = row + (i - size // 2) * dilation
                for j in range(size):
                    shift = (j - size // 2) * dilation
                    for c in range(0, channels, 2 * LANES):
                        low, high = load(d_taps, (n, i, j, c)), load(d_taps, (n, i, j, c + LANES))
                        for s in range(max(0, -shift), min(width, width - shift)):
                            low = low + load(d_y, (n, row, s, c)) * load(x, (n, r, s + shift, c))
                            high = high + load(d_y, (n, row, s, c + LANES)) * load(x, (n, r, s + shift, c + LANES))
                        store(d_taps, (n, i, j, c), low)
                        store(d_taps, (n, i, j, c + LANES), high)


def _filtered(x: Tensor, taps: Tensor, dilation: int) -> Tensor:
    _convolve(x, (taps if dilation > 0 else taps.flip(0, 1)).float(), abs(dilation), y := torch.empty_like(x))
    return y


def _taps_gradient(x: Tensor, d_y: Tensor, size: int, dilation: int) -> Tensor:
    _correlate(x, d_y, dilation, shares := x.new_zeros(len(x), size, size, x.shape[3], dtype=torch.float32))
    return shares.sum(0)


def depthwise_conv(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    return (
        NotImplemented if x.shape[1] % (2 * LANES) else Depthwise.apply(x, weight, dilation, _filtered, _taps_gradient)
    )

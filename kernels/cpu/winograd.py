"""3x3 convolution by Winograd's F(4x4, 3x3), which needs a quarter of the direct form's multiplications.

Each 6x6 input patch d and filter g are transformed, multiplied point by point, and transformed back to a 4x4 tile:
y = A'[(G g G') * (B' d B)] A. Summed over channels, the products are 36 matrix multiplications, which the tiles
of all maps share. The backward pass runs the two transforms' adjoints.
"""

from itertools import accumulate
from typing import Any

import torch
from numba import intp, prange
from numpy import ndarray
from torch import Tensor

from ..layout import nchw, nhwc
from .launch import helper, kernel
from .simd import LANES, Vector, load, splat, store

TILE, PATCH = 4, 6
MIN_TILES = 32  # with fewer, transforming the filters costs more than the multiplications save
G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
FILTER_TRANSFORM = torch.kron(G, G)
Line = tuple[Vector, ...]


@helper
def _encode(d: Line) -> Line:
    """B' d"""
    a, b, c, e = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], 2 * (d[3] - d[1])
    return 4 * d[0] - 5 * d[2] + d[4], a + b, a - b, c + e, c - e, 4 * d[1] - 5 * d[3] + d[5]


@helper
def _encode_adjoint(v: Line) -> Line:
    """B v"""
    a, b, c, e = v[1] + v[2], v[1] - v[2], v[3] + v[4], 2 * (v[3] - v[4])
    return 4 * v[0], 4 * (v[5] - b) - e, -5 * v[0] - 4 * a - c, b + e - 5 * v[5], v[0] + a + c, v[5]


@helper
def _decode(m: Line) -> Line:
    """A' m"""
    a, b, c, e = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return m[0] + a + c, b + 2 * e, a + 4 * c, b + 8 * e + m[5]


@helper
def _decode_adjoint(y: Line) -> Line:
    """A y"""
    a, b, c, e = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], 2 * y[1] + 8 * y[3]
    return y[0], a + b, a - b, c + e, c - e, y[3]


@helper
def _inside(x: ndarray, row: int, column: int) -> bool:
    return (row >= 0) & (row < x.shape[1]) & (column >= 0) & (column < x.shape[2])


@helper
def _pixel(x: ndarray, image: int, row: int, column: int, c: int) -> Vector:
    return load(x, (image, row, column, c)) if _inside(x, row, column) else splat(0)


@helper
def _four_down(x: ndarray, n: int, top: int, j: int, c: int) -> Line:
    return (
        _pixel(x, n, top, j, c),
        _pixel(x, n, top + 1, j, c),
        _pixel(x, n, top + 2, j, c),
        _pixel(x, n, top + 3, j, c),
    )


@helper
def _six_down(x: ndarray, n: int, top: int, j: int, c: int) -> Line:
    return (_pixel(x, n, top - 1, j, c),) + _four_down(x, n, top, j, c) + (_pixel(x, n, top + 4, j, c),)


@helper
def _tile_row(tiles: ndarray, i: int, t: int, c: int) -> Line:
    near = load(tiles, (i, 0, t, c)), load(tiles, (i, 1, t, c)), load(tiles, (i, 2, t, c))
    return near + (load(tiles, (i, 3, t, c)), load(tiles, (i, 4, t, c)), load(tiles, (i, 5, t, c)))


@helper
def _store_tile_row(tiles: ndarray, i: int, t: int, c: int, line: Line) -> None:
    for j in range(PATCH):
        store(tiles, (i, j, t, c), line[j])


@helper
def _tile_grid(x: ndarray) -> tuple[int, int]:
    return -(-x.shape[1] // TILE), -(-x.shape[2] // TILE)


@helper
def _encode_patch(x: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
    d0, d1 = _encode(_six_down(x, n, top, left - 1, c)), _encode(_six_down(x, n, top, left, c))
    d2, d3 = _encode(_six_down(x, n, top, left + 1, c)), _encode(_six_down(x, n, top, left + 2, c))
    d4, d5 = _encode(_six_down(x, n, top, left + 3, c)), _encode(_six_down(x, n, top, left + 4, c))
    for i in range(PATCH):
        _store_tile_row(tiles, i, t, c, _encode((d0[i], d1[i], d2[i], d3[i], d4[i], d5[i])))


@helper
def _encode_patch_adjoint(x: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
    v0, v1 = _encode_adjoint(_tile_row(tiles, 0, t, c)), _encode_adjoint(_tile_row(tiles, 1, t, c))
    v2, v3 = _encode_adjoint(_tile_row(tiles, 2, t, c)), _encode_adjoint(_tile_row(tiles, 3, t, c))
    v4, v5 = _encode_adjoint(_tile_row(tiles, 4, t, c)), _encode_adjoint(_tile_row(tiles, 5, t, c))
    for j in range(PATCH):
        line = _encode_adjoint((v0[j], v1[j], v2[j], v3[j], v4[j], v5[j]))
        for i in range(PATCH):
            at = n, top - 1 + i, left - 1 + j, c
            if _inside(x, at[1], at[2]):
                store(x, at, load(x, at) + line[i])


@helper
def _decode_tile(y: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int, bias: Vector) -> None:
    m0, m1 = _decode(_tile_row(tiles, 0, t, c)), _decode(_tile_row(tiles, 1, t, c))
    m2, m3 = _decode(_tile_row(tiles, 2, t, c)), _decode(_tile_row(tiles, 3, t, c))
    m4, m5 = _decode(_tile_row(tiles, 4, t, c)), _decode(_tile_row(tiles, 5, t, c))
    for j in range(TILE):
        line = _decode((m0[j], m1[j], m2[j], m3[j], m4[j], m5[j]))
        for i in range(TILE):
            if _inside(y, top + i, left + j):
                store(y, (n, top + i, left + j, c), line[i] + bias)


@helper
def _decode_tile_adjoint(y: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
    y0, y1 = _decode_adjoint(_four_down(y, n, top, left, c)), _decode_adjoint(_four_down(y, n, top, left + 1, c))
    y2, y3 = _decode_adjoint(_four_down(y, n, top, left + 2, c)), _decode_adjoint(_four_down(y, n, top, left + 3, c))
    for i in range(PATCH):
        _store_tile_row(tiles, i, t, c, _decode_adjoint((y0[i], y1[i], y2[i], y3[i])))


@kernel
def _encode_map(x: ndarray, tiles: ndarray, first: int) -> None:
    rows, columns = _tile_grid(x)
    for index in prange(len(x) * rows * columns):
        n, place = divmod(intp(index), rows * columns)
        for c in range(0, x.shape[3], LANES):
            _encode_patch(x, n, place // columns * TILE, place % columns * TILE, c, tiles, first + intp(index))


@kernel
def _encode_map_adjoint(x: ndarray, tiles: ndarray, first: int) -> None:
    rows, columns = _tile_grid(x)
    for n in prange(len(x)):  # patches overlap, so an image stays with one thread
        for place in range(rows * columns):
            t = first + intp(n) * rows * columns + place
            for c in range(0, x.shape[3], LANES):
                _encode_patch_adjoint(x, n, place // columns * TILE, place % columns * TILE, c, tiles, t)


@kernel
def _decode_map(y: ndarray, tiles: ndarray, first: int, bias: ndarray) -> None:
    rows, columns = _tile_grid(y)
    for index in prange(len(y) * rows * columns):
        n, place = divmod(intp(index), rows * columns)
        top, left = place // columns * TILE, place % columns * TILE
        for c in range(0, y.shape[3], LANES):
            _decode_tile(y, n, top, left, c, tiles, first + intp(index), load(bias, (c,)))


@kernel
def _decode_map_adjoint(y: ndarray, tiles: ndarray, first: int) -> None:
    rows, columns = _tile_grid(y)
    for index in prange(len(y) * rows * columns):
        n, place = divmod(intp(index), rows * columns)
        for c in range(0, y.shape[3], LANES):
            _decode_tile_adjoint(y, n, place // columns * TILE, place % columns * TILE, c, tiles, first + intp(index))


def _tile_starts(maps: list[Tensor]) -> list[int]:
    return [0, *accumulate(len(x) * -(-x.shape[2] // TILE) * -(-x.shape[3] // TILE) for x in maps)]


class Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, filters: Tensor, bias: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        """`filters` is (6, 6, in, out)."""
        ctx.starts = _tile_starts(list(maps))
        patches = filters.new_empty(PATCH, PATCH, ctx.starts[-1], filters.shape[2])
        for x, first in zip(maps, ctx.starts):
            _encode_map(nhwc(x), patches, first)
        products = patches @ filters
        outputs = [x.new_empty(len(x), *x.shape[2:], len(bias)) for x in maps]
        for y, first in zip(outputs, ctx.starts):
            _decode_map(y, products, first, bias)
        ctx.save_for_backward(filters, patches)
        return tuple(map(nchw, outputs))

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        filters, patches = ctx.saved_tensors
        d_products = filters.new_empty(*patches.shape[:3], filters.shape[3])
        for d_y, first in zip(d_outputs, ctx.starts):
            _decode_map_adjoint(nhwc(d_y), d_products, first)
        d_filters = patches.mT @ d_products
        d_bias = d_products[1, 1].sum(0)  # this point of the transform is the sum of its tile
        if not any(ctx.needs_input_grad[2:]):
            return d_filters, d_bias, *[None] * len(d_outputs)
        d_patches = d_products @ filters.mT
        d_maps = [d_y.new_zeros(len(d_y), *d_y.shape[2:], filters.shape[2]) for d_y in d_outputs]
        for d_x, first in zip(d_maps, ctx.starts):
            _encode_map_adjoint(d_x, d_patches, first)
        return d_filters, d_bias, *map(nchw, d_maps)


def conv3x3(maps: list[Tensor], weight: Tensor, bias: Tensor | None) -> list[Tensor]:
    # The transforms amplify rounding too much for bf16, whose direct form is fast anyway.
    if maps[0].dtype != torch.float32 or len(weight) % LANES or _tile_starts(maps)[-1] < MIN_TILES:
        return NotImplemented
    filters = (FILTER_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(PATCH, PATCH, -1, len(weight))
    return list(Winograd.apply(filters, weight.new_zeros(len(weight)) if bias is None else bias, *maps))

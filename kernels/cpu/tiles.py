"""The transforms of Winograd's F(4x4, 3x3), and their adjoints, for LANES channels of one tile.

A tile is y = A'[(G g G') * (B' d B)] A, for a 6x6 input patch d and a filter g. Each function takes an NHWC map, the
image `n`, the tile's corner, the first channel `c`, and the place `t` in `tiles`: (channels / LANES, 36, tiles, LANES).
"""

from numpy import ndarray

from .launch import helper
from .simd import LANES, Vector, load, splat, store

TILE, PATCH = 4, 6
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
    b, p = c // LANES, PATCH * i
    near = load(tiles, (b, p, t, 0)), load(tiles, (b, p + 1, t, 0)), load(tiles, (b, p + 2, t, 0))
    return near + (load(tiles, (b, p + 3, t, 0)), load(tiles, (b, p + 4, t, 0)), load(tiles, (b, p + 5, t, 0)))


@helper
def _store_tile_row(tiles: ndarray, i: int, t: int, c: int, line: Line) -> None:
    for j in range(PATCH):
        store(tiles, (c // LANES, PATCH * i + j, t, 0), line[j])


@helper
def encode_patch(x: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
    d0, d1 = _encode(_six_down(x, n, top, left - 1, c)), _encode(_six_down(x, n, top, left, c))
    d2, d3 = _encode(_six_down(x, n, top, left + 1, c)), _encode(_six_down(x, n, top, left + 2, c))
    d4, d5 = _encode(_six_down(x, n, top, left + 3, c)), _encode(_six_down(x, n, top, left + 4, c))
    for i in range(PATCH):
        _store_tile_row(tiles, i, t, c, _encode((d0[i], d1[i], d2[i], d3[i], d4[i], d5[i])))


@helper
def encode_patch_adjoint(x: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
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
def decode_tile(y: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int, bias: Vector) -> None:
    m0, m1 = _decode(_tile_row(tiles, 0, t, c)), _decode(_tile_row(tiles, 1, t, c))
    m2, m3 = _decode(_tile_row(tiles, 2, t, c)), _decode(_tile_row(tiles, 3, t, c))
    m4, m5 = _decode(_tile_row(tiles, 4, t, c)), _decode(_tile_row(tiles, 5, t, c))
    for j in range(TILE):
        line = _decode((m0[j], m1[j], m2[j], m3[j], m4[j], m5[j]))
        for i in range(TILE):
            if _inside(y, top + i, left + j):
                store(y, (n, top + i, left + j, c), line[i] + bias)


@helper
def decode_tile_adjoint(y: ndarray, n: int, top: int, left: int, c: int, tiles: ndarray, t: int) -> None:
    y0, y1 = _decode_adjoint(_four_down(y, n, top, left, c)), _decode_adjoint(_four_down(y, n, top, left + 1, c))
    y2, y3 = _decode_adjoint(_four_down(y, n, top, left + 2, c)), _decode_adjoint(_four_down(y, n, top, left + 3, c))
    for i in range(PATCH):
        _store_tile_row(tiles, i, t, c, _decode_adjoint((y0[i], y1[i], y2[i], y3[i])))

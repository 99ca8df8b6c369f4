"""Tiles of a (pixels, channels) matrix, the unit of work of the depthwise and norm kernels."""

import triton
import triton.language as tl

from .launch import helper

TILE_PIXELS = tl.constexpr(32)
TILE_CHANNELS = tl.constexpr(64)  # a cache line in half precision


def pixel_tiles(pixels: int) -> int:
    return triton.cdiv(pixels, TILE_PIXELS.value)


def channel_tiles(channels: int) -> int:
    return triton.cdiv(channels, TILE_CHANNELS.value)


def split_pixels(pixels: int, most: int) -> tuple[int, int]:
    """The number and length of spans, each of whole tiles, when at `most` that many programs share the pixels."""
    length = triton.cdiv(pixel_tiles(pixels), most) * TILE_PIXELS.value
    return triton.cdiv(pixels, length), length


@helper
def tile_channels() -> tl.tensor:
    """This program's channels. The grid's last axis runs over `channel_tiles`."""
    return tl.program_id(2) * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS)


@helper
def load_tile(x: tl.tensor, pixel: tl.tensor, present: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    """This program's channels of some pixels in float32, with zeros for pixels that are not `present`."""
    channel = tile_channels()[None, :]
    address = x + pixel.to(tl.int64)[:, None] * CHANNELS + channel
    return tl.load(address, present[:, None] & (channel < CHANNELS), other=0.0).to(tl.float32)


@helper
def store_tile(y: tl.tensor, pixel: tl.tensor, present: tl.tensor, tile: tl.tensor, CHANNELS: tl.constexpr) -> None:
    channel = tile_channels()[None, :]
    tl.store(y + pixel.to(tl.int64)[:, None] * CHANNELS + channel, tile, present[:, None] & (channel < CHANNELS))


@helper
def load_row(x: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    """One value for each of this program's channels, in float32, shaped to broadcast over a tile."""
    channel = tile_channels()[None, :]
    return tl.load(x + channel, channel < CHANNELS, other=0.0).to(tl.float32)


@helper
def store_total(y: tl.tensor, tile: tl.tensor, CHANNELS: tl.constexpr) -> None:
    """Store a tile's sum over its pixels as one row."""
    channel = tile_channels()
    tl.store(y + channel, tl.sum(tile, 0), channel < CHANNELS)

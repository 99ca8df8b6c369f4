"""Views of an image: scaled, cut to a window, with its objects following."""

from typing import NamedTuple

import cv2
import numpy as np

from .boxes import scaled_side
from .images import read_image
from .instances import Instances
from .records import Sample

GREY = (124, 116, 104)  # ImageNet's mean colour, which a backbone sees as zero


class View(NamedTuple):
    pixels: np.ndarray  # (height, width, 3) uint8 RGB
    instances: Instances


def scale_for(pixels: np.ndarray, size: float) -> float:
    return size / scaled_side(*pixels.shape[:2])


def rescale(pixels: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """The scaled pixels, and the exact factor for each of a box's four coordinates."""
    old = np.array(pixels.shape[1::-1])
    new = np.maximum(np.rint(old * factor), 1).astype(int)
    # Linear interpolation skips pixels below half size, and would lose small objects.
    pixels = cv2.resize(pixels, new.tolist(), interpolation=cv2.INTER_AREA if factor < 0.5 else cv2.INTER_LINEAR)
    return pixels, np.tile(new / old, 2).astype(np.float32)


def whole_view(sample: Sample, size: float) -> View:
    """To be scaled to `size` or less. A large JPEG comes smaller, but still so large that `rescale` averages it."""
    pixels = read_image(sample.path, sample.levels, 2 * size / scaled_side(sample.height, sample.width))
    factor = pixels.shape[0] / sample.height
    return View(pixels, sample.instances if factor == 1 else sample.instances.scaled(np.full(4, factor)))


def scaled(view: View, size: float) -> View:
    pixels, factors = rescale(view.pixels, scale_for(view.pixels, size))
    return View(pixels, view.instances.scaled(factors))


def cut(pixels: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """A window of the image. What lies beyond its edges is grey."""
    inner = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
    above, before = max(-top, 0), max(-left, 0)
    below, after = height - above - inner.shape[0], width - before - inner.shape[1]
    return cv2.copyMakeBorder(inner, above, below, before, after, cv2.BORDER_CONSTANT, value=GREY)


def window(view: View, left: int, top: int, width: int, height: int) -> View:
    return View(cut(view.pixels, left, top, width, height), view.instances.moved(-left, -top).clipped(width, height))


def fixed_view(sample: Sample, size: int) -> View:
    """The square view that is cached: of the windows along the longer side, the one that shows the most objects."""
    view = scaled(whole_view(sample, size), size)
    slack = np.array(view.pixels.shape[1::-1]) - size
    corners = [np.rint(slack * fraction).astype(int).tolist() for fraction in (0.5, 0.25, 0.75, 0, 1)]
    windows = (window(view, left, top, size, size) for left, top in corners)
    return max(windows, key=lambda each: (~each.instances.ignored).sum())

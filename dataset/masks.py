"""An object's pixels. Moving, scaling, mirroring and cutting a mask only change where its bitmap is said to lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from hotcoco import mask as coco

from .listing import Corners

Rle = dict[str, Any]  # COCO's: the lengths of runs down the columns, and the `size`

OUTLINE_ERROR = 0.7  # pixels; it straightens the steps of a slanted edge


@dataclass(frozen=True, slots=True)
class Mask:
    runs: bytes  # the bitmap, as COCO's RLE
    shape: tuple[int, int]
    frame: Corners  # where the bitmap lies; its right is left of its left once it is mirrored
    window: Corners  # the part of the frame that has not been cut off

    @classmethod
    def of(cls, bitmap: np.ndarray, left: int = 0, top: int = 0) -> Mask | None:
        """From the pixels whose corner lies there. None if all are off."""
        if not bitmap.any():
            return None
        x, y, width, height = cv2.boundingRect(bitmap := np.ascontiguousarray(bitmap, np.uint8))
        frame = left + x, top + y, left + x + width, top + y + height
        runs: Any = coco.encode(np.asfortranarray(bitmap[y : y + height, x : x + width]))
        return cls(runs["counts"], (height, width), frame, frame)

    @classmethod
    def of_rle(cls, rle: Rle) -> Mask | None:
        left, top, width, height = map(int, coco.to_bbox(rle))
        return cls.of(coco.decode(rle)[top : top + height, left : left + width], left, top)

    @classmethod
    def of_polygons(cls, polygons: Sequence[np.ndarray], height: int, width: int) -> Mask | None:
        """Each is (vertices, 2). They are filled as COCO's tools fill them in an image of this size."""
        parts: Any = coco.frPyObjects([polygon.astype(float).ravel().tolist() for polygon in polygons], height, width)
        return cls.of_rle(coco.merge(parts))

    def placed(self, scale: Sequence[float], shift: Sequence[float]) -> Mask:
        """With each x and y multiplied by its `scale`, and then shifted."""
        frame, (left, top, right, bottom) = (
            [float(side * scale[axis] + shift[axis]) for side, axis in zip(sides, (0, 1, 0, 1))]
            for sides in (self.frame, self.window)
        )
        window = min(left, right), top, max(left, right), bottom
        return replace(self, frame=(frame[0], frame[1], frame[2], frame[3]), window=window)

    def clipped(self, width: float, height: float) -> Mask:
        left, top, right, bottom = (min(max(side, 0), end) for side, end in zip(self.window, (width, height) * 2))
        return replace(self, window=(left, top, right, bottom))

    def sampled(self, box: Sequence[float], columns: int, rows: int) -> np.ndarray:
        """(rows, columns) uint8: how much of each of a grid's cells over the box it covers, from 0 to 255."""
        counts, near, far = np.array([columns, rows]), np.array(box[:2], float), np.array(box[2:], float)
        steps, pitch = (far - near) / counts, np.subtract(self.frame[2:], self.frame[:2]) / self.shape[::-1]
        bitmap = coco.decode({"size": list(self.shape), "counts": self.runs}) * np.uint8(255)
        cover = regridded(bitmap, pitch, near - self.frame[:2], steps, (columns, rows))
        (x0, y0), (x1, y1) = np.rint((np.reshape(self.window, (2, 2)) - near) / steps).clip(0, counts).astype(int)
        return np.pad(cover[y0:y1, x0:x1], ((y0, rows - y1), (x0, columns - x1)))

    def patch(self) -> tuple[int, int, np.ndarray]:
        """The left and the top of the pixels around it, and which of those it covers."""
        left, top, right, bottom = box = [max(round(side), 0) for side in self.window]
        if right <= left or bottom <= top:
            return left, top, np.zeros((0, 0), bool)
        return left, top, self.sampled(box, right - left, bottom - top) > 127

    def under(self, pixels: np.ndarray) -> tuple[int, int, np.ndarray, np.ndarray]:
        """What `patch` gives within an image, and the view of its `pixels` that lies under that."""
        left, top, patch = self.clipped(pixels.shape[1], pixels.shape[0]).patch()
        return left, top, patch, pixels[top : top + patch.shape[0], left : left + patch.shape[1]]

    def array(self, height: int, width: int) -> np.ndarray:
        """(height, width) bool, for an image of this size."""
        _, _, patch, region = self.under(pixels := np.zeros((height, width), bool))
        region[:] = patch
        return pixels

    def rle(self, height: int, width: int) -> Rle:
        """For an image of this size. The work grows with the object, not with the image."""
        left, top, patch = self.clipped(width, height).patch()
        columns, rows = np.nonzero(np.diff(patch.T, prepend=False, append=False))
        changes, repeats = np.unique((columns + left) * height + rows + top, return_counts=True)
        changes = changes[(repeats == 1) & (changes < height * width)]  # a run may go on in the next column
        counts = np.diff(changes, prepend=0, append=height * width).tolist()
        packed: Any = coco.frPyObjects({"size": [height, width], "counts": counts}, height, width)
        return {"size": [height, width], "counts": packed["counts"].decode()}

    def polygons(self) -> list[np.ndarray]:
        """(vertices, 2) for each part. The outline of a hole is joined to that around it."""
        left, top, patch = self.patch()
        if not patch.any():
            return []
        # Contours run through the centres of pixels. At twice the size, those round to the pixels' edges.
        doubled = patch.repeat(2, 0).repeat(2, 1).view(np.uint8)
        contours, family = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parts: dict[int, list[np.ndarray]] = {}
        for index, (contour, parent) in enumerate(zip(contours, family.reshape(-1, 4)[:, 3])):
            simpler = cv2.approxPolyDP(exact := (contour + 1) // 2, OUTLINE_ERROR, closed=True)
            ring = (simpler if len(simpler) > 3 else exact).reshape(-1, 2) + (left, top)
            parts.setdefault(index if parent < 0 else parent, []).append(ring)
        return [*map(bridged, parts.values())]


EMPTY = Mask(b"1", (1, 1), (0, 0, 1, 1), (0, 0, 0, 0))


def regridded(
    values: np.ndarray, pitch: np.ndarray, corner: np.ndarray, steps: np.ndarray, cells: Sequence[int]
) -> np.ndarray:
    """From a grid with this `pitch` to one of `cells` with these `steps`, whose `corner` lies that far into it."""
    source = np.c_[np.diag(steps / pitch), (corner + steps / 2) / pitch - 0.5]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, source, cells, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def bridged(rings: Sequence[np.ndarray]) -> np.ndarray:
    """One polygon that fills as these do. Each further ring is reached, and left, along one line."""
    first, *others = rings
    return np.concatenate([first, *(part for ring in others for part in (first[:1], ring, ring[:1], first[:1]))])


def as_column(values: Sequence[Any]) -> np.ndarray:
    """Objects, such as masks, in an array that is indexed as boxes are."""
    return np.fromiter(values, object, len(values))


def extent(masks: Sequence[Mask | None]) -> tuple[int, int]:
    """The height and width of the least image that holds them all."""
    right, bottom = np.max([(1, 1), *(mask.window[2:] for mask in masks if mask)], 0)
    return int(np.ceil(bottom)), int(np.ceil(right))

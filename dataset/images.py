"""Decoding images. Checking and training use one decoder, so that they agree on sizes and on what is readable."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import file_digest
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ..common.errors import UserError
from .levels import Levels, as_bytes, deep_values, is_deep, levels_for, span_of
from .limits import MAX_PIXELS

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif")
SKETCH_SIDE = 12
UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


@dataclass(frozen=True)
class Picture:
    """What is known of an image that decodes. Its size is the upright one."""

    digest: str
    width: int
    height: int
    orientation: int
    sketch: bytes
    span: Levels | None = None  # a deep image's darkest and brightest value


def read_image(path: Path, levels: Levels | None = None, least: float = 1) -> np.ndarray:
    """The upright picture as (height, width, 3) uint8 RGB. Without `levels`, a deep image chooses its own.

    A JPEG decodes several times faster at a half, a quarter or an eighth of its size. It may, above the scale `least`.
    """
    with _opened(Path(path)) as image:
        width, height = image.size
        # Sides that do not divide would be rounded up, which moves the objects.
        if shrink := next((n for n in (8, 4, 2) if n * least < 1 and not (width % n or height % n)), None):
            image.draft(None, (width // shrink, height // shrink))
        return as_pixels(image, levels)


def as_pixels(image: Image.Image, levels: Levels | None = None) -> np.ndarray:
    """What `read_image` gives, for an image that Pillow has opened."""
    values = deep_values(image) if is_deep(image) else None
    image.load()  # which turns a TIFF upright and clears its orientation
    # Not ImageOps.exif_transpose: it writes the EXIF block back, and fails on tags that cameras got wrong.
    turn = UPRIGHTING.get(_orientation(image))
    rgb = _as_rgb(image if values is None else _shallow(values, levels or levels_for([span_of(values)])))
    return np.array(rgb if turn is None else rgb.transpose(turn))


def inspect_image(path: Path, known: Mapping[str, Picture] | None = None) -> Picture:
    """Decode the whole file, which alone shows that it is whole, but a JPEG at an eighth of its size.

    `known` spares the decoding. It goes by the bytes' digest, as sizes and dates can stay the same through a change.
    """
    with _opened(path) as image, path.open("rb") as file:
        digest = file_digest(file, "sha256").hexdigest()
        if known and digest in known:
            return known[digest]
        width, height = image.size
        deep = is_deep(image)
        orientation = _orientation(image)
        if orientation in SIDEWAYS and image.format != "TIFF":  # Pillow gives a TIFF's size upright
            width, height = height, width
        image.draft("L", (SKETCH_SIDE, SKETCH_SIDE))
        shown, span = image, None
        if deep:
            span = span_of(values := deep_values(image))
            shown = _shallow(values, levels_for([span]))
        grey = shown if shown.mode == "L" else _as_rgb(shown).convert("L")
        sketch = grey.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX).tobytes()
        return Picture(digest, width, height, orientation, sketch, span)


def _orientation(image: Image.Image) -> int:
    stated = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(stated) if stated in UPRIGHTING else 1


@cache
def _formats() -> tuple[str, ...]:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return "JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "HEIF"


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path}: empty, or not a JPEG, PNG, BMP, TIFF, WebP, AVIF or HEIC image") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError) as error:  # decoders raise them all
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        # The colour under a fully transparent pixel is arbitrary, and often that of the drawing itself.
        image = image.convert("RGBA")
        visible = image.getchannel("A").point(lambda alpha: 255 * (alpha > 0))
        if visible.getbbox():
            image = Image.composite(image, Image.new("RGBA", image.size, "white"), visible)
    return image if image.mode == "RGB" else image.convert("RGB")


def _shallow(values: np.ndarray, levels: Levels) -> Image.Image:
    return Image.fromarray(as_bytes(values, levels))

"""What a cache file says of itself. Reading it needs no PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from ..common.errors import check_format

FORMAT = 2


@dataclass(frozen=True)
class Header:
    fingerprint: str  # of all that the contents depend on
    source: str  # of the images and labels alone
    classes: list[str]
    size: int
    strides: list[int]  # of its maps
    train_images: int  # the first rows
    val_images: int  # the rest
    most_objects: int  # in one image; the others' rows are padded to it
    fpn: Any = None  # in a file of pyramid levels, the design that made them
    detail_bytes: int = 0  # the most that an image's masks or keypoints take

    @property
    def images(self) -> int:
        return self.train_images + self.val_images

    @property
    def columns(self) -> list[str]:
        maps, details = (f"map{index}" for index in range(len(self.strides))), ("details", "detail_bytes")
        return [*maps, "boxes", "labels", "ignored", "objects", *(details if self.detail_bytes else ())]


def read_cache_header(path: Path) -> Header | None:
    """None when the file is absent, damaged or of an earlier format, and so has to be written."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs["format"], FORMAT)
            header = Header(**json.loads(file.attrs["header"]))
            # A dataset that another tool has compressed has no offset, and cannot be mapped.
            whole = (len(file[name]) == header.images and file[name].id.get_offset() for name in header.columns)
            return header if all(whole) else None
    except OSError, KeyError, ValueError, TypeError, AttributeError:
        return None

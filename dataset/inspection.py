"""Checking all of a dataset's images, and remembering what was found so that the next command need not decode them."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import PIL

from ..common.errors import UserError
from ..common.files import write_json
from ..common.log import progress
from ..common.machine import local_cores
from .images import SKETCH_SIDE, Picture, inspect_image
from .levels import Levels
from .listing import Problems

PICTURES = ".pictures.json"  # in a run folder
MAX_THREADS = 8
INSPECTOR = f"2, Pillow {PIL.__version__}"  # raise the number when `inspect_image` finds other values


def inspect_all(paths: Iterable[Path], known: Mapping[str, Picture], problems: Problems) -> dict[Path, Picture]:
    pictures = {}
    pool = ThreadPoolExecutor(min(MAX_THREADS, local_cores()))
    try:
        with progress("Checking images") as advance:
            pending = {path: pool.submit(inspect_image, path, known) for path in dict.fromkeys(paths)}
            for done, (path, picture) in enumerate(pending.items(), 1):
                try:
                    pictures[path] = picture.result()
                except UserError as error:
                    problems.note("Unreadable images, left out", error)
                if done % 100 == 0 or done == len(pending):
                    advance(done / len(pending))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue
    return pictures


def read_pictures(path: Path) -> dict[str, Picture]:
    """By digest. A file that is absent, damaged or another decoder's holds none, and costs only time."""
    try:
        pictures = [
            Picture(str(digest), int(width), int(height), int(orientation), b64decode(sketch), _span(span))
            for digest, width, height, orientation, sketch, span in json.loads(path.read_bytes())[INSPECTOR]
        ]
    except OSError, ValueError, TypeError, LookupError, OverflowError, RecursionError:
        return {}
    return {picture.digest: picture for picture in pictures if len(picture.sketch) == SKETCH_SIDE**2}


def _span(stored: list[float] | None) -> Levels | None:
    return None if stored is None else (float(stored[0]), float(stored[1]))


def write_pictures(path: Path, pictures: Mapping[str, Picture]) -> None:
    rows = [
        [p.digest, p.width, p.height, p.orientation, b64encode(p.sketch).decode(), p.span] for p in pictures.values()
    ]
    write_json(path, {INSPECTOR: rows}, indent=None)

"""What annotation files claim, before it is checked against the images."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import category, normalize

from yaml import YAMLError

from ..common.errors import UserError
from .limits import MAX_MEGABYTES, check_limit

PLACES_SHOWN = 10
MISSING_IMAGE = "Missing images, left out"
SHARED_NAME = "Classes that repeat a name, merged"
EVERY_CLASS = ""  # the name of an ignored region that has no class
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"


Corners = tuple[float, float, float, float]  # left, top, right, bottom


class Box(NamedTuple):
    name: str
    corners: Corners
    ignored: bool = False
    rotated: bool = False  # the corners are those of the upright box around it
    # The rest is as the file has it. It is checked only if the task needs it.
    outline: Any = None  # polygons as flat lists, COCO's RLE, or a Segment
    points: Any = None  # a flat list
    area: Any = None
    text: Any = None


class Segment(NamedTuple):
    """The pixels of one colour in a panoptic PNG."""

    file: Path
    id: int


class Stated(NamedTuple):
    """What a file says of its keypoints or its stuff, unchecked."""

    file: Path
    points: Sequence[Any] = ()  # a list of names for each class that has any
    shape: Any = None  # the number of keypoints, and of each one's values
    flips: Any = None
    sigmas: Any = None
    links: Any = None
    stuff: Mapping[str, int] | None = None  # the user's id of each class, in a panoptic file


@dataclass(frozen=True, slots=True)
class Entry:
    image: Path
    boxes: list[Box]
    size: tuple[float, float] | None = None  # the width and height that the annotation states
    id: int | str | None = None
    fractional: bool = False  # corners are fractions of the image's sides, not pixels
    split: str | None = None
    source: Path | None = None  # its annotation file; a background image may have none
    category_ids: Mapping[str, int] | None = None  # the user's id of each class name, where the format has ids
    stated: Stated | None = None
    stuff: Sequence[Box] = ()


@dataclass(frozen=True)
class Listing:
    classes: tuple[str, ...]
    splits: dict[str, list[Entry]]
    category_ids: dict[str, dict[str, int]]  # split → class name → the user's id, in the user's order


class Problems:
    """Counts what was repaired or left out, and remembers where. Places are shown from the root."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root
        self._places: dict[str, list[str]] = defaultdict(list)

    def note(self, kind: str, place: object, count: int = 1) -> None:
        if count:
            self._places[kind] += [str(place)] * count

    def extend(self, other: Problems) -> None:
        for kind, places in other._places.items():
            self._places[kind] += places

    def lines(self) -> tuple[str, ...]:
        return tuple(f"{kind}: {len(places)} ({self._first_few(places)})" for kind, places in self._places.items())

    def _first_few(self, places: list[str]) -> str:
        distinct = list(dict.fromkeys(places))
        shown, more = ", ".join(distinct[:PLACES_SHOWN]), len(distinct) - PLACES_SHOWN
        if self.root and self.root.name:
            shown = shown.replace(f"{self.root}{os.sep}", "")
        shown = shown.encode(errors="backslashreplace").decode()  # names need not be UTF-8
        return shown + (f" and {more} more" if more > 0 else "")


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn whatever goes wrong while parsing into a message that starts with the place."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(f"{place}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except RecursionError as error:
        raise UserError(f"{place}: nested too deeply to be an annotation file.") from error
    except OSError as error:
        raise UserError(f"{place}: {error.strerror}.") from error
    except KeyError as error:
        raise UserError(f"{place}: {error} is missing.") from error
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, YAMLError) as error:
        raise UserError(f"{place}: {error}") from error


def read_bytes(path: Path, kind: str) -> bytes:
    """An annotation file of a `kind` in MAX_MEGABYTES."""
    with reading(path):
        check_limit(path, path.stat().st_size / 1e6, MAX_MEGABYTES[kind], "MB", "Move it away, or use a part of it.")
        return path.read_bytes()


def is_blank(path: Path) -> bool:
    return not path.is_file() or path.stat().st_size <= len("\r\n")


def read_lines(path: Path) -> list[str]:
    with reading(path):
        return [line.strip() for line in read_bytes(path, ".txt").decode("utf-8-sig").splitlines()]


def read_rows(path: Path, box_of: Callable[[str], Box]) -> list[Box]:
    """A box for each line that is neither blank nor a comment. A spreadsheet's #VALUE! is no comment."""
    boxes = []
    for number, line in enumerate(read_lines(path), 1):
        if line and not (line.startswith("#") and not SPREADSHEET_ERROR.match(line)):
            with reading(f"{path}, line {number}"):
                boxes.append(box_of(line))
    return boxes


def written_path(name: object) -> Path:
    return Path(str(name).strip().replace("\\", "/"))


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    try:
        return float(width), float(height)
    except ValueError, TypeError:
        return None


def class_name(written: object) -> str:
    """Splits are matched by name, so spellings that look the same are made the same."""
    if not isinstance(written, str | int) or not str(written).strip():
        raise ValueError("a class name is missing, empty or not text.")
    name = " ".join(normalize("NFC", str(written)).split())
    if {"Cc", "Cs"} & set(map(category, name)):  # they would steer a terminal, or could not be printed at all
        raise ValueError(f"the class name {name!r} holds a control character or half of a surrogate pair.")
    return name


def is_set(flag: object) -> bool:
    """Read `iscrowd`, `ignore` or `difficult`, which tools write as numbers, booleans or words."""
    word = str(flag).strip().lower()
    if word in ("1", "1.0", "true", "yes"):
        return True
    if word in ("0", "0.0", "false", "no", "", "none", "unspecified"):
        return False
    raise ValueError(f"{flag!r} is not a flag. Write 0 or 1.")

"""What a model file or a checkpoint says of itself. Reading it needs no PyTorch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from textwrap import shorten
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open

from ..common.errors import UserError, WrongKind, check_format, is_out_of_memory
from ..dataset import Labelling
from ..settings.layers import build_settings
from ..settings.schema import Pattern, Tile
from ..space import Architecture, parse_genotype
from ..space.architecture import SETTING_OF
from ..space.reader import ReaderDesign

FORMAT = 2
KEY = "nasfcos"


class BackboneHeader(BaseModel, extra="forbid"):
    name: str
    style: Literal["timm", "caffe"]


class DesignHeader(BaseModel, extra="allow"):
    """The other keys are an architecture's fields."""

    genotype: dict[str, Any]
    classes: list[str]


class ValidationHeader(BaseModel, extra="allow"):
    confidence: float = Field(default=0, ge=0, le=1)


class TrainingHeader(BaseModel, extra="allow"):
    validation: ValidationHeader
    seen: list[str]  # the digests of the images that it was trained on
    tile: Tile = 0  # the side of the tiles that it was trained on
    levels: tuple[float, float] | None = None  # of deep images: the values that it saw as black and as white
    labelling: Labelling = Labelling()
    pattern: Pattern | None = None  # a reader's


class ModelHeader(BaseModel):
    design: DesignHeader = Field(alias="blueprint")
    backbone: BackboneHeader
    training: TrainingHeader

    def architecture(self) -> Architecture:
        """The file may be a stranger's, so its choices are held to the same types and ranges as a user's own."""
        shape = {SETTING_OF[name]: value for name, value in (self.design.model_extra or {}).items()}
        base = Architecture.of(build_settings(shape, {"backbone.name": self.backbone.name}))
        return replace(parse_genotype(self.design.genotype, base), widen=1)  # the stored widths are the widened ones


class ReaderHeader(BaseModel):
    reader: ReaderDesign
    training: TrainingHeader


def read_header(path: Path) -> dict[str, Any] | None:
    """None for a file that this product did not write."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[KEY])
    except SafetensorError, FileNotFoundError, KeyError, ValueError, RecursionError:
        return None
    check_format(path, header.get("format") if isinstance(header, dict) else None, FORMAT)
    return header


def read_model_header(path: Path) -> ModelHeader | None:
    if (header := read_header(path)) and "reader" in header:
        raise WrongKind(f"{path} is a reader of text, where a detector is needed.")
    with naming_damage(path):
        return None if header is None else ModelHeader.model_validate(header)


def read_reader_header(path: Path) -> ReaderHeader:
    if "reader" not in (header := (path.is_file() and read_header(path)) or {}):
        raise WrongKind(f"There is no reader of text at {path}. `nasfcos train --task text` makes one.")
    with naming_damage(path):
        return ReaderHeader.model_validate(header)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, RuntimeError, UserError) as error:
        if is_out_of_memory(error):
            raise
        cause = shorten(str(error), 300)
        if isinstance(error, ValidationError):
            cause = "{}: {msg}.".format(".".join(map(str, error.errors()[0]["loc"])), **error.errors()[0])
        raise UserError(f"{path} is not a whole model file from `nasfcos train`: {cause}") from None

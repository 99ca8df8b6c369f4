"""The trained model as one safetensors file. Loading it runs no code and downloads nothing."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..settings.errors import UserError, check_format
from ..settings.files import replacing
from ..space import parse_genotype
from .backbone import Backbone
from .network import Blueprint, Detector

FORMAT = 1
KEY = "nasfcos"


def save_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        try:
            save_file(packed, partial, {KEY: json.dumps({"format": FORMAT, **header})})
        except SafetensorError as error:
            raise OSError(f"{path} could not be written: {error}") from None


def read_header(path: Path) -> dict[str, Any] | None:
    """None for a file that this product did not write."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[KEY])
    except (SafetensorError, KeyError, ValueError):
        return None
    check_format(path, header["format"], FORMAT)
    return header


def save_model(path: Path, model: Detector, training: dict[str, Any]) -> None:
    """`training` records how the model came about."""
    header = {
        "blueprint": asdict(model.blueprint) | {"genotype": model.blueprint.genotype.to_json()},
        "backbone": {"name": model.backbone.name, "style": model.backbone.style},
        "training": training,
    }
    save_tensors(path, model.state_dict(), header)


def load_model(path: Path) -> tuple[Detector, dict[str, Any]]:
    """The detector, ready for inference on the CPU, and the record of its training."""
    if not path.is_file():
        raise UserError(f"There is no model at {path}. Run `nasfcos train`, or pass --model FILE.")
    header = read_header(path)
    if not header or "blueprint" not in header:
        raise UserError(f"{path} is not a whole model file from `nasfcos train`.")
    stored = header["blueprint"]
    parts = {"genotype": parse_genotype(stored["genotype"], str(path)), "classes": tuple(stored["classes"])}
    model = Detector(Backbone(header["backbone"]["name"], header["backbone"]["style"]), Blueprint(**stored | parts))
    model.load_state_dict(load_file(path))
    return model.eval(), header["training"]

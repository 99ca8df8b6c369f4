"""The Python interface. Its two functions import PyTorch when called, so that light commands start quickly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..detector.inference import BasePredictor
    from ..detector.network import Detector


def load_detector(path: str | PathLike, settings: Mapping[str, Any] | None = None) -> BasePredictor:
    """A trained or exported model, ready to be called on images. `settings` are the commands': {"device": "cpu"}."""
    from ..deploy.onnx_file import OnnxPredictor, is_onnx
    from ..detector.inference import Predictor
    from ..detector.model_file import load_model
    from ..kernels import pick_device
    from ..settings.layers import build_settings

    chosen = build_settings(dict(settings or {}))
    if is_onnx(Path(path)):
        return OnnxPredictor(Path(path), chosen)
    model, training = load_model(Path(path))
    model.backbone = model.backbone.folded()
    return Predictor(model.to(pick_device(chosen.device)), chosen, training["validation"]["confidence"])


def build_network(
    genotype: str | PathLike, classes: int | Sequence[str], settings: Mapping[str, Any] | None = None
) -> Detector:
    """The bare `nn.Module` for a genotype file, `fcos` or `nas-fcos`: a pretrained backbone and an untrained rest."""
    from ..detector.network import Blueprint, Detector
    from ..detector.weights import load_backbone
    from ..settings.layers import build_settings
    from ..space import read_genotype

    design, carried = read_genotype(str(genotype))
    chosen = build_settings(carried, dict(settings or {}))
    names = list(map(str, range(classes))) if isinstance(classes, int) else classes
    return Detector(load_backbone(chosen.backbone), Blueprint.of(design, names, chosen))

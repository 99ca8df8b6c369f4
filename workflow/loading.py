"""Models without a run."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.errors import WrongKind
from ..settings.layers import build_settings, flatten
from ..settings.schema import Settings
from ..space import Architecture, parse_genotype, read_genotype

if TYPE_CHECKING:
    from ..inference.detector import Detector
    from ..inference.reader import Reader
    from ..models.network import Network


def load_detector(path: str | PathLike, settings: Mapping[str, Any] | Settings | None = None) -> Detector:
    """A trained or exported model, ready to be called on images. `settings` are the commands': {"device": "cpu"}."""
    from ..export.onnx_file import OnnxDetector, is_onnx
    from ..inference.detector import TorchDetector
    from ..kernels import pick_device
    from ..models.model_file import load_model

    chosen = build_settings(flatten(settings or {}))
    if is_onnx(Path(path)):
        return OnnxDetector(Path(path), chosen)
    model, training = load_model(Path(path))
    model.backbone = model.backbone.folded()
    model, confidence = model.to(pick_device(chosen.device)), training.validation.confidence
    detector = TorchDetector(model, chosen, confidence, labelling=training.labelling)
    detector.tile = training.tile
    return detector.as_trained(training)


def load_reader(path: str | PathLike, settings: Mapping[str, Any] | Settings | None = None) -> Reader:
    """A trained or exported reader, ready to be called on crops of text."""
    from ..export.onnx_file import is_onnx
    from ..export.onnx_reader import OnnxReader
    from ..inference.reader import TorchReader
    from ..kernels import pick_device
    from ..models.model_file import load_crnn

    chosen = build_settings(flatten(settings or {}))
    if is_onnx(Path(path)):
        return OnnxReader(Path(path), chosen)
    model, training = load_crnn(Path(path))
    return TorchReader(model.to(pick_device(chosen.device)), chosen, training.pattern).as_trained(training)


def load_any(path: Path, settings: Settings) -> Detector | Reader:
    try:
        return load_detector(path, settings)
    except WrongKind:
        if settings.task not in (None, "text"):
            raise
        return load_reader(path, settings)


def build_network(
    genotype: str | PathLike, classes: int | Sequence[str], settings: Mapping[str, Any] | None = None
) -> Network:
    """The bare `nn.Module` for a genotype file, `fcos` or `nas-fcos`: a pretrained backbone and an untrained rest."""
    from ..models.network import build
    from ..models.weights import load_backbone

    document, carried = read_genotype(str(genotype))
    chosen = build_settings(carried, flatten(settings or {}))
    names = list(map(str, range(classes))) if isinstance(classes, int) else classes
    return build(
        parse_genotype(document, Architecture.of(chosen), str(genotype)), names, load_backbone(chosen.backbone)
    )

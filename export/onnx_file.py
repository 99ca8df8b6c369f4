"""What an exported file says about itself, and the detector that runs it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MissingStep, UserError, WrongKind, check_format
from ..common.machine import local_cores
from ..dataset import Labelling
from ..dataset.boxes import MAX_ASPECT
from ..dataset.transforms import GREY
from ..inference.detector import Detector
from ..inference.letterbox import PADDING_MULTIPLE, Letterbox
from ..inference.model import Model
from ..settings.schema import Settings
from .session import open_session, runtime

FORMAT = 2
INPUT = "images"


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def is_ours(path: Path) -> bool:
    """Whether `nasfcos export` wrote this file."""
    runtime()
    import onnx
    from google.protobuf.message import DecodeError

    try:
        stored = onnx.load(path, "protobuf", load_external_data=False).metadata_props
    except OSError, DecodeError:
        return False
    return any(entry.key == "nasfcos_format" for entry in stored)


def metadata(source: Detector, precision: str) -> dict[str, str]:
    """For a file that stands in for `source`. Each value is JSON."""
    scaling = (
        "to fit the input, keeping its shape"
        if source.letterbox.canvas
        else f"so that its shorter side is `size`, or its longer one {MAX_ASPECT} x `size` if that makes it smaller"
    )
    padded = "the input's size" if source.letterbox.canvas else f"multiples of {PADDING_MULTIPLE}"
    labelling = source.model_task.labelling
    is_plain = not (source.tile or source.levels) and labelling == Labelling()
    values = {
        "nasfcos_format": 1 if is_plain else FORMAT,  # a reader of format 1 would get the others wrong
        "labelling": asdict(labelling),
        "classes": source.classes,
        "size": source.letterbox.size,
        "confidence": source.confidence,
        "precision": precision,
        "padding": GREY,
        "levels": source.levels,
        "tile": source.tile,
        "seen": sorted(source.seen),
        "input": "(batch, 3, height, width) float32 RGB from 0 to 255, not normalised. "
        f"Scale the image {scaling}. Fill with `padding` on the right and below, up to {padded}.",
        "outputs": " ".join(f"{name}: {meaning}" for name, meaning in source.model_task.outputs.items()),
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


def feed(pixels: np.ndarray) -> dict[str, np.ndarray]:
    """The graph's input for one letterboxed image, or for a batch of them."""
    batch = pixels.reshape(-1, *pixels.shape[-3:])
    return {INPUT: np.ascontiguousarray(batch.transpose(0, 3, 1, 2), np.float32)}


class OnnxModel(Model):
    """A file from `nasfcos export` in ONNX Runtime, on as many of the CPU's cores as PyTorch would use."""

    def __init__(self, path: Path, settings: Settings) -> None:
        runtime()
        if settings.device not in ("auto", "cpu"):
            raise UserError(f"ONNX models run on the CPU here, not on {settings.device}. Leave the device unset.")
        if not path.is_file():
            raise MissingStep(f"There is no model at {path}. Export one, or name another model file.", "export")
        self.path, self.settings, self.threads = path, settings, min(torch.get_num_threads(), local_cores())
        try:
            self.session = open_session(path, self.threads)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise UserError(f"{path} cannot be read as an ONNX model: {error}") from None
        self.stored = self.session.get_modelmeta().custom_metadata_map
        with self.naming_gaps():
            check_format(path, json.loads(self.stored["nasfcos_format"]), FORMAT)
            levels, seen = (json.loads(self.stored.get(key, "null")) for key in ("levels", "seen"))
            self.levels, self.seen = levels and tuple(levels), frozenset(seen or ())

    @contextmanager
    def naming_gaps(self) -> Iterator[None]:
        try:
            yield
        except KeyError, ValueError, TypeError:
            cause = f"{self.path} lacks the metadata that `nasfcos export` writes. Export the model again."
            raise UserError(cause) from None


class OnnxDetector(OnnxModel, Detector):
    def __init__(self, path: Path, settings: Settings) -> None:
        OnnxModel.__init__(self, path, settings)
        if "alphabet" in (stored := self.stored):
            raise WrongKind(f"{path} is a reader of text, where a detector is needed.")
        with self.naming_gaps():
            classes, size, confidence = (json.loads(stored[key]) for key in ("classes", "size", "confidence"))
            labelling = Labelling(**json.loads(stored.get("labelling", "{}")))
            self.tile = json.loads(stored.get("tile", "0")) or 0
        batch, _, height, width = self.session.get_inputs()[0].shape
        self.takes_batches = not isinstance(batch, int)
        canvas = (width, height) if isinstance(width, int) else None
        Detector.__init__(self, tuple(classes), Letterbox(size, canvas), settings, confidence, labelling)

    def decoded(self, batch: np.ndarray) -> tuple[Tensor, ...]:
        names = list(self.model_task.outputs)
        results = [self.session.run(names, feed(pixels)) for pixels in ([batch] if self.takes_batches else batch)]
        return tuple(map(torch.from_numpy, results[0] if len(results) == 1 else map(np.concatenate, zip(*results))))

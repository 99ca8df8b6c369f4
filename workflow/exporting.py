"""The export step."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import InvalidValue, unknown
from ..common.log import log, progress
from ..dataset import Sample
from ..dataset.sampling import evenly_spaced
from ..dataset.transforms import cut
from ..export.checking import TOLERANCES, check_agreement, check_drop, disagreement, latency_ms
from ..export.onnx_file import OnnxDetector, feed, is_onnx, metadata
from ..export.session import runtime
from ..inference.detector import Detector, TorchDetector
from ..inference.letterbox import PADDING_MULTIPLE, Letterbox
from ..inference.reader import TorchReader
from .context import Context
from .destination import Destination
from .loading import load_any
from .reading import export_reader
from .scoring import Scoring, typical

CALIBRATION_IMAGES = 64
COMPARED_IMAGES = 8  # output by output
METRICS = ("AP", "AP50", "AP_small", "recall50_small")
MAX_SIDE = 4096
ON_CPU = {"device": "cpu", "precision": "float32"}  # so that the export is all that differs between the rows


def _letterbox(size: int | tuple[int, int], fixed: bool, image: np.ndarray) -> Letterbox:
    for side in size if isinstance(size, tuple) else [size]:
        if side % PADDING_MULTIPLE or not 0 < side <= MAX_SIDE:
            raise InvalidValue(f"The size takes multiples of {PADDING_MULTIPLE} up to {MAX_SIDE}, not {side}.")
    if isinstance(size, tuple):
        return Letterbox(min(size), size)
    height, width = Letterbox(size)(image)[0].shape[:2]
    return Letterbox(size, (width, height) if fixed else None)


def _calibration(source: Detector, samples: Sequence[Sample]) -> Iterator[dict[str, np.ndarray]]:
    with progress("Calibrating") as advance:
        for done, sample in enumerate(samples, 1):
            pixels = source.read(sample.path)
            if source.tile:  # one with an object in it, where there is any
                left, top = (sample.boxes[0, :2] - source.tile / 2).clip(0).astype(int) if len(sample.boxes) else (0, 0)
                pixels = cut(pixels, left, top, source.tile, source.tile)
            yield feed(source.letterbox(pixels)[0])
            advance(done / len(samples))


def _write_graph(
    path: Path, source: TorchDetector, precision: str, training_images: Sequence[Sample], batch: bool, winograd: bool
) -> None:
    from ..export.model_graph import model_graph, save_graph

    log.info(f"Building the {precision} graph.")
    graph = model_graph(source.model, source.letterbox, batch, source.model_task)
    calibration = _calibration(source, evenly_spaced(training_images, CALIBRATION_IMAGES))
    save_graph(path, graph, precision, calibration, metadata(source, precision), winograd)


def export(
    context: Context,
    model: Path | None = None,
    output: Path | None = None,
    precision: str = "float32",
    size: int | tuple[int, int] | None = None,
    fixed: bool = False,
    images: int | None = None,
    max_drop: float | None = None,
    dynamic_batch: bool = False,
    winograd: bool = False,
) -> dict[str, Any]:
    """`size` is the shorter side, or a fixed width and height. `images` caps the validation images that are used."""
    runtime()
    run = context.run
    if precision not in TOLERANCES:
        raise unknown("precision", precision, TOLERANCES)
    if winograd and precision != "float32":
        raise InvalidValue(f"Winograd's method is for float32, since it would amplify the rounding of {precision}.")
    if output and not is_onnx(output):
        raise InvalidValue(f"The name of the output must end in .onnx, unlike {output.name}.")
    trained = load_any(model := model or run.model, context.as_trained(context.given | ON_CPU))
    if isinstance(trained, TorchReader):
        if size or fixed:
            raise InvalidValue("A reader's input has one size, which text.width sets for its training.")
        return export_reader(context, trained, model, output, precision, images, max_drop, winograd)
    if not isinstance(trained, TorchDetector):
        raise InvalidValue(f"{model} is already exported. Pass the trained model, a .safetensors file.")
    with run.locked():
        settings, scoring = trained.settings, Scoring.of(context, trained, None, preferred=("val", "test"))
        own = scoring.on_own_data and settings.detect == context.as_trained({}).detect
        destination = Destination(run, model, output, scoring.samples, own)
        image, source = trained.read(typical(scoring.samples).path), copy(trained)
        scoring = replace(scoring, samples=(samples := evenly_spaced(scoring.samples, images)))
        source.letterbox = letterbox = _letterbox(trained.letterbox.size if size is None else size, fixed, image)

        def measured(detector: Detector, runs_in: str, precision: str) -> dict[str, Any]:
            metrics = scoring.evaluation(detector, scoring.detect(detector, f"Checking in {runs_in}")).metrics()
            row = {"runtime": runs_in, "precision": precision, "size": str(detector.letterbox)}
            figures = {key: metrics[key] for key in (*METRICS, detector.task.figure)}
            return row | figures | {"latency_ms": latency_ms(detector, image)}

        with destination.writing() as partial:
            training = scoring.dataset.splits.get("train", samples)
            _write_graph(partial, source, precision, training, dynamic_batch, winograd)
            exported = OnnxDetector(partial, settings)
            shown = (source.read(sample.path) for sample in evenly_spaced(samples, COMPARED_IMAGES))
            check_agreement(difference := disagreement(source, exported, shown), precision)
            before = [trained] if letterbox == trained.letterbox else [trained, source]
            rows = [measured(detector, "PyTorch", "float32") for detector in before]
            rows.append(measured(exported, "ONNX Runtime", precision))
            check_drop(rows[-2], rows[-1], max_drop)
        timed = {"timed_image": image.shape[1::-1], "threads": exported.threads}
        return destination.recorded({"images": len(samples), **timed, "disagreement": difference, "rows": rows})

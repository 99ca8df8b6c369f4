"""Scoring, comparing and exporting readers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..common.bootstrap import draws, interval
from ..common.errors import UserError
from ..common.files import write_json
from ..common.hashing import digest, file_digest
from ..common.log import log
from ..dataset import Sample, fingerprint
from ..dataset.boxes import box_ious
from ..dataset.leaks import like_training
from ..dataset.sampling import evenly_spaced
from ..dataset.texts import Crop, crops_of
from ..export.checking import TOLERANCES, check_agreement, check_drop, latency_ms
from ..export.onnx_file import feed
from ..export.onnx_reader import OnnxReader, reader_metadata
from ..inference.reader import Reader, Reading, TorchReader, cut_out, resized
from ..settings.schema import Settings
from ..tasks import Detections
from ..tasks.text.evaluation import text_metrics
from .context import Context
from .destination import Destination
from .loading import load_reader
from .scoring import file_names, result_folder, scored_dataset, scored_images, scored_split

SAME_PLATE = 0.3  # IoU; labellers disagree on whether a plate's frame is part of it
CALIBRATION_CROPS, COMPARED_CROPS, DIFFERENCES = 256, 32, 8
UNREAD = Reading("", 0)


@dataclass(frozen=True)
class Readings:
    crops: Sequence[Crop]
    read: Sequence[Reading]

    @property
    def right(self) -> np.ndarray:
        return np.array([crop.text == reading.text for crop, reading in zip(self.crops, self.read)])

    def metrics(self) -> dict[str, Any]:
        return text_metrics([crop.text for crop in self.crops], [reading.text for reading in self.read])

    def resampled(self) -> np.ndarray:
        return draws(len(self.crops)) @ self.right / len(self.crops)

    def write(self, folder: Path, pictures: bool) -> None:
        """The errors come first, and among them the surest, which are often wrong labels."""
        order = np.lexsort((-np.array([reading.score for reading in self.read]), self.right)).tolist()
        names = file_names([crop.sample for crop in self.crops])
        rows = [{"file": names[row], "label": self.crops[row].text} | self.read[row]._asdict() for row in order]
        write_json(folder / "readings.json", rows)
        if pictures and (wrong := order[: (~self.right).sum()]):
            from ..report.worst import draw_worst_crops  # matplotlib is slow to import

            draw_worst_crops(folder / "worst_crops.jpg", [(self.crops[row], self.read[row].text) for row in wrong])


def _labelled(samples: Sequence[Sample]) -> list[Crop]:
    if not (crops := crops_of(samples)):
        raise UserError("None of these images has a labelled text. In COCO's files, it is an annotation's `text`.")
    return crops


def scene_reader(path: Path, settings: Settings, samples: Sequence[Sample]) -> Reader:
    _labelled(samples)
    if seen := sum(map((reader := load_reader(path, settings)).has_seen, samples)):
        raise UserError(f"The reader was trained on {seen} of these images, so they cannot score it. Pass other data.")
    return reader


def read_scenes(reader: Reader, samples: Sequence[Sample], detections: Iterable[Detections]) -> Readings:
    """Each labelled text is read from the best detection that lies on it. One that was not found is unread."""
    crops, read = list[Crop](), list[Reading]()
    for sample, found in zip(samples, detections):
        own = crops_of([sample])
        image = reader.read(sample.path) if own else np.zeros(0)
        for crop in own:
            best = np.flatnonzero(box_ious(crop.box[None], found.boxes)[0] >= SAME_PLATE)[:1]
            read.append(next(iter(reader.of_detections(image, found.take(best)).readings), UNREAD))
        crops += own
    return Readings(crops, read)


def evaluate_reader(context: Context, reader: Reader, sha256: str, asked: str | None, pictures: bool) -> dict[str, Any]:
    with (run := context.run).locked():
        dataset, split, samples, own = scored_split(context, reader, "text", asked, ("test", "val"))
        familiar = len(like_training(samples, dataset.splits)) if own else None
        readings, settings = Readings(crops := _labelled(samples), reader.of_crops(crops)), reader.settings
        trained = context.as_trained({})
        own &= run.model.exists() and sha256 == file_digest(run.model)
        own &= (settings.text.pattern, settings.precision) == (trained.text.pattern, trained.precision)
        inputs = sha256, fingerprint(samples), [crop.text for crop in crops], settings.text.pattern, settings.precision
        folder = result_folder(run, split, identity := digest(*inputs)[:8], own)
        metrics = readings.metrics() | {
            "interval": np.clip(interval(readings.resampled()), 0, 1).tolist(),
            "task": "text",
            "split": split,
            "images": len(samples),
            "like_training": familiar,
            "pattern": reader.pattern,
            "folder": str(folder),
            "model_sha256": sha256,
            "data": settings.data.path,
            "identity": identity,
            "own": own,
        }
        write_json(folder / "metrics.json", metrics)  # first, as it marks the folder as ours
        readings.write(folder, pictures)
    return metrics


def _pixels(reader: Reader, crop: Crop) -> np.ndarray:
    return cut_out(reader.read(crop.sample.path), crop.box)


def _row(reader: Reader, readings: Readings) -> dict[str, Any]:
    metrics, runs_in = readings.metrics(), "ONNX Runtime" if isinstance(reader, OnnxReader) else "PyTorch"
    return {"runtime": runs_in} | {key: metrics[key] for key in ("accuracy", "character_accuracy")}


def compare_readers(
    context: Context, places: Sequence[Path], readers: Sequence[Reader], asked: str | None
) -> dict[str, Any]:
    dataset, _ = scored_dataset(context, context.as_trained(), "text", readers[0].levels, record=False)
    split, samples = scored_images(dataset, readers, asked)
    crops, rows = _labelled(samples), []
    results = [Readings(crops, reader.of_crops(crops)) for reader in readers]
    accuracies = np.array([readings.resampled() for readings in results])
    for place, reader, readings, gains in zip(places, readers, results, accuracies - accuracies[0]):
        gain = dict(zip(("gain", "low", "high"), (float(gains[0]), *interval(gains))))
        more = {"latency": latency_ms(reader, _pixels(reader, crops[0])), "by_class": {}}
        rows.append({"name": str(place)} | _row(reader, readings) | gain | more)
    errors, names = np.array([~each.right for each in results], int), file_names([crop.sample for crop in crops])
    differing = np.flatnonzero(np.ptp(errors, axis=0))[:DIFFERENCES]
    differences = [{"file": names[row], "errors": errors[:, row].tolist()} for row in differing]
    return {"split": split, "images": len(samples), "figure": "accuracy", "rows": rows, "differences": differences}


def export_reader(
    context: Context,
    source: TorchReader,
    model: Path,
    output: Path | None,
    precision: str,
    images: int | None,
    max_drop: float | None,
    winograd: bool,
) -> dict[str, Any]:
    from ..export.model_graph import reader_graph, save_graph

    def inputs(crops: Sequence[Crop], count: int) -> np.ndarray:
        return np.stack([resized(_pixels(source, crop), source.design.size) for crop in evenly_spaced(crops, count)])

    with context.run.locked():
        dataset, _, samples, own = scored_split(context, source, "text", None, ("val", "test"))
        destination, crops = Destination(context.run, model, output, samples, own), _labelled(samples)
        crops, image = evenly_spaced(crops, images), _pixels(source, crops[0])
        training = crops_of(dataset.splits.get("train", ())) or crops
        with destination.writing() as partial:
            log.info(f"Building the {precision} graph.")
            calibration, about = map(feed, inputs(training, CALIBRATION_CROPS)), reader_metadata(source, precision)
            save_graph(partial, reader_graph(source.model), precision, calibration, about, winograd)
            exported = OnnxReader(partial, source.settings)
            before, after = (reader.probabilities(inputs(crops, COMPARED_CROPS)) for reader in (source, exported))
            check_agreement(difference := float(np.linalg.norm(after - before) / np.linalg.norm(before)), precision)
            rows = [
                _row(reader, Readings(crops, reader.of_crops(crops)))
                | {"precision": kind, "size": "{}x{}".format(*source.design.size)}
                | {"latency_ms": latency_ms(reader, image)}
                for reader, kind in ((source, "float32"), (exported, precision))
            ]
            # One crop of a few dozen is already several points, so that much is always allowed.
            limit = max(TOLERANCES[precision].ap_drop, 100.01 / len(crops) * (precision != "float32"))
            check_drop(rows[0], rows[1], limit if max_drop is None else max_drop)
        timed = {"timed_image": image.shape[1::-1], "threads": exported.threads}
        return destination.recorded({"images": len(crops), **timed, "disagreement": difference, "rows": rows})

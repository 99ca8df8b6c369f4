"""The eval and predict steps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..common.bootstrap import draws, interval
from ..common.errors import InvalidValue
from ..common.files import replacing, write_json
from ..common.hashing import digest, file_digest
from ..common.log import log
from ..dataset import Labelling, Sample, fingerprint
from ..dataset.boxes import as_xywh
from ..dataset.leaks import like_training
from ..inference.coco_forms import details, segments
from ..inference.prediction import predict_source
from ..inference.reader import Reader, WholeImage
from ..tasks.boxes.evaluation import crowded_metrics
from ..tasks.boxes.label_errors import doubts
from ..tasks.detections import Detections
from .context import Context
from .loading import load_any, load_reader
from .reading import evaluate_reader, read_scenes, scene_reader
from .scoring import Scoring, file_names, result_folder

NO_DETECTOR = "The model is itself a reader. A reader goes with a detector, which --model or --run names."


def _label_errors(scoring: Scoring, detections: Sequence[Detections], confidence: float) -> list[dict[str, Any]]:
    """The likeliest first."""
    names = dict[int | None, str](enumerate(scoring.dataset.classes))
    rows: list[dict[str, Any]] = [
        {"file": file} | doubt._asdict() | {"label": names.get(doubt.label), "detected": names.get(doubt.detected)}
        for file, truth, found in zip(file_names(scoring.samples), scoring.truth, detections)
        for doubt in doubts(truth, found, max(confidence, 0.01))
    ]
    return sorted(rows, key=lambda row: -row["strength"])


def _coco_results(
    samples: Sequence[Sample], detections: Sequence[Detections], ids: Sequence[int]
) -> list[dict[str, Any]]:
    return [
        {"image_id": sample.id, "file_name": name, "category_id": ids[label], "bbox": box, "score": score} | more
        for sample, name, found in zip(samples, file_names(samples), detections)
        for box, score, label, more in zip(
            as_xywh(found.boxes).tolist(),
            found.scores.tolist(),
            found.labels.tolist(),
            details(found, sample.height, sample.width),
        )
    ]


def _write_panoptic(folder: Path, scoring: Scoring, shown: Iterable[Detections]) -> None:
    """As COCO's panoptic results."""
    ids, annotations = (scoring.dataset.category_ids[scoring.split], scoring.dataset.labelling.stuff_ids), []
    for number, (sample, found) in enumerate(zip(scoring.samples, shown), 1):
        pixels, records = segments(found, sample.height, sample.width, *ids)
        with replacing(folder / "panoptic" / f"{number}.png") as partial:
            Image.fromarray(pixels).save(partial, "PNG")
        annotations.append({"image_id": sample.id, "file_name": f"{number}.png", "segments_info": records})
    write_json(folder / "panoptic.json", {"annotations": annotations}, indent=None)


def evaluate(
    context: Context,
    split: str | None = None,
    model: Path | None = None,
    pictures: bool = True,
    reader: Path | None = None,
) -> dict[str, Any]:
    run, settings = context.run, context.as_trained()
    detector, sha256 = load_any(model or run.model, settings), file_digest(model or run.model)
    if isinstance(detector, Reader):
        if reader:
            raise InvalidValue(NO_DETECTOR)
        return evaluate_reader(context, detector, sha256, split, pictures)
    with run.locked():
        scoring = Scoring.of(context, detector, split, preferred=("test", "val"))
        reads = reader and scene_reader(reader, settings, scoring.samples)
        dataset, samples, limit = scoring.dataset, scoring.samples, scoring.limit(detector)
        if not split and scoring.on_own_data and scoring.split == "val":
            log.info("The data has no test split; using val, on which the checkpoint was chosen.")
        split, detections = scoring.split, scoring.detect(detector)
        trained = context.as_trained({})
        alike = (settings.detect, settings.precision) == (trained.detect, trained.precision)
        alike &= detector.task == detector.model_task and not reader
        own = run.model.exists() and sha256 == file_digest(run.model) and scoring.on_own_data and alike
        inputs = sha256, fingerprint(samples), dataset.classes, asdict(settings.detect), settings.precision
        further = [] if dataset.labelling == Labelling() else [asdict(dataset.labelling)]
        identity = digest(*inputs, *further, *([file_digest(reader), settings.text.pattern] if reader else []))[:8]
        folder = result_folder(run, split, identity, own)
        evaluation = scoring.evaluation(detector, detections)
        errors = _label_errors(scoring, detections, detector.confidence)
        matches, metrics, task = evaluation.matches, evaluation.metrics(), scoring.task(detector)
        is_measured = metrics[task.figure] is not None
        spread = np.clip(interval(evaluation.resampled(draws(len(samples)))), 0, 1).tolist() if is_measured else None
        metrics |= {
            "interval": spread,
            **matches.precision_and_recall(detector.confidence),
            "crowded": crowded_metrics(scoring.truth, detections, dataset.classes, limit),
            "task": task.labelling.task,
            "split": split,
            "like_training": len(like_training(samples, dataset.splits)) if scoring.on_own_data else None,
            "max_detections": limit,
            "confidence": detector.confidence,
            "folder": str(folder),
            "model_sha256": sha256,
            "data": settings.data.path,
            "detect": asdict(settings.detect) | {"scales": list(settings.detect.scales)},
            "label_errors": dict(Counter(row["kind"] for row in errors)),
            "identity": identity,
            "own": own,
        }
        readings = reads and read_scenes(reads, samples, (found.above(detector.confidence) for found in detections))
        metrics |= readings.metrics() if readings else {}
        write_json(folder / "metrics.json", metrics)  # first, as it marks the folder as ours
        if readings:
            readings.write(folder, pictures)
        write_json(folder / "label_errors.json", errors)
        results = _coco_results(samples, detections, dataset.category_ids[split])
        write_json(folder / "detections.json", results, indent=None)
        if task.labelling.task == "panoptic":
            _write_panoptic(folder, scoring, (task.shown(found, detector.confidence) for found in detections))
        if pictures:
            from ..report.plots import plot_confusion, plot_precision_recall  # matplotlib is slow to import
            from ..report.samples import draw_samples
            from ..report.worst import draw_worst_images

            def candidates(image: np.ndarray) -> Detections:
                return scoring.relabelled(next(detector.candidates([image], limit=limit)))

            plot_precision_recall(folder / "precision_recall.png", evaluation)
            plot_confusion(folder / "confusion.png", evaluation, detector.confidence)
            draw_samples(folder / "samples", samples, detections, dataset.classes, task, detector.confidence)
            worst = np.argsort(-matches.errors(detector.confidence), kind="stable")
            draw_worst_images(
                folder / "worst", [(samples[i], detections[i]) for i in worst], candidates, detector.confidence
            )
    return metrics


def predict(
    context: Context, source: str, model: Path | None, output: Path | None, reader: Path | None = None, **options: Any
) -> dict[str, Any]:
    settings = context.as_trained()
    finder: Any = load_any(model or context.run.model, settings)
    if isinstance(finder, Reader):
        if reader:
            raise InvalidValue(NO_DETECTOR)
        finder, options["reader"] = WholeImage(finder), finder
    elif reader:
        options["reader"] = load_reader(reader, settings)
    return predict_source(finder, source, output, predictions=context.run.predictions, **options)

"""The compare step: runs, model files and other tools' predictions, on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..common.bootstrap import draws, interval
from ..common.errors import InvalidValue, UserError
from ..common.log import log
from ..common.units import figure_of
from ..dataset import Labelling, Sample
from ..export.checking import latency_ms
from ..export.onnx_file import OnnxDetector
from ..inference.detector import Detector, detection_limit
from ..inference.imported import read_predictions
from ..inference.reader import Reader
from ..settings.run import Run
from ..settings.schema import TaskName
from ..tasks import task_for
from ..tasks.boxes.evaluation import Evaluation
from ..tasks.detections import Detections
from .context import Context
from .loading import load_any
from .reading import compare_readers
from .scoring import Scoring, data_labels, file_names, recall_seen, scored_dataset, scored_images, typical

DIFFERENCES = 8
HIGH_FLOOR, HOPELESS_AP50 = 0.1, 0.01


@dataclass(frozen=True)
class Rival:
    name: str
    detector: Detector | None
    detections: Sequence[Detections]
    evaluation: Evaluation

    @property
    def confidence(self) -> float:
        """Another tool's predictions get the best that they could have."""
        return self.detector.confidence if self.detector else self.evaluation.best_confidence()


def _is_run(path: Path) -> bool:
    return Run(path).training.is_dir() or Run(path).settings.exists() or Run(path).model.exists()


def _model(path: Path, context: Context) -> Detector | Reader | None:
    """A run's model detects with that run's settings. Predictions have none."""
    if not path.exists():
        raise InvalidValue(f"There is no run, model or predictions at {path}.")
    if _is_run(path):
        return load_any(Run(path).model, Context(Run(path), context.given).as_trained())
    if path.suffix.lower() not in (".safetensors", ".onnx"):
        return None
    if isinstance(detector := load_any(path, context.as_trained()), Detector):
        recall_seen(detector, Run(path.parent).model)
    if not detector.seen:
        log.warning(f"{path} does not say which images it was trained on, so they cannot be left out.")
    return detector


def _row(rival: Rival, gains: np.ndarray, samples: Sequence[Sample]) -> dict[str, Any]:
    metrics, detector, image = rival.evaluation.metrics(), rival.detector, typical(samples).path
    floor = rival.evaluation.matches.scores.min(initial=1)
    if not detector and metrics["AP50"] < HOPELESS_AP50:
        log.warning(f"{rival.name} finds almost nothing. Is it for this split, with the same classes and form of box?")
    elif not detector and floor > HIGH_FLOOR:
        log.warning(f"{rival.name} has no score below {floor:.2f}, which lowers its AP. Predict down to 0.001.")
    return {
        "name": rival.name,
        **{key: metrics[key] for key in ("AP", "AP50", "AP75", figure_of(metrics))},
        **dict(zip(("gain", "low", "high"), (float(gains[0]), *interval(gains)))),
        "latency": detector and latency_ms(detector, detector.read(image)),
        "runtime": detector and ("ONNX Runtime" if isinstance(detector, OnnxDetector) else "PyTorch"),
        "confidence": rival.confidence,
        **rival.evaluation.matches.precision_and_recall(rival.confidence),
        "by_class": {name: figures[figure_of(metrics)] for name, figures in metrics["by_class"].items()},
    }


def _shared_task(detectors: Sequence[Detector | None], given: TaskName | None) -> TaskName:
    """Predictions are taken for boxes, unless the user says what else they hold."""
    tasks = {detector.labelling.task if detector else "boxes" for detector in detectors}
    if len(tasks) > 1 and not given:
        log.info("Not all of them are known to find the same things, so their boxes are compared. --task names more.")
    return given or (tasks.pop() if len(tasks) == 1 else "boxes")


def compare(context: Context, places: Sequence[Path], split: str | None, output: Path | None) -> dict[str, Any]:
    """On the data that is given, or else on that of the first run among them. Gains are over the first."""
    if len(places) < 2:
        raise InvalidValue("A comparison needs at least two runs, model files or sets of predictions.")
    loaded, given = [_model(place, context) for place in places], context.given
    context = next((Context(Run(place), given) for place in places if _is_run(place)), context)
    if readers := [each for each in loaded if isinstance(each, Reader)]:
        if len(readers) < len(places):
            raise InvalidValue("A reader can only be compared with other readers.")
        return compare_readers(context, places, readers, split)
    detectors = [each for each in loaded if not isinstance(each, Reader)]
    name = _shared_task(detectors, given.get("task"))
    models = [detector for detector in detectors if detector]
    for model in models if name == "boxes" else ():
        model.task = task_for(Labelling())
    settings, levels = context.as_trained(), next((model.levels for model in models), None)
    dataset, own = scored_dataset(context, settings, name, levels, record=False)
    split, samples = scored_images(dataset, models, split)
    truth, classes, kept = [sample.instances for sample in samples], dataset.classes, set(samples)
    if all(each.ignored.all() for each in truth):
        raise UserError(f"The {split} split has no labelled object to compare by.")
    task = task_for(dataset.labelling)
    limit = detection_limit(settings.detect, truth, task, any(model.tile for model in models))

    def rival(place: Path, detector: Detector | None) -> Rival:
        def best(found: Sequence[Detections]) -> list[Detections]:
            return [each.take(np.arange(min(limit, len(each.scores)))) for each in found]

        if detector:
            scoring = Scoring(dataset, split, samples, data_labels(detector.classes, classes), own)
            found = best(scoring.detect(detector, f"Detecting with {place.name}"))
            return Rival(str(place), detector, found, scoring.evaluation(detector, found, limit))
        found = best([f for s, f in zip(dataset.splits[split], read_predictions(place, dataset, split)) if s in kept])
        return Rival(str(place), None, found, task.metric(truth, found, classes, limit))

    rivals, resampled = [*map(rival, places, detectors)], draws(len(samples))
    aps = np.array([each.evaluation.resampled(resampled) for each in rivals])
    errors = np.array([each.evaluation.matches.errors(each.confidence) for each in rivals])
    apart = np.ptp(errors, axis=0)
    differing = [index for index in np.argsort(-apart, kind="stable")[:DIFFERENCES] if apart[index]]
    names = file_names(samples)
    differences = [{"file": names[index], "errors": errors[:, index].tolist()} for index in differing]
    if output:
        from ..report.samples import draw_side_by_side  # matplotlib is slow to import

        for difference, index in zip(differences, differing):
            views = {each.name: task.shown(each.detections[index], each.confidence) for each in rivals}
            difference["picture"] = str(draw_side_by_side(output, samples[index], views, classes, dataset.labelling))
    rows = [_row(each, gains, samples) for each, gains in zip(rivals, aps - aps[0])]
    return {"split": split, "images": len(samples), "figure": task.figure, "rows": rows, "differences": differences}

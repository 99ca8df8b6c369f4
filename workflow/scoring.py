"""The images that a model is scored on, and the place of the result."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonpath
from pathlib import Path
from typing import Self

import numpy as np

from ..common.errors import InvalidValue, UserError, unknown
from ..common.files import free_name, read_json
from ..common.log import log, progress
from ..dataset import Dataset, Instances, Levels, Sample, fingerprint, load_dataset
from ..dataset.labelling import check_same_order
from ..dataset.split_names import SPLITS
from ..inference.detector import Detector, detection_limit
from ..inference.model import SEEN_DIGITS
from ..inference.reader import Reader
from ..models.header import read_header, read_model_header
from ..settings.run import Run
from ..settings.schema import Settings, TaskName
from ..tasks import Boxes, task_for
from ..tasks.boxes.evaluation import Evaluation
from ..tasks.detections import Detections
from .context import Context


def unseen(samples: Sequence[Sample], has_seen: Callable[[Sample], bool], name: str) -> list[Sample]:
    kept = [sample for sample in samples if not has_seen(sample)]
    if not kept:
        raise UserError(
            f"The model was trained on all {len(samples)} {name}, so they cannot score it. Pass other data."
        )
    if len(kept) < len(samples):
        log.warning(
            f"The model was trained on {len(samples) - len(kept)} of the {len(samples)} {name}. They are left out."
        )
    return kept


def recall_seen(detector: Detector, source: Path) -> None:
    """Exports of release 0.2 do not say what they were trained on, but the model that they came from does."""
    if not detector.seen and "blueprint" in (read_header(source) or {}) and (header := read_model_header(source)):
        detector.seen = frozenset(digest[:SEEN_DIGITS] for digest in header.training.seen)


def evaluations(run: Run) -> list[Path]:
    """The folders that `evaluate` has written."""
    files = run.folder.glob("eval/*/metrics.json")
    return [path.parent for path in files if re.search(rb'"(by_class|character_accuracy)"', path.read_bytes())]


def data_labels(model_classes: Sequence[str], data_classes: Sequence[str]) -> np.ndarray:
    """The data's label for each of the model's classes, by name, or -1."""
    labels = np.array([data_classes.index(name) if name in data_classes else -1 for name in model_classes])
    if (labels < 0).all():
        raise UserError(
            f"The model's classes {list(model_classes)} and the data's {list(data_classes)} have no name in common. "
            "Pass the model's own dataset."
        )
    if unlearned := [name for name in data_classes if name not in model_classes]:
        log.warning(f"The model does not know the classes {unlearned}; they score 0.")
    return labels


def file_names(samples: Sequence[Sample]) -> list[str]:
    """From the folder that holds them all."""
    folder = commonpath([sample.path.parent for sample in samples])
    return [sample.path.relative_to(folder).as_posix() for sample in samples]


def typical(samples: Sequence[Sample]) -> Sample:
    """One of the commonest shape."""
    counts = Counter((sample.width, sample.height) for sample in samples)
    return max(samples, key=lambda sample: counts[sample.width, sample.height])


def pick_split(dataset: Dataset, asked: str | None, preferred: Sequence[str]) -> str:
    asked, stated = "val" if asked == "valid" else asked, list(dataset.splits)
    if asked and asked not in (stated if len(stated) > 1 else SPLITS):  # a lone split stands for any
        raise unknown("split", asked, stated)
    return next(name for name in (asked, *preferred, "train") if name in stated)


def scored_dataset(
    context: Context, settings: Settings, task: TaskName, levels: Levels | None, record: bool
) -> tuple[Dataset, bool]:
    """The data, and whether it is in the place of the run's own. Only under the run's lock may it `record` splits."""
    run, data = context.run, context.data(replace(settings, task=task))
    if (run.settings.exists() or run.training_settings.exists()) and data.settings == context.as_trained({}).data:
        return data.recorded if record else data.dataset, True
    if not data.settings.path:
        raise InvalidValue("There is no data to check the model on. Pass a labelled dataset, or the model's run.")
    dataset = load_dataset(data.paths, for_training=False, levels=levels, task=task)  # none of it is held out
    digests = {sample.digest for sample in dataset.splits.get("train", ())}
    if digests and digests == data.lists.sides(data.val_list).keys():
        dataset = data.dataset  # a copy of the run's data, which the run had split
    for problem in dataset.problems:
        log.warning(f"Data: {problem}")
    return dataset, False


def scored_images(
    dataset: Dataset, models: Sequence[Detector | Reader], asked: str | None, preferred: Sequence[str] = ("test", "val")
) -> tuple[str, Sequence[Sample]]:
    """A split, and its images that none of the models was trained on. Only train, if it is asked for, keeps all."""
    samples = dataset.splits[split := pick_split(dataset, asked, preferred)]
    if asked == split == "train":
        log.warning("The training split shows how well a model fits it, not how well it does on new images.")
        return split, samples
    return split, unseen(samples, lambda s: any(model.has_seen(s) for model in models), f"images of the {split} split")


def scored_split(
    context: Context, model: Detector | Reader, task: TaskName, asked: str | None, preferred: Sequence[str]
) -> tuple[Dataset, str, Sequence[Sample], bool]:
    """The data, a split, the images of it that score the model, and whether they are the run's own."""
    run = context.run
    dataset, own = scored_dataset(context, model.settings, task, model.levels, record=True)
    split, samples = scored_images(dataset, [model], asked, preferred)
    trained_with = read_json(run.training_state).get("splits", {}) if run.training_state.exists() else {}
    return dataset, split, samples, own or trained_with.get(split) == fingerprint(dataset.splits[split])  # if it moved


def result_folder(run: Run, split: str, identity: str, own: bool) -> Path:
    """The run's own result gets the plain name. No result replaces one of another model, data or settings."""
    plain, named = (run.folder / "eval" / name for name in (split, f"{split}-{identity}"))
    if (run.model.exists() and not own) or (plain.exists() and plain not in evaluations(run)):
        return named
    if plain.exists() and read_json(plain / "metrics.json").get("identity") != identity:
        plain.rename(free_name(plain))
    return plain


@dataclass(frozen=True)
class Scoring:
    """A detector's part of a split."""

    dataset: Dataset
    split: str
    samples: Sequence[Sample]
    labels: np.ndarray  # the data's, for each of the model's classes
    on_own_data: bool  # that which the run's model was trained with

    @classmethod
    def of(cls, context: Context, detector: Detector, asked: str | None, preferred: Sequence[str]) -> Self:
        recall_seen(detector, context.run.model)
        dataset, split, samples, own = scored_split(context, detector, detector.labelling.task, asked, preferred)
        return cls(dataset, split, samples, data_labels(detector.classes, dataset.classes), own)

    @cached_property
    def truth(self) -> list[Instances]:
        return [sample.instances for sample in self.samples]

    def limit(self, detector: Detector) -> int:
        return detection_limit(detector.settings.detect, self.truth, detector.task, bool(detector.tile))

    def relabelled(self, found: Detections) -> Detections:
        return _relabelled(found, self.labels)

    def detect(self, detector: Detector, title: str = "Detecting") -> list[Detections]:
        """With the data's labels in place of the model's."""
        own, stated = detector.labelling, self.dataset.labelling
        if len(own.points) != len(stated.points):
            raise UserError(
                f"The model finds {len(own.points)} keypoints, and the data has {len(stated.points)}. "
                "Pass the model's own dataset, or --task boxes."
            )
        check_same_order(own, stated, "the model", "the data")
        stuff = np.array([stated.stuff.index(name) if name in stated.stuff else -1 for name in own.stuff], int)
        detections, images = [], (detector.read(sample.path) for sample in self.samples)
        with progress(title) as advance:
            for found in detector.detect(images, limit=self.limit(detector)):
                regions = found.stuff and _relabelled(found.stuff, stuff)
                detections.append(replace(self.relabelled(found), stuff=regions))
                advance(len(detections) / len(self.samples))
        return detections

    def task(self, detector: Detector) -> Boxes:
        """The model's, in the data's labels."""
        order = tuple((int(self.labels[a]), int(self.labels[b])) for a, b in detector.labelling.order)
        return task_for(replace(self.dataset.labelling, order=order))

    def evaluation(self, detector: Detector, found: Sequence[Detections], limit: int | None = None) -> Evaluation:
        limit = limit or self.limit(detector)
        return self.task(detector).metric(self.truth, found, self.dataset.classes, limit, detector.confidence)


def _relabelled(found: Detections, labels: np.ndarray) -> Detections:
    return replace(found, labels=labels[found.labels]).take(labels[found.labels] >= 0)

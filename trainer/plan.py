"""What to train and on what, with the choices that depend on the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..common.errors import UserError
from ..common.units import merit
from ..dataset import Sample
from ..dataset.boxes import box_areas, scaled_side
from ..dataset.rendering import Renderer
from ..dataset.tiles import OBJECTS_ACROSS, smallest_class_side
from ..settings.schema import Settings, TrainSettings
from ..space import Architecture
from ..space.reader import ReaderDesign

if TYPE_CHECKING:
    from ..tasks import Task
    from ..tasks.text import Text

MIN_OBJECT_SIDE, MAX_LOST_SHARE = 4, 0.1  # pixels after scaling, and the share of objects that may fall below
VIEWS, READER_VIEWS = 30_000, 600_000  # that training by epochs aims for
MIN_EPOCHS, MAX_EPOCHS = 12, 100
LIGHT_PARAMETERS = 5 * 10**6  # a backbone with fewer has less to forget, and more to learn
LIGHT_RECIPE, HEAVY_RECIPE = (0.25, 100), (0.05, 600)
HALF, CLEAR_GAIN = 0.35, 0.02  # a validation from this share of the steps on counts as the middle; AP


@dataclass(frozen=True)
class Plan:
    task: Task
    architecture: Architecture
    classes: tuple[str, ...]
    train: Sequence[Sample]
    val: Sequence[Sample]
    settings: Settings
    tile: int = 0  # the side that the images were cut to
    parent: Path | None = None  # the model whose weights it starts from
    seen: frozenset[str] = frozenset()  # the images that those weights were trained on
    warm: Path | None = None  # the pyramid and head that a search has trained
    repeated: tuple[int, ...] = ()  # of the training images, those that get a further chance in each epoch

    views: ClassVar[int] = VIEWS

    def __str__(self) -> str:
        design = self.architecture
        shape = f"{design.backbone} at {design.size} px, widths {design.widths[0]} and {design.widths[1]}"
        return f"{len(self.train)} images: {shape}"

    def epochs(self, budget: float | None) -> float | None:
        fitting = np.clip(self.views // len(self.train), MIN_EPOCHS, MAX_EPOCHS * self.views / VIEWS)
        return self.settings.train.epochs or (None if budget else float(fitting))

    def with_training(self, **changes: Any) -> Self:
        """With other values of some `train` settings."""
        return replace(self, settings=replace(self.settings, train=replace(self.settings.train, **changes)))


@dataclass(frozen=True)
class ReaderPlan(Plan):
    task: Text  # type: ignore[assignment]
    architecture: ReaderDesign  # type: ignore[assignment]
    renderer: Renderer | None = None

    views: ClassVar[int] = READER_VIEWS

    def __str__(self) -> str:
        design, drawn = self.architecture, " and drawn plates" if self.renderer else ""
        return f"{len(self.train)} images{drawn}: a {design.network} reader of {len(design.alphabet)} characters"


def input_size(settings: TrainSettings, samples: Sequence[Sample]) -> int:
    """Unless it is set: just large enough for the class with the smallest objects, and no larger than the images."""
    if all(sample.ignored.all() for sample in samples):
        raise UserError("None of the training images has a box.")
    max_size, smallest = settings.max_size, smallest_class_side(samples, [1 / min(s.width, s.height) for s in samples])
    wanted = np.clip(max_size / OBJECTS_ACROSS / smallest, max_size / 2, max_size)
    wanted = wanted if samples[0].instances.keypoints is None else max_size  # points need all the detail there is
    native = np.median([min(s.width, s.height) for s in samples])
    return settings.size or max(64, round(min(wanted, native) / 32) * 32)


def backbone_recipe(plan: Plan, parameters: int) -> tuple[float, int]:
    """Unless they are set: its share of the rate, and the steps for which it waits for an untrained head."""
    train, (ratio, steps) = plan.settings.train, LIGHT_RECIPE if parameters < LIGHT_PARAMETERS else HEAVY_RECIPE
    steps = 0 if plan.parent or plan.warm else steps
    return (
        ratio if train.backbone_lr_ratio is None else train.backbone_lr_ratio,
        steps if train.frozen_steps is None else train.frozen_steps,
    )


def shrunk_objects(samples: Sequence[Sample], size: int) -> list[str]:
    """A line of warning, where scaling to `size` leaves too little of many objects."""
    sides = [np.sqrt(box_areas(sample.boxes[~sample.ignored])) for sample in samples]
    scaled = np.concatenate([own * size / scaled_side(s.height, s.width) for own, s in zip(sides, samples)])
    lost = (scaled < MIN_OBJECT_SIDE) & (scaled < np.concatenate(sides) / 2)
    if lost.sum() <= MAX_LOST_SHARE * len(lost):
        return []
    return [
        f"At a shorter side of {size} px, {lost.mean():.0%} of the objects shrink to under {MIN_OBJECT_SIDE} px (a "
        f"median of {np.median(scaled[lost]):.1f}) and can hardly be found. Raise train.size and cache.size, or "
        "set data.tile to a smaller side in pixels."
    ]


def is_still_improving(history: Sequence[dict[str, Any]]) -> bool:
    """Whether a training's second half still raised its AP much, or it was too short to tell."""
    last, middle = history[-1], [entry for entry in history[:-1] if entry["step"] >= HALF * history[-1]["step"]]
    if not middle or middle[0]["val_images"] != last["val_images"]:
        return last["epoch"] < MIN_EPOCHS
    return merit(last) - merit(middle[0]) > min(CLEAR_GAIN, merit(last) / 10)

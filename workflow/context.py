"""What every step starts from: a run, its settings and its data, each resolved once."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..cache.features import Extraction, seen_by
from ..common.errors import InvalidValue
from ..common.files import read_json, write_json
from ..dataset import Dataset, fingerprint
from ..models.header import ModelHeader
from ..settings.layers import Layer, build_settings
from ..settings.run import Run
from ..settings.schema import DataSettings, Settings
from .data import RunData
from .sizing import preset_for
from .stacking import stack, stored_layer, with_absolute_paths

if TYPE_CHECKING:
    from ..search.stage import Stage
    from ..tasks import Task

Sizing = Callable[[Settings, Dataset], Layer]


class Context:
    stages: Sequence[Stage] = ()  # in place of those of search.space
    task: Task | None = None  # in place of the one that the settings name

    def __init__(self, run: Run, given: Layer) -> None:
        self.run, self.given = run, with_absolute_paths(given)
        if name := self.given.get("backbone.name"):  # a search tries no other
            self.given.setdefault("search.backbones", [name])
        self.loaded: dict[tuple[DataSettings, str], RunData] = {}
        self._sized: Layer | None = None
        build_settings(*stack({}, self.given, {}))  # a mistake is named at once

    def task_for(self, settings: Settings) -> Task:
        from ..tasks import task_for

        dataset = self.data(settings).dataset
        return self.task or task_for(dataset.labelling).fitted([sample.instances for sample in dataset.splits["train"]])

    def stages_for(self, settings: Settings) -> Sequence[Stage]:
        from ..search.stages import PAPER_STAGES
        from ..search.wide import WIDE_STAGES

        return self.stages or (WIDE_STAGES if settings.search.space == "wide" else PAPER_STAGES)

    def stored(self) -> Layer:
        task = stored_layer(self.run.training_settings).get("task")  # a cache may have been written without one
        return stored_layer(self.run.settings, self.run.training_settings) | ({"task": task} if task else {})

    def check_task(self, settings: Settings) -> None:
        """A run keeps its task, since its trials, its budget and its model would mislead another."""
        own, asked = self.stored().get("task") or "boxes", settings.task or "boxes"
        if own != asked and (self.run.journal.exists() or self.run.model.exists()):
            raise InvalidValue(f"{self.run.folder} is a run for the task {own}. Use another run for {asked}.")

    def stated(self) -> Settings:
        """Without what the product would choose for a new run."""
        return build_settings(*stack(self.stored(), self.given, {}))

    def as_trained(self, given: Layer | None = None) -> Settings:
        """For using the run's model, with what is `given` instead of the user's choices."""
        stored = stored_layer(self.run.training_settings, self.run.settings) | {"task": None}  # the model knows it
        return build_settings(*stack(stored, self.given if given is None else given, {}))

    def data(self, settings: Settings) -> RunData:
        if (key := (settings.data, task := settings.task or "boxes")) not in self.loaded:
            self.loaded[key] = RunData(self.run, settings.data, task=task)
        return self.loaded[key]

    def open(
        self,
        sizing: Sizing = preset_for,
        carried: Layer | None = None,
        overrides: Layer | None = None,
        parent: ModelHeader | None = None,
    ) -> tuple[Settings, Dataset]:
        """For searching and training. A run without a preset gets the one that `sizing` chooses.

        `carried` settings come from a genotype file. A `parent`, the model to go on from, imposes its shape.
        """
        shape = parent.architecture().settings() | {"data.tile": parent.training.tile} if parent else {}
        if parent and parent.training.labelling.task != "boxes":
            shape["task"] = parent.training.labelling.task
        stored, given = self.stored(), shape | self.given | (overrides or {})
        stated = build_settings(*stack(stored, given, {}))
        if stated.task == "text":
            raise InvalidValue("A reader's design is not searched, and needs no cache. Train it, or run auto.")
        self.check_task(stated)
        data = self.data(stated)
        data.seen = frozenset(parent.training.seen) if parent else seen_by(stated.backbone)
        data.levels = parent.training.levels if parent else None
        dataset, images = data.for_training, fingerprint(data.dataset.splits["train"])

        choices = read_json(self.run.chosen) if self.run.chosen.exists() else {}
        chosen = choices.get(str(stored.get("data.path")))
        path = (stored | given).get("data.path")
        if chosen and path != stored.get("data.path") and chosen["images"] != images:
            # What the product chose for other data is chosen again, and what the user set stays.
            stored = {key: value for key, value in stored.items() if (key, value) not in chosen["settings"].items()}
        layers = stack(stored, given, carried or {})
        if build_settings(*layers).preset is None:
            self._sized = self._sized or sizing(build_settings(*layers), dataset)
            layers.insert(0, self._sized)
            chosen = {"images": images, "settings": {k: v for k, v in self._sized.items() if k not in stored | given}}
        if chosen and chosen != choices.get(str(path)):
            write_json(self.run.chosen, choices | {str(path): chosen})
        return build_settings(*layers), dataset

    def extraction(self, settings: Settings) -> Extraction:
        data = self.data(settings)
        return Extraction(*data.proxy_split(settings.cache, seen_by(settings.backbone)), data.dataset.classes, settings)

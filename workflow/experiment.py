"""A run, from Python. Each command is one call. Steps import their modules late, as PyTorch is slow to load."""

import time
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..common.clock import parse_duration
from ..common.errors import InvalidValue
from ..dataset import summarize
from ..settings.layers import build_settings, flatten
from ..settings.run import Run
from ..space import Architecture, parse_genotype, read_genotype
from ..trainer.plan import shrunk_objects
from . import results
from .context import Context
from .data import RunData
from .stacking import stack

Budget = float | str | None  # seconds, or text such as "30m"
Place = str | PathLike


def _seconds(budget: Budget) -> float | None:
    if isinstance(budget, str):
        return parse_duration(budget)
    if budget is not None and not 0 < budget < float("inf"):
        raise InvalidValue(f"A budget is a positive number of seconds, or text such as '30m', not {budget}.")
    return budget and float(budget)


def _positive(**counts: int | None) -> None:
    if wrong := [f"{name}={count!r}" for name, count in counts.items() if count is not None and count < 1]:
        raise InvalidValue(f"{wrong[0]} is not a count of 1 or more.")


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).absolute()


def _model_file(place: Place | None) -> Path | None:
    """A run stands for its model."""
    return Run(place).model if place and Path(place).is_dir() else _path(place)


class Experiment:
    """The run in a folder. `settings` are the commands', such as {"train.size": 320}, and override the run's own.

    The data is read once, when a step first needs it. Make a new `Experiment` after changing its files.
    `started` is a moment on `time.monotonic`'s scale from which budgets count, instead of from each call.
    """

    def __init__(
        self,
        run: Place = "runs/default",
        data: Place | Sequence[Place] | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        task: str | None = None,
        started: float | None = None,
    ) -> None:
        named = {key: value for key, value in {"data.path": data, "task": task}.items() if value is not None}
        given = flatten(settings or {}) | named
        self.context, self._started = Context(Run(run), given), started

    def __repr__(self) -> str:
        return f"Experiment({str(self.context.run.folder)!r}, settings={self.context.given!r})"

    def _start(self) -> float:
        return self._started or time.monotonic()

    def check(self) -> results.CheckResult:
        """What the data holds, and what is wrong with it. Nothing is written to the run."""
        settings = self.context.stated()
        with TemporaryDirectory() as folder:
            place = self.context.run, settings.data, Path(folder), settings.task or "boxes"
            scenes = None if settings.data.path else RunData(*place)
            summary = summarize((data := scenes or self.context.data(settings)).dataset)
        size = settings.train.size or settings.train.max_size
        if settings.task == "text":
            return results.CheckResult(**summary, tile=0)
        summary["problems"] += [] if data.tile else shrunk_objects(data.dataset.splits["train"], size)
        return results.CheckResult(**summary, tile=data.tile)

    def cache(self) -> results.CacheResult:
        """Write the frozen backbone's features, unless the run has them. `search` does this too."""
        from .searching import cache

        return results.CacheResult(**cache(self.context))

    def search(
        self,
        trials: int | None = None,
        budget: Budget = None,
        stage: str | None = None,
        workers: int | None = None,
        address: str | None = None,
    ) -> results.SearchResult:
        """Search, or go on searching, and write genotype.json. `trials` or the `budget` is a total for the run."""
        from .searching import search

        _positive(trials=trials, workers=workers)
        if trials is not None and budget is not None:
            raise InvalidValue("A search ends after a number of trials or after a budget. Pass one of them.")
        found = search(self.context, trials, _seconds(budget), stage, workers, address, self._start())
        return results.SearchResult(**found)

    def score(
        self, genotypes: Place, stage: str, workers: int | None = None, address: str | None = None
    ) -> results.ScoreResult:
        """One fresh trial for each entry of a file that maps names to genotypes."""
        from .searching import score

        return results.ScoreResult(**score(self.context, stage, Path(genotypes), workers, address))

    def genotype(self, output: Place, rank: int = 1, stage: str | None = None) -> results.GenotypeResult:
        """Write another of the search's designs to a file."""
        from .findings import export_genotype

        return results.GenotypeResult(**export_genotype(self.context, Path(output), rank, stage))

    def train(
        self,
        epochs: float | None = None,
        budget: Budget = None,
        genotype: Place | None = None,
        tune: bool = False,
        from_model: Place | None = None,
    ) -> results.TrainResult | None:
        """Train the search's result or a `genotype`, or go on `from_model`. None in torchrun's other processes."""
        from .training import train

        trained = train(
            self.context,
            fspath(genotype) if genotype else None,
            epochs,
            _seconds(budget),
            tune,
            self._start(),
            _path(from_model),
        )
        return results.TrainResult(**trained) if trained else None

    def evaluate(
        self, split: str | None = None, model: Place | None = None, pictures: bool = True, reader: Place | None = None
    ) -> results.EvalResult:
        """The metrics of the run's model or another, by default on the test split. A `reader` reads what it finds."""
        from .detecting import evaluate

        return results.EvalResult(**evaluate(self.context, split, _path(model), pictures, _model_file(reader)))

    def compare(self, *rivals: Place, split: str | None = None, output: Place | None = None) -> results.Comparison:
        """Runs, model files and other tools' predictions on the same images, with each one's gain over the first."""
        from .comparing import compare

        return results.Comparison(**compare(self.context, [*map(Path, rivals)], split, _path(output)))

    def predict(
        self, source: Place, output: Place | None = None, model: Place | None = None, **options: Any
    ) -> results.PredictResult:
        """Write the detections in an image, a folder or a video. `load_detector` returns them instead."""
        from .detecting import predict

        options["reader"] = _model_file(options.get("reader"))
        return results.PredictResult(**predict(self.context, fspath(source), _path(model), _path(output), **options))

    def export(
        self,
        output: Place | None = None,
        precision: str = "float32",
        size: int | tuple[int, int] | None = None,
        fixed: bool = False,
        images: int | None = None,
        max_drop: float | None = None,
        model: Place | None = None,
        dynamic_batch: bool = False,
        winograd: bool = False,
    ) -> results.ExportResult:
        """Write the model as ONNX, checked against PyTorch. `size` is the shorter side, or a width and a height."""
        from .exporting import export

        _positive(images=images)
        options = precision, size, fixed, images, max_drop, dynamic_batch, winograd
        return results.ExportResult(**export(self.context, _path(model), _path(output), *options))

    def report(self) -> results.ReportResult:
        """Write report.html from whatever the run holds."""
        from .findings import report

        return results.ReportResult(**report(self.context))

    def auto(
        self,
        budget: Budget = None,
        workers: int | None = None,
        address: str | None = None,
        from_model: Place | None = None,
        baseline: bool = False,
    ) -> results.AutoResult:
        """Search, train, evaluate, export and report within one budget: by default the run's, else two hours.

        With `baseline`, plain FCOS then trains for as long again, and the two are compared.
        """
        from .auto import auto

        return results.AutoResult(
            **auto(self.context, _seconds(budget), workers, address, self._start(), _path(from_model), baseline)
        )

    def describe(
        self, genotype: Place, classes: int = 80, width: int = 256, head_width: int | None = None, size: int = 800
    ) -> results.Description:
        """A genotype's parameters, and its FLOPs for a square image. The run plays no part."""
        document, carried = read_genotype(fspath(genotype))
        given = {"train.fpn_width": width, "train.head_width": head_width or width} | self.context.given
        architecture = parse_genotype(
            document, Architecture.of(build_settings(*stack({}, given, carried))), fspath(genotype)
        )
        from .describing import describe

        return results.Description(**describe(architecture, classes, size))

    def frames(
        self, video: Place, output: Place | None = None, every: int = 10, keep: Sequence[str] = ()
    ) -> results.FramesResult:
        """Write a video's frames that are worth labelling. The run plays no part."""
        from ..inference.sampling import sample_frames

        _positive(every=every)
        return results.FramesResult(**sample_frames(Path(video), _path(output), every, keep))

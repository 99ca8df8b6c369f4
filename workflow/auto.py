"""The auto step: all the others, within one budget. Each of them resumes by itself."""

import shutil
import time
from collections.abc import Callable
from copy import copy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..common.errors import InvalidValue
from ..common.files import read_json, write_json
from ..common.hashing import file_digest
from ..common.log import log
from ..export.session import available
from ..search.findings import Findings
from ..settings.layers import flatten, write_settings
from ..settings.run import Run
from ..settings.schema import Settings
from .comparing import compare
from .context import Context
from .detecting import evaluate
from .exporting import export
from .findings import report
from .reader_plan import is_reading
from .rehearsal import rehearse
from .searching import search
from .sizing import CLOSING_SECONDS, MIN_TRAINING_SHARE, closing_plan, preset_for_auto, search_plan
from .succession import parent_file
from .training import read_parent, train

DEFAULT_BUDGET = 2 * 3600


class Shares(BaseModel):
    """The seconds of a budget. They are stored, since a training with another budget would be another training."""

    budget: float = DEFAULT_BUDGET
    pace: float = 0  # of training plain FCOS, for each image
    search: float = 0
    training: float = 0  # until the search has ended
    export_images: int = 0
    exportable: bool = True
    parent: str | None = None

    def kept_budget(self, budget: float) -> float:
        """A shorter training would displace a better model."""
        if self.training and budget < self.budget:
            log.info(f"The run has begun training under a budget of {self.budget / 60:g} min, which stays.")
            return self.budget
        return budget

    def write(self, run: Run) -> None:
        write_json(run.shares, self.model_dump())


def _with_default_space(context: Context) -> Context:
    """Real data gets the wide space, unless the run has another, or trials, or the paper's preset."""
    settings, widened = context.stated(), copy(context)
    is_open = not (settings.search.space or settings.preset == "paper" or context.run.journal.exists())
    if is_open and settings.data.path:
        widened.given = context.given | {"search.space": "wide"}
    return widened


def _trainer(
    context: Context, settings: Settings, found: Findings | None, parent: Path | None
) -> Callable[[float], dict[str, Any]]:
    """A function of the seconds to train for. The result of a wide search goes on from the weights that it has."""
    warm, context = None, copy(context)
    if found and (best := found.result) and settings.search.space == "wide":
        backbone = asdict(settings.backbone.named(best.architecture.backbone))
        context.given = context.given | best.architecture.settings() | flatten({"backbone": backbone})
        warm = weights if (weights := context.run.trial_weights(best.record.trial)).exists() else None
    return lambda seconds: train(context, None, None, seconds, False, time.monotonic(), parent, warm) or {}


def _against_baseline(context: Context, settings: Settings, seconds: float) -> dict[str, Any]:
    """Plain FCOS, with the run's settings and splits, trains for as long as the search and the training took."""
    run, rival = context.run, Context(Run(context.run.baseline), context.given)
    log.info(f"Training plain FCOS for {seconds / 60:.1f} min, to compare with.")
    with rival.run.locked():
        write_settings(rival.run.settings, settings)
        shutil.copy(run.splits, rival.run.splits)
        train(rival, "fcos", None, round(seconds), False, time.monotonic())
    comparison = compare(context, [rival.run.model, run.model], None, None)
    write_json(run.comparison, comparison | {"model_sha256": file_digest(run.model), "seconds": seconds})
    return comparison


def _closing(context: Context, exportable: bool, images: int | None) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The evaluation and the export, and then the report."""
    metrics = evaluate(context)
    try:
        exported = export(context, images=images) if exportable and available() else None
    finally:  # a refused export does not cost the report
        report(context)
    if not exported:
        log.warning("No ONNX file was written. That needs the extra `deploy`, and a network that can be exported.")
    return metrics, exported


def _auto_reader(context: Context, shares: Shares, budget: float, start: float, parent: Path | None) -> dict[str, Any]:
    """Nothing is searched, so all the time but the closing's goes to training."""
    context.check_task(replace(context.stated(), task="text"))
    run, shares.budget = context.run, shares.kept_budget(budget)
    shares.training = round(max(shares.budget - CLOSING_SECONDS, MIN_TRAINING_SHARE * shares.budget), 1)
    shares.parent = str(parent) if parent else None
    shares.write(run)
    trained = train(context, None, None, shares.training, False, start, parent) or {}
    trained_at, (metrics, exported) = time.monotonic(), _closing(context, True, None)
    files = {"model": run.model, "report": run.report} | ({"onnx": run.onnx} if exported else {})
    steps = {"search": None, "train": trained, "eval": metrics, "export": exported, "baseline": None, "files": files}
    seconds = trained["history"][-1]["seconds"] + time.monotonic() - trained_at
    return {"budget": shares.budget, "seconds": seconds} | steps


def auto(
    context: Context,
    budget: float | None,
    workers: int | None,
    address: str | None,
    start: float,
    parent: Path | None,
    baseline: bool,
) -> dict[str, Any]:
    """The budget is a total over all runs of it. `start` is when this one's share began to run."""
    with (run := context.run).locked():
        shares = Shares(**read_json(run.shares)) if run.shares.exists() else Shares()
        if is_reading(context, parent):
            if baseline:
                raise InvalidValue("The baseline is a detector, so a reader has none.")
            return _auto_reader(context, shares, budget or shares.budget, start, parent)
        budget, named, context = budget or shares.budget, str(parent) if parent else None, _with_default_space(context)
        if shares.parent != named:
            shares.training = 0
        budget = shares.kept_budget(budget)
        header = read_parent(parent_file(run, parent)) if parent else None
        sizing = partial(preset_for_auto, budget=budget, given=context.stored() | context.given)
        settings, dataset = context.open(sizing, parent=header)

        if not shares.training:
            if parent or not (run.shares.exists() and run.journal.exists()):
                shares.pace, shares.exportable = rehearse(context, settings, parent and parent_file(run, parent))
            shares.budget, shares.parent, searched = budget, named, 0.0
            shares.write(run)
            if not parent:  # a model that is continued keeps its architecture
                seconds, stage = search_plan(settings, budget, shares.pace, len(dataset.splits["train"]))
                workers = workers or (1 if seconds < time.monotonic() - start else None)  # for a lone trial
                searched = search(context, None, seconds, stage, workers, address, start)["seconds"]
        found = None if parent else Findings.read(context.stages_for(settings), run, settings)
        if not shares.training:
            design = found.result.architecture if found and found.result else None
            closing, shares.export_images = closing_plan(context.data(settings), settings, design, budget)
            shares.search = max(searched, time.monotonic() - start)
            shares.training = round(max(budget - shares.search - closing, MIN_TRAINING_SHARE * budget), 1)
            shares.write(run)
        trained = (train_for := _trainer(context, settings, found, parent))(shares.training)
        if budget > shares.budget:  # the finished training is lengthened
            shares.training, shares.budget = round(shares.training + budget - shares.budget, 1), budget
            shares.write(run)
            trained = train_for(shares.training)

        trained_at, spent, compared = time.monotonic(), shares.search + trained["history"][-1]["seconds"], None
        metrics, exported = _closing(context, shares.exportable, shares.export_images)
        seconds = spent + time.monotonic() - trained_at
        if baseline:
            compared = _against_baseline(context, settings, spent)
            report(context)
    files = {
        "genotype": found and run.genotype,
        "model": run.model,
        "onnx": exported and run.onnx,
        "report": run.report,
    }
    return {
        "budget": budget,
        "seconds": seconds,
        "search": found and found.summary() | {"genotype": run.genotype},
        "train": trained,
        "eval": metrics,
        "export": exported,
        "baseline": compared,
        "files": {name: path for name, path in files.items() if path},
    }

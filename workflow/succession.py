"""What becomes of a run's training when another is asked for: it is resumed, lengthened, or moved aside."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..cache.features import backbone_identity
from ..common.errors import UserError
from ..common.files import free_name, read_json, replacing
from ..common.hashing import digest, file_digest
from ..common.log import log
from ..common.outputs import LEDGER
from ..dataset import Labelling, fingerprint
from ..dataset.texts import crops_of
from ..models.weights import load_backbone
from ..settings.run import Run
from ..settings.schema import PyramidSettings
from ..space import to_genotype
from ..trainer.plan import Plan, ReaderPlan
from .scoring import evaluations

State = dict[str, Any]


def read_state(run: Run) -> State:
    return read_json(run.training_state) if run.training_state.exists() else {}


def parent_file(run: Run, parent: Path) -> Path:
    """After a kill, the run's own model may be on the shelf, with none in its place yet."""
    shelved = read_state(run).get("parent") if _is_own(run, parent) and not parent.exists() else None
    return run.folder / shelved if shelved else parent


def _is_own(run: Run, model: Path) -> bool:
    return model.resolve() == run.model.resolve()


def _design(plan: Plan) -> dict[str, Any]:
    return asdict(plan.architecture) if isinstance(plan, ReaderPlan) else to_genotype(plan.architecture)


def _identity(plan: Plan, *options: object) -> str:
    """Stored runs are known by it, so what it has not always covered counts only where it is unusual."""
    settings, data = plan.settings, (plan.classes, fingerprint(plan.train), fingerprint(plan.val))
    if isinstance(plan, ReaderPlan):
        texts, recipe = [crop.text for crop in crops_of([*plan.train, *plan.val])], replace(settings.text, pattern=None)
        return digest(_design(plan), *data, texts, asdict(settings.train), asdict(recipe), settings.seed, options)
    train = {key: value for key, value in asdict(settings.train).items() if (key, value) != ("score", "centerness")}
    choices = train, asdict(settings.head), settings.seed, backbone_identity(settings.backbone)
    usual = replace(plan.architecture, strides=PyramidSettings().strides, fpn="fcos")
    labelling = [] if plan.task.labelling == Labelling() else [asdict(plan.task.labelling)]
    return digest(to_genotype(plan.architecture, usual), *data, choices, options, *labelling)


def _results(run: Run) -> list[Path]:
    """What was made from the run's model."""
    predictions = [run.predictions] if any(run.predictions.rglob(LEDGER)) else []
    return (
        [run.report, run.comparison, run.export, run.onnx, *evaluations(run), *predictions]
        if run.model.exists()
        else []
    )


def _shelve(run: Run, files: list[Path], what: str) -> Path:
    """Into the next free one of training-1/, training-2/ and so on. Returns the model's place there."""
    shelf = free_name(run.training)
    if files := [path for path in files if path.exists()]:
        for path in files:
            target = shelf / path.relative_to(run.training if path.parent == run.training else run.folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
        log.info(f"{what} now in {shelf}.")
    return Path(shelf.name, run.model.name)


def _is_longer(last: dict[str, Any], had: float | None, epochs: float | None, budget: float | None) -> bool:
    """By each measure that is given, than a training that `had` a budget and ended with the `last` validation."""
    longer = [epochs > last["epoch"] + 0.01] if epochs else []
    longer += [budget > max(last["seconds"], had or 0)] if budget else []
    return bool(longer) and all(longer)


def _lengthen(run: Run, state: State) -> State:
    kept = _shelve(run, _results(run), "The shorter training's results are")
    with replacing(run.folder / kept) as partial:
        shutil.copy(run.model, partial)
    log.info(f"Going on from the finished training, whose model is kept as {run.folder / kept}.")
    return {"parent": str(kept), "earlier": state["result"]["history"], "tuning": state.get("tuning")}


def _displace(run: Run, plan: Plan) -> State:
    parent = plan.parent
    if run.model.exists() or run.checkpoint.exists():
        if plan.settings.backbone.weights == str(run.model):
            raise UserError(f"Training would replace {run.model}, its own backbone. Use another run.")
        if not parent and not isinstance(plan, ReaderPlan):
            load_backbone(plan.settings.backbone)  # a mistyped name should not displace a model
        training = [run.training_state, run.checkpoint, run.training_history, run.training_settings]
        files = [*_results(run), *training, run.events / "training", run.model]
        kept = _shelve(run, files, "The run's earlier training, with its model and results, is")
        parent = kept if parent and _is_own(run, parent) else parent
    run.training_history.unlink(missing_ok=True)
    return {"parent": parent and str(parent)}


def succeed(run: Run, plan: Plan, parent: Path | None, budget: float | None, tune: bool) -> State:
    """The state of this very training. `parent` is the model to go on from, as the user named it."""
    origin = []
    if parent:  # the run's own model is about to be replaced, so it cannot be known by its bytes
        origin = ["own" if _is_own(run, parent) else file_digest(parent)]
    begun = {
        "identity": _identity(plan, budget, tune, *origin),
        "recipe": _identity(plan.with_training(epochs=None), tune, *origin),  # all but its length
        "budget": budget,
        "continues_own": origin == ["own"],
        "genotype": _design(plan),
    }
    state = read_state(run)
    finished = "result" in state and run.model.exists()
    if state.get("identity") == begun["identity"] and finished:
        return state
    is_alike, length = state.get("recipe") == begun["recipe"], (plan.settings.train.epochs, budget)
    still_longer = is_alike and "earlier" in state and _is_longer(state["earlier"][-1], None, *length)
    if "result" not in state and (state.get("identity") == begun["identity"] or still_longer):
        _shelve(run, _results(run), "The results of the unfinished model are")
        return state | begun
    if finished and is_alike and _is_longer(state["result"]["history"][-1], state["budget"], *length):
        return begun | _lengthen(run, state)
    return begun | _displace(run, plan)

"""Full training: the loop, with validation along the way."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from timm.layers import convert_sync_batchnorm
from torch.utils._pytree import tree_map

from ..common.errors import Diverged
from ..common.log import log
from ..common.log import progress as progress_bar
from ..common.units import FIGURES, headline
from ..costs.counting import count_parameters
from ..engine.events import scalars
from ..engine.graphs import EAGER_CALLS
from ..engine.groups import Recipe, parameter_groups
from ..engine.learner import DIVERGENCE_CHECK_STEPS, Learner
from ..kernels import pick_dtype, using_device
from ..models.model_file import load_model
from ..models.network import build, inherit
from ..models.task_heads import unlike_layers
from ..models.weights import load_backbone
from . import reading
from .batches import Batches
from .checkpoints import Checkpoints
from .plan import Plan, ReaderPlan, backbone_recipe
from .processes import Processes
from .schedule import Progress, Schedule, batch_scale, rate_factor
from .validation import validate

PACED_STEPS = 2


def _recipe(plan: Plan, model: Any) -> tuple[float, int]:
    return backbone_recipe(plan, count_parameters(model.backbone))


def build_learner(plan: Plan, processes: Processes, device: torch.device) -> Learner:
    settings, train = plan.settings, plan.settings.train
    parent, record = load_model(plan.parent) if plan.parent else (None, None)
    backbone = parent.backbone if parent else load_backbone(settings.backbone)
    backbone.freeze(train.frozen_stride, train.frozen_norm)
    model = build(plan.architecture, plan.classes, backbone, plan.task.head, settings.seed).to(device)
    if parent and record:
        inherit(model, parent, unlike_layers(record.labelling, plan.task.labelling))
    elif plan.warm:
        model.load_state_dict(model.state_dict() | load_file(plan.warm))
    if processes.count > 1 and device.type == "cuda":  # the batch norms that learn share their statistics
        model.pyramid, model.head = map(convert_sync_batchnorm, (model.pyramid, model.head))
        backbone.body = backbone.body if train.frozen_norm else convert_sync_batchnorm(backbone.body)
    lr = train.lr * batch_scale(train.batch * processes.count)
    groups = parameter_groups(model, Recipe(lr, train.muon_lr_ratio, train.weight_decay, _recipe(plan, model)[0]))
    dtype, criterion = pick_dtype(settings.precision, device), plan.task.for_training(train).criterion
    return Learner(model, criterion, groups, train.averaging, dtype, train.clip, graphs=settings.kernels == "fast")


class Course(NamedTuple):
    """What differs between training a detector and training a reader."""

    learner: Callable[..., Learner]
    batches: type[Batches]
    validate: Callable[..., dict[str, Any]]
    frozen_steps: Callable[[Plan, Any], int]


DETECTING = Course(build_learner, Batches, validate, lambda plan, model: _recipe(plan, model)[1])
READING = Course(reading.build_learner, reading.CropBatches, reading.validate, lambda plan, model: 0)


def fit(
    plan: Plan,
    processes: Processes,
    budget: float | None,
    start: float,
    checkpoints: Checkpoints | None = None,
    report: Callable[[dict[str, Any]], None] = lambda validation: None,
) -> list[dict[str, Any]]:
    """Returns the validations, which the leading process alone makes."""
    train, images_a_step = plan.settings.train, plan.settings.train.batch * processes.count
    steps = math.ceil(train.epochs * len(plan.train) / images_a_step) if train.epochs else None
    events = scalars(checkpoints.run.events / "training" if checkpoints and processes.leads else None)
    with using_device(plan.settings, processes.threads) as device, progress_bar("Training") as advance, events as plot:
        course = READING if isinstance(plan, ReaderPlan) else DETECTING
        learner, recent = course.learner(plan, processes, device), []
        progress = checkpoints.restore(learner, processes) if checkpoints else Progress()
        schedule = Schedule(progress, steps, budget, start, train.validations, len(plan.val))
        batches = course.batches(plan, processes).stream(learner.steps, device)
        frozen_steps = course.frozen_steps(plan, learner.model)
        while progress.fraction < 1:
            _freeze_backbone(learner, learner.steps < frozen_steps)
            recent.append(learner.step(*next(batches), rate_factor(progress.fraction, train, images_a_step)))
            progress.fraction, progress.seconds = schedule.advance(learner.steps, train.batch), schedule.clock()
            progress.fraction, validates = processes.agreed((progress.fraction, schedule.validation_due()))
            if not validates and len(recent) < DIVERGENCE_CHECK_STEPS:
                continue

            losses, recent = tree_map(lambda *terms: torch.stack(terms).mean().item(), *recent), []
            _check_finite(learner, losses, train.lr, checkpoints if progress.history else None)
            if not processes.leads:
                continue
            epoch = learner.steps * images_a_step / len(plan.train)
            advance(progress.fraction, f"epoch {epoch:.1f}, loss {sum(losses.values()):.3f}")
            plot({f"loss/{name}": loss for name, loss in losses.items()}, learner.steps)
            if validates:
                validation = {"step": learner.steps, "epoch": round(epoch, 2), "losses": losses}
                validation |= course.validate(learner.ema.model, plan, count := schedule.validation_images())
                schedule.validated(count, validation)
                log.info(f"Epoch {epoch:.1f}: {headline(validation)} on {validation['val_images']} validation images.")
                plot({f"val/{key}": validation[key] for key in (*FIGURES, "AP50") if key in validation}, learner.steps)
                report(validation)
            if checkpoints and validates:
                checkpoints.keep_best(learner.ema.model, progress.history)
            if checkpoints and progress.fraction < 1 and (validates or checkpoints.due(progress)):
                checkpoints.save(learner, progress)
    return progress.history


def pace(plan: Plan) -> float:
    """The seconds that training takes for each image, from a few steps."""
    with using_device(plan.settings) as device:
        learner, times = build_learner(plan, processes := Processes(), device), []
        batch = next(Batches(plan, processes).stream(0, device))
        for _ in range(PACED_STEPS + (0 if device.type == "cpu" else EAGER_CALLS + 1)):
            start = time.monotonic()
            sum(learner.step(*batch).values()).item()  # type: ignore[union-attr]
            times.append(time.monotonic() - start)
    return min(times) / plan.settings.train.batch


def _freeze_backbone(learner: Learner, frozen: bool) -> None:
    """Steps cost half as much while it is frozen, and an untrained head's gradients would only spoil it."""
    model: Any = learner.model
    if model.backbone_frozen != frozen:
        model.backbone_frozen = frozen
        learner.recapture()


def _check_finite(learner: Learner, losses: dict[str, float], lr: float, kept: Checkpoints | None) -> None:
    """A step that goes wrong spreads to all weights, so the last layer's stand for them."""
    *_, last = learner.ema.model.parameters()
    if (broken := [term for term, value in losses.items() if not math.isfinite(value)]) or not last.isfinite().all():
        cause = f"the {' and '.join(broken)} loss" if broken else "the gradient"
        raise Diverged(
            f"Training diverged by step {learner.steps}: {cause} is not finite. "
            f"Try a train.lr below {lr:g}, or precision=float32. "
            + (f"The best weights before that are in {kept.run.model}." if kept else "No weights were good yet.")
        )

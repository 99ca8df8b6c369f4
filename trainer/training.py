"""Full training: the loop, with validation along the way."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ..dataset import Sample, read_image
from ..detector.evaluation import Evaluation
from ..detector.inference import Predictor
from ..detector.learner import DIVERGENCE_CHECK_STEPS, Learner
from ..detector.loss import TERMS
from ..detector.network import Blueprint, Detector
from ..detector.weights import load_backbone
from ..kernels import pick_device, pick_dtype, tune_process, use_fast_kernels
from ..settings.errors import UserError
from ..settings.schema import Settings
from ..space import Genotype
from .batches import Batches
from .processes import Processes
from .schedule import Progress, Schedule, batch_scale, rate_factor


class Diverged(UserError):
    pass


@dataclass(frozen=True)
class Task:
    """What to train, and on what."""

    genotype: Genotype
    classes: tuple[str, ...]
    train: Sequence[Sample]
    val: Sequence[Sample]
    settings: Settings


def _parameter_groups(model: Detector, lr: float, backbone_ratio: float, decay: float) -> list[dict[str, Any]]:
    """The pretrained backbone learns more slowly. Only filters decay: not biases, norms or gains."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_filter = parameter.ndim > 1 and name.endswith("weight")
            key = lr * backbone_ratio if name.startswith("backbone.") else lr, decay if is_filter else 0.0
            groups.setdefault(key, []).append(parameter)
    return [{"params": params, "lr": rate, "weight_decay": decay} for (rate, decay), params in groups.items()]


def build_learner(task: Task, processes: Processes) -> Learner:
    settings, train = task.settings, task.settings.train
    device = pick_device(settings.device)
    backbone = load_backbone(settings.backbone)
    backbone.freeze(train.frozen_stride, train.frozen_norm)
    torch.manual_seed(settings.seed)
    model = Detector(backbone, Blueprint.of(task.genotype, task.classes, settings)).to(device)
    if processes.count > 1 and device.type == "cuda":
        model.synchronise_norms()
    lr = train.lr * batch_scale(train.batch * processes.count)
    groups = _parameter_groups(model, lr, train.backbone_lr_ratio, train.weight_decay)
    return Learner(model, groups, train.averaging, pick_dtype(settings.precision, device), train.clip)


class Training:
    def __init__(
        self, task: Task, processes: Processes, progress: Progress, budget: float | None, start: float
    ) -> None:
        tune_process()
        self.task, self.processes, self.progress = task, processes, progress
        self.learner = build_learner(task, processes)
        self.average: Any = self.learner.average
        train = task.settings.train
        self.images_a_step = train.batch * processes.count
        steps = math.ceil(train.epochs * len(task.train) / self.images_a_step) if train.epochs else None
        self.schedule = Schedule(progress, steps, budget, start, train.validations, len(task.val))
        self.losses = dict.fromkeys(TERMS, math.nan)

    @property
    def epoch(self) -> float:
        return self.learner.steps * self.images_a_step / len(self.task.train)

    def steps(self) -> Iterator[dict[str, Any] | None]:
        """Yields after every step: the validation that followed it, if one did. Only the leader validates."""
        settings, learner, progress = self.task.settings, self.learner, self.progress
        batches = Batches(self.task.train, self.average.blueprint.size, settings.train, settings.seed, self.processes)
        stream, recent = batches.stream(learner.steps, learner.device), []
        while progress.fraction < 1:
            began = time.monotonic()
            with use_fast_kernels(settings.kernels == "fast"):
                terms = learner.step(*next(stream), rate_factor(progress.fraction, settings.train, self.images_a_step))
            recent.append(terms.clone())
            fraction = self.schedule.advance(learner.steps, time.monotonic() - began, settings.train.batch)
            progress.fraction = self.processes.agreed(fraction)
            validates = self.processes.leads and self.schedule.validation_due()
            if validates or len(recent) == DIVERGENCE_CHECK_STEPS:
                self.losses, recent = dict(zip(TERMS, torch.stack(recent).mean(0).tolist())), []
                self.check_finite()
            validation = self._validate() if validates else None
            progress.seconds = self.schedule.clock()
            yield validation

    def check_finite(self) -> None:
        """A step that goes wrong spreads to all weights, so the last layer's stand for them."""
        if not self.average.head.classes.weight.isfinite().all():
            broken = [term for term, value in self.losses.items() if not math.isfinite(value)]
            cause = f"the {' and '.join(broken)} loss" if broken else "the gradient"
            raise Diverged(
                f"Training diverged by step {self.learner.steps}: {cause} is not finite. "
                f"Try a train.lr below {self.task.settings.train.lr:g}, or precision=float32."
            )

    def _validate(self) -> dict[str, Any]:
        began, task, progress = time.monotonic(), self.task, self.progress
        progress.validation_images = self.schedule.validation_images()
        samples = [
            task.val[i] for i in np.linspace(0, len(task.val) - 1, progress.validation_images).round().astype(int)
        ]
        detections = list(Predictor(self.average, task.settings).detect(read_image(sample.path) for sample in samples))
        evaluation = Evaluation(samples, detections, task.classes, task.settings.detect.max_detections)
        metrics = evaluation.metrics()
        progress.validation_seconds = time.monotonic() - began
        progress.history.append(
            {
                "step": self.learner.steps,
                "epoch": round(self.epoch, 2),
                "seconds": round(self.schedule.clock(), 1),
                "losses": self.losses,
                "val_images": len(samples),
                "AP": metrics["AP"] or 0.0,
                "AP50": metrics["AP50"] or 0.0,
                "confidence": evaluation.best_confidence(),
            }
        )
        return progress.history[-1]

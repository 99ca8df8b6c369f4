"""One trial: train a candidate briefly on cached features, and score it."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.utils._pytree import tree_map

from ..cache.store import Features
from ..common.errors import is_out_of_memory
from ..engine.groups import Recipe, parameter_groups
from ..engine.learner import DIVERGENCE_CHECK_STEPS, Learner
from ..kernels import autocast
from ..models.network import Cached, build
from ..settings.schema import DetectSettings, Settings, TrainSettings
from ..tasks import mean_losses
from .jobs import Job, Outcome, Status

MIN_RUNG_IMAGES = 32
GPU_SCORING_BATCHES = 4  # at once: it has no graph to spare it launches, and keeps no activations
MIN_DETECTIONS = 100  # for each image, as in COCO


class Score(NamedTuple):
    reward: float
    losses: dict[str, float]
    ap: float | None


def batch_order(images: int, steps: int, batch: int, seed: int) -> tuple[Tensor, ...]:
    """Each step's rows: one shuffled epoch after another."""
    generator = torch.Generator().manual_seed(seed)
    epochs = [torch.randperm(images, generator=generator) for _ in range(math.ceil(steps * batch / images))]
    return torch.cat(epochs)[: steps * batch].split(batch)


class Trial:
    """Candidates start from one seed, so that luck differs between them as little as it can."""

    def __init__(self, job: Job, features: Features, settings: Settings, head_width: int | None = None) -> None:
        self.job, self.features, self.proxy, header = job, features, settings.proxy, features.header
        proxy, cached, train = settings.proxy, Cached(features.channels, header.fpn is not None), TrainSettings()
        narrow: dict[str, Any] = {"fpn_width": proxy.fpn_width, "head_width": head_width or proxy.fpn_width}
        self.architecture = replace(job.architecture, **narrow) if job.narrowed else job.architecture
        if cached.has_pyramid:
            self.architecture = replace(self.architecture, head_width=proxy.head_width, widen=1)
        model = build(self.architecture, header.classes, cached, job.task.head, job.seed).to(features.device)
        if job.weights:
            model.load_state_dict(load(job.weights))
        groups = [{"params": list(model.parameters()), "lr": proxy.lr * job.rate, "weight_decay": 0}]
        if proxy.optimizer == "muon":
            groups = parameter_groups(model, Recipe(proxy.lr * job.rate, train.muon_lr_ratio, train.weight_decay))
        self.targets = features.targets(job.task, self.architecture)
        options: dict[str, Any] = {
            "graphs": settings.kernels == "fast",
            "prepare": partial(features.batch, self.targets),
        }
        self.learner = Learner(model, job.task.criterion, groups, proxy.averaging, features.dtype, **options)

    def steps(self) -> Iterator[int]:
        """Yields after each step, and stops early at a loss that is not finite."""
        job, proxy = self.job, self.proxy
        order = batch_order(self.features.header.train_images, job.steps, proxy.batch, job.seed + job.earlier_steps)
        for step, (maps, rows) in enumerate(self.features.sent(order), 1):
            terms = self.learner.step(maps, rows, min(1, step / max(proxy.warmup * job.steps, 1)))
            yield step
            if step % DIVERGENCE_CHECK_STEPS == 0 and not math.isfinite(sum(terms.values())):
                return

    @torch.no_grad()
    def score(self, images: int) -> Score:
        """On the first scoring images. Losses are summed and divided once, so that the batch size does not matter."""
        features, task, proxy, header = self.features, self.job.task, self.proxy, self.features.header
        rows, truth = torch.arange(images) + header.train_images, features.truth[header.train_images :][:images]
        detect = DetectSettings(
            max_detections=(limit := max([MIN_DETECTIONS, *(2 * len(each.boxes) for each in truth)]))
        )
        measures_ap, sums, found = self.job.measures_ap or proxy.reward == "ap", [], []
        batch = proxy.batch * (GPU_SCORING_BATCHES if features.device.type == "cuda" else 1)
        for maps, targets in features.batches(rows.tensor_split(math.ceil(images / batch)), self.targets):
            with autocast(features.device, features.dtype):
                predictions = self.learner.ema.model(maps)
            sums.append(task.criterion(predictions, targets))
            if measures_ap:
                decoded = task.decode(predictions, self.architecture, header.size, header.size)
                found += task.detections(decoded, header.size, header.size, detect)
        totals = tree_map(lambda *each: torch.stack(each).sum(), *sums)
        losses = {name: term.item() for name, term in mean_losses(totals).items()}
        reward, ap = -sum(w * loss for w, loss in zip(chain(proxy.loss_weights, repeat(1)), losses.values())), None
        if measures_ap and math.isfinite(reward):
            ap = task.metric(truth, found, header.classes, limit).metrics()[task.figure] or 0.0
        return Score(ap if proxy.reward == "ap" and ap is not None else reward, losses, ap)


def run_trial(job: Job, features: Features, settings: Settings) -> Generator[bool, None, Outcome]:
    """So that a worker can interleave several, it yields after each step whether it will next read from the device."""
    start, images, bars, rungs = time.perf_counter(), features.header.val_images, dict(job.rungs), []
    status: Status = "ok"
    try:
        trial = Trial(job, features, settings)
        for step in trial.steps():
            yield step in bars or step == job.steps or step % DIVERGENCE_CHECK_STEPS == 0
            if step in bars:
                # An early look at all the images would cost more than the steps before it.
                score = trial.score(min(images, max(MIN_RUNG_IMAGES, images * step // job.steps)))
                rungs.append((step, score.reward))
                if not score.reward >= (-math.inf if (bar := bars[step]) is None else bar):
                    status = "stopped"
                    break
        else:
            score = trial.score(images)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            return Outcome("out_of_memory", 0, time.perf_counter() - start)
        raise
    if not math.isfinite(sum(score.losses.values())):
        return Outcome("diverged", trial.learner.steps, time.perf_counter() - start)
    state = {} if job.weights is None else trial.learner.ema.model.state_dict()
    weights = save({name: tensor.cpu().contiguous() for name, tensor in state.items()}) if state else None
    steps = job.earlier_steps + trial.learner.steps
    return Outcome(status, steps, time.perf_counter() - start, *score, tuple(rungs), weights)

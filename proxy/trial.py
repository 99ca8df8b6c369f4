"""One trial: train a candidate briefly on cached features, and measure its validation loss."""

import math
import time
from collections.abc import Generator, Iterator

import torch
from torch import Tensor, nn

from ..cache.store import Features
from ..detector.learner import DIVERGENCE_CHECK_STEPS, Learner
from ..detector.loss import TERMS, loss_sums, mean_terms
from ..kernels import autocast
from ..settings.errors import is_out_of_memory
from ..settings.schema import Settings
from ..space.head import Head
from ..space.pyramid import Pyramid
from .jobs import Job, Outcome


def build_learner(job: Job, features: Features, settings: Settings, head_width: int) -> Learner:
    """All candidates start from one seed, so that luck differs between them as little as it can."""
    proxy, head = settings.proxy, settings.head
    torch.default_generator.manual_seed(settings.seed)
    model = nn.Sequential(
        Head(job.genotype.head, head_width, len(features.header.classes), head.groups, head.centerness)
    )
    if job.stage == "fpn":
        model.insert(0, Pyramid(job.genotype.fpn, features.channels, proxy.fpn_width, head_width))
    model.to(features.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    groups = [{"params": list(model.parameters()), "lr": proxy.lr, "weight_decay": 0}]
    return Learner(model, groups, proxy.averaging, features.dtype)


def batch_order(images: int, steps: int, batch: int, seed: int) -> Tensor:
    """(steps, batch) rows: one shuffled epoch after another."""
    generator = torch.Generator().manual_seed(seed)
    epochs = [torch.randperm(images, generator=generator) for _ in range(math.ceil(steps * batch / images))]
    return torch.cat(epochs)[: steps * batch].view(steps, batch)


def fit(learner: Learner, features: Features, settings: Settings, steps: int) -> Iterator[None]:
    """Yields after each step, and stops early at a loss that is not finite."""
    for rows in features.index(batch_order(features.header.train_images, steps, settings.proxy.batch, settings.seed)):
        terms = learner.step(*features.batch(rows))
        if learner.steps % DIVERGENCE_CHECK_STEPS == 0 and not terms.isfinite().all():
            return
        yield


@torch.no_grad()
def validation_losses(model: nn.Module, features: Features, batch: int) -> dict[str, float]:
    """Summed over all validation images and divided once, so that the batch size does not matter."""
    totals = torch.zeros(2, len(TERMS), device=features.device)
    for inputs, targets in features.batches(range(features.header.train_images, features.header.images), batch):
        with autocast(features.device, features.dtype):
            predictions = model(inputs)
        totals += torch.stack(loss_sums(predictions, targets))
    return dict(zip(TERMS, mean_terms(*totals).tolist()))


def trial(job: Job, features: Features, settings: Settings) -> Generator[None, None, Outcome]:
    """A generator that yields after each step, so that a worker can interleave several."""
    start, proxy = time.perf_counter(), settings.proxy
    try:
        learner = build_learner(job, features, settings, proxy.fpn_width if job.stage == "fpn" else proxy.head_width)
        yield from fit(learner, features, settings, proxy.steps)
        losses = validation_losses(learner.average, features, proxy.batch)
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            return Outcome("out_of_memory", 0, time.perf_counter() - start)
        raise
    if not math.isfinite(sum(losses.values())):
        return Outcome("diverged", learner.steps, time.perf_counter() - start)
    return Outcome("ok", learner.steps, time.perf_counter() - start, losses)

"""What the step, a trial, the trainer and a detector ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from ..dataset import Instances, Labelling
from ..settings.schema import DetectSettings, TrainSettings
from ..space import Architecture

# Each term's sum over a batch, and its divisor. They stay apart so that batches and processes can divide once.
Losses = dict[str, tuple[Tensor, Tensor]]


class Metric(Protocol):
    def metrics(self) -> dict[str, Any]:
        """Among them the task's `figure`, by which models are compared; None where there was nothing to find."""

    def best_confidence(self) -> float: ...


@dataclass(frozen=True)
class Task(ABC):
    labelling: Labelling = Labelling()
    figure: ClassVar[str] = "AP"
    usual_detections: ClassVar[int | None] = None  # to score in each image, where each costs more than a box

    def fitted(self, truth: Sequence[Instances]) -> Self:
        """With whatever it learns from the training labels alone."""
        return self

    def for_training(self, settings: TrainSettings) -> Self:
        """With the criterion of a full training. Trials keep the usual one, so that their rewards compare."""
        return self

    @abstractmethod
    def head(self, architecture: Architecture, classes: int) -> nn.Module:
        """From the pyramid's levels to predictions. Its direct children are the output layers."""

    @abstractmethod
    def targets(self, instances: Instances, architecture: Architecture, height: int, width: int) -> Any:
        """A named tuple of tensors for one image. It is made on the host, so a step never waits for it."""

    @abstractmethod
    def criterion(self, predictions: Any, targets: Any) -> Losses:
        """For a batch. No shape may depend on the data, and no value may be read on the host."""

    @abstractmethod
    def decode(self, predictions: Any, architecture: Architecture, height: int, width: int) -> tuple[Tensor, ...]:
        """Dense results in the input's pixels. This much is part of an exported graph."""

    @abstractmethod
    def detections(
        self, decoded: tuple[Tensor, ...], height: float, width: float, settings: DetectSettings
    ) -> list[Any]:
        """What was found in each of a batch's inputs, whose images end at this height and width."""

    @abstractmethod
    def metric(self, truth: Sequence[Instances], found: Sequence[Any], classes: Sequence[str], limit: int) -> Metric:
        """With up to `limit` detections in each image."""

    def loss(self, predictions: Any, truth: Sequence[Instances], architecture: Architecture, images: Tensor) -> dict:
        """Each mean term, from the ground truth of (batch, 3, height, width) `images`, for another trainer."""
        targets = stack_targets([self.targets(each, architecture, *images.shape[2:]) for each in truth], images.device)
        return mean_losses(self.criterion(predictions, targets))


def stack_targets(targets: Sequence[Any], device: torch.device | str = "cpu") -> Any:
    return tree_map(lambda *column: torch.stack(column).to(device), *targets)


def mean_losses(losses: Losses) -> dict[str, Tensor]:
    return {name: total / torch.where(count > 0, count, 1) for name, (total, count) in losses.items()}

"""The gradient of one training step on four images, alone or under torchrun."""

import sys
from pathlib import Path

import torch

from nasfcos.dataset import load_dataset
from nasfcos.settings.layers import build_settings
from nasfcos.space import NAS_FCOS
from nasfcos.trainer.batches import Batches
from nasfcos.trainer.processes import joined
from nasfcos.trainer.training import Task, build_learner


def gradient(data):
    dataset = load_dataset(Path(data))
    with joined("cpu") as processes:
        train = {"size": 96, "fpn_width": 16, "head_width": 16, "batch": 4 // processes.count, "clip": 0}
        choices = {"backbone.name": "resnet18.a1_in1k", "device": "cpu", "precision": "float32", "head.groups": 2}
        settings = build_settings(choices, {f"train.{key}": value for key, value in train.items()})
        learner = build_learner(Task(NAS_FCOS, dataset.classes, (), (), settings), processes)
        learner.model.pyramid.eval()  # its batch norms would see other images in each process
        batches = Batches(dataset.splits["train"], 96, settings, processes)
        learner.step(*next(batches.stream(3, learner.device)))
        result = torch.cat([p.grad.flatten() for p in learner.model.parameters() if p.requires_grad])
        return result if processes.leads else None


if __name__ == "__main__" and (result := gradient(sys.argv[1])) is not None:
    torch.save(result, sys.argv[2])

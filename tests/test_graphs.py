"""A CUDA graph's semantics on the CPU: a capture records operations without effect, and a replay runs only those."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from designs import FCOS, NAS_FCOS
from networks import batch, network
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from nasfcos.common.log import warn_once
from nasfcos.dataset import load_dataset
from nasfcos.dataset.transforms import fixed_view
from nasfcos.engine.graphs import EAGER_CALLS
from nasfcos.engine.groups import Recipe, parameter_groups
from nasfcos.engine.learner import Learner
from nasfcos.kernels import use_fast_kernels
from nasfcos.models.network import Cached, build
from nasfcos.settings.schema import TrainSettings
from nasfcos.tasks import Boxes, stack_targets, task_for

STEPS = EAGER_CALLS + 4


class Recording(TorchDispatchMode):
    """Python's numbers are fixed at their recorded values, and tensors at their recorded places in memory."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.before = [], {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for tensor in filter(torch.is_tensor, tree_leaves((args, kwargs))):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self.before:
                self.before[storage.data_ptr()] = storage, storage.clone()
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.calls.append(
                (operation, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result)))
            )
        return result

    def capture_begin(self, **_):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        for storage, content in self.before.values():
            storage.copy_(content)

    @torch.no_grad()
    def replay(self):
        Recording.replays += 1
        for operation, args, kwargs, recorded in self.calls:
            for place, value in zip(tree_leaves(recorded), tree_leaves(operation(*args, **kwargs))):
                if torch.is_tensor(place) and place.data_ptr() != value.data_ptr():
                    place.copy_(value)


@pytest.fixture(autouse=True)
def graphs_on_the_cpu(monkeypatch):
    def stream():
        return SimpleNamespace(wait_stream=id)

    parts = {
        "Stream": stream,
        "current_stream": stream,
        "stream": nullcontext,
        "CUDAGraph": Recording,
        "memory_reserved": int,
        "mem_get_info": lambda: (1, 1),
    }
    for name, part in parts.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr("nasfcos.engine.learner.GRAPH_DEVICES", ("cpu",))
    Recording.replays = 0
    warn_once.cache_clear()
    with use_fast_kernels(False):  # Numba's work is no operation that could be recorded
        yield


def trained(model, graphs, criterion=None, recapture_at=None, targets_at=None):
    """Every step has another batch and another rate."""
    torch.manual_seed(1)
    model, losses = copy.deepcopy(model).double(), []  # in float32, Adam makes steps of the noise in a zero gradient
    groups = parameter_groups(model, Recipe(3e-3, 8, 0.02))
    learner = Learner(model, criterion or Boxes().criterion, groups, 0.9, torch.float32, clip=1, graphs=graphs)
    for step in range(1, (recapture_at or 0) + STEPS + 1):
        taps, targets = batch(2, 64, 64)
        targets = targets_at(step) if targets_at else targets
        losses.append(learner.step([x.double() for x in taps], targets, 1 / step))
        if step == recapture_at:
            model.head.centerness_on_box_tower = True
            learner.recapture()
    return losses, learner.state_dict()


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("architecture", [FCOS, replace(NAS_FCOS, groups=2)], ids=["fcos", "nas-fcos"])
def test_replayed_steps_train_as_eager_ones_do(architecture):
    model = network(architecture)
    assert_same(trained(model, graphs=True), trained(model, graphs=False))
    assert Recording.replays == STEPS - EAGER_CALLS


@pytest.mark.parametrize(
    "name, score", [("masks", "centerness"), ("masks", "iou"), ("keypoints", "centerness"), ("panoptic", "centerness")]
)
def test_replayed_steps_of_other_tasks_train_as_eager_ones_do(shapes, name, score):
    dataset = load_dataset(shapes, task=name)
    task = task_for(dataset.labelling).for_training(TrainSettings(score=score))
    design = replace(FCOS, strides=(8, 16, 32))
    views = [task.targets(fixed_view(sample, 64).instances, design, 64, 64) for sample in dataset.splits["train"]]
    model = build(design, dataset.classes, Cached(design.taps, has_pyramid=False), task.head)

    def steps(graphs):
        return trained(model, graphs, task.criterion, targets_at=lambda step: stack_targets(views[step % 7 :][:2]))

    assert_same(steps(graphs=True), steps(graphs=False))
    assert Recording.replays == STEPS - EAGER_CALLS


def test_a_changed_model_is_captured_again():
    model = network(FCOS)
    assert_same(trained(model, graphs=True, recapture_at=5), trained(model, graphs=False, recapture_at=5))
    assert Recording.replays == 5 + STEPS - 2 * EAGER_CALLS


def test_the_recording_would_notice_a_python_number_that_changes():
    def drifting():
        factors = iter(range(1, 99))
        return lambda *args: {"focal": (next(factors) * Boxes().criterion(*args)["focal"][0], torch.ones(()))}

    model = network(FCOS)
    with pytest.raises(AssertionError):
        assert_same(trained(model, True, drifting()), trained(model, False, drifting()))


def test_a_step_that_cannot_be_captured_runs_without_a_graph(caplog):
    def reading_on_the_host(predictions, targets):
        assert targets.labels.max().item() > 0
        return Boxes().criterion(predictions, targets)

    model = network(FCOS)
    assert_same(trained(model, True, reading_on_the_host), trained(model, False))
    assert not Recording.replays and caplog.text.count("cannot be captured") == 1

"""The training step, for any model and criterion."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from ..kernels import autocast
from ..tasks import Losses, mean_losses
from .ema import Ema
from .graphs import GRAPH_DEVICES, Graphed
from .muon import Muon

DIVERGENCE_CHECK_STEPS = 25  # looking at the loss waits for the device


class Learner:
    """Trains a model, and keeps an `ema` of its weights.

    `groups` are the parameter groups, each with its `lr` and `weight_decay`. They go to AdamW,
    or to Muon where they say `"muon": True`.
    `prepare` makes a batch's inputs and targets from a step's two arguments, as a part of its CUDA graph.
    Under torchrun, gradients are those of the loss over all processes' images.
    """

    def __init__(
        self,
        model: nn.Module,
        criterion: Callable[[Any, Any], Losses],
        groups: list[dict[str, Any]],
        ema_decay: float,
        dtype: torch.dtype,
        clip: float = 0,
        graphs: bool = True,
        prepare: Callable[[Any, Any], tuple[Any, Any]] = lambda *batch: batch,
    ) -> None:
        self.model, self.criterion, self.dtype, self.clip = model.train(), criterion, dtype, clip
        self.device, self.ema = next(model.parameters()).device, Ema(model, ema_decay)
        self.steps, self._prepare = 0, prepare
        self.processes = distributed.get_world_size() if distributed.is_initialized() else 1
        # A backbone may be frozen, or have stages that the pyramid does not read.
        self._forward = DistributedDataParallel(model, find_unused_parameters=True) if self.processes > 1 else model
        self._graphed = Graphed() if graphs and self.device.type in GRAPH_DEVICES and self.processes == 1 else None
        groups = [group | {"peak_lr": group["lr"]} for group in groups]
        if self._graphed:  # a graph reads its rates from the device
            groups = [group | {"lr": torch.tensor(group["lr"], device=self.device)} for group in groups]
        fused = self.device.type in ("cpu", "cuda")
        adam, muon = ([group for group in groups if group.get("muon", False) == kind] for kind in (False, True))
        self.optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adam, fused=fused, capturable=bool(self._graphed) and self.device.type == "cuda"),
            *([Muon(muon, dtype)] if muon else []),
        ]

    def recapture(self) -> None:
        """Call this when the model has changed what it computes."""
        self._graphed = self._graphed and Graphed()

    def step(self, inputs: Any, targets: Any, rate_factor: float = 1) -> dict[str, Tensor]:
        """Learn from one batch and return its loss terms. It never waits for the device."""
        for group in (group for optimizer in self.optimizers for group in optimizer.param_groups):
            rate = group["peak_lr"] * rate_factor
            group["lr"] = group["lr"].fill_(rate) if self._graphed else rate
        terms = self._graphed(self._update, inputs, targets) if self._graphed else self._update(inputs, targets)
        self.ema.update(self.steps)
        self.steps += 1
        return terms

    def _update(self, inputs: Any, targets: Any) -> dict[str, Tensor]:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        inputs, targets = self._prepare(inputs, targets)
        with autocast(self.device, self.dtype):
            predictions = self._forward(inputs)
        losses = self.criterion(predictions, targets)
        if self.processes > 1:  # DDP averages the gradients, so each process divides by the mean count
            distributed.all_reduce(counts := torch.stack([count for _, count in losses.values()]))
            losses = dict(zip(losses, zip((total for total, _ in losses.values()), counts / self.processes)))
        terms = mean_losses(losses)
        torch.stack(list(terms.values())).sum().backward()
        if self.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
        for optimizer in self.optimizers:
            optimizer.step()
        return {name: term.detach() for name, term in terms.items()}

    def state_dict(self) -> dict[str, Tensor]:
        """All that resuming needs, as tensors alone."""
        state = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        state |= {f"average/{index}": value for index, value in enumerate(self.ema.tensors)}
        for name, parameter in self.model.named_parameters():
            for optimizer in self.optimizers:
                state |= {f"moment/{name}/{key}": value for key, value in optimizer.state.get(parameter, {}).items()}
        return state | {"steps": torch.tensor(self.steps)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        self.model.load_state_dict({name: state[f"model/{name}"] for name in self.model.state_dict()})
        for index, average in enumerate(self.ema.tensors):
            average.copy_(state[f"average/{index}"])
        owners = {p: optimizer for optimizer in self.optimizers for g in optimizer.param_groups for p in g["params"]}
        for path in (path for path in state if path.startswith("moment/")):
            _, name, key = path.split("/")
            parameter, value = self.model.get_parameter(name), state[path].to(self.device)
            # The fused optimizer needs moments laid out in memory like their parameter.
            owners[parameter].state[parameter][key] = torch.empty_like(parameter).copy_(value) if value.ndim else value

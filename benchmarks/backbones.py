"""Times each backbone on one core, beside timm's own model in the same precision and layout."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import timm
import torch
from harness import hardware, one_core
from torch import Tensor, nn

from nasfcos.common.machine import keep_freed_memory
from nasfcos.kernels import autocast, pick_dtype
from nasfcos.models.backbone import Backbone

NAMES = ["mobilenetv3_large_100.ra_in1k", "mobilenetv2_100.ra_in1k", "efficientnet_b0.ra_in1k", "resnet18.a1_in1k"]
CPU = torch.device("cpu")


class Stock(nn.Module):
    """timm's model, with the same parts frozen as in `ours`."""

    def __init__(self, ours: Backbone) -> None:
        super().__init__()
        self.mean, self.std, self.taps = ours.mean, ours.std, len(ours.strides)
        self.body = timm.create_model(ours.name, features_only=True)
        self.body.load_state_dict(ours.body.state_dict())
        for name, module in self.body.named_modules():
            module.training = ours.body.get_submodule(name).training
        for name, parameter in self.body.named_parameters():
            parameter.requires_grad_(ours.body.get_parameter(name).requires_grad)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body((images - self.mean) / self.std)[-self.taps :]


def run(model: nn.Module, images: Tensor, dtype: torch.dtype, learning: bool) -> None:
    model.zero_grad()
    with torch.set_grad_enabled(learning), autocast(CPU, dtype):
        maps = model(images)
    if learning:
        torch.autograd.backward(maps, [x.detach() for x in maps])


def seconds_in_turn(works: list[Callable[[], None]], repeats: int) -> list[float]:
    """Each one's median processor time. Taking turns gives all of them the same share of any other load."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(1 + repeats):  # the first round compiles
        for work, own in zip(works, times):
            start = time.process_time()
            work()
            own.append(time.process_time() - start)
    return [median(own[1:]) for own in times]


def timed(
    name: str, dtype: torch.dtype, size: int = 384, batch: int = 4, repeats: int = 9, norms: bool = False
) -> list[list[float]]:
    """Our seconds and timm's, for a forward and backward pass and then for a forward one. With `norms`, they learn."""
    images = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    ours = Backbone(name, pretrained=True)
    ours.freeze(4, norm=not norms)
    models = [model.to(memory_format=torch.channels_last) for model in (ours, Stock(ours))]
    with one_core():
        return [
            seconds_in_turn([partial(run, model, images, dtype, learning) for model in models], repeats)
            for learning in (True, False)
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="+", default=NAMES)
    parser.add_argument("--precision", choices=["auto", "bfloat16", "float32"], default="auto")
    parser.add_argument("--size", type=int, default=384)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--learning-norms", action="store_true", help="as with train.frozen_norm=false")
    args = parser.parse_args()
    keep_freed_memory()
    dtype = pick_dtype(args.precision, CPU)
    print(f"One of {hardware('cpu')}; {args.batch} x {args.size} px in {dtype}")
    for name in args.backbones:
        times = timed(name, dtype, args.size, args.batch, args.repeats, args.learning_norms)
        for row, (fast, plain) in zip(("forward and backward", "forward"), times):
            print(f"{name}, {row}: {fast * 1e3:.0f} ms against {plain * 1e3:.0f}, {plain / fast:.2f}x", flush=True)


if __name__ == "__main__":
    main()

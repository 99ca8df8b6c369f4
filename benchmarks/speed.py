"""Prints each figure of speed beside its baseline from the same run. Run it on an otherwise idle Linux machine."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import timm
import torch
from backbones import timed
from harness import Row, blotches, hardware, nasfcos, one_core, timed_json, uniform_design
from peer import peer
from plain import plain_pytorch
from scale import lengthen_journal, short_search

from nasfcos.common.machine import keep_freed_memory
from nasfcos.common.stopwatch import time_calls
from nasfcos.dataset import load_dataset
from nasfcos.inference.detector import TorchDetector
from nasfcos.kernels import autocast, pick_device, pick_dtype
from nasfcos.settings.layers import build_settings, preset_layer
from nasfcos.settings.run import Run
from nasfcos.space import Architecture, to_genotype
from nasfcos.tasks import Boxes
from nasfcos.trainer.batches import Batches
from nasfcos.trainer.plan import Plan
from nasfcos.trainer.processes import Processes
from nasfcos.trainer.training import build_learner
from nasfcos.workflow import Experiment, load_detector
from workers import busy_share

V3, RESNET = "mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k"
BACKBONES = {V3: 3, "efficientnet_b0.ra_in1k": 3, RESNET: 1.25}  # with their targets
STAGES = {"fpn": 10, "head": 20}
GPU_TARGET, JOURNAL = 10, 30_000
# Backbone, size, width and batch.
NETWORKS = {
    "cpu": [
        (RESNET, 320, 64, 4),
        (V3, 416, 96, 2),
        ("resnet50.tv_in1k", 352, 256, 2),
    ],
    "cuda": [(RESNET, 512, 128, 16), ("resnet50.tv_in1k", 800, 256, 8)],
}


def seconds(work: Callable[[], object], warm: int = 1, repeats: int = 3) -> float:
    times = []
    for _ in range(warm + repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[warm:])


def _uniform_samples(count: int, seed: int, folder: Path) -> Path:
    rng = np.random.default_rng(seed)
    genotypes = {
        f"sample{index}": to_genotype(uniform_design(rng, Architecture.of(build_settings()))) for index in range(count)
    }
    (path := folder / "samples.json").write_text(json.dumps(genotypes))
    return path


def _run_options(args: argparse.Namespace, folder: Path) -> tuple[object, ...]:
    scenes = math.ceil(3.1 * preset_layer(args.protocol)["cache.val_images"] / 0.7)
    return "--run", folder / "trials", "--preset", args.protocol, "--device", args.device, f"data.scenes={scenes}"


def backbones(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    for name, target in BACKBONES.items():
        (ours, theirs), _ = timed(name, pick_dtype("auto", torch.device("cpu")))
        yield Row(f"`{name}`, forward and backward", 1e3 * ours, "timm", 1e3 * theirs, "ms", target)


def trials(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """Whole `nasfcos score` commands, start-up included, against the yardstick on the same fresh genotypes."""
    samples, common = _uniform_samples(args.samples, args.seed, folder), _run_options(args, folder)
    (warm_up := folder / "warm-up.json").write_text(json.dumps({"published": "nas-fcos"}))
    for stage, target in STAGES.items():
        # This compiles the kernels and writes the caches, as a search does once.
        nasfcos("score", *common, "--stage", stage, "--genotypes", warm_up)
        _, wall = nasfcos("score", *common, "--stage", stage, "--genotypes", samples)
        options = "--protocol", args.protocol, "--stage", stage, "--device", args.device, "--genotypes", samples
        theirs, _ = timed_json(
            args.shared / "yardstick" / "plain_proxy.py", *options, "--timed-steps", args.timed_steps
        )
        name, target = f"A `{stage}` trial, `{args.protocol}`", target if args.device == "cpu" else GPU_TARGET
        yield Row(name, wall / args.samples, "the yardstick", theirs["mean"], "s", target)


def agreement(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """How far the fast path moves a reward from the float32 portable one, beside how far another seed does."""
    command = "score", *_run_options(args, folder), "--genotypes", _uniform_samples(2, args.seed, folder)
    for stage in STAGES:
        fast, portable, reseeded = (
            np.array([trial["reward"] for trial in nasfcos(*command, "--stage", stage, *change)[0]["trials"]])
            for change in ([], ["kernels=portable", "precision=float32"], ["seed=1"])
        )
        gap, spread = abs(fast - portable).mean(), abs(fast - reseeded).mean()
        yield Row(f"How far the kernels move a `{stage}` reward", 1e3 * gap, "another seed", 1e3 * spread, "/ 1000")


@torch.no_grad()
def caching(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """From image files to a finished cache, against timm's model on a ready tensor in its best batch and layout."""
    given, device = {"preset": args.protocol, "device": args.device}, pick_device(args.device)
    experiment = Experiment(folder / "caching", args.shared / "data" / "aquarium", given)
    settings, dataset = experiment.context.open()
    ours, size = seconds(experiment.cache, warm=0, repeats=1), settings.cache.size
    model, rates = timm.create_model(settings.backbone.name, features_only=True).eval(), []
    for layout in (torch.contiguous_format, torch.channels_last):
        for batch in (2, 8) if device.type == "cpu" else (64, 256):
            x = torch.randn(batch, 3, size, size, device=device).contiguous(memory_format=layout)
            with autocast(device, pick_dtype("auto", device)):
                rates.append(batch / seconds(lambda: model.to(device, memory_format=layout)(x)))  # noqa: B023
    rate = len(dataset.splits["train"]) / ours
    yield Row("Caching, from files", rate, "timm's bare ResNet-50", max(rates), "images/s", rate=True)


def _step_and_detection(plan: Plan, fast: bool) -> tuple[float, float]:
    learner = build_learner(plan, Processes(), pick_device(plan.settings.device))
    batch = next(Batches(plan, Processes()).stream(0, learner.device))
    step = seconds(
        lambda: learner.step(*batch), warm=5 if learner.device.type == "cuda" else 1, repeats=3 if fast else 1
    )
    model = learner.ema.model
    if fast:
        model.backbone = model.backbone.folded()
    detector = TorchDetector(model, plan.settings)
    return step, seconds(lambda: detector(plan.val[0].path))


def network(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """nas-fcos on the fast path, against the same network with the yardstick's operations."""
    dataset = load_dataset(args.shared / "data" / "aquarium")
    for backbone, size, width, batch in NETWORKS[args.device]:
        train = {"train.size": size, "train.fpn_width": width, "train.head_width": width, "train.batch": batch}
        times = []
        for fast in (True, False):
            path = {} if fast else {"kernels": "portable", "precision": "float32"}
            settings = build_settings({"device": args.device, "backbone.name": backbone}, train, path)
            plan = Plan(
                Boxes(),
                Architecture.of(settings).built_in("nas-fcos"),
                dataset.classes,
                dataset.splits["train"],
                dataset.splits["val"],
                settings,
            )
            with plain_pytorch(not fast):
                times.append(_step_and_detection(plan, fast))
        for name, ours, plain in zip((f"step of {batch}", "one image"), *times):
            yield Row(f"`{backbone}`, {size} px, width {width}, {name}", 1e3 * ours, "stock", 1e3 * plain, "ms")


def onnx(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """Plain FCOS from pixels to the network's outputs, on one core."""
    data = args.shared / "data" / "aquarium"
    frame = load_dataset(data).splits["val"][0].read()
    for backbone in V3, RESNET:
        run = Run(folder / backbone)
        design = "--genotype", "fcos", "--backbone", backbone, "train.size=352", "train.validations=1"
        nasfcos("train", "--run", run.folder, "--data", data, "--device", "cpu", "--epochs", 0.1, *design)
        files = {"float32 ONNX": run.onnx, "with `--winograd`": run.onnx.with_stem("winograd")}
        for file, options in zip(files.values(), ([], ["--winograd"])):
            nasfcos("export", "--run", run.folder, "-o", file, "--images", 2, "--max-drop", 100, *options)
        precisions = dict.fromkeys([torch.float32, pick_dtype("auto", torch.device("cpu"))])
        names = [str(dtype).removeprefix("torch.") for dtype in precisions]
        with one_core():
            detectors = [load_detector(run.model, {"device": "cpu", "precision": name}) for name in names]
            batch = detectors[0].letterbox(frame)[0][None]
            calls = [partial(detector.decoded, batch) for detector in (*map(load_detector, files.values()), *detectors)]
            times = time_calls(lambda threads: nullcontext(calls), 1, median).ms  # noqa: B023
        for (file, ours), (name, theirs) in product(zip(files, times), zip(names, times[len(files) :])):
            yield Row(f"`fcos` on `{backbone}`, {file}", ours, f"our PyTorch path in {name}", theirs, "ms", 1)


def resume(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """Whole commands that go on from a long journal for one more trial."""
    walls = []
    for name, path in ("now", {}), ("before", {"PYTHONPATH": str(args.before.absolute())}):
        search = short_search(run := Run(folder / name), blotches(folder, 100))
        with patch.dict(os.environ, path):
            nasfcos(*search, 1)
            lengthen_journal(run, JOURNAL)
            walls.append(nasfcos(*search, JOURNAL + 1)[1])
    yield Row(f"Resuming {JOURNAL:,} trials", walls[0], "the earlier release", walls[1], "s", 20)


def workers(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    yield Row("64 workers, kept busy", 100 * busy_share()[0], "all of their time", 100, "%", 0.95, rate=True)


def sharing(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """Whole commands on all cores, beside a process that never rests."""
    data, samples = args.shared / "data" / "aquarium", _uniform_samples(4, args.seed, folder)
    scoring = "score", *_run_options(args, folder), "--stage", "fpn", "--genotypes", samples, "proxy.steps=10"
    training = "train", "--data", data, "--genotype", "fcos", "--backbone", V3, "--epochs", 0.5, "train.validations=1"

    def walls(run: str) -> list[float]:
        return [nasfcos(*training, "--device", args.device, "--run", folder / run)[1], nasfcos(*scoring)[1]]

    walls("warm")
    alone = walls("alone")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            beside = walls("beside")
        finally:
            rival.kill()
    for name, ours, idle in zip(("`train`", "`score` on Ray"), beside, alone):
        yield Row(f"{name}, beside a busy process", ours, "alone", idle, "s", 1 / 2.5)


PARTS = {
    part.__name__: part
    for part in (trials, sharing, workers, caching, network, agreement, backbones, onnx, resume, peer)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds yardstick/, peer/ and data/")
    parser.add_argument("--peer-python", type=Path, help="the interpreter of an environment that has Ultralytics")
    parser.add_argument("--minutes", type=int, default=8, help="that the peer and its rivals train for")
    parser.add_argument("--before", type=Path, help="a folder that holds release 0.2.0 as nasfcos/")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--device", choices=NETWORKS, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--protocol", choices=["cpu", "small", "paper"], default="cpu")
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--timed-steps", type=int, default=5, help="that the yardstick scales up from")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="of the genotypes; default: a fresh one")
    args = parser.parse_args()
    if ("peer" in args.only and not args.peer_python) or ("resume" in args.only and not args.before):
        parser.error("The part `peer` needs --peer-python, and `resume` needs --before.")
    keep_freed_memory()
    print(f"{hardware(args.device)}; seed {args.seed}\n")
    print("| What | nasfcos | Baseline | Ratio | Target |", "| --- " * 5 + "|", sep="\n")
    with TemporaryDirectory() as folder:
        for name in args.only:
            for row in PARTS[name](args, Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()

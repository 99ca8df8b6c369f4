"""Masks and keypoints against torchvision's R-CNNs, without one part of each task, or on eight images. It resumes."""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from accuracy import Example, as_tensor, train_for
from harness import kept, nasfcos
from torch import Tensor, nn
from torchvision.models.detection import KeypointRCNN, MaskRCNN
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from nasfcos.common.clock import parse_duration
from nasfcos.common.stopwatch import time_calls
from nasfcos.dataset import Mask, Sample, load_dataset
from nasfcos.dataset.masks import EMPTY, as_column
from nasfcos.dataset.sampling import evenly_spaced
from nasfcos.export.checking import latency_ms
from nasfcos.kernels import use_fast_kernels
from nasfcos.models.backbone import Backbone
from nasfcos.tasks import Detections, task_for
from nasfcos.tasks.masks import as_mask
from nasfcos.tasks.merging import as_regions
from nasfcos.trainer.processes import Processes
from nasfcos.trainer.training import fit
from nasfcos.workflow import Experiment, load_detector
from nasfcos.workflow.scoring import typical
from nasfcos.workflow.training import make_plan

BATCH, RATE = 2, 4e-4
COARSE = 16  # cells across a mask
CPU = torch.device("cpu")
WITHOUT = {
    "masks": ("the edge loss", patch("nasfcos.tasks.masks.EDGE_WEIGHT", 0.0)),
    "keypoints": ("refining", patch("nasfcos.tasks.keypoints._refined", lambda coarse, *_: coarse)),
    "panoptic": ("the order", patch("nasfcos.tasks.Panoptic.fitted", lambda self, truth: self)),
}


class Pyramid(nn.Module):
    """As in `maskrcnn_resnet50_fpn`: frozen norms and first stages, and levels from a stride of 4."""

    out_channels = 256

    def __init__(self, name: str) -> None:
        super().__init__()
        self.backbone = Backbone(name, pretrained=True, strides=(4, 8, 16, 32))
        self.backbone.freeze(4, norm=True)
        self.fpn = FeaturePyramidNetwork(self.backbone.channels, self.out_channels, LastLevelMaxPool())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.fpn({str(level): x for level, x in enumerate(self.backbone(images))})


def _examples(samples: Sequence[Sample]) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    while True:
        for sample in (samples[index] for index in rng.permutation(len(samples))):
            image, truth = sample.read(), sample.instances.take(~sample.ignored)
            if rng.random() < 0.5 and truth.can_mirror:
                image, truth = image[:, ::-1], truth.mirrored(sample.width)
            target = {"boxes": truth.boxes, "labels": truth.labels + 1, "keypoints": truth.keypoints}
            if truth.masks is not None:
                target["masks"] = np.array([(mask or EMPTY).array(*image.shape[:2]) for mask in truth.masks], np.uint8)
            if len(truth.boxes):
                yield (
                    as_tensor(image, CPU),
                    {key: torch.from_numpy(v.copy()) for key, v in target.items() if v is not None},
                )


def _detections(output: dict[str, Tensor]) -> Detections:
    found = Detections(output["boxes"].numpy(), output["scores"].numpy(), output["labels"].numpy() - 1)
    if "masks" in output:
        return replace(found, masks=as_column([Mask.of(x[0].numpy() > 0.5) or EMPTY for x in output["masks"]]))
    return replace(found, keypoints=output["keypoints"].numpy())


@use_fast_kernels(False)
def rcnn(args: argparse.Namespace, backbone: str, size: int) -> dict[str, Any]:
    """With torchvision's defaults."""
    torch.manual_seed(0)
    dataset = load_dataset(args.data, task=args.task)
    task, samples = task_for(dataset.labelling), dataset.splits.get("test", dataset.splits["val"])
    kind = MaskRCNN if args.task == "masks" else partial(KeypointRCNN, num_keypoints=len(dataset.labelling.points))
    plain_pixels = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}  # the backbone normalises
    model = kind(Pyramid(backbone), len(dataset.classes) + 1, min_size=size, max_size=3 * size, **plain_pixels)
    model.to(memory_format=torch.channels_last).train()
    if args.task == "keypoints":  # its loss cannot read the faster layout
        model.roi_heads.keypoint_predictor.register_forward_hook(lambda _, __, logits: logits.contiguous())
    steps = train_for(parse_duration(args.budget), model, _examples(dataset.splits["train"]), BATCH, RATE)
    model.eval()
    with torch.no_grad():
        found = [_detections(model([as_tensor(sample.read(), CPU)])[0]) for sample in samples]
        call = partial(model, [as_tensor(typical(samples).read(), CPU)])
        (ms,) = time_calls(lambda threads: nullcontext([call]), torch.get_num_threads(), median).ms
    metrics = task.metric([sample.instances for sample in samples], found, dataset.classes, 100).metrics()
    return {key: round(metrics[key], 4) for key in ("AP", task.figure)} | {"steps": steps, "ms": round(ms)}


def ours(args: argparse.Namespace, run: Path) -> dict[str, Any]:
    result, seconds = nasfcos("auto", "--run", run, "--data", args.data, "--task", args.task, "--budget", args.budget)
    detector, metrics = load_detector(run / "model.safetensors"), result["eval"]
    image, design = typical(load_dataset(args.data).splits[metrics["split"]]).read(), detector.model.architecture
    in_torch, in_onnx = (row[detector.task.figure] for row in result["export"]["rows"])
    return {key: round(metrics[key], 4) for key in ("AP", detector.task.figure)} | {
        "split": metrics["split"],
        "seconds": round(seconds),
        "backbone": design.backbone,
        "size": design.size,
        "ms": round(latency_ms(detector, image)),
        "lost in ONNX": round(in_torch - in_onnx, 5),
    }


def without(args: argparse.Namespace, run: Path, leave_out: bool) -> dict[str, Any]:
    """The design of `auto`, trained for a number of epochs, on the validation split."""
    experiment = Experiment(
        run.with_name(f"{run.name}-{leave_out}"), args.data, {"train.validations": 1}, task=args.task
    )
    with WITHOUT[args.task][1] if leave_out else nullcontext():
        best = experiment.train(args.epochs, genotype=run / "genotype.json").best.to_json()
    return {key: round(value, 4) for key, value in best.items() if "AP" in key or key == "PQ"}


def memorised(args: argparse.Namespace, run: Path) -> dict[str, Any]:
    """The design of `auto`, trained without augmentation on eight images, and scored on those."""
    context = Experiment(run.with_name(f"{run.name}-memorised"), args.data, task=args.task).context
    plan = make_plan(context, run / "genotype.json", {})
    images = evenly_spaced([sample for sample in plan.train if not sample.ignored.all()], 8)
    still = {"flip": False, "zoom": 1, "mosaic": 0, "colour": 0, "validations": 1}
    plan = replace(plan, train=images, val=images).with_training(epochs=args.memorising, **still)
    (last,) = fit(plan, Processes(), None, time.monotonic())
    return {key: round(last[key], 4) for key in ("AP", plan.task.figure)}


def ordering(args: argparse.Namespace) -> dict[str, Any]:
    """Without a model. The true masks are made coarse, so that they overlap as found ones do, and get random scores."""
    dataset, rng, found = load_dataset(args.data, task="panoptic"), np.random.default_rng(0), []
    truth, plain = [sample.instances for sample in dataset.splits["val"]], task_for(dataset.labelling)
    for each in truth:
        things, stuff = each.take(rng.permutation(np.flatnonzero(~each.ignored))), each.stuff
        masks = [
            as_mask(mask.sampled(box, COARSE, COARSE) > 0, (box[2:] - box[:2]) / COARSE, box[:2])
            for mask, box in zip(things.masks, things.boxes)
        ]
        scores, regions = np.linspace(1, 0.5, len(masks)), as_regions([*zip(stuff.labels, stuff.masks)])
        found.append(Detections(things.boxes, scores, things.labels, as_column(masks), stuff=regions))
    tasks = {"with": plain.fitted([sample.instances for sample in dataset.splits["train"]]), "without": plain}
    figures = {name: task.metric(truth, found, dataset.classes, 100, 0).metrics() for name, task in tasks.items()}
    return {f"{key} {name}": round(each[key], 4) for name, each in figures.items() for key in ("PQ", "PQ_things")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--task", choices=WITHOUT, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--epochs", type=float, default=15, help="with and without the part")
    parser.add_argument("--memorising", type=float, default=250, help="epochs on eight images")
    parser.add_argument("--also", nargs="*", choices=["rcnn", "without", "memorised"], default=[])
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "shapes.jsonl")
    args = parser.parse_args()
    name, run, result = f"{args.data.name}, {args.task}", args.runs / args.data.name, partial(kept, args.results)
    print(own := result(f"{name}, {args.budget}: auto", partial(ours, args, run)))
    if "rcnn" in args.also:
        print(result(f"{name}, {args.budget}: R-CNN", partial(rcnn, args, own["backbone"], own["size"])))
    if "memorised" in args.also:
        print(result(f"{name}, {args.memorising:g} epochs: eight images", partial(memorised, args, run)))
    if "without" in args.also and args.task == "panoptic":
        print(result(f"{name}: the order, on coarse true masks", partial(ordering, args)))
    for leave_out in (False, True) if "without" in args.also else ():
        part = f"{'without' if leave_out else 'with'} {WITHOUT[args.task][0]}"
        print(result(f"{name}, {args.epochs:g} epochs: {part}", partial(without, args, run, leave_out)))


if __name__ == "__main__":
    main()

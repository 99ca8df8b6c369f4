"""Varied architectures, each trained for the same time and tried on cached features. It resumes.

Pin it to one core. Copies can share the work, each with its own --only and --runs. ranking.py reads the results.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness import kept, nasfcos

from nasfcos.cache.several import Caches
from nasfcos.dataset import load_dataset
from nasfcos.proxy.jobs import Job
from nasfcos.proxy.worker import Worker
from nasfcos.settings.layers import build_settings, preset_layer
from nasfcos.space import Architecture, Neck, to_genotype
from nasfcos.space.known import WIDE
from nasfcos.workflow import Experiment

V3, RESNET = "mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k"
PLAIN = Architecture.of(build_settings(preset_layer("cpu"), {"backbone.name": RESNET, "train.size": 352}))
FULL, LIGHT, SEPARABLE, BARE = (replace(PLAIN, backbone=V3, fpn=neck, head=head) for neck, head in WIDE)
# A small dataset gets the first eight. The first two are trained twice, which shows the noise.
DESIGNS = {
    "fcos": PLAIN,
    "full": FULL,
    "light, short": replace(LIGHT, backbone=f"{V3}+short"),
    "fcos on MobileNetV3": replace(PLAIN, backbone=V3),
    "full on EfficientNet": replace(FULL, backbone="efficientnet_b0.ra_in1k"),
    "light on DETR": replace(LIGHT, backbone="resnet50.detr"),
    "separable, short, 256 px": replace(SEPARABLE, backbone=f"{V3}+short", size=256),
    "light, 448 px": replace(LIGHT, size=448),
    "light, stride 4, 288 px": replace(LIGHT, size=288, strides=(4, 8, 16, 32)),
    "light on short ResNet-18": replace(LIGHT, backbone=f"{RESNET}+short"),
    "light on MobileNetV2": replace(LIGHT, backbone="mobilenetv2_100.ra_in1k"),
    "light, dilated": replace(LIGHT, backbone=f"{V3}+dilated"),
    "light on DINOv2, 256 px": replace(LIGHT, backbone="vit_small_patch14_dinov2.lvd142m", size=256),
    "full, wider": replace(FULL, fpn_width=96, head_width=96),
    "full, top-down only, group norms": replace(
        FULL, fpn=Neck("mix", "conv3x3", False, False), head=replace(FULL.head, norm="group")
    ),
    "bare, three levels": replace(BARE, strides=(8, 16, 32)),
}
LENGTHS = 1, 2, 4  # of the proxies, in trials


def trained(args: argparse.Namespace, run: Path, design: Architecture, seed: int, *changes: str) -> dict[str, Any]:
    run.mkdir(parents=True, exist_ok=True)
    (genotype := run / "design.json").write_text(json.dumps(to_genotype(design) | {"settings": design.settings()}))
    words = "--data", args.data, "--genotype", genotype, "--budget", args.budget, "--seed", seed, "--preset", "cpu"
    last = nasfcos("train", "--run", run, *words, "train.validations=1", *changes)[0]["history"][-1]
    if last["val_images"] < len(load_dataset(args.data).splits["val"]):  # a slow model's budget allows only a sample
        last |= nasfcos("eval", "--run", run, "--split", "val", "--no-pictures")[0]
    return {"AP": round(last["AP"], 4), "epochs": last["epoch"]}


def timed(args: argparse.Namespace, run: Path, design: Architecture, seed: int) -> dict[str, Any]:
    figures = trained(args, run, design, seed)
    exported = nasfcos("export", "--run", run, "--fixed", "--images", 2, "--max-drop", 100)[0] if not seed else None
    return figures | {"ms": exported and round(exported["rows"][-1]["latency_ms"], 1)}


def proxies(args: argparse.Namespace, design: Architecture) -> dict[str, Any]:
    """AP and reward after each round of a halving stage."""
    given = {"preset": "cpu", "cache.size": PLAIN.size, "cache.val_images": 256, "cache.max_images": 1256}
    context = Experiment(args.runs / "proxies", args.data, given).context
    settings, figures, done, weights = context.open()[0], {}, 0, b""
    caches, worker = Caches(context.run, context.extraction(settings), PLAIN.size), Worker(context.run, settings, 1)
    for steps in (length * settings.proxy.steps for length in LENGTHS):
        place = context.task_for(settings), design, caches.name(design), steps - done, 0
        (outcome,) = worker.score([Job(*place, measures_ap=True, narrowed=False, earlier_steps=done, weights=weights)])
        done, weights = steps, outcome.weights
        figures |= {f"AP at {steps}": round(outcome.ap, 4), f"reward at {steps}": round(outcome.reward, 4)}
    caches.keep_only([])
    return {"proxies": figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--designs", type=int, default=len(DESIGNS), help="how many of them")
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of some, from 0")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "truth.jsonl")
    args = parser.parse_args()
    for number, (name, design) in enumerate(list(DESIGNS.items())[: args.designs]):
        if args.only and number not in args.only:
            continue
        name, lines = f"{args.data.name}, {args.budget}: {name}", []
        for seed in range(2 if number < 2 else 1):
            run = args.runs / f"{args.data.name}-{number}-{seed}"
            lines.append(kept(args.results, f"{name}, seed {seed}", partial(timed, args, run, design, seed)))
        kept(args.results, f"{name}, proxies", partial(proxies, args, design))
        print(name, *(f"AP {100 * line['AP']:.1f}" for line in lines), f"{lines[0]['ms']} ms", sep=", ", flush=True)


if __name__ == "__main__":
    main()

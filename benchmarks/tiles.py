"""Test AP on mosaics of about 4,000 px, against the same recipe on their separate images. It resumes."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import kept, nasfcos, write_coco
from PIL import Image

from nasfcos.dataset import Instances, Sample, load_dataset
from nasfcos.workflow import Experiment

SIDE, BATCH = 4000, 4


def packed(samples: Sequence[Sample]) -> list[list[tuple[Sample, int, int]]]:
    """Each mosaic's images and their corners. They fill rows, the tallest first."""
    mosaics, x, y, row_height = [[]], 0, 0, 0
    for sample in sorted(samples, key=lambda sample: -sample.height):
        if x + sample.width > SIDE:
            x, y, row_height = 0, y + row_height, 0
        if y + sample.height > SIDE:
            mosaics.append([])
            y = 0
        mosaics[-1].append((sample, x, y))
        x, row_height = x + sample.width, max(row_height, sample.height)
    return mosaics


def write_mosaics(data: Path, folder: Path) -> None:
    dataset = load_dataset(data)
    for split, samples in dataset.splits.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        labels = []
        for number, placed in enumerate(packed(samples)):
            pixels = np.zeros((max(y + sample.height for sample, _, y in placed), SIDE, 3), np.uint8)
            for sample, x, y in placed:
                pixels[y : y + sample.height, x : x + sample.width] = sample.read()
            Image.fromarray(pixels).save(folder / split / f"{number}.jpg", quality=95, subsampling=0)
            labels.append((f"{number}.jpg", Instances.joined(s.instances.moved(x, y) for s, x, y in placed)))
        write_coco(folder / split, dataset.classes, labels)


def scored(run: Path, *words: object) -> dict[str, Any]:
    metrics = nasfcos("eval", "--run", run, "--no-pictures", *words)[0]
    return {key: round(metrics[key], 4) for key in ("AP", "AP50", "AP_small", "images")}


def trained(run: Path, data: Path, steps: int, backbone: str) -> dict[str, Any]:
    images = len(Experiment(run, data).context.open()[1].splits["train"])
    recipe = "--genotype", "fcos", "--preset", "cpu", "--backbone", backbone, "train.validations=1"
    size = nasfcos("train", "--run", run, "--data", data, "--epochs", steps * BATCH / images, *recipe)[0]["size"]
    return {"size": size, "tile": nasfcos("check", "--run", run)[0]["tile"], **scored(run)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--steps", type=int, default=1600)
    parser.add_argument("--backbone", default="mobilenetv3_large_100.ra_in1k")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "tiles.jsonl")
    args = parser.parse_args()
    mosaics = args.runs / "mosaics-data"
    if not (mosaics / "test" / "labels.json").exists():
        write_mosaics(args.data, mosaics)
    works = {
        "mosaics": partial(trained, args.runs / "mosaics", mosaics, args.steps, args.backbone),
        "the tiled model, on separate images": partial(scored, args.runs / "mosaics", "--data", args.data),
        "separate images": partial(trained, args.runs / "separate", args.data, args.steps, args.backbone),
    }
    for name, work in works.items():
        print(kept(args.results, f"{args.data.name}, {args.steps} steps: {name}", work), flush=True)


if __name__ == "__main__":
    main()

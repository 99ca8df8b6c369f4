"""Times every command, start-up included, and its `Experiment` method, on a small input and two large ones."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
from harness import blotches, hardware, nasfcos

from nasfcos.inference.recording import recording
from nasfcos.settings.layers import parse_overrides
from nasfcos.space.known import BACKBONES
from nasfcos.workflow import Experiment

# The work of a search and of a training is set here, so that what grows is what the data costs.
SETTINGS = f"backbone.name={BACKBONES['cpu'][0]}", "train.size=320", "cache.size=320", "proxy.steps=10", "data.tile=0"
IMAGES, FRAMES, RATE, TRIALS, EPOCHS, BUDGET = 60, 150, 30, 2, 2, 90


class Input(NamedTuple):
    size: tuple[int, int]
    classes: int
    objects: int  # in each image
    video: tuple[int, int]


INPUTS = {
    "small": Input((480, 360), 3, 5, (640, 360)),
    "photographs": Input((4000, 3000), 80, 10, (1920, 1080)),
    "crowds": Input((1024, 768), 80, 1500, (1920, 1080)),
}
Step = tuple[str, tuple[object, ...], Callable[[Experiment], object]]


def panning(image: Path, size: tuple[int, int], path: Path) -> Path:
    pixels = cv2.resize(cv2.imread(str(image)), size)
    with recording(path, Fraction(RATE)) as record:
        for number in range(FRAMES):
            record(np.roll(pixels, 4 * number, 1), number / RATE)
    return path


def steps(run: Path, data: Path, video: Path, designs: Path) -> Iterator[Step]:
    """Each one's name, its command, and its method. They build on each other."""
    own, model, onnx = ("--run", run), run / "model.safetensors", run / "model.onnx"
    first = *own, "--data", data, *SETTINGS
    yield "check", ("check", *first), Experiment.check
    yield "cache", ("cache", *first), Experiment.cache
    yield "search", ("search", *own, "--stage", "fpn", "--trials", TRIALS), lambda e: e.search(TRIALS, stage="fpn")
    yield "score", ("score", *own, "--stage", "fpn", "--genotypes", designs), lambda e: e.score(designs, "fpn")
    yield "genotype", ("genotype", *own, "-o", run / "best.json"), lambda e: e.genotype(run / "best.json")
    yield "describe", ("describe", "fcos"), lambda e: e.describe("fcos")
    yield "train", ("train", *own, "--genotype", "fcos", "--epochs", EPOCHS), lambda e: e.train(EPOCHS, genotype="fcos")
    yield "eval", ("eval", *own), Experiment.evaluate
    yield "export", ("export", *own, "--max-drop", 100), lambda e: e.export(max_drop=100)
    yield "compare", ("compare", model, onnx, "--data", data), lambda e: e.compare(model, onnx)
    for name, source in ("folder", data), ("video", video):
        words = "predict", *own, source
        yield f"predict, {name}", words, lambda e, source=source: e.predict(source)
        yield (
            f"predict, {name}, no pictures",
            (*words, "--no-pictures"),
            lambda e, x=source: e.predict(x, pictures=False),
        )
    yield "frames", ("frames", video, "-o", run / "frames"), lambda e: e.frames(video, run / "frames")
    yield "report", ("report", *own), Experiment.report
    yield (
        f"auto, with {BUDGET} s",
        ("auto", "--run", run / "auto", "--data", data, "--budget", f"{BUDGET}s", *SETTINGS),
        lambda e: Experiment(run / "auto", data, parse_overrides(SETTINGS)).auto(BUDGET),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=INPUTS, nargs="+", default=INPUTS)
    args = parser.parse_args()
    print(f"{hardware('cpu')}\n\n| Input | Step | Command, s | Method, s |\n| --- | --- | --- | --- |")
    for title in args.only:
        with TemporaryDirectory() as name:
            folder, (size, classes, objects, video_size) = Path(name), INPUTS[title]
            data = blotches(folder, IMAGES, size, classes, objects)
            (designs := folder / "designs.json").write_text(json.dumps({"published": "nas-fcos"}))
            inputs = data, panning(data / "0.jpg", video_size, folder / "video.mp4"), designs
            experiment = Experiment(folder / "methods", data, parse_overrides(SETTINGS))
            both = zip(steps(folder / "commands", *inputs), steps(folder / "methods", *inputs))
            for (step, words, _), (_, _, method) in both:
                wall, start = nasfcos(*words)[1], time.monotonic()
                method(experiment)
                print(f"| {title} | {step} | {wall:.1f} | {time.monotonic() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()

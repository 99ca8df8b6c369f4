"""A reader's accuracy, its speed beside a plain convolutional reader, and what voting over a track adds. It resumes."""

import argparse
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from harness import kept, nasfcos
from torch import nn

from nasfcos.common.stopwatch import time_calls
from nasfcos.dataset import load_dataset
from nasfcos.dataset.boxes import box_ious
from nasfcos.dataset.texts import crops_of
from nasfcos.export.folding import folded
from nasfcos.export.graph import to_onnx
from nasfcos.export.session import open_session
from nasfcos.inference import pipeline, tracking
from nasfcos.inference.frame import Clip, Frame
from nasfcos.tasks.text.decoding import Ballot
from nasfcos.workflow import load_detector, load_reader
from nasfcos.workflow.reading import SAME_PLATE

PLAIN_WIDTHS = 8, 8, 16, 16, "pool", 32, 32, "pool", 48, 48, "pool", 64, 128
FRAMES, IN_A_ROW = 8, 20


def plain_reader() -> nn.Module:
    """Convolutions and max pooling on 168 x 48 px, with about 0.17 M parameters. Its weights do not affect its time."""
    layers, inputs = list[nn.Module](), 3
    for width in PLAIN_WIDTHS:
        if isinstance(width, str):
            layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
        else:
            layers += [nn.Conv2d(inputs, width, 3 if layers else 5, padding=1 if layers else 0), nn.ReLU()]
            inputs = width
    return nn.Sequential(*layers, nn.MaxPool2d((5, 2), 1, (0, 1)), nn.Conv2d(inputs, 78, 1)).eval()


def trained(args: argparse.Namespace, run: Path, data: Path, *words: object) -> dict[str, Any]:
    length = ("--budget", args.budget) if args.budget else ("--epochs", args.epochs)
    result = nasfcos("train", "--task", "text", "--run", run, "--data", data, *length, *words)[0]
    figures = {"val": result["best"]["accuracy"], "test": nasfcos("eval", "--run", run, "--no-pictures")[0]["accuracy"]}
    figures |= {"epochs": result["history"][-1]["epoch"], "seconds": result["history"][-1]["seconds"]}
    return {key: round(value, 4) for key, value in figures.items()}


def exported(run: Path) -> dict[str, Any]:
    """Each bare graph in ONNX Runtime on one thread. They take turns after every crop, and then after IN_A_ROW."""
    plain = folded(to_onnx(plain_reader(), (torch.zeros(1, 3, 48, 168),), ["images"])).SerializeToString()
    figures, sessions = {}, {"plain": open_session(plain, 1)}
    for precision in "float32", "int8":
        path = run / ("model.onnx" if precision == "float32" else "int8.onnx")
        nasfcos("export", "--run", run, "--precision", precision, "-o", path, "--max-drop", 100)
        figures[precision] = round(nasfcos("eval", "--run", run, "--model", path, "--no-pictures")[0]["accuracy"], 4)
        sessions[precision] = open_session(path, 1)
    calls = [
        partial(session.run, None, {"images": np.zeros((1, *session.get_inputs()[0].shape[1:]), np.float32)})
        for session in sessions.values()
    ]
    for count, unit in (1, "ms"), (IN_A_ROW, "ms in a row"):
        times = time_calls(lambda threads: nullcontext([call for call in calls for _ in range(count)]), 1, median).ms  # noqa: B023
        figures |= {
            f"{name} {unit}": round(ms, 3) for name, ms in zip(sessions, np.reshape(times, (-1, count)).mean(1))
        }
    return figures


def without_provinces(data: Path, provinces: str, folder: Path) -> Path:
    """All photographs of these provinces are the test split."""
    for sample in (sample for samples in load_dataset(data, task="text").splits.values() for sample in samples):
        split = folder / ("test" if sample.instances.texts[0][0] in provinces else "train")
        split.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample.path, split / sample.path.name)
    return folder


def _clip(image: np.ndarray, rng: np.random.Generator) -> list[Frame]:
    """It drifts by 2 px a frame, and each frame has a blur and a noise of its own."""
    frames, clip = [], Clip("scene", tracking.USUAL_RATE)
    for number in range(FRAMES):
        moved = cv2.warpAffine(image, np.float32([[1, 0, 2 * number], [0, 1, 0]]), image.shape[1::-1])
        worn = cv2.blur(moved, rng.integers(1, (6, 4)).tolist()) + rng.normal(0, rng.uniform(2, 12), image.shape)
        frames.append(Frame(worn.clip(0, 255).astype(np.uint8), clip=clip, number=number))
    return frames


def scenes(args: argparse.Namespace, reader_file: Path) -> dict[str, Any]:
    words = "eval", "--run", args.finder, "--data", args.scenes, "--reader", reader_file, "--no-pictures"
    whole, rng = nasfcos(*words)[0], np.random.default_rng(0)
    detector, reader = load_detector(args.finder / "model.onnx"), load_reader(reader_file)
    single, voted, floor = [], [], detector.confidence / tracking.FAINT

    def following(frames: list[Frame]) -> list[Frame]:
        return list(pipeline.read(tracking.track(frames, detector.confidence), reader))

    for crop in crops_of(load_dataset(args.scenes).splits["test"]):
        frames, ballots = _clip(crop.sample.read(), rng), dict[int, Ballot]()
        for frame in following(detected := list(pipeline.detect(frames, detector, floor))):
            ious = box_ious((crop.box + (2 * frame.number, 0) * 2)[None], frame.found.boxes)[0]
            rows = np.flatnonzero(ious >= SAME_PLATE)[:1]
            single.append(any(frame.found.readings[row].text == crop.text for row in rows))
            for row in (row for row in rows if frame.tracks[row]):
                ballots.setdefault(frame.tracks[row], Ballot()).add(*frame.found.readings[row][:2])
        voted.append(next(iter(ballots.values()), Ballot()).result()[0] == crop.text)
    calls = [lambda: list(pipeline.detect(frames, detector, floor)), lambda: following(detected)]
    detecting, rest = time_calls(lambda threads: nullcontext(calls), 1, median).ms
    figures = {"accuracy": whole["accuracy"], "AP50": whole["AP50"], "frames": np.mean(single), "voted": np.mean(voted)}
    return {key: round(float(value), 4) for key, value in (figures | {"added time": rest / detecting}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="crops")
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--epochs", type=float, default=120)
    parser.add_argument("--budget", help="a time to train for, in place of the epochs")
    parser.add_argument("--hold-out", metavar="PROVINCES", help="instead, train without their photographs")
    parser.add_argument("--scenes", type=Path, help="photographs of such plates")
    parser.add_argument("--finder", type=Path, help="the run of a detector for those, with its export")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "plates.jsonl")
    args, words = parser.parse_known_args()
    length = args.budget or f"{args.epochs:g} epochs"
    name, result = " ".join([f"{args.data.name}, {length}", *words]), partial(kept, args.results)
    if args.hold_out:
        name, data = f"{name}, without {args.hold_out}", args.runs / f"without-{args.hold_out}"
        work = partial(trained, args, args.runs / name, without_provinces(args.data, args.hold_out, data), *words)
        print(result(name, work))
        return
    print(result(name, partial(trained, args, run := args.runs / name, args.data, *words)))
    print(result(f"{name}: exported", partial(exported, run)))
    if args.scenes:
        print(result(f"{name}: {args.scenes.name}", partial(scenes, args, run / "model.onnx")))


if __name__ == "__main__":
    main()

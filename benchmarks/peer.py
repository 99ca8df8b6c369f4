"""speed.py's rows against the peer, a fine-tuned YOLOv5n. Every model trains for the same time on one core."""

import argparse
import csv
import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from harness import Row, nasfcos, one_core
from payoff import graph_ms, pooled

from nasfcos.common.stopwatch import time_calls
from nasfcos.dataset import load_dataset
from nasfcos.export.session import open_session
from nasfcos.inference.letterbox import Letterbox
from nasfcos.settings.run import Run
from nasfcos.workflow import load_detector
from nasfcos.workflow.scoring import typical

DATA, SIZE = "aquarium", 416  # the peer's longer side
CONFIDENCE, IOU = 0.25, 0.7  # Ultralytics' defaults
FRAMES = 20
FRAME_SHARE = 0.4  # of the peer's latency: half of it, less what lies around the graph


def _letterbox(shape: tuple[int, ...]) -> Letterbox:
    return Letterbox(round(SIZE * min(shape[:2]) / max(shape[:2])))


def peer_detector(model: Path) -> Callable[[np.ndarray], object]:
    """The least that a deployment has to do around the peer's graph, in OpenCV."""
    session = open_session(model, 1)

    def detect(frame: np.ndarray) -> object:
        images = cv2.dnn.blobFromImage(_letterbox(frame.shape)(frame)[0], 1 / 255)
        rows = session.run(None, {"images": images})[0][0]
        rows = rows[:, rows[4:].max(0) >= CONFIDENCE].T
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
        return cv2.dnn.NMSBoxesBatched(boxes, rows[:, 4:].max(1), rows[:, 4:].argmax(1), CONFIDENCE, IOU)

    return detect


def _epochs_a_second(log: Path) -> float:
    """Of the peer's training, without its start-up. The time limit cuts its last epoch short."""
    *whole, last = csv.DictReader(log.read_text().splitlines())
    row = whole[-1] if whole else last
    return float(row["epoch"]) / float(row["time"])


def peer(args: argparse.Namespace, folder: Path) -> Iterator[Row]:
    dataset = load_dataset(data := args.shared / "data" / DATA)
    image, images = typical(dataset.splits["train"]), len(dataset.splits["train"])
    shape, scored = (image.height, image.width), pooled(dataset, ["val", "test"], folder / "scored")

    def limited(name: str, latency: float) -> tuple[Run, dict]:
        run = Run(folder / name)
        words = "--run", run.folder, "--data", data, "--budget", f"{args.minutes}m", "--max-latency", latency
        result = nasfcos("auto", *words, "train.validations=1")[0]  # the peer, too, validates only at its end
        return run, result["train"]["history"][-1]

    with one_core():
        script = args.peer_python, args.shared / "peer" / "yolo_peer.py", data, folder / "peer"
        words = map(str, (*script, "--minutes", args.minutes, "--size", SIZE))
        printed = subprocess.run([*words], stdout=subprocess.PIPE, text=True, check=True).stdout
        theirs = json.loads(printed.splitlines()[-1])
        latency = graph_ms(graph := folder / "peer" / "peer.onnx", _letterbox(shape).shape(*shape))

        run, last = limited("equal", latency)
        ours = graph_ms(run.onnx, load_detector(run.onnx).letterbox.shape(*shape))
        pace = images * last["epoch"] / last["seconds"]
        their_pace = images * _epochs_a_second(folder / "peer" / "train" / "results.csv")
        yield Row(f"Training, at {ours} ms", pace, f"the peer, at {latency} ms", their_pace, "images/s", 2, rate=True)

        run, _ = limited("half", FRAME_SHARE * latency)
        ap = 100 * nasfcos("eval", "--run", run.folder, "--data", scored, "--model", run.onnx, "--no-pictures")[0]["AP"]
        frames = [sample.read() for sample in dataset.splits["val"][:FRAMES]]
        detectors = load_detector(run.onnx), peer_detector(graph)
        calls = [partial(lambda detect: [*map(detect, frames)], detect) for detect in detectors]
        ours, others = (ms / FRAMES for ms in time_calls(lambda threads: nullcontext(calls), 1, median).ms)
        yield Row(f"A frame to detections, at AP {ap:.1f}", ours, f"the peer, at AP {theirs['both']}", others, "ms", 2)

"""What the benchmarks share."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from nasfcos.common.files import write_json
from nasfcos.common.machine import local_cores, processor_name
from nasfcos.dataset import Instances
from nasfcos.kernels import pick_device, pick_dtype
from nasfcos.space import HEADS, PYRAMIDS, Architecture, Space
from nasfcos.tasks.boxes.evaluation import coco_truth


class Row(NamedTuple):
    """A figure beside its baseline from the same run. `target` is for how many times better it is."""

    name: str
    ours: float
    against: str
    baseline: float
    unit: str
    target: float | None = None
    rate: bool = False  # more is better

    def __str__(self) -> str:
        gain = self.ours / self.baseline if self.rate else self.baseline / self.ours
        target = f"{self.target:g}×, {'met' if gain >= self.target else 'missed'}" if self.target else ""
        ours, baseline = (f"{value:,.{0 if value >= 100 else 1}f} {self.unit}" for value in (self.ours, self.baseline))
        return f"| {self.name} | {ours} | {self.against}: {baseline} | {gain:.2f}× | {target} |"


@contextmanager
def one_core() -> Iterator[None]:
    """For this process and those that it starts. It needs Linux."""
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {max(cores)})
    torch.set_num_threads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(threads)


def hardware(device_name: str) -> str:
    device, cpu = pick_device(device_name), f"{local_cores()} cores of {processor_name()}"
    gpu = f"{torch.cuda.get_device_name(device)}, " if device.type == "cuda" else ""
    kind, info = torch.backends.cpu.get_cpu_capability(), Path("/proc/cpuinfo")
    # A cloud gives several generations one name, and their speeds differ threefold.
    if info.exists() and (family := re.search(r"cpu family\s*: (\d+)", info.read_text())):
        kind = f"family {family[1]}, {kind}"
    return f"{gpu}{cpu} ({kind}), {pick_dtype('auto', device)}, torch {torch.__version__}"


def uniform_design(
    rng: np.random.Generator, base: Architecture, spaces: Sequence[Space] = (PYRAMIDS, HEADS)
) -> Architecture:
    """`base`, with a uniform sample in place of each space's part."""
    for space in spaces:
        base = space.with_choices(base, [int(rng.integers(len(options))) for options in space.options(base)])
    return base


def timed_json(*words: object) -> tuple[Any, float]:
    """Run Python with these arguments: the JSON that it printed, and its wall time."""
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-B", *map(str, words)], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout), time.monotonic() - start


def nasfcos(*words: object) -> tuple[Any, float]:
    return timed_json("-m", "nasfcos.scripts", *words, "--json")


def kept(path: Path, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of `work` with its CPU seconds. It runs only if the file has no such line from such a machine."""
    machine = hardware("auto")
    for line in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        if (line["name"], line["machine"]) == (name, machine):
            return line
    before = sum(os.times()[:4])
    line = {"name": name, **work()} | {"cpu_seconds": round(sum(os.times()[:4]) - before), "machine": machine}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(line) + "\n")
    return line


def blotches(folder: Path, count: int, size: tuple[int, int] = (96, 64), classes: int = 8, objects: int = 5) -> Path:
    """A COCO dataset of random pictures and boxes. It has no validation split, so one is held out."""
    data, random = folder / f"blotches-{count}-{size[0]}", np.random.default_rng(0)
    if data.exists():
        return data
    data.mkdir()
    for number in range(count):
        pixels = random.integers(256, size=(size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR).save(data / f"{number}.jpg", quality=90)
    sides = random.uniform(0.2, 1, (objects * count, 2)) / objects**0.5  # together they cover a third of the image
    boxes = (np.hstack([random.random(sides.shape) * (1 - sides), sides]) * (size * 2)).round().tolist()
    document = {
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(count)],
        "annotations": [
            {"image_id": n // objects, "category_id": n % classes, "bbox": box} for n, box in enumerate(boxes)
        ],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(classes)],
    }
    write_json(data / "train.json", document, indent=None)
    return data


def write_coco(folder: Path, classes: Sequence[str], images: Iterable[tuple[str, Instances]]) -> None:
    """The labels of image files that are in `folder`."""
    names, truth = zip(*images)
    document = coco_truth(truth, classes)
    document["images"] = [{"id": number, "file_name": name} for number, name in enumerate(names, 1)]
    write_json(folder / "labels.json", document)

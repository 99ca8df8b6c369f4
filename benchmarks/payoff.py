"""`auto` or a search's result against plain FCOS on ResNet-18 that trains as long, and against the peer. It resumes.

Pin it to one core, and keep other work off that core.
"""

import argparse
import json
import shutil
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from harness import kept, nasfcos, write_coco

from nasfcos.common.files import write_json
from nasfcos.common.stopwatch import time_calls
from nasfcos.dataset import Dataset, load_dataset
from nasfcos.export.session import open_session
from nasfcos.inference.letterbox import Letterbox
from nasfcos.settings.run import Run
from nasfcos.space.known import BACKBONES
from nasfcos.workflow import Experiment, load_detector
from nasfcos.workflow.scoring import typical
from nasfcos.workflow.sizing import SCORING_IMAGES, WIDE_IMAGES

PLAIN = "train", "--genotype", "fcos", "--backbone", "resnet18.a1_in1k"


def graph_ms(model: Path, shape: tuple[int, int]) -> float:
    """Of the bare graph in ONNX Runtime, on one thread."""
    session = open_session(model, 1)
    call = partial(session.run, None, {session.get_inputs()[0].name: np.zeros((1, 3, *shape), np.float32)})
    return round(time_calls(lambda threads: nullcontext([call]), 1, median, True).ms[0], 1)


def peer_latency(args: argparse.Namespace, shape: tuple[int, int]) -> dict[str, Any]:
    letterbox = Letterbox(round(args.peer_size * min(shape) / max(shape)))
    return {"ms": graph_ms(args.peer / "peer.onnx", letterbox.shape(*shape))}


def pooled(dataset: Dataset, splits: list[str], folder: Path) -> Path:
    """These splits as the test split of another dataset."""
    (test := folder / "test").mkdir(parents=True, exist_ok=True)
    samples = [sample for split in splits for sample in dataset.splits[split]]
    for sample in samples:
        shutil.copyfile(sample.path, test / sample.path.name)
    write_coco(test, dataset.classes, [(sample.path.name, sample.instances) for sample in samples])
    return folder


def trained(args: argparse.Namespace, run: Run, shape: tuple[int, int], seed: int, *command: object) -> dict[str, Any]:
    words = "--run", run.folder, "--data", args.data, "--budget", args.budget, "--seed", seed
    result, seconds = nasfcos(*command, *words)
    if not run.onnx.exists():
        nasfcos("export", "--run", run.folder, "--images", 2, "--max-drop", 100)
    design, last = (detector := load_detector(run.model)).model.architecture, result.get("train", result)["history"][-1]
    return {
        "seconds": round(seconds),
        "backbone": design.backbone,
        "size": design.size,
        "epochs": last["epoch"],
        "ms": graph_ms(run.onnx, detector.letterbox.shape(*shape)),
    }


def searched(args: argparse.Namespace, run: Run, seed: int, *limit: object) -> dict[str, Any]:
    """The wide search, under the `limit` or else the latency of plain FCOS on ResNet-18."""
    space = "search.space=wide", f"search.backbones={','.join(BACKBONES['cpu'])}", *PLAIN[-2:]
    sizes = f"cache.val_images={SCORING_IMAGES}", f"cache.max_images={SCORING_IMAGES + WIDE_IMAGES}"
    words = "--run", run.folder, "--data", args.data, "--budget", args.search, "--seed", seed
    result = nasfcos("search", *words, *limit, *space, *sizes)[0]
    genotype = {key: value for key, value in json.loads(run.genotype.read_text()).items() if key != "origin"}
    return {"trials": result["trials"], "genotype": genotype}


def compared(scored: Path, rival: Path, run: Run) -> dict[str, Any]:
    first, second = Experiment(run.folder, scored).compare(rival, run.model).to_json()["rows"]
    return {"rival's AP": round(first["AP"], 4)} | {key: round(second[key], 4) for key in ("AP", "gain", "low", "high")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--budget", default="15m")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--splits", nargs="+", default=["test"], help="whose images score the models together")
    parser.add_argument("--peer", type=Path, help="a folder with peer.onnx and its predictions, as SPLIT.json")
    parser.add_argument("--peer-size", type=int, help="the longer side at which the peer was trained")
    parser.add_argument("--search", help="the time of a search, whose result trains afresh in place of `auto`")
    parser.add_argument("--shorter", help="the budget of an earlier `auto` in these runs, as the rival of this one")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "payoff.jsonl")
    args = parser.parse_args()
    dataset, result = load_dataset(args.data), partial(kept, args.results)
    scored, image = pooled(dataset, args.splits, args.runs / args.data.name), typical(dataset.splits["train"])
    shape = image.height, image.width
    for seed in args.seeds:
        name, stem = f"{args.data.name}, {args.budget}, seed {seed}", f"{args.data.name}-{args.budget}-{seed}"
        name += f", after a search of {args.search}" if args.search else ""
        limit, under, own = (), "", stem
        if args.peer:
            predictions = (json.loads((args.peer / f"{split}.json").read_text()) for split in args.splits)
            write_json(rival := args.runs / f"{stem}-peer.json", [*chain.from_iterable(predictions)], indent=None)
            print(peer := result(f"{name}: peer", partial(peer_latency, args, shape)))
            limit, under, own = ("--max-latency", peer["ms"]), ", under the peer's latency", f"{stem}-limited"
        if args.search:
            search = partial(searched, args, Run(args.runs / f"{own}-search"), seed, *limit)
            write_json(genotype := args.runs / f"{own}.json", result(f"{name}: search{under}", search)["genotype"])
            kind, command = "found", ("train", "--genotype", genotype)
        else:
            kind, command = "auto", ("auto", *limit)
        run = Run(args.runs / f"{own}-{kind}")
        print(result(f"{name}: {kind}{under}", partial(trained, args, run, shape, seed, *command)))
        against = "the peer" if args.peer else args.shorter or "fcos"
        if against == args.shorter:
            rival = Run(args.runs / f"{args.data.name}-{args.shorter}-{seed}-auto").model
        elif against == "fcos":
            rival = (plain := Run(args.runs / f"{stem}-fcos")).model
            print(result(f"{name}: fcos", partial(trained, args, plain, shape, seed, *PLAIN)))
        print(result(f"{name}: against {against}", partial(compared, scored, rival, run)))


if __name__ == "__main__":
    main()

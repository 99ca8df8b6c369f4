"""A model from half of the images and without one class, continued on all, against a fresh training. It resumes."""

import argparse
from functools import partial
from pathlib import Path

from harness import kept, write_coco
from recipes import BASE, trained

from nasfcos.dataset import load_dataset


def earlier_data(data: Path, folder: Path) -> Path:
    """Every other training image. Objects of the second commonest class stay in them, without labels."""
    dataset = load_dataset(data)
    counts = [sum((s.labels == label).sum() for s in dataset.splits["train"]) for label in range(len(dataset.classes))]
    absent = counts.index(sorted(counts)[-2])
    for split, samples in ("train", dataset.splits["train"][::2]), ("val", dataset.splits["val"]):
        (folder / split).mkdir(parents=True, exist_ok=True)
        images = []
        for sample in samples:
            (folder / split / sample.path.name).write_bytes(sample.path.read_bytes())
            known = sample.instances.take(sample.labels != absent)
            images.append((sample.path.name, known._replace(labels=known.labels - (known.labels > absent))))
        write_coco(folder / split, dataset.classes[:absent] + dataset.classes[absent + 1 :], images)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Options for the continued training can follow.")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "continuing.jsonl")
    parser.add_argument("--only", nargs="+", default=["fresh", "earlier", "continued"])
    args, words = parser.parse_known_args()
    earlier = earlier_data(args.data, args.runs / "earlier-data")
    parent = "--from", args.runs / "earlier" / "model.safetensors", "--preset", "cpu", "train.validations=1"
    trainings = {
        "fresh": ("fresh", args.data, *BASE.split()),
        "earlier": ("earlier", earlier, *BASE.split(), "--epochs", 24),  # as many steps as the fresh one
        "continued": (" ".join(["continued", *words]), args.data, *parent, "--epochs", 3.25, *words),
    }
    for name, *command in map(trainings.get, args.only):
        print(kept(args.results, name, partial(trained, args.runs / name, *command)))


if __name__ == "__main__":
    main()

"""From the path that a user gives to a checked and split dataset."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from ..settings.console import progress
from ..settings.errors import UserError
from .cleaning import clean
from .formats import read_listing
from .images import Picture, inspect_image
from .layout import SPLITS
from .likeness import look_alikes
from .listing import Listing, Problems
from .records import Dataset, Sample
from .splits import hold_out

Splits = dict[str, tuple[Sample, ...]]

MAX_THREADS = 8


def load_dataset(path: Path, seed: int = 0, val_fraction: float = 0.15) -> Dataset:
    """Read a COCO, Pascal VOC or YOLO dataset from its folder or annotation file.

    `seed` and `val_fraction` matter only where the data has no validation split.
    """
    if not 0 < val_fraction < 1:
        raise UserError(f"The validation fraction must lie between 0 and 1, not {val_fraction}.")
    path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111 (a link keeps its own folder)
    listing, problems = read_listing(path)
    stated = [split for split in SPLITS if listing.splits.get(split)]
    classes = tuple(dict.fromkeys(name for split in stated for name in listing.category_ids[split]))
    splits = _samples(listing, classes, problems)
    ids = {split: _ids(classes, listing.category_ids[split]) for split in splits}

    if not splits:
        raise _unusable(path, "has no readable labelled image", problems)
    if "train" not in stated:
        only = next(iter(splits))
        problems.note("No training split, so another is used for it", only)
        splits["train"], ids["train"] = splits.pop(only), ids[only]
    if "train" not in splits:
        raise _unusable(path, "has no readable training image", problems)
    splits = _without_leaks(splits, problems)
    if "val" not in splits:
        splits, ids["val"] = _with_val(splits, seed, val_fraction, problems), ids["train"]
    if not splits["train"] or not splits["val"]:
        raise _unusable(path, "needs at least two different images, one to train on and one to validate on", problems)
    if all(sample.ignored.all() for sample in splits["train"]):
        raise _unusable(path, "has no usable box in its training images", problems)
    _note_doubts(splits, classes, problems)

    present = [split for split in SPLITS if split in splits]
    return Dataset(classes, {key: splits[key] for key in present}, {key: ids[key] for key in present}, problems.lines())


def _unusable(path: Path, cause: str, problems: Problems) -> UserError:
    return UserError("\n".join([f"{path} {cause}.", *problems.lines()]))


def _samples(listing: Listing, classes: tuple[str, ...], problems: Problems) -> Splits:
    pictures = _inspect_all([entry.image for entries in listing.splits.values() for entry in entries], problems)
    label_of = {name: label for label, name in enumerate(classes)}
    splits = {}
    for split in SPLITS:
        entries = [entry for entry in listing.splits.get(split, ()) if entry.image in pictures]
        if entries:
            splits[split] = tuple(
                clean(entry, pictures[entry.image], position, label_of, problems)
                for position, entry in enumerate(entries, 1)
            )
    return splits


def _inspect_all(paths: list[Path], problems: Problems) -> dict[Path, Picture]:
    pictures = {}
    pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    try:
        with progress("Checking images") as advance:
            pending = {path: pool.submit(inspect_image, path) for path in dict.fromkeys(paths)}
            for done, (path, picture) in enumerate(pending.items(), 1):
                try:
                    pictures[path] = picture.result()
                except UserError as error:
                    problems.note("Unreadable images, left out", error)
                if done % 100 == 0 or done == len(pending):
                    advance(done / len(pending))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue
    return pictures


def _ids(classes: tuple[str, ...], stated: dict[str, int]) -> tuple[int, ...]:
    """The split's own id of each class, and a free one for a class that it does not know."""
    free = count(max(stated.values(), default=0) + 1)
    ids: list[int] = []
    for name in classes:
        ids.append(stated[name] if name in stated and stated[name] not in ids else next(free))
    return tuple(ids)


def _without_leaks(splits: Splits, problems: Problems) -> Splits:
    splits = dict(splits)
    for split in [split for split in ("val", "test") if split in splits]:
        digests = {sample.digest for sample in splits[split]}
        train = tuple(sample for sample in splits["train"] if sample.digest not in digests)
        if not train:
            problems.note("Splits that repeat all of train, not used", split)
            del splits[split]
            continue
        for sample in splits["train"]:
            problems.note(f"Training images that are also in {split}, left out", sample.path, sample.digest in digests)
        splits["train"] = train
    return splits


def _with_val(splits: Splits, seed: int, fraction: float, problems: Problems) -> Splits:
    total = len(splits["train"])
    train, val = hold_out(splits["train"], min(max(1, round(total * fraction)), total - 1), seed)
    problems.note("No validation split, so images were held out of train", f"seed {seed}", len(val))
    digests = {sample.digest for sample in val}
    for sample in train:  # copies that the exact count forced apart
        problems.note("Training images that are also in val, left out", sample.path, sample.digest in digests)
    return splits | {"train": tuple(sample for sample in train if sample.digest not in digests), "val": val}


def _note_doubts(splits: Splits, classes: tuple[str, ...], problems: Problems) -> None:
    """What is used as it is, but makes scores mean less than they seem to."""
    for split in [split for split in ("val", "test") if split in splits]:
        for sample in look_alikes(splits[split], splits["train"]):
            problems.note(f"Images in {split} that look like a training image, kept", sample.path)
        problems.note("Splits without a box", split, all(sample.ignored.all() for sample in splits[split]))
    trained = {label for sample in splits["train"] for label in sample.labels[~sample.ignored].tolist()}
    for label, name in enumerate(classes):
        problems.note("Classes without a training box", name, label not in trained)

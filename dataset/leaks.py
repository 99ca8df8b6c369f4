"""Keeping what is scored out of training."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .groups import original_name
from .likeness import SAME_SHOT, look_alikes, turned_likeness
from .listing import Problems
from .records import Sample, Splits

MOST_COPIES = 10  # a name on more files than this is a common one, such as image_jpg
RELATED = 0.5  # the likeness that most cropped and tilted copies keep, and most unrelated pictures lack


def without_repeats_of_train(splits: Splits, problems: Problems) -> Splits:
    """`val: train` is how YOLO users say that they have no validation split."""
    kept = dict(splits)
    left = {sample.digest for sample in splits["train"]}
    for split in _scored(splits):
        if rest := left - {sample.digest for sample in splits[split]}:
            left = rest
        else:
            problems.note("Splits that repeat all of train, not used", split)
            del kept[split]
    return kept


def without_leaks(splits: Splits, split: str, problems: Problems) -> Splits:
    """Without the training images that `split` also holds, as they are or as Roboflow's augmented copies."""
    digests = {sample.digest for sample in splits.get(split, ())}
    copies = _augmented_copies(splits["train"], splits.get(split, ()))
    train = []
    for sample in splits["train"]:
        if sample.digest in digests:
            problems.note(f"Training images that are also in {split}, left out", sample.path)
        elif sample in copies:
            problems.note(f"Training images that are copies of a photograph in {split}, left out", sample.path)
        else:
            train.append(sample)
    return splits | {"train": tuple(train)}


def like_training(samples: Sequence[Sample], splits: Splits) -> list[Sample]:
    """Those that look like a training image or, since plates look alike anyway, that have the text of one."""
    if subjects := {sample.subject for sample in splits.get("train", ())} - {""}:
        return [sample for sample in samples if sample.subject in subjects]
    return look_alikes(samples, splits["train"]) if "train" in splits else []


def note_overlaps(splits: Splits, problems: Problems) -> None:
    for split in _scored(splits):
        for sample in like_training(splits[split], splits):
            likeness = "whose text is also in train" if sample.subject else "that look like a training image"
            problems.note(f"Images in {split} {likeness}, kept", sample.path)
    val, test = splits.get("val", ()), splits.get("test", ())
    digests, copies = {sample.digest for sample in val}, _augmented_copies(test, val)
    for sample in test:
        if sample.digest in digests or sample in copies:
            problems.note("Images in both val and test, kept, so test is no independent check", sample.path)


def _scored(splits: Splits) -> list[str]:
    return [split for split in ("val", "test") if split in splits]


def _augmented_copies(samples: Sequence[Sample], originals: Sequence[Sample]) -> set[Sample]:
    """A camera's numbered name settles it. Under any other name, the pictures must also be alike."""
    originals_named, copies = _by_roboflow_name(originals), set()
    for name, namesakes in _by_roboflow_name(samples).items():
        if not (others := originals_named.get(name)):
            continue
        rare = len(namesakes) + len(others) <= MOST_COPIES
        if rare and re.search(r"\d{4}", name):
            copies.update(namesakes)
        else:
            alike = turned_likeness(namesakes, others) > (RELATED if rare else SAME_SHOT)
            copies.update(sample for sample, is_copy in zip(namesakes, alike) if is_copy)
    return copies


def _by_roboflow_name(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    named = defaultdict(list)
    for sample in samples:
        if (name := original_name(sample.path)) != sample.path.stem:
            named[name].append(sample)
    return named

"""What a task's labels consist of, beside boxes and classes, and finding that out from what files state."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated

from pydantic import Field, model_validator
from pydantic.dataclasses import dataclass

from ..common.errors import UserError
from ..settings.schema import CHECKED, TaskName
from .limits import MAX_CLASSES, MAX_KEYPOINTS, check_limit
from .listing import Entry, Problems, Stated, class_name, reading

PAIRED = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
COCO_POINTS = ("nose", *(f"{side}_{part}" for part in PAIRED for side in ("left", "right")))
COCO_SIGMAS = (0.026, *(sigma for sigma in (0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089) for _ in "lr"))
USUAL_SIGMA = 0.05
SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
COCO_LINKS = (
    *((1, 2), (1, 3), (2, 4), (3, 5), (6, 7), (6, 12), (7, 13), (12, 13)),
    *((joint, joint + 2) for joint in (6, 7, 8, 9, 12, 13, 14, 15)),
)
OWN_FILES: dict[str, str] = {"keypoints": "person_keypoints_", "panoptic": "panoptic_"}  # how COCO's names start
NEEDS = {
    "masks": "polygons or RLE masks, from COCO, YOLO, labelme, CVAT or Label Studio",
    "keypoints": "keypoints, as COCO's or as YOLO pose",
    "panoptic": "COCO's panoptic JSON, with its folder of PNG files",
    "text": "a `text` in COCO's annotations, or crops with a CSV file or with their text as their name",
}


@dataclass(frozen=True, config=CHECKED)
class Labelling:
    task: TaskName = "boxes"
    points: tuple[str, ...] = Field(default=(), max_length=MAX_KEYPOINTS)  # the keypoints' names
    flips: tuple[int, ...] = ()  # the point that each becomes in a mirror; empty where that is unknown
    sigmas: tuple[Annotated[float, Field(gt=0)], ...] = ()  # COCO's measure of how far labellers disagree on each
    links: tuple[tuple[int, int], ...] = ()  # the pairs of points that are drawn joined
    bare: tuple[int, ...] = ()  # the classes that never have keypoints
    stuff: tuple[str, ...] = Field(default=(), max_length=MAX_CLASSES)  # the classes that have no instances
    stuff_ids: tuple[int, ...] = ()  # the user's
    order: tuple[tuple[int, int], ...] = ()  # pairs of classes of which the first covers the second

    @model_validator(mode="after")
    def _agrees(self) -> Labelling:
        linked = {point for link in self.links for point in link}
        if len(self.sigmas) != len(self.points) or not linked <= set(range(len(self.points))):
            raise ValueError("the sigmas or the links do not fit the keypoints")
        return self


def allowed_tasks(entries: Sequence[Entry]) -> tuple[str, ...]:
    """Those that the entries have labels for, or that another of COCO's files beside theirs has."""
    boxes = [box for entry in entries for box in entry.boxes]
    found = {
        "boxes": not boxes or any(box.text is None or box.corners != (0, 0, 1, 1) for box in boxes),
        "masks": any(box.outline for box in boxes),
        "keypoints": any(box.points for box in boxes),
        "panoptic": any(entry.stated and entry.stated.stuff is not None for entry in entries),
        "text": any(box.text is not None for box in boxes),
    }
    folders = {entry.source.parent for entry in entries if entry.source and entry.id is not None}
    for task, start in OWN_FILES.items():
        found[task] |= any(any(folder.glob(f"{start}*.json")) for folder in folders)
    return tuple(task for task, is_found in found.items() if is_found)


def labelling_of(
    task: TaskName, allowed: Sequence[str], entries: Sequence[Entry], place: str, problems: Problems
) -> Labelling:
    if task not in allowed:
        raise UserError(
            f"{place} has no labels for the task {task}, which needs {NEEDS[task]}. "
            f"Its labels allow --task {' or '.join(allowed)}."
        )
    statements = list({id(entry.stated): entry.stated for entry in entries if entry.stated}.values())
    if task == "panoptic":
        ids = {name: number for each in statements for name, number in (each.stuff or {}).items()}
        check_limit(place, len(ids), MAX_CLASSES, "classes of stuff", "Merge some.")
        return Labelling(task, stuff=tuple(ids), stuff_ids=tuple(ids.values()))
    if task != "keypoints":
        return Labelling(task)
    skeletons = {_skeleton(each): each.file for each in statements if each.points or each.shape}
    if len({len(skeleton.points) for skeleton in skeletons}) > 1:
        counts = ", ".join(f"{len(skeleton.points)} in {file}" for skeleton, file in skeletons.items())
        raise UserError(f"{place} has different numbers of keypoints: {counts}. Train a model for each.")
    for first, second in combinations(skeletons, 2):
        check_same_order(first, second, skeletons[first], skeletons[second])
    lengths = Counter(len(box.points) for entry in entries for box in entry.boxes if box.points)
    if not lengths:
        raise UserError(f"{place} has no labelled keypoint. Pass the annotation file that holds them.")
    usual = Stated(Path(place), shape=[lengths.most_common(1)[0][0] // 3])  # for files that state nothing
    skeleton = next(iter(skeletons), None) or _skeleton(usual)
    unknown = "Keypoints with no flip_idx and no left and right in their names, so images are not mirrored"
    problems.note(unknown, place, not skeleton.flips)
    return skeleton


def check_same_order(first: Labelling, second: Labelling, *places: object) -> None:
    """Keypoints are matched by their place in the list."""
    one, other = ([re.sub(r"[\W_]", "", name.lower()) for name in each.points] for each in (first, second))
    if any(name in other and other[place] != name for place, name in enumerate(one)):
        raise UserError(
            f"The keypoints of {places[0]} are {', '.join(first.points)}, and those of {places[1]} are "
            f"{', '.join(second.points)}. Export the labels with the points in one order."
        )


def _skeleton(stated: Stated) -> Labelling:
    with reading(stated.file):
        if len({len(names) for names in stated.points}) > 1:
            raise ValueError("its classes have different numbers of keypoints. Train a model for each.")
        names = tuple(map(class_name, stated.points[0])) if stated.points else ()
        count = int(stated.shape[0]) if stated.shape else len(names)
        if not 0 < count <= MAX_KEYPOINTS or [*map(int, (stated.shape or ())[1:])] not in ([], [2], [3]):
            raise ValueError(f"an object has 1 to {MAX_KEYPOINTS} keypoints, each of 2 or 3 numbers.")
        flips = tuple(map(int, stated.flips)) if stated.flips else _flips_by_name(names)
        is_coco = count == len(COCO_POINTS)
        sigmas = tuple(map(float, stated.sigmas or (COCO_SIGMAS if is_coco else [USUAL_SIGMA] * count)))
        for what, values in ("names", names), ("flip_idx", flips), ("sigmas", sigmas):
            if values and len(values) != count:
                raise ValueError(f"there are {count} keypoints, but {len(values)} in their {what}.")
        if any(not 0 <= twin < count or flips[twin] != point for point, twin in enumerate(flips)):
            raise ValueError("flip_idx must give each keypoint's twin, counting from 0, and the twin's must be it.")
        if not all(0 < sigma < 10 for sigma in sigmas):
            raise ValueError("each sigma must be above 0.")
        if not names:
            names = COCO_POINTS if flips == _flips_by_name(COCO_POINTS) else tuple(map(str, range(count)))
        links = _links(stated.links or (COCO_LINKS if names == COCO_POINTS else ()), count)
        return Labelling("keypoints", names, flips, sigmas, links)


def _flips_by_name(names: Sequence[str]) -> tuple[int, ...]:
    plain = [re.sub(r"(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower() for name in names]  # as in LShoulder
    twins = [SIDE.sub(lambda side: OTHER_SIDE[side[0]], name) for name in plain]
    return tuple(map(plain.index, twins)) if twins != plain and sorted(set(twins)) == sorted(plain) else ()


def _links(pairs: Iterable[Sequence[int]], count: int) -> tuple[tuple[int, int], ...]:
    """COCO counts from 1, and some tools from 0. They only serve pictures, so those that fit neither are dropped."""
    links = [(int(first), int(second)) for first, second in pairs]
    start = 0 if any(0 in link for link in links) else 1
    return tuple((a - start, b - start) for a, b in links if start <= min(a, b) and max(a, b) < count + start)

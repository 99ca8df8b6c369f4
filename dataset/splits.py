"""Holding images out, so that what is held is neither a copy of the rest nor one corner of the data."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil
from random import Random

from .likeness import continues_shot
from .records import Sample

Group = list[int]  # positions of samples that belong on one side

GOLDEN_RATIO = (5**0.5 - 1) / 2
PIECES_OF_A_LONG_SHOT = 4  # the least number of places that the held part comes from, where all is one shot
RUNS_OF_STILLS = 16  # the same, where files are numbered in a row but do not look like a video


def hold_out(samples: Sequence[Sample], count: int, seed: int) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
    """(rest, held) with exactly `count` held, each in the order given.

    Copies and neighbouring frames stay together, but for at most one group that is cut to meet the count.
    """
    if not 0 <= count <= len(samples):
        raise ValueError(f"Cannot hold out {count} of {len(samples)} samples.")
    groups = list(_groups(samples, count)) if count else []
    # Steps of the golden ratio: however many groups are taken, they lie evenly over the data.
    offset = Random(seed).random()
    order = sorted(range(len(groups)), key=lambda index: (offset + index * GOLDEN_RATIO) % 1)
    held: set[int] = set()
    too_large = []
    for group in (groups[index] for index in order):
        if len(held) + len(group) <= count:
            held.update(group)
        else:
            too_large.append(group)
    if too_large:
        most_varied = max(too_large, key=lambda group: len({samples[index].digest for index in group}) / len(group))
        held.update(most_varied[: count - len(held)])
    return (
        tuple(sample for index, sample in enumerate(samples) if index not in held),
        tuple(sample for index, sample in enumerate(samples) if index in held),
    )


def _groups(samples: Sequence[Sample], count: int) -> Iterator[Group]:
    """Copies join into pictures, pictures into shots, and short shots into runs of neighbouring files."""
    for _, numbered_alike in groupby(_copies(samples), key=lambda copies: _series(samples[copies[0]])):
        pictures = list(numbered_alike)
        shots: list[list[Group]] = []
        for copies, continues in zip(pictures, continues_shot([samples[copies[0]] for copies in pictures])):
            if not continues:
                shots.append([])
            shots[-1].append(copies)
        pieces = [
            piece
            for shot in shots
            for piece in _packed(shot, count if sum(map(len, shot)) <= count else ceil(count / PIECES_OF_A_LONG_SHOT))
        ]
        yield from _packed(pieces, ceil(count / RUNS_OF_STILLS))


def _packed(groups: list[Group], limit: int) -> list[Group]:
    """Join neighbouring groups for as long as they stay within the limit."""
    packs: list[Group] = []
    for group in groups:
        if not packs or len(packs[-1]) + len(group) > limit:
            packs.append([])
        packs[-1] += group
    return packs


def _copies(samples: Sequence[Sample]) -> list[Group]:
    """Identical files and augmented copies of one photograph, in the natural order of their names."""
    source_of: dict[str, str] = {}
    copies: dict[str, Group] = {}
    for index in sorted(range(len(samples)), key=lambda index: _natural(_source(samples[index]))):
        source = source_of.setdefault(samples[index].digest, _source(samples[index]))
        copies.setdefault(source, []).append(index)
    return list(copies.values())


def _source(sample: Sample) -> str:
    """The path without its suffix, and without the hash that Roboflow gives each augmented copy."""
    return re.sub(r"(\.rf\.[0-9a-f]+)?\.\w+$", "", str(sample.path))


def _series(sample: Sample) -> str:
    """What the frames of one video share: the path without its last number."""
    return re.sub(r"\d+(?=[^\d/]*$)", "", _source(sample))


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)

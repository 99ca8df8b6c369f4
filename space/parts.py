"""An architecture as a list of parts. Few kinds exist, so a table of their costs covers any design."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from .architecture import FPN_OPS, HEAD_OPS, MERGES, Architecture, Block, HeadDesign, Neck
from .graph import Wiring


class Part(NamedTuple):
    kind: str
    name: str = ""
    level: int = 0  # of its input
    to_level: int = 0  # for a resize


@cache
def _resize(level: int, to_level: int) -> list[Part]:
    return [] if level == to_level else [Part("resize", "", level, to_level)]


@cache
def _block(ops: tuple[str, str], merge: str, *levels: int) -> list[Part]:
    """With the level of each input."""
    own = [Part("op", op, level) for op, level in zip(ops, levels) if op != "skip"]
    return [*own, *_resize(max(levels), min(levels)), Part("merge", merge, min(levels))]


def _searched(blocks: Sequence[Block]) -> list[Part]:
    wiring = Wiring(blocks)
    levels = wiring.levels
    found = [Part("adapter", level=levels[tap]) for tap in wiring.taps if tap in wiring.read]
    for (first, second), ops, merge in blocks:
        found += _block(ops, merge, levels[first], levels[second])
    for level, name in enumerate(wiring.outputs):
        for extra in wiring.dangling:
            found += *_resize(levels[extra], levels[name]), Part("add", level=levels[name])
        found += _resize(levels[name], level)
    return found


def _neck(neck: Neck, taps: int) -> Iterator[Part]:
    def fusion(level: int) -> list[Part]:
        refined = [] if neck.op == "skip" else [Part("op", neck.op, level), Part("add", level=level)]
        return [Part("mix" if neck.merge == "mix" else "add", level=level), *refined]

    yield from [Part("attention", level=taps - 1)] if neck.attention else []
    for level in range(taps - 1):
        yield from [*_resize(level + 1, level), *fusion(level)]
        if neck.bottom_up:
            yield from [Part("halving", "conv3x3" if neck.op == "conv3x3" else "sep3x3", level), *fusion(level + 1)]


@lru_cache(maxsize=1024)
def _head(head: HeadDesign) -> list[Part]:
    """A `layer` runs on all levels, and an `own layer` has weights for each."""
    own, shared = (kind if head.norm == "group" else f"{kind}, folded" for kind in ("own layer", "layer"))
    layers = [(at, op) for ops in head.towers for at, op in enumerate(ops) if op != "skip"]
    outputs = Part("outputs", "" if head.sides == "direct" else head.sides)
    return [Part("coarse"), outputs, *(Part(own if at < head.share_from else shared, op) for at, op in layers)]


def parts(design: Architecture) -> list[Part]:
    """All but the backbone."""
    if design.blocks:
        return _searched(design.blocks) + _head(design.head)
    taps = len(design.taps)
    pyramid = _neck(design.fpn, taps) if isinstance(design.fpn, Neck) else [Part("plain")]
    return [*(Part("adapter", level=level) for level in range(taps)), *pyramid, *_head(design.head)]


def shape_for(part: Part, design: Architecture, base: Architecture) -> Architecture:
    """`base` with those of the design's choices that the part's cost depends on, apart from the input size."""
    in_head = "layer" in part.kind or part.kind == "outputs"
    names = {
        "backbone": ["backbone"],
        "coarse": ["strides", "fpn_width", "head_width", "widen"],
        "adapter": ["backbone", "fpn_width", "widen"],
    }.get(part.kind, ["strides", "head_width", "groups", "centerness", "widen"] if in_head else ["fpn_width", "widen"])
    changes = {name: getattr(design, name) for name in names}
    if part.kind != "backbone" and design.taps != base.taps:  # levels are counted from the finest
        changes.setdefault("strides", design.taps)
    return replace(base, **changes)


def all_parts(base: Architecture) -> list[Part]:
    levels = range(len(base.taps))
    return [
        *(Part(kind) for kind in ("backbone", "plain", "coarse", "outputs")),
        *(Part(kind, level=level) for kind in ("adapter", "add") for level in levels),
        *(Part("op", op, level) for op in FPN_OPS if op != "skip" for level in levels),
        *(Part("merge", merge, level) for merge in MERGES for level in levels),
        *(part for level in levels for to_level in levels for part in _resize(level, to_level)),
        *(Part(kind, op) for kind in ("layer", "own layer") for op in HEAD_OPS if op != "skip"),
    ]

"""A genotype as a list of parts. Few kinds exist, so a table of their costs prices any design."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .genotype import FPN_OPS, HEAD_OPS, MERGES, TAPS, Block, Genotype
from .graph import BLOCK_NAMES, OUTPUT_BLOCKS, block_levels, dangling_blocks, read_entries

LEVELS = range(len(TAPS))
TOWERS = 2


class Part(NamedTuple):
    kind: str
    name: str = ""
    level: int = 0  # of its input
    to_level: int = 0  # for a resize


def _resize(level: int, to_level: int) -> list[Part]:
    return [] if level == to_level else [Part("resize", "", level, to_level)]


def _searched(blocks: Sequence[Block]) -> Iterator[Part]:
    levels, read = block_levels(blocks), read_entries(blocks)
    yield from (Part("adapter", level=levels[tap]) for tap in TAPS if tap in read)
    for name, block in zip(BLOCK_NAMES, blocks):
        for source, op in zip(block.inputs, block.ops):
            yield from [] if op == "skip" else [Part("op", op, levels[source])]
            yield from _resize(levels[source], levels[name])
        yield Part("merge", block.merge, levels[name])
    dangling = dangling_blocks(blocks)
    for level, name in enumerate(OUTPUT_BLOCKS):
        for extra in dangling:
            yield from [*_resize(levels[extra], levels[name]), Part("add", level=levels[name])]
        yield from _resize(levels[name], level)


def parts(genotype: Genotype) -> Iterator[Part]:
    """All but the backbone. A head `layer` runs on all levels, and an `own layer` has weights for each."""
    if genotype.fpn == "fcos":
        yield from [*(Part("adapter", level=level) for level in LEVELS), Part("plain")]
    else:
        yield from _searched(genotype.fpn)
    yield from [Part("coarse"), Part("outputs")]
    for index, op in enumerate(genotype.head.ops):
        yield from (
            [] if op == "skip" else [Part("own layer" if index < genotype.head.share_from else "layer", op)] * TOWERS
        )


ALL_PARTS = [
    *(Part(kind) for kind in ("plain", "coarse", "outputs")),
    *(Part(kind, level=level) for kind in ("adapter", "add") for level in LEVELS),
    *(Part("op", op, level) for op in FPN_OPS if op != "skip" for level in LEVELS),
    *(Part("merge", merge, level) for merge in MERGES for level in LEVELS),
    *(part for level in LEVELS for to_level in LEVELS for part in _resize(level, to_level)),
    *(Part(kind, op) for kind in ("layer", "own layer") for op in HEAD_OPS if op != "skip"),
]

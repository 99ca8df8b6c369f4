"""What a genotype's wiring implies: resolutions, unread blocks, and which genotypes are the same network."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import permutations

from .genotype import POOL, TAPS, Block, Genotype

BLOCK_NAMES = POOL[len(TAPS) :]
OUTPUT_BLOCKS = POOL[:-4:-1]  # b7, b6 and b5 become P3, P4 and P5
INNER_BLOCKS = tuple(name for name in BLOCK_NAMES if name not in OUTPUT_BLOCKS)


def block_levels(blocks: Sequence[Block]) -> dict[str, int]:
    """The resolution of each pool entry: 0 for C3's, 1 for C4's, 2 for C5's."""
    levels = {name: level for level, name in enumerate(TAPS)}
    for name, block in zip(BLOCK_NAMES, blocks):
        levels[name] = min(levels[source] for source in block.inputs)
    return levels


def read_entries(blocks: Sequence[Block]) -> set[str]:
    return {name for block in blocks for name in block.inputs}


def dangling_blocks(blocks: Sequence[Block]) -> list[str]:
    """Blocks that nothing reads. They are added to all three outputs."""
    read = read_entries(blocks)
    return [name for name in INNER_BLOCKS if name not in read]


def _renamed(blocks: Sequence[Block], names: dict[str, str]) -> tuple[tuple, ...]:
    rows = []
    for name, block in zip(BLOCK_NAMES, blocks):
        branches = [(names.get(source, source), op) for source, op in zip(block.inputs, block.ops)]
        # A concat's order decides which channels meet which further on; a sum's decides nothing.
        rows.append((names.get(name, name), block.merge, *(sorted(branches) if block.merge == "sum" else branches)))
    return tuple(sorted(rows))


@lru_cache(maxsize=1024)  # a settled controller draws the same few again and again
def canonical(genotype: Genotype) -> Hashable:
    """Equal for genotypes that differ only in the numbering of blocks, the order within a sum or the place of skips."""
    fpn, (ops, share_from) = genotype.fpn, (genotype.head.ops, genotype.head.share_from)
    head = tuple((op, index < share_from) for index, op in enumerate(ops) if op != "skip")
    if fpn == "fcos":
        return fpn, head, genotype.widen
    wiring = min(_renamed(fpn, dict(zip(INNER_BLOCKS, order))) for order in permutations(INNER_BLOCKS))
    return wiring, head, genotype.widen

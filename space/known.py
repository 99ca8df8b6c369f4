"""Designs inside the spaces that are known to do well. A search tries them first, and samples near them."""

from dataclasses import replace

from .decisions import Stage
from .genotype import FCOS, HEAD_LAYERS, NAS_FCOS, Block, FpnDesign, Genotype, HeadDesign


def _sums(*blocks: str) -> FpnDesign:
    return tuple(Block((a, b), (op_a, op_b), "sum") for a, op_a, b, op_b in map(str.split, blocks))


def tower(*ops: str) -> HeadDesign:
    return HeadDesign(ops + ("skip",) * (HEAD_LAYERS - len(ops)), 0)


# The plain FPN's wiring, with separable convolutions.
TOP_DOWN = _sums(
    "c5 sep3x3 c5 skip",
    "c4 skip b1 skip",
    "b2 sep3x3 b2 skip",
    "c3 skip b3 skip",
    "b1 skip b1 skip",
    "b3 skip b3 skip",
    "b4 sep3x3 b4 skip",
)
# The same with a way back up, as in PANet.
DOWN_AND_UP = _sums(
    "c4 skip c5 sep3x3",
    "b1 sep3x3 c5 skip",
    "c3 skip b2 skip",
    "b3 sep3x3 b2 sep3x3",
    "c5 skip b2 sep3x3",
    "b2 skip b5 sep3x3",
    "b3 skip b4 sep3x3",
)
# Top-down addition alone, for the tightest limits.
BARE = _sums(
    "c5 skip c5 skip",
    "b1 skip b1 skip",
    "b2 skip b2 skip",
    "b3 skip b3 skip",
    "b4 skip b4 skip",
    "c4 skip b5 skip",
    "c3 skip b6 skip",
)
# Ever lighter. Pyramids must leave room under the limits for the first of these that they can.
LIGHT_HEADS = (tower("conv3x3", "conv3x3"), tower("conv3x3"), tower("sep3x3"), tower())


def known_designs(stage: Stage, base: Genotype) -> list[Genotype]:
    if stage == "fpn":
        return [replace(base, fpn=fpn) for fpn in (TOP_DOWN, DOWN_AND_UP, BARE, NAS_FCOS.fpn)]
    return [replace(base, head=head) for head in (*LIGHT_HEADS[:2], FCOS.head, NAS_FCOS.head)]

"""The two search spaces as sequences of numbered choices, which is all that a controller sees."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from .genotype import BLOCKS, FPN_OPS, HEAD_LAYERS, HEAD_OPS, MERGES, POOL, TAPS, Block, Genotype, HeadDesign

Stage = Literal["fpn", "head"]
STAGES: tuple[Stage, ...] = ("fpn", "head")
PER_BLOCK = 5

OPTIONS: dict[Stage, list[Sequence]] = {
    "fpn": [
        options
        for i in range(len(TAPS), len(TAPS) + BLOCKS)
        for options in (POOL[:i], POOL[:i], FPN_OPS, FPN_OPS, MERGES)
    ],
    "head": [*[HEAD_OPS] * HEAD_LAYERS, range(HEAD_LAYERS + 1)],
}


def option_counts(stage: Stage) -> list[int]:
    return [len(options) for options in OPTIONS[stage]]


def allowed_options(stage: Stage, excluded: Collection[str] = ()) -> list[list[bool]]:
    return [[option not in excluded for option in options] for options in OPTIONS[stage]]


def decode(stage: Stage, choices: Sequence[int], base: Genotype) -> Genotype:
    """`base` with the stage's part replaced by the one that `choices` spell."""
    values = [options[choice] for options, choice in zip(OPTIONS[stage], choices, strict=True)]
    if stage == "head":
        return replace(base, head=HeadDesign(tuple(values[:-1]), values[-1]))
    blocks = zip(*(values[i::PER_BLOCK] for i in range(PER_BLOCK)))
    return replace(base, fpn=tuple(Block((a, b), (op_a, op_b), merge) for a, b, op_a, op_b, merge in blocks))


def encode(stage: Stage, genotype: Genotype) -> list[int]:
    """The choices that spell a genotype's part. The plain FPN lies outside the space and has none."""
    values: list[object]
    if stage == "head":
        values = [*genotype.head.ops, genotype.head.share_from]
    elif genotype.fpn == "fcos":
        raise ValueError("the plain FPN is not in the search space")
    else:
        values = [value for block in genotype.fpn for value in (*block.inputs, *block.ops, block.merge)]
    return [options.index(value) for options, value in zip(OPTIONS[stage], values, strict=True)]

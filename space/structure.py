"""A design's structure as numbers, from which its reward can be predicted. Its raw choices predict next to nothing."""

from collections.abc import Sequence

import numpy as np

from .decisions import Stage
from .genotype import FPN_OPS, HEAD_OPS, TAPS, Block, Genotype, HeadDesign
from .graph import BLOCK_NAMES, OUTPUT_BLOCKS, block_levels, dangling_blocks

# A map's history: the share of its signal from each tap, and how often that signal has met each operation and merge.
TRAITS = (*TAPS, *FPN_OPS, "sum", "concat")
UNIT = dict(zip(TRAITS, np.eye(len(TRAITS))))


def _pyramid(blocks: Sequence[Block]) -> np.ndarray:
    history = {tap: UNIT[tap] for tap in TAPS}
    for name, block in zip(BLOCK_NAMES, blocks):
        (a, b), (op_a, op_b) = block.inputs, block.ops
        history[name] = (history[a] + UNIT[op_a] + history[b] + UNIT[op_b]) / 2 + UNIT[block.merge]
    levels, dangling = block_levels(blocks), dangling_blocks(blocks)
    outputs = np.stack([sum(history[n] for n in (name, *dangling)) for name in OUTPUT_BLOCKS]) / (1 + len(dangling))
    shares = outputs[:, : len(TAPS)]
    # The root tells some signal from none.
    return np.r_[outputs.ravel(), np.sqrt(shares).ravel(), [levels[name] for name in OUTPUT_BLOCKS], len(dangling)]


def _head(head: HeadDesign) -> np.ndarray:
    layers = [op for op in head.ops if op != "skip"]
    counts = [part.count(op) for part in (layers, layers[:1], layers[-1:]) for op in HEAD_OPS if op != "skip"]
    unshared = sum(op != "skip" for op in head.ops[: head.share_from])
    return np.array([*counts, len(layers), min(len(layers), 2), unshared, min(unshared, 1)], float)


def structure(stage: Stage, genotype: Genotype) -> np.ndarray:
    if stage == "head":
        return _head(genotype.head)
    if genotype.fpn == "fcos":
        raise ValueError("the plain FPN is not in the search space")
    return _pyramid(genotype.fpn)

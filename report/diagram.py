"""Lays out a genotype's pyramid as boxes and arrows, for the page's template to draw."""

from collections import Counter
from typing import NamedTuple

from ..space import Genotype
from ..space.genotype import TAPS
from ..space.graph import BLOCK_NAMES, OUTPUT_BLOCKS, block_levels, dangling_blocks, read_entries

COLUMN, ROW = 150, 62


class Node(NamedTuple):
    name: str
    note: str
    level: int
    x: float
    y: float


class Diagram(NamedTuple):
    nodes: dict[str, Node]
    arrows: list[tuple[Node, Node, bool, bool]]  # from, to, adds an unread block, has a box in its way
    width: float
    height: float


def _wiring(genotype: Genotype) -> dict[str, tuple[str, int, list[str]]]:
    """Each node's note, resolution and sources, in the order that they are computed."""
    if genotype.fpn == "fcos":
        return {
            **{tap: ("1x1", level, []) for level, tap in enumerate(TAPS)},
            "t4": ("c4 + c5", 1, ["c4", "c5"]),
            "t3": ("c3 + t4", 0, ["c3", "t4"]),
            **{f"P{3 + level}": ("conv3x3", level, [source]) for level, source in enumerate(("t3", "t4", "c5"))},
        }
    blocks = genotype.fpn
    levels, read = block_levels(blocks), read_entries(blocks)
    wiring = {tap: ("1x1" if tap in read else "unused", levels[tap], list[str]()) for tap in TAPS}
    for name, block in zip(BLOCK_NAMES, blocks):
        branches = (source if op == "skip" else f"{op}({source})" for source, op in zip(block.inputs, block.ops))
        wiring[name] = (("\n+ " if block.merge == "sum" else "\n‖ ").join(branches), levels[name], list(block.inputs))
    for level, name in enumerate(OUTPUT_BLOCKS):
        sources = [name, *dangling_blocks(blocks)]
        wiring[f"P{3 + level}"] = (" + ".join(sources), level, sources)
    return wiring


def _blocked(start: Node, end: Node, nodes: dict[str, Node]) -> bool:
    return any(start.x < node.x < end.x and start.y == node.y == end.y for node in nodes.values())


def pyramid_diagram(genotype: Genotype) -> Diagram:
    """Signal flows to the right. Each resolution has a band of rows, with the coarsest on top."""
    wiring, depth = _wiring(genotype), dict[str, int]()
    for name, (_, _, sources) in wiring.items():
        depth[name] = max((depth[source] + 1 for source in sources), default=0)
    depth |= dict.fromkeys(("P3", "P4", "P5"), max(depth.values()))
    crowd = Counter((depth[name], level) for name, (_, level, _) in wiring.items())
    rows = [max(count for (_, own), count in crowd.items() if own == level) for level in range(len(TAPS))]
    nodes, placed = {}, Counter[tuple[int, int]]()
    for name, (note, level, _) in wiring.items():
        row = sum(rows[level + 1 :]) + placed[depth[name], level]
        placed[depth[name], level] += 1
        nodes[name] = Node(name, note, level, COLUMN * (depth[name] + 0.5), ROW * (row + 0.5))
    arrows = [
        (nodes[source], nodes[name], name.startswith("P") and index > 0, _blocked(nodes[source], nodes[name], nodes))
        for name, (_, _, sources) in wiring.items()
        for index, source in enumerate(dict.fromkeys(sources))
    ]
    return Diagram(nodes, arrows, COLUMN * (max(depth.values()) + 1), ROW * sum(rows))

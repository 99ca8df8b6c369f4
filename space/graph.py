"""What a pyramid's wiring implies: resolutions, unread blocks, and which architectures are the same network."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, groupby, islice, permutations, product
from typing import Any

from .architecture import INNER_BLOCKS, Architecture, Block, tap_names


@cache
def pool_names(taps: int, blocks: int) -> tuple[str, ...]:
    """What the block that follows this many others can read."""
    return (*tap_names(taps), *(f"b{number}" for number in range(1, blocks + 1)))


class Wiring:
    def __init__(self, blocks: Sequence[Block]) -> None:
        pool = pool_names(count := len(blocks) - INNER_BLOCKS, len(blocks))
        self.taps, self.blocks = pool[:count], dict(zip(pool[count:], blocks))
        self.inner, self.outputs = pool[count:-count], pool[-count:][::-1]  # outputs are finest first, as taps are
        self.read = {name for block in blocks for name in block.inputs}
        self.dangling = [name for name in self.inner if name not in self.read]  # they are added to every output
        self.levels = {name: level for level, name in enumerate(self.taps)}  # resolutions, with 0 for the finest
        for name, ((first, second), _, _) in self.blocks.items():
            self.levels[name] = min(self.levels[first], self.levels[second])

    def _rows(self, names: dict[str, Any]) -> Iterator[tuple[str, tuple]]:
        for name, ((a, b), (op_a, op_b), merge) in self.blocks.items():
            first, second = (names[a], op_a), (names[b], op_b)
            # A concat's order decides which channels meet which further on; a sum's decides nothing.
            yield name, (merge, second, first) if merge == "sum" and second < first else (merge, first, second)

    def form(self) -> tuple[tuple, ...]:
        """Inner blocks are numbered by what they compute. Only for those that are alike is every order tried."""
        trees: dict[str, tuple] = {tap: (tap,) for tap in self.taps}
        for name, row in islice(self._rows(trees), INNER_BLOCKS):
            trees[name] = row
        alike = groupby(sorted(self.inner, key=trees.__getitem__), trees.__getitem__)
        forms = []
        for order in product(*(permutations(group) for _, group in alike)):
            names = {name: name for name in (*self.taps, *self.outputs)} | dict(zip(chain(*order), self.inner))
            forms.append(tuple(sorted((names[name], row) for name, row in self._rows(names))))
        return min(forms)


@lru_cache(maxsize=1024)  # a settled controller draws the same few again and again
def canonical(architecture: Architecture) -> Hashable:
    """Equal for those that differ only in the numbering of blocks, the order within a sum or the place of skips."""
    head = architecture.head
    layers = [[(op, at < head.share_from) for at, op in enumerate(ops) if op != "skip"] for ops in head.towers]
    rest = architecture.shape, *map(tuple, layers), any(layers) and head.norm, head.sides
    if not architecture.blocks:
        return rest, architecture.fpn
    return rest, Wiring(architecture.blocks).form()


class Networks:
    """A set of architectures, in which those of one canonical form are the same.

    A long journal's forms take seconds, so each is worked out only when a design of the same operations is looked up.
    """

    def __init__(self) -> None:
        self._forms, self._waiting = set[Hashable](), defaultdict[Hashable, list[Architecture]](list)

    @staticmethod
    def _operations(architecture: Architecture) -> Hashable:
        return tuple(sorted(op for block in architecture.blocks for op in (*block.ops, block.merge)))

    def add(self, architecture: Architecture) -> None:
        self._waiting[self._operations(architecture)].append(architecture)

    def __contains__(self, architecture: Architecture) -> bool:
        self._forms.update(map(canonical, self._waiting.pop(self._operations(architecture), ())))
        return canonical(architecture) in self._forms

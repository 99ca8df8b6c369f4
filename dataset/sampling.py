"""Taking a part of some images."""

from collections.abc import Sequence


def evenly_spaced[Item](items: Sequence[Item], count: int | None) -> list[Item]:
    """At most `count`, from all over the sequence: neighbours are often frames of one video."""
    count = min(count or len(items), len(items))
    return [items[index * len(items) // count] for index in range(count)]

"""Which trials can be compared, their order, and the genotype file."""

from collections.abc import Sequence
from pathlib import Path

from ..settings.files import write_json
from ..settings.layers import flatten
from ..settings.schema import Settings
from ..space import Genotype, Stage
from ..space.genotype import CARRIED_SETTINGS
from .journal import Record


def ranked(records: Sequence[Record]) -> list[Record]:
    """Best first, each genotype once, without failures. The earlier trial wins a tie."""
    best: dict[Genotype, Record] = {}
    for record in sorted((r for r in records if r.reward is not None), key=lambda r: (-(r.reward or 0), r.trial)):
        best.setdefault(record.genotype, record)
    return list(best.values())


def comparable(records: Sequence[Record], stage: Stage, base: Genotype) -> list[Record]:
    """A stage's trials. Heads compare only on one pyramid: that of `base`."""
    return [r for r in records if r.stage == stage and (stage == "fpn" or r.genotype.fpn == base.fpn)]


def leaderboard(records: Sequence[Record]) -> dict[Stage, list[Record]]:
    """The pyramids, then the heads on the best of them."""
    pyramids = ranked([r for r in records if r.stage == "fpn"])
    heads = [r for r in records if r.stage == "head"]
    leaders = pyramids or heads
    return {"fpn": pyramids, "head": ranked(comparable(heads, "head", leaders[0].genotype)) if leaders else []}


def write_genotype(path: Path, record: Record, settings: Settings) -> None:
    """With the settings that make the trainer build the network that was searched, and where it came from."""
    document = record.genotype.to_json() | {
        "settings": {key: flatten(settings)[key] for key in CARRIED_SETTINGS},
        "origin": {
            "trial": record.trial,
            "stage": record.stage,
            "reward": record.reward,
            "preset": settings.preset,
        },
    }
    write_json(path, document)

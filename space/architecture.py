"""The one value that describes a detector."""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

from ..common.errors import InvalidValue
from ..settings.schema import COARSEST_TAP, Settings

FPN_OPS = ("sep3x3", "sep3x3_d3", "sep5x5_d6", "skip", "deform3x3")
HEAD_OPS = (*FPN_OPS, "conv1x1", "conv3x3")
MERGES = ("sum", "concat")
NECK_OPS, NECK_MERGES = ("skip", "sep3x3", "conv3x3"), ("sum", "mix")
NORMS, SIDES = ("group", "batch"), ("direct", "distribution")
INNER_BLOCKS = 4  # of a searched pyramid; one more follows for each tap, coarsest first
HEAD_LAYERS = 6
WIDTH_MULTIPLE = 8  # the kernels and the runtimes work on this many channels at once
SETTING_OF = {
    "backbone": "backbone.name",
    "size": "train.size",
    "strides": "pyramid.strides",
    "fpn_width": "train.fpn_width",
    "head_width": "train.head_width",
    "groups": "head.groups",
    "centerness": "head.centerness",
    "reach": "head.reach",
}
_shape = attrgetter(*SETTING_OF, "widen")


class Block(NamedTuple):
    inputs: tuple[str, str]
    ops: tuple[str, str]
    merge: str


@dataclass(frozen=True)
class Neck:
    """A pyramid that treats all its levels alike."""

    merge: str
    op: str  # after each merge, beside a shortcut
    bottom_up: bool  # whether a second path leads from the finest level to the coarsest
    attention: bool  # at the coarsest tap


@dataclass(frozen=True)
class HeadDesign:
    ops: tuple[str, ...]
    share_from: int = 0  # earlier layers have their own weights on each level
    class_depth: int = HEAD_LAYERS  # later layers are in the box tower alone
    norm: str = "group"  # batch norms fold into the filters at export
    sides: str = "direct"  # how a box's sides are predicted

    @property
    def towers(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The layers for classes, and those for boxes."""
        return self.ops[: self.class_depth], self.ops


FpnDesign = tuple[Block, ...] | Neck | Literal["fcos"]


def tower(*ops: str) -> HeadDesign:
    return HeadDesign(ops + ("skip",) * (HEAD_LAYERS - len(ops)))


def tap_names(count: int) -> tuple[str, ...]:
    """A backbone's last maps, finest first: c3 has a stride of 2 ** 3."""
    end = COARSEST_TAP.bit_length()
    return tuple(f"c{level}" for level in range(end - count, end))


PLAIN_HEAD = tower(*["conv3x3"] * 4)
PUBLISHED_HEAD = tower("deform3x3", "conv3x3", "deform3x3", "conv1x1")
PUBLISHED_FPN = tuple(
    Block((first, second), ("deform3x3", second_op), "concat")
    for first, second, second_op in [
        ("c5", "c5", "deform3x3"),
        ("c5", "c5", "deform3x3"),
        ("b1", "c5", "skip"),
        ("c3", "c5", "skip"),
        ("b2", "c5", "deform3x3"),
        ("b1", "b4", "deform3x3"),
        ("b4", "c4", "deform3x3"),
    ]
)
BUILT_IN: dict[str, tuple[FpnDesign, HeadDesign]] = {
    "fcos": ("fcos", PLAIN_HEAD),
    "nas-fcos": (PUBLISHED_FPN, PUBLISHED_HEAD),
}


@dataclass(frozen=True)
class Architecture:
    backbone: str
    size: int  # images are scaled so that their shorter side is this long
    strides: tuple[int, ...]  # of the pyramid's levels
    fpn_width: int
    head_width: int
    groups: int  # of the head's norms
    centerness: str  # the tower that predicts it
    reach: float  # multiplies the range of object sizes that each level takes
    fpn: FpnDesign = "fcos"
    head: HeadDesign = PLAIN_HEAD
    widen: float = 1  # multiplies both widths

    def __post_init__(self) -> None:
        """A pyramid that was designed for fewer taps reaches the finer ones top-down."""
        if not self.blocks or not (missing := INNER_BLOCKS + len(self.taps) - len(self.blocks)):
            return
        if missing < 0:
            raise InvalidValue(f"A pyramid of {len(self.blocks)} blocks needs finer levels than {list(self.strides)}.")
        for tap in reversed(tap_names(len(self.taps))[:missing]):
            block = Block((tap, f"b{len(self.blocks)}"), ("skip", "sep3x3"), "sum")
            object.__setattr__(self, "fpn", (*self.blocks, block))

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Plain FCOS, in the shape that the settings give."""
        shape = {name: attrgetter(key)(settings) for name, key in SETTING_OF.items()}
        shape["size"] = shape["size"] or settings.train.max_size
        return cls(**shape)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """Those of a pyramid from the paper's space; other pyramids have none."""
        return self.fpn if isinstance(self.fpn, tuple) else ()

    @property
    def taps(self) -> tuple[int, ...]:
        """The strides of the backbone's maps that the pyramid reads."""
        return self.strides[: bisect(self.strides, COARSEST_TAP)]

    @property
    def shape(self) -> tuple[Any, ...]:
        """All but the designs of the pyramid and the head."""
        return _shape(self)

    @property
    def widths(self) -> tuple[int, int]:
        """The channels of the pyramid and of the head."""
        multiple = 1 if self.widen == 1 else WIDTH_MULTIPLE
        fpn, head = (math.ceil(width * self.widen / multiple) * multiple for width in (self.fpn_width, self.head_width))
        return fpn, head

    def built_in(self, name: str) -> Self:
        fpn, head = BUILT_IN[name]
        return replace(self, fpn=fpn, head=head, widen=1)

    def settings(self, unless: Architecture | None = None) -> dict[str, Any]:
        """Its shape as settings, without those that `unless` shares."""
        values = ((key, getattr(self, name), unless and getattr(unless, name)) for name, key in SETTING_OF.items())
        return {key: value for key, value, other in values if value != other}

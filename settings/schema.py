"""Every setting, with its type, default and range. None means that the product chooses."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
COARSEST_TAP = 32  # the stride at which backbones end; coarser levels are the pyramid's own


def within(default: Any, low: float, high: float = 2**31) -> Any:
    return Field(default=default, ge=low, le=high)


def _doubling(strides: tuple[int, ...]) -> tuple[int, ...]:
    if not {8, COARSEST_TAP} <= set(strides) or any(coarse != 2 * fine for fine, coarse in pairwise(strides)):
        raise ValueError(f"each stride must be twice the one before, from 8 or less to {COARSEST_TAP} or more")
    return strides


def _tile(side: int) -> int:
    if side and side < 64:
        raise ValueError("a tile's side is 64 pixels or more, or 0 for no tiles")
    return side


def _pattern(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {error}") from None


Pattern = Annotated[str, AfterValidator(_pattern)]
ReaderWidth = Annotated[int, Field(ge=32, le=512, multiple_of=16)]
Size = Annotated[int, Field(ge=64, le=2048, multiple_of=32)]
Width = Annotated[int, Field(ge=2, le=2048, multiple_of=2)]
Strides = Annotated[tuple[Annotated[int, Field(ge=2, le=512)], ...], AfterValidator(_doubling)]
Tile = Annotated[int, AfterValidator(_tile)]
TaskName = Literal["boxes", "masks", "keypoints", "panoptic", "text"]
Weight = Annotated[float, Field(ge=0, le=100)]


@dataclass(frozen=True, config=CHECKED)
class DataSettings:
    path: str | tuple[str, ...] | None = None  # one dataset or several; the synthetic scenes when absent
    split_seed: int = within(0, 0)
    val_fraction: float = within(0.15, 0.01, 0.9)  # for data without a validation split
    scenes: int = within(240, 10, 100_000)
    tile: Tile | None = None  # a side in the images' own pixels; 0 for no tiles

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path or ()


@dataclass(frozen=True, config=CHECKED)
class BackboneSettings:
    name: str = "resnet50.tv_in1k"
    weights: str | None = None  # a local file, or a model from `nasfcos train`
    style: Literal["auto", "timm", "caffe"] = "auto"

    def named(self, name: str) -> BackboneSettings:
        """The weights and the style belong to one backbone."""
        return self if name == self.name else BackboneSettings(name)


@dataclass(frozen=True, config=CHECKED)
class CacheSettings:
    size: Size = 256
    val_images: int = within(64, 1)  # at most a third of the training images
    max_images: int | None = within(None, 3)  # of the training split, the scoring ones included


@dataclass(frozen=True, config=CHECKED)
class PyramidSettings:
    strides: Strides = (8, 16, 32, 64, 128)


@dataclass(frozen=True, config=CHECKED)
class HeadSettings:
    groups: int = within(32, 1, 2048)
    centerness: Literal["class", "box"] = "class"
    reach: float = within(1.0, 0.1, 20)  # multiplies the range of object sizes that each level takes


@dataclass(frozen=True, config=CHECKED)
class ProxySettings:
    steps: int = within(60, 1)
    batch: int = within(8, 1)
    lr: float = Field(default=3e-3, ge=0)
    optimizer: Literal["muon", "adam"] = "muon"
    warmup: float = within(0.05, 0, 1)  # a share of the steps
    averaging: float = within(0.98, 0, 0.9999)
    reward: Literal["loss", "ap"] = "loss"
    loss_weights: tuple[Weight, Weight, Weight] = (1.0, 2.0, 2.0)  # focal, GIoU and centerness
    fpn_width: Width = 64
    head_width: Width = 64
    pyramid_length: float = within(3.0, 0.01)  # how long the winning pyramid trains, in trials


@dataclass(frozen=True, config=CHECKED)
class SearchSettings:
    space: Literal["paper", "wide"] | None = None  # the paper's, unless auto chooses
    backbones: tuple[str, ...] = ()  # for the wide space; without any, a list for the device
    trials: int = within(60, 0)  # when neither trials nor a budget is given
    fpn_share: float = within(0.8, 0, 1)
    strategy: Literal["guided", "reinforce", "random"] = "guided"
    screen: int = within(32, 1, 1024)  # samples for each one that is trained
    survivors: float = within(0.4, 0.01, 1)  # the share that passes each rung
    round: int = within(4, 2)
    lookahead: int = within(4, 0)
    lr: float = within(0.02, 0)
    entropy: float = within(0.03, 0)
    gpu_trials: int = within(4, 1, 64)  # in flight on one GPU
    exclude: tuple[str, ...] = ()
    runtime: Literal["auto", "onnx", "torch"] = "auto"  # where latency is measured
    max_latency: float | None = within(None, 0.001)  # ms; it replaces max_slowdown
    max_slowdown: float | None = within(1.0, 0.001)  # a multiple of plain FCOS's latency
    max_flops: float | None = within(None, 0.001)  # GFLOPs
    finalists: int = within(2, 0, 100)  # beside the baselines; 0 for no finals
    final_seeds: int = within(2, 1, 6)
    final_length: float = within(3.0, 0.01)  # in trials, unless a budget sets it
    # They multiply proxy.lr, and each design keeps its best.
    final_rates: tuple[Annotated[float, Field(ge=0.001)], ...] = Field(default=(1.0,), min_length=1)
    final_share: float = within(0.4, 0, 0.9)  # of a budget


@dataclass(frozen=True, config=CHECKED)
class TrainSettings:
    size: Size | None = None
    max_size: Size = 800  # for a size that the product chooses
    fpn_width: Width = 256
    head_width: Width = 256
    epochs: float | None = within(None, 0.001)
    batch: int = within(16, 1)  # for each process
    lr: float = Field(default=3e-3, ge=0)  # at 8 images a step; it grows with the square root of the batch
    backbone_lr_ratio: float | None = within(None, 0)
    muon_lr_ratio: float = within(8.0, 0)  # 0 leaves the filters to AdamW
    weight_decay: float = within(0.02, 0)
    warmup: float = within(0.05, 0, 0.5)
    clip: float = within(10.0, 0)
    averaging: float = within(0.999, 0, 0.99999)
    frozen_stride: int = within(4, 0, 32)
    frozen_steps: int | None = within(None, 0)  # for which the whole backbone is frozen
    frozen_norm: bool = True
    score: Literal["centerness", "iou"] = "centerness"  # what it learns to tell of a box, beside its class
    flip: bool = True
    zoom: float = within(1.4, 1, 4)
    mosaic: float = within(0.4, 0, 1)
    colour: float = within(0.3, 0, 1)
    validations: int = within(4, 1)
    hold_out_proxy: bool = False
    tune_trials: int = within(8, 2)


@dataclass(frozen=True, config=CHECKED)
class DetectSettings:
    nms: Literal["soft", "hard", "matrix"] = "soft"
    iou: float = within(0.6, 0, 1)
    sigma: float = within(0.5, 0.01)
    min_score: float = within(0.005, 0, 1)
    confidence: float | None = within(None, 0, 1)  # for predictions; the model's own best-F1 score when absent
    max_detections: int | None = within(None, 1, 100_000)  # for each image
    flip: bool = False
    scales: tuple[Annotated[float, Field(ge=0.1, le=4)], ...] = Field(default=(1.0,), min_length=1)


@dataclass(frozen=True, config=CHECKED)
class TextSettings:
    network: Literal["conv", "lstm"] = "conv"
    width: ReaderWidth | None = None  # of the reader's input
    batch: int = within(32, 2)  # for each process
    rendered: float = within(0.5, 0, 0.95)  # the share of training crops that are drawn, not photographed
    pattern: Pattern | None = None  # that every reading should match


@dataclass(frozen=True, config=CHECKED)
class Settings:
    preset: str | None = None
    task: TaskName | None = None  # a model's own; without a model, boxes
    seed: int = within(0, 0)
    device: str = "auto"
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    kernels: Literal["fast", "portable"] = "fast"
    data: DataSettings = DataSettings()
    backbone: BackboneSettings = BackboneSettings()
    cache: CacheSettings = CacheSettings()
    pyramid: PyramidSettings = PyramidSettings()
    head: HeadSettings = HeadSettings()
    proxy: ProxySettings = ProxySettings()
    search: SearchSettings = SearchSettings()
    train: TrainSettings = TrainSettings()
    detect: DetectSettings = DetectSettings()
    text: TextSettings = TextSettings()

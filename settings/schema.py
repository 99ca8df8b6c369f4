"""Every setting, with its type, default and range. None means that the product chooses."""

from dataclasses import dataclass, field
from typing import Any


def within(default: Any, low: float, high: float = float("inf"), multiple: int = 0) -> Any:
    return field(default=default, metadata={"range": (low, high), "multiple": multiple})


def numbers(default: list[float], low: float, high: float, count: int | None = None) -> Any:
    return field(default_factory=default.copy, metadata={"range": (low, high), "count": count})


def one_of(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass
class DataSettings:
    path: str | None = None  # the synthetic scenes when absent
    split_seed: int = within(0, 0, 2**31)
    val_fraction: float = within(0.15, 0.01, 0.9)  # for data without a validation split
    scenes: int = within(240, 10, 100_000)


@dataclass
class BackboneSettings:
    name: str = "resnet50.tv_in1k"
    weights: str | None = None  # a local file, or a model from `nasfcos train`
    style: str = one_of("auto", "timm", "caffe")


@dataclass
class CacheSettings:
    size: int = within(256, 64, 2048, multiple=32)
    val_images: int = within(64, 1)  # at most a third of the training images
    max_images: int | None = within(None, 3)  # of the training split, the scoring ones included


@dataclass
class HeadSettings:
    groups: int = within(32, 1)
    centerness: str = one_of("class", "box")
    reach: float = within(1.0, 0.1, 20)  # multiplies the range of object sizes that each level takes


@dataclass
class ProxySettings:
    steps: int = within(60, 1)
    batch: int = within(8, 1)
    lr: float = within(1e-3, 0)
    optimizer: str = one_of("adam", "muon")
    warmup: float = within(0.0, 0, 1)  # a share of the steps
    averaging: float = within(0.9, 0, 0.9999)
    reward: str = one_of("loss", "ap")
    loss_weights: list[float] = numbers([1.0, 1.0, 1.0], 0, 100, count=3)  # focal, GIoU and centerness
    fpn_width: int = within(64, 2, 2048, multiple=2)
    head_width: int = within(64, 2, 2048, multiple=2)
    pyramid_length: float = within(3.0, 0.01)  # how long the winning pyramid trains, in trials


@dataclass
class SearchSettings:
    trials: int = within(60, 0)  # when neither --trials nor --budget is given
    fpn_share: float = within(0.8, 0, 1)
    strategy: str = one_of("guided", "reinforce", "random")
    screen: int = within(32, 1, 1024)  # samples for each one that is trained
    survivors: float = within(0.4, 0.01, 1)  # the share that passes each rung
    round: int = within(8, 2)
    lookahead: int = within(4, 0)
    lr: float = within(0.02, 0)
    entropy: float = within(0.03, 0)
    gpu_trials: int = within(4, 1, 64)  # in flight on one GPU
    exclude: list[str] = field(default_factory=list)
    runtime: str = one_of("auto", "onnx", "torch")  # where latency is measured
    max_latency: float | None = within(None, 0.001)  # ms; it replaces max_slowdown
    max_slowdown: float | None = within(None, 0.001)  # a multiple of plain FCOS's latency
    max_flops: float | None = within(None, 0.001)  # GFLOPs
    finalists: int = within(0, 0, 100)  # beside the baselines; 0 for no finals
    final_seeds: int = within(2, 1, 6)
    final_length: float = within(4.0, 0.01)  # in trials, unless a budget sets it
    final_rates: list[float] = numbers([1.0], 0.001, float("inf"))  # multiply proxy.lr; each design keeps its best
    final_share: float = within(0.4, 0, 0.9)  # of a budget


@dataclass
class TrainSettings:
    size: int | None = within(None, 64, 2048, multiple=32)
    max_size: int = within(800, 64, 2048, multiple=32)  # for a size that the product chooses
    fpn_width: int = within(256, 2, 2048, multiple=2)
    head_width: int = within(256, 2, 2048, multiple=2)
    epochs: float | None = within(None, 0.001)
    batch: int = within(16, 1)  # for each process
    lr: float = within(3e-3, 0)  # at 8 images a step; it grows with the square root of the batch
    backbone_lr_ratio: float = within(0.05, 0)
    muon_lr_ratio: float = within(8.0, 0)  # 0 leaves the filters to AdamW
    weight_decay: float = within(0.02, 0)
    warmup: float = within(0.05, 0, 0.5)
    clip: float = within(10.0, 0)
    averaging: float = within(0.999, 0, 0.99999)
    frozen_stride: int = within(4, 0, 32)
    frozen_steps: int = within(600, 0)  # for which the whole backbone is frozen
    frozen_norm: bool = True
    flip: bool = True
    zoom: float = within(1.4, 1, 4)
    mosaic: float = within(0.4, 0, 1)
    colour: float = within(0.3, 0, 1)
    validations: int = within(4, 1)
    hold_out_proxy: bool = False
    tune_trials: int = within(8, 2)


@dataclass
class DetectSettings:
    nms: str = one_of("soft", "hard", "matrix")
    iou: float = within(0.6, 0, 1)
    sigma: float = within(0.5, 0.01)
    min_score: float = within(0.005, 0, 1)
    confidence: float | None = within(None, 0, 1)  # for predictions; the model's own best-F1 score when absent
    max_detections: int = within(1000, 1, 100_000)
    flip: bool = False
    scales: list[float] = numbers([1.0], 0.1, 4)


@dataclass
class Settings:
    preset: str | None = None
    seed: int = within(0, 0, 2**31)
    device: str = "auto"
    precision: str = one_of("auto", "bfloat16", "float32")
    kernels: str = one_of("fast", "portable")
    data: DataSettings = field(default_factory=DataSettings)
    backbone: BackboneSettings = field(default_factory=BackboneSettings)
    cache: CacheSettings = field(default_factory=CacheSettings)
    head: HeadSettings = field(default_factory=HeadSettings)
    proxy: ProxySettings = field(default_factory=ProxySettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    detect: DetectSettings = field(default_factory=DetectSettings)

"""Builds a published model that returns its feature maps, with weights from the Hugging Face Hub if asked."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import timm
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models._features import FeatureGetterNet, FeatureListNet

from ..common.errors import MissingWeights, UserError, unknown
from ..common.log import warn_once
from ..common.machine import user_cache

DETR, DETR_REPOSITORY, DETR_PREFIX = "resnet50.detr", "facebook/detr-resnet-50", "model.backbone.conv_encoder.model."
SHUFFLENETS = tuple(f"shufflenet_v2_x{width}" for width in ("0_5", "1_0", "1_5", "2_0"))
TAPPED_DEPTHS = 1 / 6, 1 / 3, 2 / 3, 1  # of a transformer
Folder = Path | str | None


def create_model(name: str, pretrained: bool, **options: Any) -> Any:
    if name in SHUFFLENETS and not options:
        return _shufflenet(name, pretrained)
    if not timm.is_model(name) or ":" in name:
        raise unknown("backbone", name, [*timm.list_pretrained(), DETR, *([] if options else SHUFFLENETS)])
    try:
        if name == DETR:
            return _downloaded(partial(_detr, options)) if pretrained else _from_timm("resnet50", False, options)
        source = timm.models.get_pretrained_cfg(name)
        if pretrained and source and source.url and not source.hf_hub_id:
            raise _elsewhere(name, source.url)
        return _downloaded(partial(_from_timm, name, True, options)) if pretrained else _from_timm(name, False, options)
    except UserError:
        raise
    except Exception as error:  # timm, the hub and its HTTP client each raise their own kinds
        if not pretrained:
            raise UserError(f"The backbone {name} cannot be built: {error}") from None
        create_model(name, pretrained=False, **options)
        raise MissingWeights(
            f"The weights of {name} could not be loaded: {error}\n"
            "Download them on another machine and pass backbone.weights=FILE."
        ) from None


def _elsewhere(name: str, url: Any) -> UserError:
    return UserError(
        f"The weights of {name} are not on huggingface.co, and nasfcos downloads from nowhere else.\n"
        f"Download {url} yourself and pass backbone.weights=FILE."
    )


def _from_timm(name: str, pretrained: bool, options: dict[str, Any], folder: Folder = None) -> Any:
    create = partial(timm.create_model, name, pretrained=pretrained, cache_dir=folder, **options)
    with _without_classifier_warning():
        if not timm.models.is_model_in_modules(name, ["vision_transformer"]):
            return create(features_only=True)
        whole: Any = create(dynamic_img_size=True)
    blocks = sorted({max(round(share * len(whole.blocks)), 1) - 1 for share in TAPPED_DEPTHS})
    model: Any = FeatureGetterNet(whole, tuple(blocks), norm=True)
    model.pretrained_cfg = whole.pretrained_cfg
    return model


def _detr(options: dict[str, Any], folder: Folder) -> Any:
    """The ResNet-50 that was tuned on COCO as a part of DETR."""
    state = load_file(hf_hub_download(DETR_REPOSITORY, "model.safetensors", cache_dir=folder))
    model = _from_timm("resnet50", False, options)
    model.load_state_dict({key.removeprefix(DETR_PREFIX): x for key, x in state.items() if key.startswith(DETR_PREFIX)})
    return model


def _shufflenet(name: str, pretrained: bool) -> Any:
    """timm has none, so this is torchvision's."""
    if pretrained:
        raise _elsewhere(name, torchvision.models.get_model_weights(name).DEFAULT.url)
    whole, stages = torchvision.models.get_model(name), ("maxpool", "stage2", "stage3", "stage4")
    whole.feature_info = [
        {"module": stage, "reduction": 4 << index, "num_chs": channels}
        for index, (stage, channels) in enumerate(zip(stages, whole._stage_out_channels))
    ]
    model: Any = FeatureListNet(whole, len(stages))
    model.pretrained_cfg = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
    return model


def _downloaded(load: Callable[[Folder], Any]) -> Any:
    """Into the hub's own cache, else into ours, else into a folder that lasts for this call."""
    for folder in (None, user_cache() / "hub"):
        try:
            return load(folder)
        except OSError as error:
            if not error.filename:  # the network's errors are OSErrors too
                raise
            warn_once("The Hugging Face cache is not writable, so weights go elsewhere. HF_HOME sets its folder.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return load(scratch)


@contextmanager
def _without_classifier_warning() -> Iterator[None]:
    """A classifier's weights are left out on purpose."""

    def is_news(record: logging.LogRecord) -> bool:
        return "Unexpected keys" not in record.getMessage()

    logger = logging.getLogger("timm.models._builder")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)

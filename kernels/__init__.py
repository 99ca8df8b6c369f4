"""The network's costly operations. Each is one function, with a portable form and a kernel for some devices."""

from .devices import autocast, computing, pick_device, pick_dtype, using_device
from .dispatch import use_fast_kernels
from .portable import (
    attend,
    batch_norm_relu,
    conv1x1,
    conv2d,
    conv3x3,
    conv_norm_act,
    deform_conv,
    depthwise_conv,
    frozen_norm_act,
    group_norm_relu,
    max_pool,
    pair_sum,
    resize,
    scale_channels,
    softmax,
    spatial_mean,
    standardise,
    weighted_sum,
)
from .routing import routed

__all__ = [
    "attend",
    "autocast",
    "batch_norm_relu",
    "computing",
    "conv1x1",
    "conv2d",
    "conv3x3",
    "conv_norm_act",
    "deform_conv",
    "depthwise_conv",
    "frozen_norm_act",
    "group_norm_relu",
    "max_pool",
    "pair_sum",
    "pick_device",
    "pick_dtype",
    "resize",
    "routed",
    "scale_channels",
    "softmax",
    "spatial_mean",
    "standardise",
    "using_device",
    "use_fast_kernels",
    "weighted_sum",
]

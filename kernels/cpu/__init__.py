"""Numba kernels. They work on channels-last memory, eight channels at a time."""

import torch
from torch import Tensor

from .deform import deform_conv
from .depthwise import depthwise_conv
from .norm import batch_norm_relu, group_norm_relu
from .pointwise import conv1x1, pair_sum
from .simd import LANES
from .winograd import conv3x3

__all__ = [
    "batch_norm_relu",
    "conv1x1",
    "conv3x3",
    "deform_conv",
    "depthwise_conv",
    "group_norm_relu",
    "pair_sum",
    "supports",
]


def supports(x: Tensor) -> bool:
    half = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.float16
    return x.dtype in (torch.float32, torch.bfloat16) and x.shape[1] % LANES == 0 and not half

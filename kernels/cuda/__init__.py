"""Triton kernels and matrix products on channels-last memory. They accumulate in float32 and suit CUDA graphs."""

from functools import cache

import torch
from torch import Tensor

from .deform import deform_conv
from .depthwise import depthwise_conv
from .norm import batch_norm_relu, group_norm_relu
from .products import pair_sum, resize

__all__ = ["batch_norm_relu", "deform_conv", "depthwise_conv", "group_norm_relu", "pair_sum", "resize", "supports"]

MAX_PIXELS = 2**30  # kernels count a batch's pixels in 32 bits, and its elements in 64


@cache
def _runs_triton(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) >= (8, 0)


def supports(x: Tensor) -> bool:
    fits = 0 < x.numel() <= MAX_PIXELS * x.shape[1]
    return fits and x.dtype in (torch.float32, torch.bfloat16, torch.float16) and _runs_triton(x.device)

"""Operations written as dense matrix products, for the tensor cores. A NaN spreads through the matrices' zeros."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ..layout import nchw, nhwc


def _stretch(x: Tensor, length: int) -> Tensor:
    """Interpolate the middle axis of three. The matrix that does so is the identity, itself interpolated."""
    identity = torch.eye(x.shape[1], dtype=torch.float32, device=x.device)
    matrix = F.interpolate(identity[None, None], (length, len(identity)), mode="bilinear")[0]
    return torch.bmm(matrix.to(x.dtype).expand(len(x), -1, -1), x)


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """One product for each axis. PyTorch's kernel took 19 % of a training step."""
    (images, channels, _, width), (new_height, new_width) = x.shape, size
    rows = _stretch(nhwc(x).flatten(2), new_height).view(-1, width, channels)
    return nchw(_stretch(rows, new_width).view(images, new_height, new_width, channels))


def pair_sum(x: Tensor, weight: Tensor) -> Tensor:
    """A block-diagonal 1x1 convolution, which spares cuDNN a group for every output channel."""
    identity = torch.eye(len(weight), dtype=weight.dtype, device=x.device)
    matrix = (identity[..., None] * weight.view(-1, 1, 2)).flatten(1)
    return nchw(F.linear(nhwc(x), matrix.to(x.dtype)))

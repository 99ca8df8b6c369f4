"""Views between PyTorch's (batch, channels, height, width) and the kernels' (batch, height, width, channels)."""

from torch import Tensor


def nhwc(x: Tensor) -> Tensor:
    """Contiguous; free for a map that is already channels-last."""
    return x.permute(0, 2, 3, 1).contiguous()


def nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)

"""A depthwise convolution's gradients, from the two routines that a backend supplies on NHWC tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .layout import nchw, nhwc


class Depthwise(torch.autograd.Function):
    """`filtered(x, taps, dilation)` convolves with (size, size, channels) taps, mirrored if the dilation is negative.

    `taps_gradient(x, d_y, size, dilation)` returns their gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        dilation: int,
        filtered: Callable[..., Tensor],
        taps_gradient: Callable[..., Tensor],
    ) -> Tensor:
        x, taps = nhwc(x), nhwc(weight.transpose(0, 1))[0]
        ctx.save_for_backward(x, taps)
        ctx.dilation, ctx.filtered, ctx.taps_gradient = dilation, filtered, taps_gradient
        return nchw(filtered(x, taps, dilation))

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        (x, taps), d_y = ctx.saved_tensors, nhwc(d_y)
        d_x = nchw(ctx.filtered(d_y, taps, -ctx.dilation)) if ctx.needs_input_grad[0] else None
        d_taps = ctx.taps_gradient(x, d_y, len(taps), ctx.dilation)
        return d_x, nchw(d_taps[None]).transpose(0, 1), None, None, None

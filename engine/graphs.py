"""CUDA graphs. At small batches, launching a step's kernels takes longer than running them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from ..common.log import warn_once

GRAPH_DEVICES = ("cuda",)
EAGER_CALLS = 3  # kernels compile, cuDNN chooses and the optimizer allocates before the capture


class Graphed:
    """Calls a function of same-shaped tensors a few times, then captures it and replays the capture.

    Every call does its work exactly once. A function that cannot be captured is simply called.
    """

    def __init__(self) -> None:
        self.calls = 0
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = torch.cuda.CUDAGraph()

    def __call__(self, function: Callable[..., Any], *inputs: Any) -> Any:
        self.calls += 1
        if self.calls == EAGER_CALLS + 1:
            self._capture(function, inputs)
        if not self.graph:
            return function(*inputs)
        if self.calls <= EAGER_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                output = function(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return output
        tree_map(Tensor.copy_, self.inputs, inputs)
        self.graph.replay()
        return tree_map(Tensor.clone, self.output)  # the next replay overwrites it

    def _capture(self, function: Callable[..., Any], inputs: Any) -> None:
        """A capture runs nothing, so one that fails has changed no weight."""
        assert self.graph
        try:
            self.inputs = tree_map(Tensor.clone, inputs)
            # A capture cannot reclaim cached memory. Emptying the cache waits for all streams, so it is done only when
            # memory is tight, and not each time as `torch.cuda.graph` does.
            if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[0]:
                torch.cuda.empty_cache()
            with torch.cuda.stream(self.stream):
                # A data loader's thread may pin memory meanwhile, which the default mode forbids.
                self.graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self.output = function(*self.inputs)
                finally:
                    self.graph.capture_end()
        except RuntimeError as error:
            self.graph = self.inputs = None
            cause = str(error.__context__ or error).partition("\n")[0]
            warn_once(f"The training step cannot be captured as a CUDA graph, and runs without one: {cause}")

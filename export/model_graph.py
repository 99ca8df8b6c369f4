"""A whole model as one ONNX graph: pixels in, and whatever its task finds out."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import ModelProto, TensorProto, helper
from torch import Tensor, nn

from ..common.errors import UserError
from ..inference.letterbox import Letterbox
from ..models.crnn import Crnn
from ..models.network import Network
from ..tasks import Boxes
from .folding import folded
from .graph import to_onnx
from .onnx_file import INPUT
from .onnx_reader import READER_OUTPUT
from .precision import to_float16, to_int8

TRACED_SHAPE = 416, 288  # width and height for a graph of free size: no level is square, or has a side of 1


class Decoded(nn.Module):
    def __init__(self, detector: Network, task: Boxes) -> None:
        super().__init__()
        self.detector, self.task = detector, task

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.task.decode(self.detector(images), self.detector.architecture, images.shape[2], images.shape[3])


def model_graph(model: Network, letterbox: Letterbox, batch: bool = False, task: Boxes | None = None) -> ModelProto:
    """In float32, for one image at a time, or with `batch` for any number."""
    width, height = letterbox.canvas or TRACED_SHAPE
    example = torch.zeros(2 if batch else 1, 3, height, width)
    free_axes = {0: "batch"} if batch else {}
    free_axes |= {} if letterbox.canvas else {2: "height", 3: "width"}
    task = task or Boxes()
    try:
        graph = folded(to_onnx(Decoded(model, task).eval(), (example,), [INPUT], list(task.outputs), list(free_axes)))
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        way_out = (
            "Try a fixed size, one image at a time, or another backbone." if free_axes else "Try another backbone."
        )
        raise UserError(f"PyTorch cannot export this model: {reason}\n{way_out}") from error
    # The exporter's names for free sides are formulas.
    sides = [free_axes.get(axis, side) for axis, side in enumerate(example.shape)]
    graph.graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, sides))
    for output in graph.graph.output:
        is_map = output.name in ("prototypes", "heatmaps", "stuff")
        names = ("batch", "channels", "rows", "columns") if is_map else ("batch", "locations")
        for dim, name in zip(output.type.tensor_type.shape.dim, names):
            if not dim.dim_value:
                dim.dim_param = name
    return graph


def reader_graph(model: Crnn) -> ModelProto:
    """In float32, for any number of crops."""
    example = torch.zeros(2, 3, *model.architecture.size[::-1])
    graph = folded(to_onnx(nn.Sequential(model, nn.Softmax(-1)).eval(), (example,), [INPUT], [READER_OUTPUT], [0]))
    for value in *graph.graph.input, *graph.graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return graph


def save_graph(
    path: Path,
    graph: ModelProto,
    precision: str,
    calibration: Iterable[dict[str, np.ndarray]],
    about: dict[str, str],
    winograd: bool = False,
) -> None:
    """Only INT8 reads the `calibration` inputs."""
    if precision != "float32":
        graph = to_float16(graph) if precision == "float16" else to_int8(graph, calibration)
    elif winograd:
        from .winograd import use_winograd

        use_winograd(graph)
    helper.set_model_props(graph, about)
    onnx.checker.check_model(graph, full_check=True)
    onnx.save(graph, path, "protobuf")

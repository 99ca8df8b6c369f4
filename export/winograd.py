"""3x3 convolutions by Winograd's method, which ONNX Runtime lacks on CPUs, spelled out in standard operators."""

from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from ..kernels.cpu.tiles import PATCH, TILE
from ..kernels.cpu.winograd import FILTER_TRANSFORM, POINTS

MIN_CHANNELS = 64  # the fewer, the more of the work is in the transforms
PLAIN = {"group": 1, "strides": [1, 1], "dilations": [1, 1]}
# The transforms of `kernels.cpu.tiles`, as matrices.
A_T = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
B_T = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]


class Nodes:
    """Writes operators. An input is the name of a value, or else a constant."""

    def __init__(self, model: ModelProto) -> None:
        self.written: list[NodeProto] = []
        self._graph, self._constants = model.graph, dict[object, str]()

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if (key := (array.shape, array.dtype, array.tobytes())) not in self._constants:
            self._constants[key] = f"winograd.constant_{len(self._constants)}"
            self._graph.initializer.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"winograd/{kind}_{len(self.written)}"
        self.written.append(helper.make_node(kind, [*map(self._name, inputs)], [name], name, **attributes))
        return name


class Tiling(NamedTuple):
    """What depends on a map's size alone."""

    pads: str
    patches: str  # (6, 6, images, tiles down, tiles across): the place of each of their pixels in the padded map
    pixels: str  # (images, height, width): the place of each in tiles that lie in that order


def _tiling(op: Nodes, x: str) -> Tiling:
    def counting(end: str, axes_after: int, step: int = 1) -> str:
        return op("Reshape", op("Mul", op("Range", 0, end, 1), step), [-1] + [1] * axes_after)

    def place(first: str, *sides_and_indices: tuple[Any, str]) -> str:
        for side, index in sides_and_indices:
            first = op("Add", op("Mul", first, side), index)
        return first

    images, height, width = (op("Gather", op("Shape", x), axis) for axis in (0, 2, 3))
    down, across = (op("Div", op("Add", side, TILE - 1), TILE) for side in (height, width))
    tall, wide = (op("Add", op("Mul", tiles, TILE), PATCH - TILE) for tiles in (down, across))
    below, right = (op("Sub", op("Sub", padded, side), [1]) for padded, side in ((tall, height), (wide, width)))
    image, row, column = counting(images, 2), counting(height, 1), counting(width, 0)
    rows = op("Add", np.arange(PATCH).reshape(-1, 1, 1, 1, 1), counting(down, 1, TILE))
    columns = op("Add", np.arange(PATCH).reshape(-1, 1, 1, 1), counting(across, 0, TILE))
    inside = place(op("Mod", row, TILE), (TILE, op("Mod", column, TILE)))
    return Tiling(
        op("Concat", [0, 1, 1, 0, 0], below, right, [0], axis=0),
        place(image, (tall, rows), (wide, columns)),
        place(inside, (images, image), (down, op("Div", row, TILE)), (across, op("Div", column, TILE))),
    )


def _transformed(op: Nodes, transform: list[list[int]], patches: str) -> str:
    """Along both of the patches' axes, which come first."""
    matrix = np.array(transform, np.float32)
    rows = op("MatMul", matrix, op("Reshape", patches, [PATCH, -1]))
    return op("MatMul", matrix, op("Reshape", rows, [len(matrix), PATCH, -1]))


def _convolve(op: Nodes, node: NodeProto, outputs: int, inputs: int, tiling: Tiling) -> None:
    """Channels come last, so that whole pixels are copied. The runtime cancels the transposes between two of these."""
    x, weight, *bias = filter(None, node.input)
    # The runtime transforms the filters when it loads the file, which so stays as small as it was.
    taps = op("Reshape", op("Transpose", weight, perm=[2, 3, 1, 0]), [9, -1])
    filters = op("Reshape", op("MatMul", FILTER_TRANSFORM.numpy(), taps), [POINTS, inputs, outputs])
    padded = op("Pad", op("Transpose", x, perm=[0, 2, 3, 1]), tiling.pads)
    points = _transformed(op, B_T, op("Gather", op("Reshape", padded, [-1, inputs]), tiling.patches))
    tiles = _transformed(op, A_T, op("MatMul", op("Reshape", points, [POINTS, -1, inputs]), filters))
    y = op("Gather", op("Reshape", tiles, [-1, outputs]), tiling.pixels)
    op("Transpose", op("Add", y, *bias) if bias else y, perm=[0, 3, 1, 2])
    op.written[-1].output[:] = node.output


def _suits(node: NodeProto, filters: list[int]) -> bool:
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    is_plain = given.get("pads") == [1] * 4 and all(given.get(name, usual) == usual for name, usual in PLAIN.items())
    return is_plain and filters[2:] == [3, 3] and min(filters[:2]) >= MIN_CHANNELS


def use_winograd(model: ModelProto) -> None:
    """In a folded float32 graph."""
    graph, op, tilings = model.graph, Nodes(model), dict[object, Tiling]()
    filters = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    shapes = {
        value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim] for value in graph.value_info
    }
    for node in graph.node:
        if node.op_type != "Conv" or not _suits(node, filters.get(node.input[1], [])):
            op.written.append(node)
            continue
        sides = tuple(shapes.get(x := node.input[0], [])[2:])  # free ones are formulas, so equal maps are known
        if (size := sides if sides and all(sides) else x) not in tilings:
            tilings[size] = _tiling(op, x)
        outputs, inputs, *_ = filters[node.input[1]]
        _convolve(op, node, outputs, inputs, tilings[size])
    graph.ClearField("node")
    graph.node.extend(op.written)

"""From PyTorch modules to ONNX graphs in standard operators."""

import ast
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

import torch
from onnx import ModelProto
from onnxscript import ir
from onnxscript.optimizer import fold_constants, remove_unused_nodes
from torch import nn

from ..common.garbage import uncollected
from ..kernels.dispatch import substituting
from .operators import SUBSTITUTES, TRANSLATIONS

OPSET = 20


@contextmanager
def _exporting() -> Iterator[None]:
    """Without the exporter's chatter, since exports are checked by running them, or the work that only serves it."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        config = torch.fx.config
        if hasattr(config, "do_not_emit_stack_traces"):
            stack.callback(setattr, config, "do_not_emit_stack_traces", config.do_not_emit_stack_traces)
            config.do_not_emit_stack_traces = True
        stack.enter_context(uncollected())
        yield


def _name_nodes_and_drop_notes(model: ir.Model) -> None:
    """A node is named after its module, as in `head.box/Conv_7`. The notes hold paths of this machine."""
    graph = model.graph
    for index, node in enumerate(graph):
        *modules, _ = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "['']"))
        node.name = f"{modules[-1] if modules else ''}/{node.op_type}_{index}"
    values = *graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)
    noted: list[Any] = [model, graph, *graph, *values]
    for item in noted:
        item.metadata_props.clear()
        item.doc_string = None


def to_onnx(
    module: nn.Module,
    example: tuple[Any, ...],
    inputs: Sequence[str],
    outputs: Sequence[str] | None = None,
    free_axes: Sequence[int] = (),
) -> ModelProto:
    """The module at the example's shapes, but for the first input's `free_axes`. Nothing is optimised yet.

    Each tensor in `example`, alone or in a list, becomes an input.
    """
    with _exporting(), substituting(**SUBSTITUTES), torch.no_grad():
        program = torch.onnx.export(
            module,
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=(dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC),) if free_axes else None,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # Unlike the runtime's, this pass replaces sequences of tensors, which OpenCV lacks. It leaves weights alone.
        fold_constants(program.model, output_size_limit=0)
        remove_unused_nodes(program.model)
        _name_nodes_and_drop_notes(program.model)
        return ir.to_proto(program.model)

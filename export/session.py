"""ONNX Runtime, which only the `deploy` extra installs."""

import os
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ..common.errors import UserError
from ..common.machine import local_cores

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

ERRORS_ONLY = 3  # among ONNX Runtime's log levels


def available() -> bool:
    return all(find_spec(name) for name in ("onnx", "onnxruntime", "onnxscript"))


def runtime() -> ModuleType:
    """The onnxruntime module, with its telemetry off. Call this before importing any ONNX tool."""
    if not available():
        raise UserError("ONNX models need the extra `deploy`. In the checkout, run: pip install -e '.[deploy]'")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def quiet_options() -> SessionOptions:
    options = runtime().SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    return options


def open_session(model: bytes | Path, threads: int | None = None) -> InferenceSession:
    """On the CPU; by default on all the cores that this process may use."""
    options = quiet_options()
    options.intra_op_num_threads = threads or local_cores()
    # Between two runs, spinning threads would take cores from pre- and post-processing.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return runtime().InferenceSession(model, options, providers=["CPUExecutionProvider"])

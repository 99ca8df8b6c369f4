"""Sends each operation to its device's kernel, where there is one that fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import torch
from torch import Tensor

from ..common.log import warn_once

PROCESSORS = {"cpu": "CPU", "cuda": "GPU"}
_fast = ContextVar("fast", default=True)


@contextmanager
def use_fast_kernels(enabled: bool) -> Iterator[None]:
    """Inside `use_fast_kernels(False)`, every operation runs in plain PyTorch."""
    token = _fast.set(enabled)
    try:
        yield
    finally:
        _fast.reset(token)


def is_traced() -> bool:
    """A tracer or an exporter must see standard operators."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def runs_fast() -> bool:
    return _fast.get() and not is_traced()


def report_fallback(processor: str, error: Exception) -> None:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    warn_once(f"The fast {processor} kernels cannot start, so PyTorch's slower ones are used: {reason}")


@cache
def _backend(device_type: str) -> ModuleType | None:
    if device_type not in PROCESSORS:
        return None
    try:
        return import_module(f".{device_type}", __package__)
    except Exception as error:  # Numba or Triton is absent, or does not fit the other libraries
        report_fallback(PROCESSORS[device_type], error)
        return None


def _kernel(name: str, x: Tensor) -> Callable[..., Any] | None:
    if not runs_fast():
        return None
    backend = _backend(x.device.type)
    return getattr(backend, name, None) if backend and backend.supports(x) else None


_substitutes: ContextVar[dict[str, Callable[..., Any]]] = ContextVar("substitutes")


@contextmanager
def substituting(**operations: Callable[..., Any]) -> Iterator[None]:
    """Inside, these functions stand in for the operations of their names, as an exporter's own forms do."""
    token = _substitutes.set(operations)
    try:
        yield
    finally:
        _substitutes.reset(token)


def dispatched[Operation: Callable[..., Any]](portable: Operation) -> Operation:
    """Replace a function by the backend's function of the same name.

    The first argument, a feature map or a list of them, chooses the backend. A kernel gets it in the autocast
    precision, computes in that precision, and may return NotImplemented to leave a case to the portable form.
    """

    @wraps(portable)
    def operation(maps: Tensor | list[Tensor], *args: Any, **options: Any) -> Any:
        if substitute := _substitutes.get({}).get(portable.__name__):
            return substitute(maps, *args, **options)
        first = maps if isinstance(maps, Tensor) else maps[0]
        if kernel := _kernel(portable.__name__, first):
            if torch.is_autocast_enabled(first.device.type):
                dtype = torch.get_autocast_dtype(first.device.type)
                maps = maps.to(dtype) if isinstance(maps, Tensor) else [x.to(dtype) for x in maps]
            with torch._C.DisableTorchFunction():  # within `routed`, each of the kernel's own calls would be inspected
                result = kernel(maps, *args, **options)
            if result is not NotImplemented:
                return result
        return portable(maps, *args, **options)

    return cast(Operation, operation)

"""Which device and precision to compute in, and process-wide switches that make them fast."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..settings.errors import UserError
from ..settings.schema import Settings
from .dispatch import use_fast_kernels

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def pick_device(name: str) -> torch.device:
    available = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return available or torch.device("cpu")
    present = ["cpu"]
    if available:
        present += [available.type, *(f"{available.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in present:
        raise UserError(f"There is no device {name!r} here. Pass --device with one of: {', '.join(present)}.")
    device = torch.device(name)
    if device.index is not None:  # streams and kernels go to the current device
        torch.accelerator.set_device_index(device.index)
    return device


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware multiplies in it; emulated, it is slower than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # Cached casts would outlive a CUDA graph's capture.
    device_type = "cpu" if dtype == torch.float32 else device.type
    return torch.autocast(device_type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


@contextmanager
def computing(settings: Settings, device: torch.device) -> Iterator[None]:
    """A forward pass, with the kernels and the precision that the settings ask for."""
    with use_fast_kernels(settings.kernels == "fast"), autocast(device, pick_dtype(settings.precision, device)):
        yield


def tune_process() -> None:
    """Settings for a process that trains or caches."""
    torch.backends.cudnn.benchmark = True
    if platform.libc_ver()[0] == "glibc":
        # By default every large tensor is mapped, faulted in page by page, and unmapped again in each step.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)

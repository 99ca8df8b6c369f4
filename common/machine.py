"""The cores and memory that this process may use."""

import ctypes
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import platformdirs
import psutil

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _control_groups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it, in versions 1 and 2. Each may set a limit."""
    folders: list[Path] = []
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # A container sees its own group at the top, whatever the host calls it.
                own = Path(group.lstrip("/"))
                folders += [CGROUPS / (controllers and controller) / part for part in (own, *own.parents)]
    return folders


def _limit(*files: Path) -> list[int]:
    """The numbers in a container's limit, which the host's totals do not show. Empty if there is no limit."""
    with suppress(OSError, ValueError):  # absent, or "max"
        numbers = [int(word) for file in files for word in file.read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


def local_cores() -> int:
    cores = os.process_cpu_count() or 1
    for group in _control_groups("cpu"):
        if quota := _limit(group / "cpu.max") or _limit(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            cores = min(cores, quota[0] // quota[1])
    return max(1, cores)


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or platform.machine()


def local_memory() -> int:
    files = [group / name for group in _control_groups("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().available, *(limit for file in files for limit in _limit(file))])


def user_cache() -> Path:
    """For what belongs to this machine rather than to a run. Deleting it loses nothing but time."""
    return Path(os.environ.get("NASFCOS_CACHE") or platformdirs.user_cache_dir("nasfcos"))


def keep_freed_memory() -> None:
    """For a process that is ours, as it cannot be undone. Else each step maps and faults in its large tensors anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)

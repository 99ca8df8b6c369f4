"""Machines where a fast path cannot start, and containers' limits."""

import errno
import os
import subprocess
import sys
from functools import cache

import numba
import pytest
import torch
from torch.nn import functional as F

from nasfcos import kernels
from nasfcos.common import jit, machine
from nasfcos.common.errors import UserError
from nasfcos.common.log import warn_once
from nasfcos.kernels import dispatch, portable
from nasfcos.trainer.processes import joined


@pytest.fixture(autouse=True)
def fresh_warnings():
    warn_once.cache_clear()


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_kernels_run_where_no_cache_folder_is_writable():
    code = """
import numba.core.caching, numpy as np, torch
def refuse(self): raise OSError(30, "Read-only file system")
numba.core.caching._CacheLocator.ensure_cache_path = refuse
from nasfcos.kernels import cpu
from nasfcos.tasks.boxes.nms import _greedy
print(cpu.pair_sum(torch.ones(1, 32, 1, 1), torch.ones(16, 2, 1, 1)).sum().item())
print(_greedy(np.array([[0.0, 0, 1, 1]] * 2), np.array([0.5, 0.25]), 0.5, 0.0, 0.0).tolist())
"""
    done = python(code)
    assert done.stdout.splitlines() == ["32.0", "[0.5, 0.0]"]
    assert done.stderr.count(jit.NO_CACHE) == 1


def test_kernels_run_when_the_disk_is_full(monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(numba.core.caching.IndexDataCacheFile, "save", refuse)
    assert jit.compiled()(lambda x: x + 1)(1) == 2
    assert caplog.messages == [jit.NO_CACHE]


def test_using_the_package_leaves_threads_and_loggers_alone():
    code = """
import logging, numba, torch
torch.set_num_threads(1)
from nasfcos.kernels import cpu
from nasfcos.models.backbone import Backbone
Backbone("mobilenetv2_100.ra_in1k", pretrained=True)
cpu.pair_sum(torch.ones(1, 32, 1, 1), torch.ones(16, 2, 1, 1))
print(torch.get_num_threads(), numba.get_num_threads(), logging.getLogger("timm.models._builder").filters)
"""
    done = python(code, NUMBA_NUM_THREADS="3", OMP_NUM_THREADS="3")
    assert done.stdout.strip() == "1 3 []"
    assert "Unexpected keys" not in done.stderr


def test_a_backend_that_cannot_be_imported_leaves_the_portable_forms(monkeypatch, caplog):
    def refuse(*_):
        raise ImportError("Numba needs NumPy 2.3 or less")

    monkeypatch.setattr(dispatch, "import_module", refuse)
    monkeypatch.setattr(dispatch, "_backend", cache(dispatch._backend.__wrapped__))
    for _ in range(2):
        assert kernels.pair_sum(torch.ones(1, 32, 1, 1), torch.ones(16, 2, 1, 1)).sum() == 32
    assert ["needs NumPy" in message for message in caplog.messages] == [True]


@pytest.fixture
def gpu(monkeypatch):
    def install(capability, builds):
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
        monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)

    return install


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (12, 0)])
def test_a_gpu_that_torch_was_not_built_for(gpu, capability, caplog):
    gpu(capability, "sm_75 sm_80 sm_90a sm_100")
    assert (
        kernels.pick_device("auto") == kernels.pick_device("auto") == kernels.pick_device("cpu") == torch.device("cpu")
    )
    assert len(caplog.messages) == 1
    with pytest.raises(UserError, match="capability is {}.{}.*the device cpu".format(*capability)):
        kernels.pick_device("cuda:0")


@pytest.mark.parametrize("capability, builds", [((8, 9), "sm_80"), ((12, 0), "sm_90 compute_90"), ((9, 4), "gfx942")])
def test_a_gpu_that_torch_can_run_on(gpu, capability, builds):
    gpu(capability, builds)
    assert kernels.pick_device("auto") == kernels.pick_device("cuda") == torch.device("cuda")


def test_more_processes_than_gpus(gpu, monkeypatch):
    gpu((9, 0), "sm_90")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in "WORLD_SIZE", "LOCAL_WORLD_SIZE":
        monkeypatch.setenv(name, "2")
    with pytest.raises(UserError, match="--nproc-per-node=1, not 2"), joined("auto"):
        pass


def test_a_device_without_the_backward_pass_of_grid_sample(monkeypatch, caplog):
    class OnMps(torch.Tensor):
        is_mps = True

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    def refuse(_):
        raise NotImplementedError("aten::grid_sampler_2d_backward")

    def grid_sample(x, grid, **options):
        y = stock(x, grid, **options)
        if isinstance(x, OnMps) or x is grid:  # the second is the probe, which this machine must make on its CPU
            y.register_hook(refuse)
        return y

    x, grid, stock = torch.randn(1, 2, 3, 3, requires_grad=True), torch.rand(1, 2, 2, 2), F.grid_sample
    (want,) = torch.autograd.grad(stock(x, grid, align_corners=False).sum(), x)
    monkeypatch.setattr(F, "grid_sample", grid_sample)
    monkeypatch.setattr(portable, "_learns_through_sampling", cache(portable._learns_through_sampling.__wrapped__))
    portable._grid_sample(x.as_subclass(OnMps), grid).sum().backward()
    assert torch.equal(x.grad, want)
    assert ["sample on the CPU" in message for message in caplog.messages] == [True]


V1 = {"cpu/cpu.cfs_quota_us": "350000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "4096"}
V1_OWN = "4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/"


@pytest.mark.parametrize(
    "own, files, cores, memory",
    [
        ("0::/", {"cpu.max": "200000 100000", "memory.max": "4096"}, 2, 4096),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/memory.max": "99", "job/memory.max": "77"}, 1, 77),
        (V1_OWN, V1, 3, 4096),
        (V1_OWN, {name.replace("/", "/docker/abc/"): text for name, text in V1.items()}, 3, 4096),
        (V1_OWN, V1 | {"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63 - 4096)}, 64, None),
    ],
)
def test_limits_of_control_groups(own, files, cores, memory, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.local_cores() == cores
    assert machine.local_memory() == memory if memory else 2**20 < machine.local_memory() < 2**60

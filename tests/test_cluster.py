import ipaddress
import ntpath
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest
from commands import journal, spawn, wait_until

from nasfcos.common.machine import local_cores
from nasfcos.workers.capacity import Capacity, fit_workers
from nasfcos.workers.cluster import OBJECT_STORE_BYTES, private_home

pytestmark = pytest.mark.skipif(local_cores() < 2, reason="needs two cores")


def test_workers_are_cut_to_what_fits():
    assert fit_workers(8, cores=2, gpus=0, memory=16e9, gpu_trials=4) == Capacity(2, 1, 1, False)
    assert fit_workers(8, cores=16, gpus=0, memory=3.5e9, gpu_trials=4) == Capacity(3, 5, 1, False)
    assert fit_workers(8, cores=16, gpus=1, memory=99e9, gpu_trials=4) == Capacity(1, 1, 4, True)
    assert fit_workers(8, cores=64, gpus=4, memory=99e9, gpu_trials=4) == Capacity(4, 1, 2, True)


def test_no_more_trials_share_a_gpu_than_have_streams_of_their_own():
    assert fit_workers(None, cores=16, gpus=1, memory=99e9, gpu_trials=64).slots == 16


def test_on_windows_too_ray_gets_a_private_home_in_the_users_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("nasfcos.workers.cluster.sys", SimpleNamespace(platform="win32", executable=sys.executable))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = dict(os.environ)
    with private_home() as home:
        assert Path(home).parent == tmp_path and Path(ntpath.expanduser("~/ray_bootstrap_config.yaml")).exists()
    assert os.environ == before


def addresses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    return {getattr(address, "ipv4_mapped", None) or address for address in map(ipaddress.ip_address, found)}


def actors(parent):
    found = []
    for process in parent.children(recursive=True):
        with suppress(psutil.Error, IndexError):
            found += [process] if process.cmdline()[0].startswith("ray::Actor") else []
    return found


def survivors(processes, seconds):
    return [p for p in psutil.wait_procs(processes, timeout=seconds)[1] if p.status() != psutil.STATUS_ZOMBIE]


def assert_same_start(ours, alone):
    """The first trials are sampled before anything is learned; other thread counts round rewards differently."""
    assert [line["trial"] for line in ours] == list(range(25))
    assert {line["status"] for line in ours} <= {"ok", "stopped"}
    assert [line["genotype"] for line in ours[:5]] == [line["genotype"] for line in alone[:5]]
    assert [line["reward"] for line in ours[:5]] == pytest.approx([line["reward"] for line in alone[:5]], abs=0.05)


def test_a_local_search_is_private_and_survives_a_killed_worker_and_driver(run, finished, tmp_path, monkeypatch):
    shutil.copy(finished / "costs.json", run)
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    driver = spawn("search", "--run", run, "--trials", 15, "--workers", 2, "--device", "cpu")
    wait_until(lambda: len(journal(run)) >= 3, driver)
    family = [parent := psutil.Process(driver.pid), *parent.children(recursive=True)]
    assert (used := addresses(family)) and all(address.is_loopback for address in used)
    environment = next(process for process in family if process.name() == "gcs_server").environ()
    home = Path(environment["HOME"])
    assert environment["RAY_AUTH_MODE"] == "token" and environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert home != Path.home() and (home / "ray_bootstrap_config.yaml").exists()

    actors(parent)[0].kill()
    wait_until(lambda: len(journal(run)) >= 14, driver)
    family = parent.children(recursive=True)
    driver.kill()
    assert not survivors(family, 10) and not home.exists()

    resumed = spawn("search", "--run", run, "--trials", 15, "--workers", 1, "--device", "cpu")
    assert resumed.wait(300) == 0, resumed.stdout.read()
    assert_same_start(journal(run), journal(finished))


def test_a_cluster_without_a_shared_disk_loses_a_node_and_gains_one(run, finished, tmp_path):
    shutil.copy(finished / "costs.json", run)
    small = {"object_store_memory": OBJECT_STORE_BYTES, "memory": 2**31}
    with private_home() as home, patch.dict(os.environ, RAY_TMPDIR=home):
        from ray.cluster_utils import Cluster

        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})

        def add_node(disk):
            with patch.dict(os.environ, NASFCOS_CACHE=str(tmp_path / disk)):
                return cluster.add_node(num_cpus=1, **small)

        try:
            driver = spawn("search", "--run", run, "--trials", 15, "--address", cluster.address, "--device", "cpu")
            assert any("Running" in line for line in driver.stdout)  # it waits for its first worker
            first = add_node("first")
            wait_until(lambda: len(journal(run)) >= 3, driver)
            psutil.Process(driver.pid).suspend()  # or the search could end before its node does
            mapped = {region.path for actor in actors(psutil.Process()) for region in actor.memory_maps()}
            (copy,) = (tmp_path / "first").rglob("features.h5")
            assert {path for path in mapped if path.endswith(".h5")} == {str(copy)}
            cluster.remove_node(first, allow_graceful=False)
            psutil.Process(driver.pid).resume()
            add_node("late")
            wait_until(lambda: list((tmp_path / "late").rglob("features.h5")), driver)
            (copy,) = (tmp_path / "late").rglob("features.h5")
            copied = copy.stat().st_mtime_ns
            assert driver.wait(300) == 0, driver.stdout.read()
        finally:
            cluster.shutdown()
    assert copy.read_bytes() == (run / "features.h5").read_bytes() and copy.stat().st_mtime_ns == copied
    assert (run / "pyramid.h5").read_bytes() == copy.with_name("pyramid.h5").read_bytes()
    assert_same_start(journal(run), journal(finished))


def test_cleaning_up_spares_the_process_that_tracks_the_callers_locks():
    code = "import multiprocessing, nasfcos.workers.cluster as c\nwith c.private_home(): lock = multiprocessing.Lock()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

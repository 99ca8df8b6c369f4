import logging
import os
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import Phase, settings

from nasfcos.common.process import yield_idle_threads

yield_idle_threads()  # as a command does, before PyTorch is imported
# Triton reads this when first imported, which any test module may cause through torch.
os.environ.setdefault("TRITON_INTERPRET", "0" if shutil.which("nvidia-smi") else "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real datasets and the yardstick. Tests that need it skip without it."""
    folder = Path(os.environ.get("NASFCOS_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(autouse=True, scope="session")
def own_user_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NASFCOS_CACHE", str(tmp_path_factory.mktemp("user-cache")))
        yield


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        # pytest listens to loggers that do not propagate, and with a listener, PyTorch's exporter prints every graph.
        logging.getLogger("torch.__trace").propagate = True


@pytest.fixture
def two_threads():
    """Each test process has one, which would hide a race within a kernel."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """A folder that the first test process to need it makes for all of them."""
    base = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def folder(name, make):
        with FileLock(base / f"{name}.lock"):
            if not (done := base / f"{name}.done").exists():
                make(base / name)
                done.touch()
        return base / name

    return folder


@pytest.fixture(scope="session")
def scenes(made_once):
    from nasfcos.dataset import write_scenes

    return made_once("scenes", lambda folder: write_scenes(folder, 60, seed=0))


@pytest.fixture(scope="session")
def cached_run(made_once, scenes):
    from commands import TINY, nasfcos

    return made_once("cached", lambda folder: nasfcos("cache", "--run", folder, "--data", scenes, *TINY))


@pytest.fixture
def run(cached_run, tmp_path):
    """A run folder of the test's own, with a tiny feature cache."""
    return shutil.copytree(cached_run, tmp_path / "run")


@pytest.fixture(scope="session")
def finished(made_once, cached_run, tmp_path_factory):
    """A whole search. Tests leave it as it is."""
    from commands import SEARCH, nasfcos

    folder = made_once("finished", lambda folder: nasfcos(*SEARCH, "--run", shutil.copytree(cached_run, folder)))
    return shutil.copytree(folder, tmp_path_factory.mktemp("finished") / "run")  # commands lock their run


@pytest.fixture
def steady_machine(monkeypatch):
    """A run's stored latencies hold, even if a shared host has changed its speed since."""
    monkeypatch.setattr("nasfcos.costs.profiler.MAX_DRIFT", float("inf"))


@pytest.fixture
def searched(finished, tmp_path, steady_machine):
    return shutil.copytree(finished, tmp_path / "searched")


@pytest.fixture(scope="session")
def trained_run(made_once, tmp_path_factory, scenes):
    """Trained just long enough to detect something. Tests leave its model as it is."""
    from commands import TINY, nasfcos

    words = *TINY, "train.epochs=14", "train.size=128", "train.fpn_width=32", "train.head_width=32"
    folder = made_once(
        "trained", lambda run: nasfcos("train", "--run", run, "--data", scenes, "--genotype", "fcos", *words)
    )
    return shutil.copytree(folder, tmp_path_factory.mktemp("trained") / "run")


@pytest.fixture(scope="session")
def plates(made_once):
    from plates import write_plates

    return made_once("plates", write_plates)


@pytest.fixture(scope="session")
def reader_run(made_once, tmp_path_factory, plates):
    """A reader of those plates, with its export. Tests leave both as they are."""
    from commands import nasfcos
    from plates import RECIPE

    def make(run):
        nasfcos("train", "--run", run, "--data", plates, *RECIPE, "--epochs", 50, "precision=float32")
        nasfcos("export", "--run", run)

    return shutil.copytree(made_once("reader", make), tmp_path_factory.mktemp("reader") / "run")


@pytest.fixture(scope="module")
def brief_timing():
    """For tests in which no latency decides anything."""
    from nasfcos.common import stopwatch

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopwatch, "ROUNDS", 1)
        patch.setattr(stopwatch, "MIN_ROUNDS", 1)
        patch.setattr(stopwatch, "SPELL", 0)
        yield


@pytest.fixture(scope="session")
def shapes(made_once):
    from shapes import write_shapes

    return made_once("shapes", lambda folder: write_shapes(folder, {"train": 8, "val": 6}))

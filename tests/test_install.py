"""The wheel, built from a copy of the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]


def python(folder, *words, **environment):
    done = subprocess.run([sys.executable, *words], cwd=folder, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture(scope="module")
def sources():
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    listed = subprocess.check_output(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    return [Path(name) for name in listed.decode().splitlines() if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def installed(sources, tmp_path_factory):
    copy, site = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("site")
    for path in sources:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, copy / path)
    python(copy, "-c", "from setuptools.build_meta import build_wheel; build_wheel('dist')")
    with ZipFile(*copy.glob("dist/*.whl")) as wheel:
        wheel.extractall(site)
    return site


def test_the_wheel_holds_the_packages_files_and_the_licence(sources, installed):
    wanted = {path for path in sources if (ROOT / path.parts[0] / "__init__.py").exists()}
    held = {path.relative_to(installed / "nasfcos") for path in installed.glob("nasfcos/**/*") if path.is_file()}
    assert {path for path in held if "__pycache__" not in path.parts} == wanted >= {Path("settings/presets/cpu.yaml")}
    (metadata,) = set(installed.iterdir()) - {installed / "nasfcos"}
    assert [path.read_text() for path in metadata.rglob("LICENSE")] == [(ROOT / "LICENSE").read_text()]


def test_it_runs_beside_a_users_modules_of_the_same_names(installed, scenes, tmp_path):
    (tmp_path / "cache").mkdir()
    for name in ("search.py", "cache/__init__.py", "dataset.py", "settings.py", "scripts.py", "workflow.py"):
        (tmp_path / name).write_text("raise SystemExit('The module of the user was imported.')")
    origin = python(tmp_path, "-c", "import nasfcos.cache as c; print(c.__file__)", PYTHONPATH=installed)
    assert Path(origin).is_relative_to(installed)
    command = "-m", "nasfcos.scripts", "check", "--data", scenes, "--json", "preset=demo"
    assert json.loads(python(tmp_path, *command, PYTHONPATH=installed))["splits"]["train"]["images"] == 42


def test_a_command_that_loads_the_libraries_ends_without_a_word_from_them(tmp_path):
    command = sys.executable, "-m", "nasfcos.scripts", "describe", "fcos", "--backbone", "resnet18"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

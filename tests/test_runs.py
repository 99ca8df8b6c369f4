"""A run loses nothing, leaks nothing, and passes nothing stale or foreign as its own."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
import torch
from commands import SEARCH, TINY, call, journal, nasfcos, refusal, split_lists
from labelled import coco, write
from PIL import Image

from nasfcos.dataset import Instances, load_dataset
from nasfcos.inference.detector import Detector, detection_limit
from nasfcos.inference.letterbox import Letterbox
from nasfcos.models.header import read_model_header
from nasfcos.settings.layers import build_settings, read_layer
from nasfcos.tasks.boxes.evaluation import Evaluation
from nasfcos.workflow import Experiment, load_detector

pytestmark = pytest.mark.usefixtures("brief_timing")

BRIEF = *TINY, "--genotype", "fcos", "train.epochs=0.1", "train.validations=1"
QUIET = "--no-pictures"


@pytest.fixture
def trained(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "trained", ignore=shutil.ignore_patterns("eval"))


def part_of(scenes, folder, split, count=None, name="labels.json", boxes=True):
    """A flat dataset of a split's first images."""
    document = json.loads((scenes / "annotations" / f"instances_{split}.json").read_text())
    document["images"] = document["images"][:count]
    ids = {image["id"] for image in document["images"]} if boxes else ()
    document["annotations"] = [each for each in document["annotations"] if each["image_id"] in ids]
    write(folder, {name: document})
    for image in document["images"]:
        shutil.copy(scenes / split / image["file_name"], folder)
    return folder


def held(run, split="val"):
    return set(split_lists(run)[split]["held"])


def test_images_keep_their_sides_as_the_data_grows(scenes, tmp_path):
    run, data = tmp_path / "run", part_of(scenes, tmp_path / "data", "train", 20)
    nasfcos("cache", "--run", run, "--data", data, *TINY)
    nasfcos("train", "--run", run, *BRIEF)
    before, seen = (
        split_lists(run),
        set(read_model_header(run / "model.safetensors").training.seen),
    )
    assert seen == set(before["val"]["others"]) and len(before["scoring"]["held"]) >= 5
    for count in 21, 42:
        part_of(scenes, data, "train", count)
        assert nasfcos("eval", "--run", run, QUIET)["images"] == len(held(run))
        nasfcos("cache", "--run", run)
        for split in "val", "scoring":
            assert held(run, split) >= set(before[split]["held"]) and not held(run, split) & set(
                before[split]["others"]
            )
    assert len(held(run)) > len(before["val"]["held"])


def test_no_model_is_scored_on_images_that_it_has_seen(trained, scenes, tmp_path):
    leaked = shutil.copytree(scenes, tmp_path / "leaked")
    for number, path in enumerate(sorted((leaked / "test").iterdir())[:4], 1):
        shutil.copy(leaked / "train" / f"{number:05}.jpg", path)
    nasfcos("export", "--run", trained, "--images", 2)
    for name in "model.safetensors", "model.onnx":
        status, out, err = call(
            "eval", "--run", tmp_path / "other", "--model", trained / name, "--data", leaked, QUIET, "--json"
        )
        assert json.loads(out)["images"] == 5 and "trained on 4 of the 9" in err
    seen = part_of(scenes, tmp_path / "seen", "train", 5)
    assert all(
        "trained on all 5" in refusal(command, "--run", trained, "--data", seen) for command in ("eval", "export")
    )
    assert "that was never trained on" in refusal(
        "train", "--run", tmp_path / "next", "--data", seen, *BRIEF, "--backbone", trained / "model.safetensors"
    )


@pytest.mark.parametrize("name", ["labels.json", "instances_val.json", "instances_test.json"])
@pytest.mark.parametrize("boxes", [True, False])
def test_all_of_a_folder_is_scored(trained, scenes, tmp_path, name, boxes):
    metrics = nasfcos(
        "eval", "--run", trained, "--data", part_of(scenes, tmp_path / "data", "test", None, name, boxes), QUIET
    )
    assert metrics["images"] == 9 and (metrics["AP"] is not None) == boxes


def reported_ap(run):
    nasfcos("report", "--run", run)
    row = re.search(r'">all</td>\s*<td>(.*?)<', (run / "report.html").read_text())
    return row and row[1]


def test_a_result_belongs_to_its_model_data_and_settings(trained, scenes, tmp_path):
    other = nasfcos("train", "--run", tmp_path / "other", "--data", scenes, *BRIEF)["model"]
    foreign = [
        ("--data", part_of(scenes, tmp_path / "data", "val", name="test.json")),
        ("detect.scales=0.5",),
        ("--model", other),
    ]
    first = nasfcos("eval", "--run", trained, QUIET, *foreign[0])
    assert reported_ap(trained) is None
    own = nasfcos("eval", "--run", trained, QUIET)
    results = [own, first, *(nasfcos("eval", "--run", trained, QUIET, *words) for words in foreign[1:])]
    assert own["folder"] == str(trained / "eval" / "test") and len({each["AP"] for each in results}) == 4
    assert all(json.loads((trained / each["folder"] / "metrics.json").read_text()) == each for each in results)
    assert reported_ap(trained) == f"{100 * own['AP']:.1f}"
    moved = nasfcos("eval", "--run", trained, QUIET, "--data", shutil.copytree(scenes, tmp_path / "moved"))
    assert moved["folder"] == own["folder"] and len(list((trained / "eval").iterdir())) == 4


def test_a_new_training_takes_the_old_models_results_away_and_leaves_the_users_files(trained):
    write(trained, {"training/notes.txt": "mine", "eval/notes/a.txt": "mine"})
    old = nasfcos("eval", "--run", trained, QUIET)
    assert reported_ap(trained)
    nasfcos("train", "--run", trained, *BRIEF)
    assert not (trained / "report.html").exists() and not (trained / "eval" / "test").exists()
    assert json.loads((trained / "training-1/eval/test/metrics.json").read_text()) == old
    assert {"report.html", "model.safetensors", "history.json"} <= {path.name for path in trained.glob("training-1/*")}
    assert (trained / "training/notes.txt").exists() and (trained / "eval/notes/a.txt").exists()


def test_an_export_replaces_only_one_of_the_same_model(trained, scenes, tmp_path):
    other = nasfcos("train", "--run", tmp_path / "other", "--data", scenes, *BRIEF)["model"]
    (mine := tmp_path / "mine.onnx").write_text("mine")
    assert "not written by nasfcos" in refusal("export", "--run", trained, "-o", mine) and mine.read_text() == "mine"
    nasfcos("export", "--run", trained, "--images", 2)
    own = (trained / "model.onnx").read_bytes()
    beside = trained / nasfcos("export", "--run", trained, "--model", other, "--images", 2)["model"]
    assert (trained / "model.onnx").read_bytes() == own != (theirs := beside.read_bytes())
    nasfcos("export", "--run", trained, "-o", beside, "--images", 2)
    assert beside.with_stem(f"{beside.stem}-1").read_bytes() == theirs


def test_an_export_needs_data_that_can_check_it(trained, scenes, tmp_path):
    alone = "export", "--run", tmp_path / "none", "--model", trained / "model.safetensors", "--precision", "int8"
    assert "no data to check" in refusal(*alone)
    assert "cannot be checked" in refusal(*alone, "--data", part_of(scenes, tmp_path / "empty", "val", 2, boxes=False))
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.parametrize("name", ["features.h5", "report.html", "protocol.json", "training/history.json"])
def test_a_folder_with_the_users_files_under_our_names_does_not_become_a_run(scenes, tmp_path, name):
    write(tmp_path, {name: "mine"})
    assert (
        name in refusal("cache", "--run", tmp_path, "--data", scenes, *TINY) and (tmp_path / name).read_text() == "mine"
    )


def test_the_users_genotypes_and_pages_are_not_replaced(searched, tmp_path):
    written = json.loads((searched / "genotype.json").read_text())
    mine, edited = {"fpn": "fcos", "head": {"ops": ["conv3x3"], "share_from": 0}}, written | {"widen": 3}
    write(searched, {"genotype.json": edited, "report.html": "mine", "mine.json": mine})
    assert "would be replaced" in refusal("genotype", "--run", searched, "-o", searched / "mine.json")
    assert "would be replaced" in refusal("report", "--run", searched)
    nasfcos(*SEARCH, "--run", searched)
    kept = [json.loads(path.read_text()) for path in sorted(searched.glob("[gm]*.json"))]
    assert kept == [edited, written, mine] and (searched / "report.html").read_text() == "mine"


def test_a_refused_or_a_side_command_leaves_the_runs_splits_alone(searched, tmp_path):
    before = journal(searched)
    for change in "cache.val_images=5", "data.split_seed=3":
        assert "ran with" in refusal(*SEARCH, "--run", searched, change)
    nasfcos(*SEARCH, "--run", searched)
    assert journal(searched) == before


def test_a_moved_copy_of_data_that_the_run_had_split_is_the_runs_own(scenes, tmp_path):
    run, data = tmp_path / "run", part_of(scenes, tmp_path / "data", "train", 14)
    nasfcos("train", "--run", run, "--data", data, *BRIEF)
    metrics = nasfcos("eval", "--run", run, "--data", data.rename(tmp_path / "moved"), QUIET)
    assert (metrics["split"], metrics["images"], metrics["own"]) == ("val", len(held(run)), True)


def test_the_report_says_how_many_test_images_look_like_training_ones(scenes, tmp_path):
    run, data = tmp_path / "run", tmp_path / "data"
    train, _, test = (part_of(scenes, data / split, split, 4) for split in ("train", "val", "test"))
    original, twin = (min(path for path in folder.iterdir() if path.suffix != ".json") for folder in (train, test))
    Image.open(original).point(lambda level: 0.9 * level).save(twin)
    nasfcos("train", "--run", run, "--data", data, *BRIEF)
    assert [nasfcos("eval", "--run", run, "--split", each, QUIET)["like_training"] for each in ("val", "test")] == [
        0,
        1,
    ]
    assert "1 of them look almost like a training image" in Experiment(run).report().path.read_text()


def test_hints_work_as_typed(scenes, tmp_path):
    def follow(output):
        return call(*shlex.split(output.rpartition("Next: nasfcos ")[2]))

    run = tmp_path / "my run; $x"
    status, out, err = follow(call("train", "--run", run, "--data", scenes, *BRIEF)[1])
    assert status == 0 and (run / "eval" / "test" / "metrics.json").exists(), err
    assert refusal("genotype", "--run", run, "-o", tmp_path / "g.json").endswith(f"nasfcos search --run '{run}'\n")


def test_a_run_inside_its_data_does_not_change_the_data(scenes, tmp_path):
    data = part_of(scenes, tmp_path, "train", 8)
    before = nasfcos("check", "--data", data)
    nasfcos("train", "--run", data, "--data", data, *BRIEF)
    nasfcos("eval", "--run", data)
    assert list(data.glob("eval/val/*.png")) and nasfcos("check", "--data", data) == before


def test_a_moved_dataset_resumes_and_other_data_keeps_the_users_settings(scenes, tmp_path):
    own = [word for word in TINY if word not in ("--preset", "demo")]
    run, search = tmp_path / "run", ("search", "--stage", "fpn", "--workers", 1, "--trials")
    nasfcos("cache", "--run", run, "data.scenes=10", *own[:4], "cache.val_images=2")
    assert read_layer(run / "settings.yaml")["preset"] == "auto:demo"
    nasfcos("cache", "--run", run, "--data", part_of(scenes, tmp_path / "more", "train", 12), "cache.size=64")
    stored = read_layer(run / "settings.yaml")
    assert [stored[key] for key in ("preset", "search.round", "cache.val_images")] == ["auto:cpu", 4, 2]
    nasfcos(*search, 1, "--run", run, *own)
    nasfcos(*search, 2, "--run", run, "--data", (tmp_path / "more").rename(tmp_path / "moved"))
    assert [line["steps"] for line in journal(run)][:2] == [3, 3] and len(journal(run)) == 4


def test_a_val_split_without_boxes_gives_a_usable_model(scenes, tmp_path, trained_run):
    data = part_of(scenes, tmp_path / "data" / "train", "train", 12).parent
    part_of(scenes, data / "val", "val", 3, boxes=False)
    still = "--from", trained_run / "model.safetensors", "train.lr=0", "--epochs", 0.1, "--device", "cpu"
    model = nasfcos("train", "--run", tmp_path / "run", "--data", data, *still)["model"]
    detector = load_detector(model)
    assert (
        detector.confidence < 0.5 and sum(len(found.boxes) for found in detector(sorted(data.glob("train/*.jpg")))) > 12
    )


def test_every_one_of_1500_objects_is_detected_and_scored():
    corners = np.stack(np.meshgrid(np.arange(50), np.arange(30)), -1).reshape(-1, 2) * 10
    crowd = Instances(np.c_[corners, corners + 8].astype(np.float32), np.zeros(1500, int), np.zeros(1500, bool))

    class Perfect(Detector):
        def decoded(self, batch):
            return torch.from_numpy(crowd.boxes)[None], torch.full((1, 1500, 1), 0.9)

    detector, image = Perfect(("a",), Letterbox(320), build_settings(), 0.5), np.zeros((320, 512, 3), np.uint8)
    assert len(detector(image).boxes) == 1500
    found = list(detector.detect([image], limit=(limit := detection_limit(detector.settings.detect, [crowd]))))
    assert Evaluation([crowd], found, "a", limit).metrics()["AP"] == pytest.approx(1)


def test_objects_that_scaling_would_lose_are_named_before_any_work(tmp_path, monkeypatch):
    document = coco({f"{number}.jpg": [("cat", 100, 100, 116, 116)] for number in range(4)})
    for number, image in enumerate(document["images"]):
        image |= {"width": 8000, "height": 6000}
        Image.new("L", (8000, 6000), 50 * number).save(tmp_path / image["file_name"])
    data = write(tmp_path, {"labels.json": document})
    assert any(
        "100% of the objects shrink" in line for line in nasfcos("check", "--data", data, "data.tile=0")["problems"]
    )
    for work in "trainer.training.build", "cache.features.Extraction.write":
        monkeypatch.setattr(f"nasfcos.{work}", lambda *_: torch.empty(2**50))
    for command in ["train", *BRIEF], ["cache", *TINY]:
        assert re.search(
            "(?s)objects shrink.*out of memory",
            refusal(*command, "--run", tmp_path / "run", "--data", data, "data.tile=0"),
        )


def test_a_model_reads_deep_images_as_it_did_in_training(scenes, tmp_path):
    data = part_of(scenes, tmp_path / "data", "train", 6)
    for path in data.glob("*.jpg"):  # a thermal camera's narrow range
        Image.fromarray(51_200 + 4 * np.asarray(Image.open(path).convert("L"), np.uint16)).save(path, "PNG")
    nasfcos("train", "--run", tmp_path / "run", "--data", data, *BRIEF)
    nasfcos("export", "--run", tmp_path / "run")
    sample = load_dataset(data).splits["train"][0]
    Image.fromarray(np.full((64, 64), 51_700, np.uint16)).save(flat := tmp_path / "flat.png")
    for name in "model.safetensors", "model.onnx":
        detector = load_detector(tmp_path / "run" / name)
        assert np.array_equal(detector.read(sample.path), sample.read()) and np.ptp(sample.read()) > 150
        assert 80 < detector.read(flat).mean() < 170
        assert np.array_equal(detector(Image.open(flat), 0).scores, detector(flat, 0).scores)


def test_auto_tries_its_later_steps_before_it_searches(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("nasfcos.trainer.training.build_learner", lambda *_: torch.empty(2**50))
    assert "out of memory" in refusal("auto", "--run", tmp_path, "--data", scenes, *TINY)
    assert not list(tmp_path.glob("*.h5")) and not journal(tmp_path)


def test_a_run_remembers_nothing_of_a_check(scenes, tmp_path):
    assert Experiment(tmp_path / "run", scenes).check().splits["train"].images == 42
    assert not (tmp_path / "run").exists()


def test_repeated_data_is_one_dataset_that_the_run_remembers(scenes, tmp_path):
    first, second = (part_of(scenes, tmp_path / f"a,{split}", split, 6) for split in ("train", "test"))
    nasfcos("train", "--run", tmp_path / "run", "--data", first, "--data", second, *BRIEF)
    assert sum(split["images"] for split in nasfcos("check", "--run", tmp_path / "run")["splits"].values()) == 12
    assert nasfcos("eval", "--run", tmp_path / "run", QUIET)["own"] and reported_ap(tmp_path / "run")

"""Going on from a trained model."""

import json
import shutil

import pytest
import torch
from commands import TINY, call, nasfcos, refusal
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nasfcos.dataset.transforms import whole_view
from nasfcos.engine.learner import Learner
from nasfcos.models.header import read_model_header
from nasfcos.trainer.batches import Batches
from nasfcos.trainer.processes import Processes
from nasfcos.workflow import Experiment, load_detector
from nasfcos.workflow.training import make_plan

pytestmark = pytest.mark.usefixtures("brief_timing")

STILL = "--epochs", 0.01, "train.lr=0", "train.validations=1", "--device", "cpu"


@pytest.fixture
def trained(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "trained", ignore=shutil.ignore_patterns("eval"))


@pytest.fixture
def relabelled(scenes, tmp_path):
    """Trucks are now called lorries, and the classes come in another order."""
    data = shutil.copytree(scenes, tmp_path / "data")
    for path in data.rglob("*.json"):
        document = json.loads(path.read_text().replace("truck", "lorry"))
        for item, key in [(c, "id") for c in document["categories"]] + [
            (a, "category_id") for a in document["annotations"]
        ]:
            item[key] = 9 - item[key]
        path.write_text(json.dumps(document))
    return data


def test_classes_are_matched_by_name_and_new_ones_are_added(trained, relabelled, tmp_path):
    parent = trained / "model.safetensors"
    status, out, err = call(
        "train", "--run", tmp_path / "next", "--data", relabelled, "--from", parent, *STILL, "--json"
    )
    child = json.loads(out)
    assert load_detector(child["model"]).classes == (*load_detector(parent).classes, "lorry")
    assert "lacks the model's classes ['truck']" in err and child["size"] == 128
    before, after = load_file(parent), load_file(child["model"])
    assert all(torch.equal(after[name][: len(x)], x) for name, x in before.items() if name.endswith(("weight", "bias")))
    by_class = nasfcos("eval", "--run", trained, "--split", "val", "--no-pictures")["by_class"]
    known = sum(each["AP"] or 0 for name, each in by_class.items() if name != "truck") / len(by_class)
    assert child["best"]["AP"] == pytest.approx(known, rel=0.3) and known > 0.03


def test_images_with_a_new_class_are_shown_more_often(trained, relabelled, tmp_path):
    document = json.loads((file := relabelled / "annotations" / "instances_train.json").read_text())
    document["categories"].append({"id": 99, "name": "tram"})
    (lorry,) = (each["id"] for each in document["categories"] if each["name"] == "lorry")
    document["annotations"] = [each for each in document["annotations"] if each["category_id"] != lorry]
    document["annotations"][0] |= {"category_id": 99, "iscrowd": 0}
    file.write_text(json.dumps(document))
    plan = make_plan(Experiment(tmp_path / "next", relabelled).context, "", {}, trained / "model.safetensors")
    batches, shown = Batches(plan, Processes()), []
    batches._view = lambda index: shown.append(index) or whole_view(plan.train[index], 128)
    for number in range(len(plan.train)):
        batches._example(number)
    (index,) = set(plan.repeated)
    assert plan.classes.index("tram") in plan.train[index].labels and 3 <= shown.count(index) <= 6


def test_a_run_continues_from_its_own_model_once_even_across_an_interruption(trained, relabelled, monkeypatch):
    first, command = (trained / "model.safetensors").read_bytes(), ("train", "--run", trained, "--data", relabelled)
    command += "--from", trained / "model.safetensors", *STILL
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", lambda *_: torch.empty(2**50))
        assert "out of memory" in refusal(*command)
    assert nasfcos(*command)["best"]["AP"] > 0.02 and "already finished" in call(*command)[2]
    assert [path.read_bytes() for path in trained.glob("training-*/model.safetensors")] == [first]


def test_what_the_parent_has_seen_stays_seen(trained, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "train" / "00001.jpg").replace(sorted((data / "val").iterdir())[0])
    child = nasfcos(
        "train", "--run", tmp_path / "next", "--data", data, "--from", trained / "model.safetensors", *STILL
    )
    seen = [read_model_header(run / "model.safetensors").training.seen for run in (trained, tmp_path / "next")]
    assert child["best"]["val_images"] == 8 and seen[0] == seen[1]


def test_what_cannot_be_continued_is_named(trained, tmp_path):
    command, model = ("train", "--run", trained, *STILL, "--from"), trained / "model.safetensors"
    assert "no trained model" in refusal(*command, tmp_path / "none.safetensors")
    assert "need train.head_width=32" in refusal(*command, model, "train.head_width=64")
    assert "keeps its architecture" in refusal(*command, model, "--genotype", "fcos")
    assert not list(trained.glob("training-*"))


def test_more_epochs_lengthen_a_finished_training(scenes, tmp_path):
    command = "train", "--run", tmp_path, "--data", scenes, "--genotype", "fcos", *TINY
    first, model = nasfcos(*command), (tmp_path / "model.safetensors").read_bytes()
    longer = nasfcos(*command, "--epochs", 2)["history"]
    assert longer[:2] == first["history"] and [entry["step"] for entry in longer] == [6, 11, 16, 21]
    assert sum(longer[2]["losses"].values()) < sum(longer[0]["losses"].values())
    assert (tmp_path / "training-1" / "model.safetensors").read_bytes() == model
    assert "already finished" in call(*command, "--epochs", 2)[2]
    assert [event.step for event in curves(tmp_path / "tensorboard" / "training").Scalars("val/AP")] == [6, 11, 16, 21]


def test_an_interrupted_lengthening_takes_another_length_without_starting_over(scenes, tmp_path, monkeypatch):
    command = "train", "--run", tmp_path, "--data", scenes, "--genotype", "fcos", *TINY
    first = nasfcos(*command)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", lambda *_: torch.empty(2**50))
        assert "out of memory" in refusal(*command, "--epochs", 50)
    longer = nasfcos(*command, "--epochs", 2)["history"]
    assert longer[:2] == first["history"] and [entry["step"] for entry in longer] == [6, 11, 16, 21]


def test_auto_continues_without_a_search(trained, relabelled, tmp_path):
    result = nasfcos(
        "auto",
        "--run",
        tmp_path / "next",
        "--data",
        relabelled,
        "--from",
        trained / "model.safetensors",
        "--budget",
        "1s",
        "--device",
        "cpu",
    )
    assert result["search"] is None and list(result["files"]) == ["model", "onnx", "report"]
    assert load_detector(result["files"]["onnx"]).classes[-1] == "lorry"


def curves(folder):
    return EventAccumulator(str(folder)).Reload()


def test_a_search_writes_its_rewards_for_tensorboard(finished):
    lines = [json.loads(line) for line in (finished / "trials.jsonl").read_text().splitlines()]
    events = curves(finished / "tensorboard" / "search").Scalars("fpn/reward")
    expected = {line["trial"]: line["reward"] for line in lines if (line["stage"], line["status"]) == ("fpn", "ok")}
    assert {event.step: event.value for event in events} == pytest.approx(expected)


def test_a_new_run_validates_on_images_that_its_parent_has_not_seen(trained, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data", ignore=shutil.ignore_patterns("*.json"))
    documents = [
        json.loads((scenes / "annotations" / f"instances_{split}.json").read_text()) for split in ("train", "val")
    ]
    shutil.copytree(data / "val", data / "train", dirs_exist_ok=True)
    merged = documents[0] | {key: documents[0][key] + documents[1][key] for key in ("images", "annotations")}
    (data / "annotations" / "instances_train.json").write_text(json.dumps(merged))
    status, out, err = call(
        "train", "--run", tmp_path / "next", "--data", data, "--from", trained / "model.safetensors", *STILL, "--json"
    )
    assert json.loads(out)["best"]["val_images"] >= 4 and "was trained on" not in err

import json
import shutil
from types import SimpleNamespace

import h5py
import pytest
import torch
from commands import TINY, call, nasfcos, refusal
from gradients import relative_error

from nasfcos.cache.features import proxy_split
from nasfcos.cache.store import Features, Header, read_header, write_cache
from nasfcos.dataset import load_dataset
from nasfcos.dataset.transforms import fixed_view
from nasfcos.detector.backbone import Backbone
from nasfcos.detector.targets import assign
from nasfcos.settings.layers import build_settings, read_layer


def features(run):
    return Features(run / "features.h5", torch.device("cpu"), torch.float32)


def test_rows_hold_the_backbones_features_and_the_views_targets(run, scenes):
    dataset = load_dataset(scenes)
    train, val = proxy_split(dataset, build_settings(read_layer(run / "settings.yaml")))
    assert set(train) | set(val) == set(dataset.splits["train"]) and len(val) == 8
    cached = features(run)
    maps, targets = cached.batch(cached.index([len(train), 0]))
    backbone = Backbone("resnet18.a1_in1k", pretrained=True).eval()
    for row, view in enumerate(fixed_view(sample, 64) for sample in (val[0], train[0])):
        for got, want in zip(maps, backbone(torch.from_numpy(view.pixels).permute(2, 0, 1)[None]), strict=True):
            assert relative_error(got[row], want[0].double()) < 3e-2  # the backbone may have run in bf16
        assert all(torch.equal(got[row], want) for got, want in zip(targets, assign(*view[1:], 64, reach=2)))


def test_a_current_cache_is_kept_and_a_stale_one_is_not(run, scenes, tmp_path):
    written = (run / "features.h5").stat().st_mtime_ns
    moved = shutil.copytree(scenes, tmp_path / "moved")
    first = nasfcos("cache", "--run", run, "--data", moved)["fingerprint"]
    assert (run / "features.h5").stat().st_mtime_ns == written

    (labels,) = moved.rglob("*train*.json")
    document = json.loads(labels.read_text())
    document["annotations"][0]["bbox"][2] -= 1
    labels.write_text(json.dumps(document))
    relabelled = nasfcos("cache", "--run", run)["fingerprint"]
    resized = nasfcos("cache", "--run", run, "cache.size=96")["fingerprint"]
    assert len({first, relabelled, resized}) == 3
    assert features(run).header.size == 96


def test_an_interrupted_write_leaves_the_old_cache(run):
    def batches():
        yield cached.batch(cached.index([0, 1]))
        raise KeyboardInterrupt

    cached, files = features(run), set(run.iterdir())
    with pytest.raises(KeyboardInterrupt):
        write_cache(run / "features.h5", Header("other", ["a"], 64, 8, 2), batches())
    assert read_header(run / "features.h5") == cached.header and set(run.iterdir()) == files


def test_a_cut_file_is_written_again(run):
    path = run / "features.h5"
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "Writing" in call("cache", "--run", run)[2]
    assert path.stat().st_size == len(whole)


def test_too_little_disk_is_said_before_writing(tmp_path, scenes, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "smaller cache.size" in refusal("cache", "--run", tmp_path, "--data", scenes, *TINY)
    assert not list(tmp_path.glob("*.h5"))


def test_a_newer_format_is_refused(run):
    with h5py.File(run / "features.h5", "r+") as file:
        file.attrs["format"] = 2
    assert "Upgrade" in refusal("cache", "--run", run)


def test_a_trained_backbone_must_not_have_seen_the_proxys_validation_images(tmp_path, scenes, trained_run):
    options = "--data", scenes, *TINY, "--backbone"
    assert "8 of the 8 images" in refusal("cache", "--run", tmp_path / "a", *options, trained_run / "model.safetensors")
    nasfcos(
        "train", "--run", tmp_path / "b", "--data", scenes, "--genotype", "fcos", *TINY, "train.hold_out_proxy=true"
    )
    assert nasfcos("cache", "--run", tmp_path / "a", *options, tmp_path / "b" / "model.safetensors")["val_images"] == 8
    assert features(tmp_path / "a").channels == [128, 256, 512]  # a ResNet-18, as the model says

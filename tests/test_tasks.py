"""Masks, keypoints and panoptic segmentation, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from commands import TINY, call, journal, nasfcos, refusal
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapes import HEIGHT, WIDTH

from nasfcos.dataset import load_dataset
from nasfcos.dataset.boxes import box_ious
from nasfcos.workflow import load_detector

pytestmark = pytest.mark.usefixtures("brief_timing")

FIGURES = {"masks": "mask_AP", "keypoints": "keypoint_AP", "panoptic": "PQ"}
RECIPE = "train.size=96", "train.fpn_width=32", "train.head_width=32", "train.frozen_steps=999", "train.validations=1"
PLAIN_VIEWS = "train.zoom=1", "train.mosaic=0", "train.batch=4", "head.reach=4", "pyramid.strides=8,16,32"
EXACT = "precision=float32"  # so that a model and its export agree
LIGHT = "--backbone", "mobilenetv3_large_100.ra_in1k+short"


@pytest.fixture(scope="module")
def models(shapes, made_once):
    def trained(task):
        words = "--data", shapes, "--task", task, "--genotype", "fcos", *TINY, *LIGHT, *RECIPE, *PLAIN_VIEWS
        return made_once(task, lambda run: nasfcos("train", "--run", run, *words, "--epochs", 70, EXACT))

    return trained


@pytest.fixture(scope="module", params=FIGURES)
def task(request):
    return request.param


@pytest.fixture(scope="module")
def trained(models, task):
    return models(task)


def test_eight_images_are_memorised(trained, task):
    metrics = nasfcos("eval", "--run", trained, "--split", "train", "--no-pictures")
    assert metrics[FIGURES[task]] > 0.8 and metrics["task"] == task


def panoptic_quality(truth, results):
    """By the definition, for data without crowds or unlabelled pixels."""
    tallies = {}
    for pair in zip(*(json.loads(file.read_text())["annotations"] for file in (truth, results)), strict=True):
        wanted, got = (
            [(s["category_id"], ids == s["id"]) for s in each["segments_info"]]
            for file, each in zip((truth, results), pair)
            for ids in [np.array(Image.open(file.with_suffix("") / each["file_name"])) @ [1, 256, 256**2]]
        )
        for category, _ in wanted + got:
            tallies.setdefault(category, [0, 0])[1] += 0.5
        for category, a in wanted:
            ious = [(a & b).sum() / (a | b).sum() for other, b in got if other == category]
            tallies[category][0] += sum(iou for iou in ious if iou > 0.5)
    return np.mean([overlap / count for overlap, count in tallies.values()])


def test_the_figure_is_that_of_another_implementation_on_the_written_results(trained, task, shapes):
    metrics = nasfcos("eval", "--run", trained)
    folder, labels, figure = Path(metrics["folder"]), shapes / "annotations", metrics[FIGURES[task]]
    if task == "panoptic":
        expected = panoptic_quality(labels / "panoptic_val.json", folder / "panoptic.json")
    else:
        truth = COCO(labels / "instances_val.json")
        other = COCOeval(truth, truth.loadRes(str(folder / "detections.json")), "segm" if task == "masks" else task)
        other.params.kpt_oks_sigmas = np.full(3, 0.15)
        other.evaluate(), other.accumulate(), other.summarize()
        expected = other.stats[0]
    assert 0.2 < expected < 1 and figure == pytest.approx(expected, abs=1e-9)
    assert metrics["interval"][0] < figure < metrics["interval"][1]
    headline = f"<b>{FIGURES[task].replace('_', ' ')} {100 * figure:.1f}</b>"
    assert headline in Path(nasfcos("report", "--run", trained)["path"]).read_text()


def test_the_export_scores_alike_and_compares(trained, task):
    in_torch, in_onnx = (row[FIGURES[task]] for row in nasfcos("export", "--run", trained)["rows"])
    assert in_torch > 0.2 and in_onnx == pytest.approx(in_torch, abs=0.002)
    comparison = nasfcos("compare", trained, trained / "model.onnx")
    assert comparison["figure"] == FIGURES[task] and abs(comparison["rows"][1]["gain"]) < 0.002


@pytest.mark.parametrize("zoom, tile", [(3, 0), (1, HEIGHT)])
def test_results_are_in_the_pixels_of_a_larger_or_a_tiled_image(trained, task, shapes, zoom, tile):
    detector = load_detector(trained / "model.safetensors")
    detector.tile, samples = tile, load_dataset(shapes, task=task).splits["train"][: 4 if tile else 1]
    image = np.hstack([sample.read() for sample in samples]).repeat(zoom, 0).repeat(zoom, 1)
    truth = samples[-1].instances.moved(WIDTH * (len(samples) - 1), 0).scaled(np.full(4, zoom))
    found = detector(image, detector.confidence / 2)  # the model has never seen images side by side
    twins = box_ious(truth.boxes, found.boxes).argmax(1)
    if task == "keypoints":
        assert abs(truth.keypoints - found.keypoints[twins])[truth.labels == 0, :, :2].max() < 8 * zoom
    else:
        rles = ([mask.rle(*image.shape[:2]) for mask in masks] for masks in (truth.masks, found.masks[twins]))
        assert np.diag(coco.iou(*rles, [0] * len(twins))).min() > 0.7


def test_a_mirrored_view_alone_gives_the_same_points_and_masks(trained, task, shapes):
    detector = load_detector(trained / "model.safetensors")
    image, detect = detector.read(shapes / "train" / "train1.png"), detector.settings.detect
    plain, mirrored = (
        detector.task.finished(detector._view([image], 1, flip, detect)[0], detect, detector.confidence)
        for flip in (False, True)
    )
    twins = box_ious(plain.boxes, mirrored.boxes).argmax(1)
    if task == "keypoints":
        assert 0 in plain.labels and abs(plain.keypoints - mirrored.keypoints[twins])[plain.labels == 0].max() < 6
    else:
        rles = ([mask.rle(HEIGHT, WIDTH) for mask in masks] for masks in (plain.masks, mirrored.masks[twins]))
        assert np.diag(coco.iou(*rles, [0] * len(twins))).min() > 0.8


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_prelabels_read_back_or_are_refused(trained, task, shapes, format, tmp_path):
    words = "predict", shapes / "val", "--run", trained, "--format", format, "-o", tmp_path / "out"
    if format == "voc" or (format, task) == ("yolo", "panoptic"):
        assert "--task boxes" in refusal(*words) and not (tmp_path / "out").exists()
        assert nasfcos(*words, "--task", "boxes")["detections"]
        return
    entries = json.loads(Path(nasfcos(*words)["predictions"]).read_text())
    dataset = load_dataset(tmp_path / "out", for_training=False, task=task)
    assert dataset.labelling.flips == ((0, 2, 1) if task == "keypoints" else ())
    for entry, sample in zip(entries, dataset.splits["train"], strict=True):
        truth, stuff = sample.instances, sample.instances.stuff
        assert len(truth.boxes) == len(entry["detections"]) > 0
        if task == "keypoints":
            points = np.array([each["keypoints"] for each in entry["detections"]])
            assert truth.keypoints[..., :2] == pytest.approx(points[..., :2] * (points[..., 2:] >= 0.5), abs=0.02)
            continue
        masks = [mask.rle(HEIGHT, WIDTH) for mask in (*truth.masks, *(stuff.masks if stuff else ()))]
        written = [each["mask"] for each in entry["detections"] + entry.get("stuff", [])]
        assert np.diag(coco.iou(masks, written, [0] * len(written))).min() > (0.999 if stuff else 0.9)
        assert not stuff or sum(map(coco.decode, written)).max() == 1 and len(stuff.masks) == 2


def test_a_class_without_keypoints_gets_none(models, shapes):
    found = load_detector(models("keypoints") / "model.safetensors")(sorted((shapes / "train").iterdir()))
    present = {pair for each in found for pair in zip(each.labels, each.keypoints[..., 2].any(1))}
    assert present == {(0, True), (1, False)}


def test_a_panoptic_models_masks_never_overlap_unless_only_masks_are_asked_for(models, shapes):
    model, image = models("panoptic") / "model.safetensors", shapes / "val" / "val1.png"
    found, plain = (load_detector(model, {"task": task})(image, confidence=0) for task in ("panoptic", "masks"))
    assert sum(mask.array(HEIGHT, WIDTH) for mask in [*found.masks, *found.stuff.masks]).max() == 1
    assert sum(mask.array(HEIGHT, WIDTH) for mask in plain.masks).max() > 1 and not plain.stuff


def test_a_run_remembers_the_task_of_its_training_over_that_of_its_cache(shapes, tmp_path):
    nasfcos("cache", "--run", tmp_path, "--data", shapes, *TINY)
    first = nasfcos(*(words := ("train", "--run", tmp_path, "--genotype", "fcos")), "--task", "masks")
    assert "mask_AP" in first["best"] and nasfcos(*words) == first


def test_videos_are_tracked_and_drawn(trained, shapes, tmp_path):
    result = nasfcos("predict", shapes / "val", "--run", trained, "--track", "-o", tmp_path)
    assert result["unwritten"] == [] and len(list(tmp_path.glob("*.jpg"))) == 6


@pytest.mark.parametrize("task", ["masks", "keypoints"])
def test_another_tools_results_are_compared_by_the_task(models, task, tmp_path):
    metrics = nasfcos("eval", "--run", run := models(task), "--no-pictures")
    results = json.loads(Path(metrics["folder"], "detections.json").read_text())
    (file := tmp_path / "results.json").write_text(json.dumps([each | {"bbox": None} for each in results]))
    own, other = nasfcos("compare", run, file, "--task", task, "-o", tmp_path / "drawn")["rows"]
    assert other[FIGURES[task]] == pytest.approx(own[FIGURES[task]]) and other["gain"] == pytest.approx(0)
    assert nasfcos("compare", run, file)["figure"] == "AP"


def test_a_model_is_asked_only_for_what_it_learned(models, scenes):
    assert "trained for masks, not for keypoints" in refusal("eval", "--run", models("masks"), "--task", "keypoints")
    assert "allow --task boxes" in refusal("eval", "--run", models("masks"), "--data", scenes)
    status, table, _ = call("eval", "--run", models("masks"), "--task", "boxes", "--no-pictures")
    assert status == 0 and "mask" not in table.partition("The files")[0]


def test_a_model_goes_on_with_its_own_task_or_another(models, shapes, tmp_path):
    parent = models("masks") / "model.safetensors"
    words = "train", "--data", shapes, "--from", parent, "--epochs", 0.5, "--preset", "demo", "train.validations=1"
    assert nasfcos(*words, "--run", tmp_path / "same", "train.lr=0")["best"]["mask_AP"] > 0.2
    other = nasfcos(*words, "--run", tmp_path / "other", "--task", "keypoints", "train.lr=0")["best"]
    assert other["AP"] > 0.2 and "keypoint_AP" in other


def test_a_search_is_rewarded_and_charged_for_the_task(shapes, task, tmp_path):
    words = "search", "--run", tmp_path / "run", "--data", shapes, "--workers", 1, "--trials", 1, *TINY, *LIGHT
    words += "search.space=wide", "search.finalists=0", "search.max_slowdown=null", "--stage", "backbone"
    nasfcos(*words, "--task", task)
    line, *_ = journal(tmp_path / "run")
    own = {"masks": ["mask", "edge"], "keypoints": ["points", "presence", "heatmaps"], "panoptic": ["mask", "stuff"]}
    assert all(line["losses"][term] > 0 for term in own[task])
    assert line["reward"] == pytest.approx(-sum(line["losses"].values()) - sum([*line["losses"].values()][1:3]))
    table = json.loads((tmp_path / "run" / "costs.json").read_text())["table"]
    assert min(params for key, (params, _, _) in table.items() if key.startswith("outputs")) > 32 * 32 * 9
    for command, other in ("search", "boxes"), ("auto", "boxes"), ("train", "boxes"), ("auto", "text"):
        assert f"a run for the task {task}" in refusal(command, "--run", tmp_path / "run", "--task", other)

"""Reading masks, keypoints and panoptic labels, and carrying them through transforms."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import nasfcos
from designs import FCOS
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco

from nasfcos.common.errors import UserError
from nasfcos.dataset import Instances, Labelling, Mask, fingerprint, load_dataset
from nasfcos.dataset.augment import augmented
from nasfcos.dataset.masks import as_column, bridged
from nasfcos.dataset.packing import packed_details, with_details
from nasfcos.dataset.tiles import tiled
from nasfcos.dataset.transforms import fixed_view, whole_view
from nasfcos.kernels import autocast, use_fast_kernels
from nasfcos.models.network import Cached, build, inherit
from nasfcos.models.task_heads import unlike_layers
from nasfcos.settings.schema import TrainSettings
from nasfcos.tasks import Detections, task_for
from nasfcos.tasks.merging import as_regions, learned_order, merged
from nasfcos.trainer.plan import input_size

SQUARE = [10, 4, 30, 4, 30, 14, 10, 14]


def read(folder, task):
    return load_dataset(folder, for_training=False, task=task)


def truth_of(dataset):
    return dataset.splits["train"][0].instances


def write_coco(folder, *annotations, exif=None, **category):
    Image.new("RGB", (40, 20)).save(folder / "a.jpg", exif=exif or Image.Exif())
    rows = [{"image_id": 1, "category_id": 1, "bbox": [10, 4, 20, 10 + n]} | each for n, each in enumerate(annotations)]
    images = [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 20}]
    document = {"images": images, "annotations": rows, "categories": [{"id": 1, "name": "box"} | category]}
    (folder / "labels.json").write_text(json.dumps(document))
    return folder


def write_yolo(folder, lines, config=""):
    Image.new("RGB", (40, 20)).save(folder / "a.jpg")
    (folder / "a.txt").write_text(lines)
    (folder / "data.yaml").write_text(f"names: [box]\n{config}")
    return folder


def rectangle(left, top, right, bottom):
    return Mask.of(np.ones((bottom - top, right - left)), left, top)


@given(st.integers(0, 10**6))
def test_a_mask_keeps_its_pixels_as_rle_as_polygons_and_through_moves(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.random((5, 6)).repeat(4, 0).repeat(4, 1) < rng.uniform(0.3, 1.1)
    mask = Mask.of(pixels)
    assert mask.rle(20, 24)["counts"].encode() == coco.encode(np.asfortranarray(pixels))["counts"]
    assert np.array_equal(Mask.of_rle(mask.rle(20, 24)).array(20, 24), pixels)
    for polygons in mask.polygons(), [bridged(mask.polygons())]:
        assert (Mask.of_polygons(polygons, 20, 24).array(20, 24) != pixels).mean() < 0.05
    assert np.array_equal(mask.placed((-1, 1), (24, 0)).array(20, 24), pixels[:, ::-1])
    cut = mask.placed((1, 1), (-5, -3)).clipped(10, 9).placed((1, 1), (2, 2)).array(20, 24)
    assert np.array_equal(cut[2:11, 2:12], pixels[3:12, 5:15]) and cut.sum() == pixels[3:12, 5:15].sum()


def test_every_form_of_one_mask_gives_the_same_pixels(tmp_path_factory):
    expected = rectangle(10, 4, 30, 14).array(20, 40)
    counts = {"size": [20, 40], "counts": [204, *[10, 10] * 19, 10, 206]}
    packed = {"size": [20, 40], "counts": coco.encode(np.asfortranarray(expected))["counts"].decode()}
    forms = [{"segmentation": form} for form in ([SQUARE], SQUARE, counts, packed)]
    folders = [write_coco(tmp_path_factory.mktemp("coco"), form) for form in (*forms, forms[0] | {"bbox": None})]
    folders.append(write_yolo(tmp_path_factory.mktemp("yolo"), "0 .25 .2 .75 .2 .75 .7 .25 .7"))
    pairs = np.reshape(SQUARE, (4, 2))
    region = {"value": {"points": (pairs / (0.4, 0.2)).tolist(), "polygonlabels": ["box"]}}
    documents = {
        "a.json": json.dumps({"imagePath": "a.jpg", "shapes": [{"label": "box", "points": pairs.tolist()}]}),
        "project.json": json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [region]}]}]),
        "annotations.xml": '<annotations><image name="a.jpg"><polygon label="box" points="10,4;30,4;30,14;10,14"/>'
        "</image></annotations>",
    }
    for name, text in documents.items():
        folders.append(folder := tmp_path_factory.mktemp("tool"))
        Image.new("RGB", (40, 20)).save(folder / "a.jpg")
        (folder / name).write_text(text)
    for folder in folders:
        assert np.array_equal(truth_of(read(folder, "masks")).masks[0].array(20, 40), expected), folder


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_masks_and_points_drawn_before_a_rotation_turn_with_their_box(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    rle = rectangle(10, 4, 30, 15).rle(20, 40)
    labels = {"segmentation": [SQUARE], "keypoints": [10, 4, 2, 30, 14, 2]}, {"segmentation": rle}
    masks, points = (truth_of(read(write_coco(tmp_path, *labels, exif=exif), task)) for task in ("masks", "keypoints"))
    assert [mask.window for mask in masks.masks] == [*map(tuple, masks.boxes.tolist())]
    assert np.sort(points.keypoints[0, :, :2], 0).ravel().tolist() == points.boxes[0].tolist()


@pytest.mark.parametrize("broken", [[1, 2, 3, 4], [1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, None, 6], [0, 0, 9, 9, 1e9, 0]])
def test_a_broken_polygon_is_counted_and_its_box_kept(tmp_path, broken):
    dataset = read(write_coco(tmp_path, {"segmentation": [SQUARE]}, {"segmentation": [broken]}), "masks")
    assert truth_of(dataset).masks.astype(bool).tolist() == [True, False]
    assert [line.partition(":")[2] for line in dataset.problems] == [" 1 (a.jpg)"] * 2


@pytest.mark.parametrize(
    "segmentation, cause",
    [
        ({"size": [10, 20], "counts": [5, 195]}, "a mask is 20x10, and its image 40x20"),
        ({"size": [20, 40], "counts": [5, 9000]}, "exceed"),
        ({"size": [10**6, 10**6], "counts": "0"}, "a segmentation is"),
        ("square", "a segmentation is"),
    ],
)
def test_a_mask_that_cannot_be_read_is_named_only_when_it_is_needed(tmp_path, segmentation, cause):
    assert len(truth_of(read(write_coco(tmp_path, {"segmentation": segmentation}), "boxes")).boxes) == 1
    with pytest.raises(UserError, match=f"labels.json, the labels of a.jpg.*{cause}"):
        read(tmp_path, "masks")


@pytest.mark.parametrize(
    "points, config",
    [
        (".25 .2 2 0 0 0 .75 .7 1", "kpt_shape: [3, 3]"),
        (".25 .2 2 .5 .5 0 .75 .7 1 0.93", "kpt_shape: [3, 3]"),
        (".25 .2 0 0 .75 .7", "kpt_shape: [3, 2]"),
        (".25 .2 2 1.5 .5 2 .75 .7 1", ""),
    ],
)
def test_every_form_of_a_pose_gives_the_same_points(tmp_path, points, config):
    dataset = read(write_yolo(tmp_path, f"0 .5 .45 .5 .5 {points}", config), "keypoints")
    (got,) = truth_of(dataset).keypoints
    assert got[:, :2].tolist() == [[10, 4], [0, 0], [30, 14]] and got[:, 2].astype(bool).tolist() == [True, False, True]
    assert dataset.labelling.sigmas == (0.05,) * 3 and "not mirrored" in " ".join(dataset.problems)


@pytest.mark.parametrize(
    "config, cause",
    [
        ("kpt_shape: [3, 3]", "a.txt.*6 numbers after its box, where 3 keypoints of 3 numbers need 9"),
        ("kpt_shape: [2, 3]\nflip_idx: [1, 0, 2]", "data.yaml.*2 keypoints, but 3 in their flip_idx"),
        ("kpt_shape: [2, 3]\nflip_idx: [1, 2]", "flip_idx must give"),
        ("kpt_shape: [2, 4]", "each of 2 or 3 numbers"),
        ("kpt_shape: [2, 3]\nsigmas: [0, 1]", "above 0"),
    ],
)
def test_keypoints_that_do_not_add_up_are_named(tmp_path, config, cause):
    assert read(write_yolo(tmp_path, "0 .5 .45 .5 .5 .25 .2 2 .75 .7 1", config), "boxes").tasks[-1] == "keypoints"
    with pytest.raises(UserError, match=cause):
        read(tmp_path, "keypoints")


@pytest.mark.parametrize(
    "names, flips",
    [
        (["nose", "Left eye", "Right eye"], (0, 2, 1)),
        (["LWrist", "neck", "RWrist"], (2, 1, 0)),
        (["paw_r", "paw_l", "tail"], (1, 0, 2)),
        (["left", "middle", "top"], ()),
        (["a", "b", "c"], ()),
    ],
)
def test_names_tell_which_points_a_mirror_swaps(tmp_path, names, flips):
    dataset = read(write_coco(tmp_path, {"keypoints": [11, 5, 2, 20, 6, 2, 29, 7, 2]}, keypoints=names), "keypoints")
    assert dataset.labelling.flips == flips and truth_of(dataset).can_mirror == bool(flips)


def test_keypoints_get_the_largest_input_that_the_images_fill(shapes):
    sizes = [
        input_size(TrainSettings(max_size=128), load_dataset(shapes, task=task).splits["train"])
        for task in ("masks", "keypoints")
    ]
    assert sizes == [64, 96]


def test_check_says_which_tasks_the_labels_allow(shapes, scenes, tmp_path):
    assert nasfcos("check", "--data", shapes)["tasks"] == ["boxes", "masks", "keypoints", "panoptic"]
    panoptic = nasfcos("check", "--data", shapes, "--task", "panoptic")
    assert (panoptic["classes"], panoptic["stuff"]) == (["triangle", "disc"], ["sky", "grass"])
    assert not any("without labels" in line for line in panoptic["problems"])
    with pytest.raises(UserError, match="no labels for the task keypoints.*allow --task boxes\\."):
        load_dataset(scenes, task="keypoints")


def test_the_fingerprint_covers_what_the_task_learns(tmp_path):
    def prints(polygon):
        write_coco(tmp_path, {"segmentation": [polygon]})
        return [fingerprint(read(tmp_path, task).splits["train"]) for task in ("boxes", "masks")]

    assert [a == b for a, b in zip(prints(SQUARE), prints(SQUARE[2:]))] == [True, False]


@pytest.mark.parametrize("task", ["masks", "keypoints", "panoptic"])
def test_labels_follow_their_pixels_through_mosaics_tiles_and_the_cache(shapes, task, tmp_path):
    samples, settings = load_dataset(shapes, task=task).splits["train"], TrainSettings(mosaic=0.5, colour=0)
    views = [
        augmented(
            whole_view(sample, 128), lambda: whole_view(samples[0], 128), 128, settings, np.random.default_rng(seed)
        )
        for seed, sample in enumerate(samples * 2)
    ]
    views += [whole_view(tile, 128) for tile in tiled(samples[:1], 64, tmp_path)]
    for sample in samples:
        pixels, truth = fixed_view(sample, 64)
        assert len(packed := packed_details(truth)) <= len(packed_details(sample.instances))
        views.append((pixels, with_details(Instances(*truth[:3]), packed)))
    for pixels, truth in views:
        red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
        if task == "keypoints":
            for (_, left, right), box in zip(truth.keypoints, truth.boxes):
                assert not left[2] or (left[0], left[1]) == pytest.approx(box[[0, 3]], abs=0.1)
                assert not right[2] or (right[0], right[1]) == pytest.approx(box[2:], abs=0.1)
            continue
        covered = sum(mask.array(*red.shape) for mask in truth.masks) > 0
        assert (covered != (red > 180)).mean() < 0.02
        if task == "panoptic":
            sky = sum(mask.array(*red.shape) for mask in truth.stuff.masks[truth.stuff.labels == 0]) > 0
            assert (sky != ((blue > 170) & (red < 170))).mean() < 0.03


@pytest.mark.parametrize("task", ["masks", "keypoints", "panoptic"])
@pytest.mark.parametrize("precision, tolerance", [(torch.float32, 1e-2), (torch.bfloat16, 0.4)])  # ReLUs flip
def test_the_gradients_are_those_of_float64_and_ignored_objects_teach_nothing(shapes, task, precision, tolerance):
    dataset, design = load_dataset(shapes, task=task), replace(FCOS, fpn_width=16, head_width=16, groups=4)
    task, truth = task_for(dataset.labelling), [fixed_view(sample, 64).instances for sample in dataset.splits["train"]]
    maps, images = [torch.rand(8, 16, 64 // stride, 64 // stride) for stride in design.taps], torch.empty(8, 3, 64, 64)

    def gradients(dtype):
        model = build(design, dataset.classes, Cached([16] * 3, False), task.head, seed=0).to(dtype)
        is_fast = dtype == torch.float32
        with use_fast_kernels(is_fast):
            with autocast(torch.device("cpu"), precision if is_fast else torch.float32):
                predictions = model([x.to(dtype, memory_format=torch.channels_last) for x in maps])
            sum(task.loss(predictions, truth, design, images).values()).backward()
        return predictions, torch.cat([each.grad.flatten() for each in model.head.parameters()])

    (predictions, fast), (_, exact) = gradients(torch.float32), gradients(torch.float64)
    assert (fast - exact).norm() < tolerance * exact.norm()
    losses = task.loss(predictions, [each._replace(ignored=~each.ignored) for each in truth], design, images)
    assert [term for term, loss in losses.items() if loss] in (["focal"], ["focal", "stuff"])


def test_the_order_of_classes_is_learned_and_decides_an_overlap():
    coat = np.ones((30, 20), bool)
    coat[5:20, 8:12] = False
    masks = as_column([Mask.of(coat), rectangle(8, 5, 12, 20)])
    truth = Instances(np.array([mask.window for mask in masks], float), np.array([0, 1]), np.zeros(2, bool), masks)
    assert learned_order([truth] * 2) == () and learned_order([truth] * 3) == ((1, 0),)

    wholes, stuff = as_column([rectangle(0, 0, 20, 30), masks[1]]), as_regions([(3, rectangle(0, 0, 40, 30))])
    found = Detections(truth.boxes, np.array([0.9, 0.6]), truth.labels, wholes, stuff=stuff)
    by_score, ordered = merged(found, ()), merged(found, [(1, 0)])
    assert by_score.labels.tolist() == [0] and ordered.labels.tolist() == [0, 1]
    assert np.array_equal(ordered.masks[0].array(30, 20), coat) and ordered.stuff.masks[0].window == (20, 0, 40, 30)


def test_a_strangers_labelling_is_checked():
    with pytest.raises(ValueError, match="do not fit"):
        Labelling("keypoints", ("a", "b"), (), (0.1, 0.1), ((0, 5),))


def test_keypoints_in_another_order_are_refused(tmp_path):
    for name, order in ("a", ["top", "left"]), ("b", ["Left", "Top"]):
        (tmp_path / name).mkdir()
        write_coco(tmp_path / name, {"keypoints": [11, 5, 2, 20, 6, 2]}, keypoints=order)
    with pytest.raises(UserError, match="top, left.*Left, Top.*one order"):
        read(tmp_path, "keypoints")


def test_a_parents_stuff_is_taken_only_if_it_is_the_same():
    def network(*stuff):
        task = task_for(Labelling("panoptic", stuff=stuff))
        return task.labelling, build(FCOS, ["thing"], Cached([16] * 3, False), task.head)

    known, parent = network("sky", "grass")
    for (labelling, child), is_taken in (network("sky", "grass"), True), (network("grass", "sky"), False):
        inherit(child, parent, unlike_layers(known, labelling))
        assert torch.equal(child.head.prototypes.weight, parent.head.prototypes.weight)
        assert torch.equal(child.head.stuff.weight, parent.head.stuff.weight) == is_taken

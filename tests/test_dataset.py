"""Reading datasets: layouts, repairs and refusals, on files that the tests write."""

import json
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nasfcos.dataset import fingerprint, load_dataset, read_image, summarize
from nasfcos.settings.errors import UserError

WIDTH, HEIGHT = 80, 40
CAT = ("cat", 8, 4, 40, 20)
DOG = ("dog", 20, 10, 60, 30)
PETS = [CAT, DOG]
YOLO_PETS = "0 0.3 0.3 0.4 0.4\n1 0.5 0.5 0.5 0.5\n"
NAMES = "cat\ndog\n"


def write(root, files):
    """Text as it is, other values as JSON, and for None a picture that only this name gets."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            pixels = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=(HEIGHT, WIDTH, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(path)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def coco(images, ids=None):
    ids = ids or {"cat": 1, "dog": 2}
    return {
        "images": [{"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(images, 1)],
        "annotations": [
            {"id": 0, "image_id": n, "category_id": ids[name], "bbox": [left, top, right - left, bottom - top]}
            for n, boxes in enumerate(images.values(), 1)
            for name, left, top, right, bottom in boxes
        ],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
    }


def voc(boxes, head="", inside=""):
    objects = "".join(
        f"<object><name>{name}</name>{inside}<bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, left, top, right, bottom in boxes
    )
    return f"<annotation>{head}{objects}</annotation>"


def yolo(boxes):
    return "".join(
        f"{NAMES.split().index(name)} {(left + right) / 2 / WIDTH} {(top + bottom) / 2 / HEIGHT} "
        f"{(right - left) / WIDTH} {(bottom - top) / HEIGHT}\n"
        for name, left, top, right, bottom in boxes
    )


def small_coco(root, train, images=("a.jpg",)):
    files = {"train.json": train, "val.json": coco({"v.jpg": PETS}), "images/v.jpg": None}
    return write(root, files | {f"images/{name}": None for name in images})


def small_voc(root, xml):
    return write(root, {"train/a.xml": xml, "train/a.jpg": None, "val/v.xml": voc(PETS), "val/v.jpg": None})


def small_yolo(root, labels=YOLO_PETS, config="names: [cat, dog]"):
    files = {"train/labels/a.txt": labels, "train/images/a.jpg": None, "data.yaml": config}
    return write(root, files | {"val/labels/v.txt": YOLO_PETS, "val/images/v.jpg": None})


def boxes_of(dataset, split="train", index=0):
    sample = dataset.splits[split][index]
    corners = sample.boxes.astype(float).round(3).tolist()
    return [(dataset.classes[label], *box) for label, box in zip(sample.labels, corners)]


def names_in(dataset, split):
    return [sample.path.name for sample in dataset.splits[split]]


def reported(dataset, *words):
    return any(all(word in problem for word in words) for problem in dataset.problems)


# Each holds the picture `a` for training and `b` for validation. The first file is the annotation file.
LAYOUTS = {
    "coco": {
        "annotations/instances_train2017.json": coco({"a.jpg": PETS}),
        "annotations/instances_val2017.json": coco({"b.jpg": PETS}),
        "annotations/captions_val2017.json": {"images": [], "annotations": [{"caption": "Pets"}]},
        "train2017/a.jpg": None,
        "val2017/b.jpg": None,
    },
    "coco from roboflow": {
        "valid/_annotations.coco.json": coco({"b.jpg": PETS}),
        "train/_annotations.coco.json": coco({"a.jpg": PETS}),
        "train/a.jpg": None,
        "valid/b.jpg": None,
    },
    "coco from cvat": {
        "annotations/instances_Train.json": coco({"clip/a.jpg": PETS}),
        "annotations/instances_Validation.json": coco({"b.jpg": PETS}),
        "images/Train/clip/a.jpg": None,
        "images/Validation/b.jpg": None,
    },
    "coco from label studio": {
        "train/result.json": coco({"/label-studio/data/upload/1/a.jpg": PETS}),
        "val/result.json": coco({"images\\2\\b.jpg": PETS}),
        "train/images/a.jpg": None,
        "val/images/b.jpg": None,
    },
    "voc": {
        "VOC2012/Annotations/a.xml": voc(PETS),
        "VOC2012/Annotations/b.xml": voc(PETS),
        "VOC2012/JPEGImages/a.jpg": None,
        "VOC2012/JPEGImages/b.jpg": None,
        "VOC2012/SegmentationClass/a.png": None,
        "VOC2012/ImageSets/Main/train.txt": "a\n",
        "VOC2012/ImageSets/Main/val.txt": "b\n",
        "VOC2012/ImageSets/Main/trainval.txt": "a\nb\n",
        "VOC2012/ImageSets/Main/cat_val.txt": "a 1\n",
        "VOC2012/ImageSets/Segmentation/val.txt": "a\n",
    },
    "voc from cvat": {
        "ImageSets/Main/Train.txt": "clip/a\n",
        "ImageSets/Main/Validation.txt": "b\n",
        "Annotations/clip/a.xml": voc(PETS),
        "Annotations/b.xml": voc(PETS),
        "JPEGImages/clip/a.jpg": None,
        "JPEGImages/b.jpg": None,
    },
    "voc from labelimg": {"train/a.xml": voc(PETS), "valid/b.xml": voc(PETS), "train/a.jpg": None, "valid/b.jpg": None},
    "ultralytics": {
        "pets.yaml": "path: ../datasets/pets\ntrain: images/day\nval: [images/night]\ntest:\nnames: {1: dog, 0: cat}",
        "labels/day/a.txt": YOLO_PETS,
        "labels/night/b.txt": YOLO_PETS,
        "images/day/a.jpg": None,
        "images/night/b.jpg": None,
    },
    "yolo from roboflow": {
        "data.yaml": "train: ../train/images\nval: C:\\pets\\valid\\images\nnc: 2\nnames: ['cat', 'dog']",
        "README.roboflow.txt": "Pets",
        "train/labels/a.txt": YOLO_PETS,
        "valid/labels/b.txt": YOLO_PETS,
        "train/images/a.jpg": None,
        "valid/images/b.jpg": None,
    },
    "yolo from cvat": {
        "obj.names": NAMES,
        "train.txt": "data/obj_train_data/a.jpg\n",
        "valid.txt": "data/obj_train_data/b.jpg\n",
        "obj_train_data/a.txt": YOLO_PETS,
        "obj_train_data/b.txt": YOLO_PETS,
        "obj_train_data/a.jpg": None,
        "obj_train_data/b.jpg": None,
    },
    "yolo from label studio": {
        "classes.txt": NAMES,
        "notes.json": {"categories": []},
        "labels/train/a.txt": YOLO_PETS,
        "labels/val/b.txt": YOLO_PETS,
        "images/train/a.jpg": None,
        "images/val/b.jpg": None,
    },
    "yolo from labelimg, numbered differently": {
        "train/classes.txt": NAMES,
        "val/classes.txt": "dog\ncat\n",
        "train/a.txt": YOLO_PETS,
        "val/b.txt": "1 0.3 0.3 0.4 0.4\n0 0.5 0.5 0.5 0.5\n",
        "train/a.jpg": None,
        "val/b.jpg": None,
    },
}


@pytest.mark.parametrize("at_file", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_found_without_options(tmp_path, monkeypatch, layout, at_file):
    write(tmp_path / "my pets", LAYOUTS[layout])
    monkeypatch.chdir(tmp_path)
    dataset = load_dataset(Path("my pets", next(iter(LAYOUTS[layout])) if at_file else ""))
    assert dataset.classes == ("cat", "dog")
    assert {split: names_in(dataset, split) for split in dataset.splits} == {"train": ["a.jpg"], "val": ["b.jpg"]}
    assert boxes_of(dataset, "train") == boxes_of(dataset, "val") == PETS
    assert dataset.splits["train"][0].path.is_absolute()
    assert dataset.problems == ()


@st.composite
def pets(draw):
    left, top = draw(st.integers(0, WIDTH - 1)), draw(st.integers(0, HEIGHT - 1))
    right, bottom = draw(st.integers(left + 1, WIDTH)), draw(st.integers(top + 1, HEIGHT))
    return draw(st.sampled_from(["cat", "dog"])), left, top, right, bottom


@given(st.lists(st.lists(pets(), max_size=4, unique=True), min_size=1, max_size=3))
def test_every_format_reads_back_the_same(drawn):
    images = {f"{number}.jpg": boxes for number, boxes in enumerate([PETS, *drawn])}
    labels = {
        "coco": {"train/labels.json": coco(images), "val/labels.json": coco({"v.jpg": PETS})},
        "voc": {f"train/{name[0]}.xml": voc(boxes) for name, boxes in images.items()} | {"val/v.xml": voc(PETS)},
        "yolo": {f"train/{name[0]}.txt": yolo(boxes) for name, boxes in images.items()}
        | {"val/v.txt": YOLO_PETS, "classes.txt": NAMES},
    }
    for files in labels.values():
        with TemporaryDirectory() as folder:
            pictures = dict.fromkeys([*(f"train/{name}" for name in images), "val/v.jpg"])
            dataset = load_dataset(write(Path(folder), files | pictures))
        assert [boxes_of(dataset, "train", index) for index in range(len(images))] == list(images.values())
        assert dataset.problems == ()


def flat_yolo(root, count):
    files = {
        f"train_{number}.{kind}": content
        for number in range(count)
        for kind, content in [("txt", YOLO_PETS), ("jpg", None)]
    }
    return write(root, files | {"classes.txt": NAMES})


def test_a_missing_val_split_is_seeded(tmp_path):
    flat_yolo(tmp_path, 20)
    first, again, other = (load_dataset(tmp_path, seed, 0.25) for seed in (0, 0, 1))
    assert (len(first.splits["train"]), len(first.splits["val"])) == (15, 5)
    assert names_in(first, "val") == names_in(again, "val") != names_in(other, "val")
    assert first.category_ids == {"train": (0, 1), "val": (0, 1)}
    assert reported(first, "No validation split", "5", "seed 0")


def test_a_val_split_that_is_train_again_is_replaced(tmp_path):
    write(flat_yolo(tmp_path / "all", 10).parent, {"data.yaml": "train: all\nval: all\nnames: [cat, dog]"})
    dataset = load_dataset(tmp_path, val_fraction=0.2)
    assert (len(dataset.splits["train"]), len(dataset.splits["val"])) == (8, 2)
    assert reported(dataset, "repeat all of train", "val")


def test_a_lone_val_split_is_trained_on(tmp_path):
    write(tmp_path, {"instances_val.json": coco({"a.jpg": PETS, "b.jpg": PETS}), "a.jpg": None, "b.jpg": None})
    dataset = load_dataset(tmp_path)
    assert sorted(names_in(dataset, "train") + names_in(dataset, "val")) == ["a.jpg", "b.jpg"]
    assert reported(dataset, "No training split")


def test_identical_pictures_leave_training_and_look_alikes_are_reported(tmp_path):
    small_coco(tmp_path, coco({"copy.jpg": PETS, "alike.png": PETS}), images=())
    gradient = Image.linear_gradient("L").resize((WIDTH, HEIGHT))
    for name in ("v.jpg", "copy.jpg", "alike.png"):
        gradient.save(tmp_path / "images" / name)
    dataset = load_dataset(tmp_path)
    assert names_in(dataset, "train") == ["alike.png"]
    assert reported(dataset, "also in val", "copy.jpg") and reported(dataset, "look like", "v.jpg")


def test_classes_are_matched_by_name_and_keep_the_users_ids(tmp_path):
    dataset = load_dataset(small_coco(tmp_path, coco({"a.jpg": PETS}, {"cat": 90, "dog": 0, "fox": 2})))
    assert dataset.classes == ("dog", "fox", "cat")
    assert dataset.category_ids == {"train": (0, 2, 90), "val": (2, 3, 1)}
    assert boxes_of(dataset, "train") == boxes_of(dataset, "val") == PETS
    assert reported(dataset, "without a training box", "fox")


def test_roboflows_parent_category_is_no_class(tmp_path):
    document = coco({"a.jpg": PETS}, {"pets": 0, "cat": 1, "dog": 2})
    for category in document["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    assert load_dataset(small_coco(tmp_path, document)).classes == ("cat", "dog")


def test_coco_string_ids_and_bare_records(tmp_path):
    document = coco({"a.jpg": PETS})
    document["images"] = [{"id": "first", "file_name": "a.jpg"}]
    for annotation in document["annotations"]:
        annotation |= {"image_id": "first", "category_id": str(annotation["category_id"])}
    dataset = load_dataset(small_coco(tmp_path, document))
    assert (dataset.splits["train"][0].id, boxes_of(dataset), dataset.problems) == ("first", PETS, ())


@pytest.mark.parametrize("flag", [{"iscrowd": 1}, {"iscrowd": True}, {"ignore": "1"}])
def test_coco_flags_mark_boxes_as_ignored(tmp_path, flag):
    document = coco({"a.jpg": PETS})
    document["annotations"][0] |= flag
    document["annotations"][1] |= {"iscrowd": "0"}
    dataset = load_dataset(small_coco(tmp_path, document))
    assert dataset.splits["train"][0].ignored.tolist() == [True, False]
    counts = summarize(dataset)["splits"]["train"]
    assert (counts["boxes"], counts["ignored"], counts["small"]) == (1, 1, 1)
    assert counts["per_class"] == {"cat": 0, "dog": 1}


def test_voc_difficult_marks_a_box_as_ignored(tmp_path):
    xml = voc(PETS).replace("<name>cat</name>", "<name>cat</name><difficult>1</difficult>")
    assert load_dataset(small_voc(tmp_path, xml)).splits["train"][0].ignored.tolist() == [True, False]


def test_images_without_objects_are_background(tmp_path):
    write(small_yolo(tmp_path), {"train/images/b.jpg": None, "train/labels/b.txt": "", "train/images/c.jpg": None})
    dataset = load_dataset(tmp_path)
    assert [sample.boxes.shape for sample in dataset.splits["train"]] == [(2, 4), (0, 4), (0, 4)]
    assert reported(dataset, "without a label file", ": 1 ", "c.jpg")


def test_broken_boxes_are_clipped_or_dropped_and_counted(tmp_path):
    broken = {
        "Zero-size": ("cat", 5, 5, 5, 9),
        "Inverted": ("cat", 9, 5, 5, 9),
        "outside": ("cat", 90, 5, 99, 9),
        "non-finite": ("cat", float("nan"), 5, 9, 9),
        "Repeated": CAT,
        "clipped": ("dog", -5, 30, 20, 50),
    }
    dataset = load_dataset(small_coco(tmp_path, coco({"a.jpg": [CAT, *broken.values()]})))
    assert boxes_of(dataset) == [CAT, ("dog", 0, 30, 20, 40)]
    assert len(dataset.problems) == len(broken)
    assert all(reported(dataset, kind, ": 1 ", "a.jpg") for kind in broken)


def test_crowded_images_and_tiny_boxes_are_kept(tmp_path):
    boxes = [("cat", x, y, x + 1, y + 1) for x in range(20) for y in range(10)]
    assert boxes_of(load_dataset(small_coco(tmp_path, coco({"a.jpg": boxes})))) == boxes


def test_voc_floats_wrong_tags_and_parts(tmp_path):
    head = "<filename>v.jpg</filename><size><width>0</width><height>0</height></size>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
    boxes = [("cat", 8.5, 4.25, 40, 20), DOG]
    dataset = load_dataset(small_voc(tmp_path, voc(boxes, head, part)))
    assert (dataset.classes, names_in(dataset, "train"), boxes_of(dataset)) == (("cat", "dog"), ["a.jpg"], boxes)
    assert reported(dataset, "another size", "a.jpg")


def test_voc_falls_back_on_the_filename_tag(tmp_path):
    files = {"train/1.xml": voc(PETS, "<filename>b.jpg</filename>"), "train/b.jpg": None, "train/bare.jpg": None}
    dataset = load_dataset(write(small_voc(tmp_path, voc(PETS)), files))
    assert sorted(names_in(dataset, "train")) == ["a.jpg", "b.jpg"]
    assert reported(dataset, "without an XML file", "bare.jpg")


@pytest.mark.parametrize(
    "labels",
    [
        "\ufeff\r\n0\t0.3\t0.3 0.4  0.4 \r\n\r\n1.0 .5 5e-1 0.5 0.5",
        "0 0.1 0.1 0.5 0.1 0.5 0.5\n1 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75\n",
    ],
    ids=["untidy", "polygons"],
)
def test_yolo_line_forms(tmp_path, labels):
    assert boxes_of(load_dataset(small_yolo(tmp_path, labels))) == PETS


def test_yolo_keypoints_are_not_a_polygon(tmp_path):
    labels = YOLO_PETS.replace("\n", " 0.9 0.9\n")
    assert boxes_of(load_dataset(small_yolo(tmp_path, labels, "names: [cat, dog]\nkpt_shape: [1, 2]"))) == PETS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 24 12 32 16", "pixels"),
        ("2 0.5 0.5 0.2 0.2", "beyond"),
        ("-1 0.5 0.5 0.2 0.2", "whole number"),
        ("0 0.5 0.5 0.2", "expected"),
        ("0 0,5 0,5 0,2 0,2", "0,5"),
    ],
)
def test_doubtful_yolo_lines_are_refused_with_file_and_line(tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"a\.txt, line 3: .*{cause}"):
        load_dataset(small_yolo(tmp_path, YOLO_PETS + line))


def test_class_names_stay_text(tmp_path):
    names = ("no", "010", "<script>", "${HOME}", "=1+1", 'Straße "7"')
    config = "names: [no, 010, <script>, '${HOME}', =1+1, 'Straße \"7\"']"
    assert load_dataset(small_yolo(tmp_path, config=config)).classes == names


def test_names_that_look_the_same_are_one_class(tmp_path):
    files = {"val/v.xml": voc([("cafe\u0301\xa0cat ", *CAT[1:])])}
    assert load_dataset(write(small_voc(tmp_path, voc([("café cat", *CAT[1:])])), files)).classes == ("café cat",)


def test_yolo_without_names_numbers_its_classes(tmp_path):
    (small_yolo(tmp_path) / "data.yaml").unlink()
    dataset = load_dataset(tmp_path)
    assert dataset.classes == ("0", "1") and reported(dataset, "named by number")


def test_awkward_file_names_and_a_byte_order_mark(tmp_path):
    document = "\ufeff" + json.dumps(coco({"D:\\Fotos\\Cafe\u0301 猫 1.jpg": PETS}), ensure_ascii=False)
    dataset = load_dataset(small_coco(tmp_path, document, images=["Café 猫 1.JPG"]))
    assert (names_in(dataset, "train"), dataset.problems) == (["Café 猫 1.JPG"], ())


@pytest.mark.parametrize("labelled", ["stored", "upright"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_land_on_the_object_under_exif_rotation(tmp_path, orientation, labelled):
    path = small_coco(tmp_path, {}, images=()) / "images/a.jpg"
    picture, exif = Image.new("RGB", (WIDTH, HEIGHT)), Image.Exif()
    picture.paste("white", CAT[1:])
    exif[0x0112] = orientation
    picture.save(path, exif=exif)
    upright = ("cat", *Image.fromarray(read_image(path)[..., 0] > 128).getbbox())
    document = coco({"a.jpg": [CAT if labelled == "stored" else upright]})
    if labelled == "upright":
        document["images"][0] |= {"width": HEIGHT, "height": WIDTH}
    dataset = load_dataset(write(tmp_path, {"train.json": document}))
    assert boxes_of(dataset) == [upright]
    assert (dataset.splits["train"][0].width, dataset.splits["train"][0].height) == (HEIGHT, WIDTH)
    assert reported(dataset, "EXIF") == (labelled == "stored")


def test_missing_empty_and_truncated_images_are_named(tmp_path):
    names = ["a.jpg", "gone.jpg", "empty.jpg", "cut.jpg", "cut.png"]
    small_coco(tmp_path, coco(dict.fromkeys(names, PETS)), images=["a.jpg", "cut.jpg", "cut.png"])
    write(tmp_path, {"images/empty.jpg": ""})
    for path in tmp_path.glob("images/cut.*"):
        path.write_bytes(path.read_bytes()[:-300])
    dataset = load_dataset(tmp_path)
    assert names_in(dataset, "train") == ["a.jpg"]
    assert all(reported(dataset, "left out", name) for name in names[1:])
    (tmp_path / "images/a.jpg").unlink()
    with pytest.raises(UserError, match=r"(?s)no readable training image.*a\.jpg"):
        load_dataset(tmp_path)


def test_a_label_without_its_image_is_named(tmp_path):
    assert reported(load_dataset(write(small_yolo(tmp_path), {"train/labels/v.txt": YOLO_PETS})), "Missing", "v.txt")


@pytest.mark.parametrize("val_images", [{"val/3.jpg": None}, {}], ids=["one image", "whole folder"])
def test_another_splits_image_never_stands_in_for_a_missing_one(tmp_path, val_images):
    files = {
        "annotations/train.json": coco({"1.jpg": PETS, "2.jpg": PETS}),
        "annotations/val.json": coco({"1.jpg": [DOG], "3.jpg": PETS}),
    }
    dataset = load_dataset(write(tmp_path, files | {"train/1.jpg": None, "train/2.jpg": None} | val_images))
    assert boxes_of(dataset, "val") == PETS and reported(dataset, "Missing", "1.jpg")


def changed(key, **fields):
    document = coco({"a.jpg": PETS, "v.jpg": []})
    document[key][1] |= fields
    return document


ENTITIES = '<!DOCTYPE a [<!ENTITY x "xxxx"><!ENTITY y "&x;&x;&x;&x;">]><annotation>&y;</annotation>'
REFUSALS = {
    r"train\.json: .*line 1": (small_coco, '{"images": ['),
    r"train\.json: nested too deeply": (small_coco, "[" * 200_000),
    r"train\.json: 'images' must be a list": (small_coco, coco({}) | {"images": 3}),
    r"annotations\[1\]: category_id 7 ": (small_coco, changed("annotations", category_id=7)),
    r"annotations\[1\]: bbox must be": (small_coco, changed("annotations", bbox=[1, 2, 3])),
    r"annotations\[1\]: 'maybe' is not a flag": (small_coco, changed("annotations", iscrowd="maybe")),
    r"images\[1\]: the id 1 is given to both": (small_coco, changed("images", id=1)),
    r"categories\[1\]: the id 1 is given to both": (small_coco, changed("categories", id=1)),
    r"no usable box": (small_coco, coco({"a.jpg": []})),
    r"a\.xml: XML entities are refused": (small_voc, ENTITIES),
    r"a\.xml: .*line 1": (small_voc, "<annotation><object>"),
    r"a\.xml, object 2: .*'ten'": (small_voc, voc([CAT, ("dog", "ten", 1, 20, 20)])),
    r"a\.xml, object 1: a class name is missing": (small_voc, voc([("", 1, 1, 20, 20)])),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_annotations_are_refused_with_place_and_cause(tmp_path, message):
    make, content = REFUSALS[message]
    with pytest.raises(UserError, match=message):
        load_dataset(make(tmp_path, content))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("nc: 2", "'names' is missing"),
        ("names: cat dog", "names must be a list"),
        ("names: {1: cat, 2: dog}", "numbered from 0"),
        ("nc: 3\nnames: [cat, dog]", "nc is 3"),
        ("names: [cat, dog", "line 1"),
        ("names: [cat, '']", "class name is missing"),
    ],
)
def test_bad_data_yaml_is_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=rf"(?s)data\.yaml: .*{message}"):
        load_dataset(small_yolo(tmp_path, config=config))


def test_two_files_for_one_split_need_a_choice(tmp_path):
    write(small_coco(tmp_path, coco({"a.jpg": PETS})), {"train_old.json": coco({"a.jpg": [CAT]})})
    with pytest.raises(UserError, match="Pass one of them"):
        load_dataset(tmp_path)
    dataset = load_dataset(tmp_path / "train.json")
    assert (boxes_of(dataset), names_in(dataset, "val")) == (PETS, ["v.jpg"])


def test_paths_without_a_dataset_are_refused(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load_dataset(tmp_path / "nothing")
    write(tmp_path, {"a.jpg": None, "tasks.json": [{"annotations": []}], "annotations.xml": "<annotations/>"})
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(UserError, match="Export the labels"):
            load_dataset(path)


def test_a_link_back_to_the_top_is_not_followed(tmp_path):
    (small_voc(tmp_path, voc(PETS)) / "train/loop").symlink_to(tmp_path)
    assert names_in(load_dataset(tmp_path), "train") == ["a.jpg"]


def test_the_fingerprint_follows_content_not_place(tmp_path):
    def fingerprint_of(folder, xml, **pictures):
        write(small_voc(tmp_path / folder, xml), {"train/b.xml": voc(PETS), "train/b.jpg": None})
        for name, colour in pictures.items():
            Image.new("RGB", (WIDTH, HEIGHT), colour).save(tmp_path / folder / f"train/{name}.jpg")
        return fingerprint(load_dataset(tmp_path / folder).splits["train"])

    assert fingerprint_of("here", voc([CAT])) == fingerprint_of("there", voc([CAT]))
    variants = [
        voc([CAT]),
        voc([("dog", *CAT[1:])]),
        voc([("cat", *DOG[1:])]),
        voc([CAT], "", "<difficult>1</difficult>"),
    ]
    assert len({fingerprint_of("here", xml) for xml in variants} | {fingerprint_of("here", voc([CAT]), a="red")}) == 5


@pytest.mark.parametrize(
    ("name", "images", "classes", "zero_size"),
    [("traffic", [1400, 300, 300], 8, 0), ("aquarium", [448, 127, 63], 7, 2), ("bccd", [205, 87, 72], 3, 2)],
)
def test_real_datasets(shared, name, images, classes, zero_size):
    dataset = load_dataset(shared / "data" / name)
    summary = json.loads(json.dumps(summarize(dataset)))
    assert [summary["splits"][split]["images"] for split in ("train", "val", "test")] == images
    assert len(summary["classes"]) == classes
    assert reported(dataset, "Zero-size", f": {zero_size} ") == bool(zero_size)
    for samples in dataset.splits.values():
        assert len({sample.id for sample in samples}) == len(samples)
        assert read_image(samples[0].path).shape == (samples[0].height, samples[0].width, 3)

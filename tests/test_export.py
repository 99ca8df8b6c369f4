import gc
import json
import logging
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
import torchvision
from commands import call, nasfcos, refusal
from torch import nn
from torch.utils._pytree import tree_leaves

from nasfcos.common.errors import UserError
from nasfcos.dataset import load_dataset, read_image
from nasfcos.export import session
from nasfcos.export.onnx_file import feed, is_ours, metadata
from nasfcos.inference.detector import TorchDetector
from nasfcos.inference.letterbox import Letterbox
from nasfcos.kernels import use_fast_kernels
from nasfcos.settings.layers import build_settings
from nasfcos.space.architecture import FPN_OPS, HEAD_LAYERS, HEAD_OPS, MERGES
from nasfcos.workflow import build_network, load_detector, load_reader

onnx = pytest.importorskip("onnx")

from nasfcos.costs import pieces  # noqa: E402
from nasfcos.export import checking, model_graph, precision, winograd  # noqa: E402
from nasfcos.tasks import Boxes  # noqa: E402

pytestmark = pytest.mark.usefixtures("brief_timing")

EXAMPLES = Path(__file__).parents[1] / "examples"
WIRING = [("c3", "c5"), ("c4", "c3"), ("c5", "c4"), ("b1", "c5"), ("c5", "c5"), ("b2", "b3"), ("b5", "b3")]


def varied(index, share_from):
    """Indices 0 and 1 together hold every operation and merge. Block b4 dangles."""
    ops, merges = islice(cycle(FPN_OPS), index, None), islice(cycle(MERGES), index, None)
    head = tuple(islice(cycle(HEAD_OPS), index * HEAD_LAYERS, (index + 1) * HEAD_LAYERS))
    blocks = [{"inputs": inputs, "ops": (next(ops), next(ops)), "merge": next(merges)} for inputs in WIRING]
    return {"fpn": blocks, "head": {"ops": head, "share_from": share_from}}


SHALLOW = {"fpn": "fcos", "head": {"ops": ["conv1x1"], "share_from": 0}}
NECK = {
    "fpn": {"merge": "mix", "op": "sep3x3", "bottom_up": True, "attention": True},
    "head": {
        "ops": ["conv3x3", "sep3x3", "conv1x1"],
        "share_from": 1,
        "class_depth": 2,
        "norm": "batch",
        "sides": "distribution",
    },
}
VARIED = [varied(0, 2), varied(1, HEAD_LAYERS)]


def test_the_varied_genotypes_cover_the_space():
    assert {op for genotype in VARIED for block in genotype["fpn"] for op in block["ops"]} == set(FPN_OPS)
    assert {block["merge"] for genotype in VARIED for block in genotype["fpn"]} == set(MERGES)
    assert {op for genotype in VARIED for op in genotype["head"]["ops"]} == set(HEAD_OPS)


def shaken(genotype, backbone, overrides):
    """Untrained, but with offsets, norms and output layers far from where they start."""
    chosen = {"backbone.name": backbone, "train.fpn_width": 12, "train.head_width": 16, "head.groups": 2} | overrides
    with TemporaryDirectory() as folder:
        (path := Path(folder, "genotype.json")).write_text(json.dumps(genotype))
        model = build_network(genotype if isinstance(genotype, str) else path, 3, chosen).eval()
    for name, tensor in model.state_dict().items():
        if not name.startswith("backbone") and tensor.is_floating_point():
            tensor += torch.rand_like(tensor) if "running_var" in name else 0.05 * torch.randn_like(tensor)
    model.backbone = model.backbone.folded()
    return TorchDetector(model, build_settings({"precision": "float32", "kernels": "portable"}))


def in_opencv(graph, inputs):
    if cv2.getVersionMajor() < 5:
        pytest.skip("OpenCV 4 has neither free sizes nor GridSample")
    net = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))
    net.setInput(*inputs.values())
    return net.forward(["boxes", "scores"])


@pytest.mark.parametrize(
    "genotype, backbone, overrides, batch",
    [
        ("nas-fcos", "resnet18.a1_in1k", {}, True),
        (VARIED[0], "mobilenetv3_large_100.ra_in1k", {"head.centerness": "box", "pyramid.strides": [8, 16, 32]}, False),
        (VARIED[1], "mobilenetv2_100.ra_in1k", {"train.fpn_width": 16, "pyramid.strides": [4, 8, 16, 32]}, False),
    ],
)
def test_any_genotype_matches_pytorch_in_both_runtimes_at_two_sizes(genotype, backbone, overrides, batch, capfd):
    source = shaken(genotype, backbone, overrides)
    capfd.readouterr()
    graph = model_graph.model_graph(source.model, Letterbox(64), batch)
    assert capfd.readouterr() == ("", "")
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    assert not {"BatchNormalization", "ReduceMean"} & {node.op_type for node in graph.graph.node}
    assert [node.op_type for node in graph.graph.node if node.name.startswith("detector.backbone/")] == ["Sub"]
    assert_the_right_nodes_are_narrow(graph, source.model)
    assert_matches_at_two_sizes(source, graph.SerializeToString(), 3 if batch else 1)


def test_a_neck_and_a_head_of_batch_norms_export_without_any_norm(tmp_path):
    torch.save(torchvision.models.shufflenet_v2_x0_5().state_dict(), weights := tmp_path / "weights.pth")
    source = shaken(NECK, "shufflenet_v2_x0_5+short", {"backbone.weights": weights, "pyramid.strides": [8, 16, 32]})
    graph = model_graph.model_graph(source.model, Letterbox(64))
    assert not [node.op_type for node in graph.graph.node if "Norm" in node.op_type]
    assert_matches_at_two_sizes(source, graph.SerializeToString())


def assert_matches_at_two_sizes(source, graph, batch=1):
    opened = session.open_session(graph, 1)
    assert not re.search(rb'File "|site-packages|pkg\.torch|' + re.escape(bytes(EXAMPLES.parent)), graph)
    for shape in (1, 64, 96, 3), (batch, 200, 150, 3):
        pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        expected = source.decoded(pixels)
        for boxes, scores in opened.run(["boxes", "scores"], feed(pixels)), in_opencv(graph, feed(pixels)):
            np.testing.assert_allclose(boxes, expected[0], rtol=1e-3, atol=0.05)
            np.testing.assert_allclose(scores, expected[1], rtol=1e-3)


def assert_the_right_nodes_are_narrow(graph, model):
    """In float16 and INT8: the backbone, and every convolution but the head's outputs and the group norms' gains."""
    narrow, nodes = precision._narrow_nodes(graph), graph.graph.node
    assert len({node.name for node in nodes}) == len(nodes)
    wide = Counter(node.op_type for node in nodes if node.name not in narrow)
    norms = sum(node.op_type == "InstanceNormalization" for node in nodes)
    assert wide["Conv"] == norms + 2 * len(model.architecture.strides)
    assert not wide["HardSigmoid"] + wide["Clip"] + wide["MaxPool"]
    after = {node.op_type for node in nodes if node.name in narrow and not node.name.startswith("detector.backbone")}
    assert after == {"Conv", "Relu"}


def test_modules_exported_together_come_apart_whole():
    first, second = (shaken(SHALLOW, "resnet18.a1_in1k", {"pyramid.strides": [8, 16, 32]}).model for _ in range(2))
    image, maps = 255 * torch.rand(1, 3, 64, 96), [torch.rand(2), torch.rand(3)]
    examples = [(first, (image,)), (torch.nn.Identity(), (maps,)), (second, (image,)), (torch.nn.Tanh(), (maps[1],))]
    for (module, inputs), (graph, inputs_by_name) in zip(examples, pieces.to_pieces(examples), strict=True):
        with torch.no_grad(), use_fast_kernels(False):
            expected = tree_leaves(module(*inputs))
        for found, value in zip(session.open_session(graph, 1).run(None, inputs_by_name), expected, strict=True):
            np.testing.assert_allclose(found, value, rtol=1e-3, atol=1e-4)
    assert len(graph) < 1000 and "forward" not in vars(first.backbone)


def test_a_model_that_cannot_be_exported_is_refused_in_a_few_words(capfd):
    class Undecided(torch.nn.Module):
        def forward(self, images):
            return images if images.sum() > 0 else -images

    before = gc.isenabled(), logging.root.manager.disable
    with pytest.raises(UserError, match=r"^PyTorch cannot export this model: .+\nTry a fixed size.*$"):
        model_graph.model_graph(Undecided(), Letterbox(64))
    assert capfd.readouterr() == ("", "") and (gc.isenabled(), logging.root.manager.disable) == before


def test_balanced_rounding_keeps_sums():
    weight = np.random.default_rng(0).normal(size=(5, 16, 3, 3)).astype(np.float32)
    weight[0] = 0
    rounded, step = precision.balanced_rounding(weight, 64), abs(weight[1:]).max((1, 2, 3), keepdims=True) / 64
    steps, errors = rounded[1:] / step, (rounded - weight)[1:] / step
    assert not rounded[0].any() and steps == pytest.approx(steps.round(), abs=1e-4)
    assert abs(steps).max((1, 2, 3)) == pytest.approx(64)
    assert abs(errors).max() < 1 and abs(errors.sum((2, 3))).max() < 1 and abs(errors.sum((1, 2, 3))).max() <= 0.5


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 4, 8), (3, 5, 7), (1, 10, 3)], ids=str)
def test_winograd_matches_float64_and_leaves_other_convolutions_alone(shape):
    layers = [
        nn.Conv2d(3, 64, 3, padding=1),
        nn.Conv2d(64, 72, 3, padding=1),
        nn.Conv2d(72, 64, 3, padding=1, bias=False),
        nn.Conv2d(64, 64, 3, padding=2),
        nn.Conv2d(64, 128, 3, padding=1, dilation=2),
        nn.Conv2d(128, 128, 3, padding=1, groups=2),
        nn.Conv2d(128, 64, 3, stride=2, padding=1),
        nn.Conv2d(64, 64, 3, padding=1),
    ]
    nodes, weights = [], []
    for n, layer in enumerate(layers):
        own = [onnx.numpy_helper.from_array(value.numpy(), f"{key}{n}") for key, value in layer.state_dict().items()]
        form = {"pads": layer.padding * 2, "strides": layer.stride, "dilations": layer.dilation, "group": layer.groups}
        nodes.append(onnx.helper.make_node("Conv", [f"x{n}", *(w.name for w in own)], [f"x{n + 1}"], **form))
        weights += own
    text = "chain (float[n,3,h,w] x0) => (float[n,64,rows,columns] x8) {}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(weights)
    winograd.use_winograd(model)
    assert [node.output[0] for node in model.graph.node if node.op_type == "Conv"] == ["x1", "x4", "x5", "x6", "x7"]
    x = 100 * torch.randn(shape[0], 3, *shape[1:])
    (found,) = session.open_session(model.SerializeToString(), 1).run(None, {"x0": x.numpy()})
    np.testing.assert_allclose(found, nn.Sequential(*layers).double()(x.double()).detach(), atol=1e-4)


@pytest.fixture(scope="module")
def folder(trained_run, tmp_path_factory):
    return shutil.copytree(trained_run, tmp_path_factory.mktemp("exported") / "run")


@pytest.fixture(scope="module")
def exported(folder):
    return nasfcos("export", "--run", folder)


@pytest.fixture(scope="module")
def fixed(folder):
    return nasfcos("export", "--run", folder, "--size", "224x160", "--images", 3, "-o", folder / "fixed.onnx")


@pytest.fixture(scope="module")
def picture(scenes):
    return load_dataset(scenes).splits["train"][0].path


def test_eval_gives_the_figures_of_the_table_in_both_runtimes(folder, exported):
    assert json.loads((folder / "model.export.json").read_text()) == exported
    for row, name in zip(exported["rows"], ("model.safetensors", "model.onnx"), strict=True):
        options = "--split", "val", "--no-pictures", "precision=float32"
        metrics = nasfcos("eval", "--run", folder, "--model", folder / name, *options)
        assert metrics["AP"] == pytest.approx(row["AP"]) == pytest.approx(exported["rows"][0]["AP"], abs=1e-3)
        assert row["AP"] > 0 and row["latency_ms"] > 0


def test_a_trained_plain_fcos_matches_at_two_sizes(folder, exported):
    source = load_detector(folder / "model.safetensors", {"precision": "float32", "kernels": "portable"})
    assert_matches_at_two_sizes(source, Path(exported["model"]).read_bytes())


def test_predict_needs_only_the_exported_file(folder, exported, picture, tmp_path):
    options = "detect.flip=true", "-o", tmp_path / "out", "--run", tmp_path / "none"
    result = nasfcos("predict", picture, "--model", shutil.copy(exported["model"], tmp_path), *options)
    (entry,) = json.loads(Path(result["predictions"]).read_text())
    source = load_detector(folder / "model.safetensors", {"precision": "float32", "detect.flip": True})
    boxes, _, labels = source(picture)
    assert len(boxes) and [d["class"] for d in entry["detections"]] == [source.classes[label] for label in labels]
    assert np.array([d["box"] for d in entry["detections"]]) == pytest.approx(boxes, abs=0.05)


def test_another_size_is_shown_beside_the_trained_one_and_takes_any_image(fixed):
    assert [row["size"] for row in fixed["rows"]] == ["128", "224x160", "224x160"] and fixed["images"] == 3
    detector = load_detector(fixed["model"])
    for height, width in (1, 1), (3, 2000), (333, 77):
        boxes = next(detector.detect([np.full((height, width, 3), 90, np.uint8)])).boxes
        assert (boxes >= 0).all() and (boxes <= [width, height] * 2).all()
    with pytest.raises(UserError, match="fixed size"):
        load_detector(fixed["model"], {"detect.scales": [1, 1.25]})


@pytest.mark.parametrize("name, shrinks, options", [("float16", 1.9, ["--fixed"]), ("int8", 3.5, [])])
def test_lower_precisions(folder, exported, picture, name, shrinks, options, monkeypatch):
    if not options:  # tracing the same graph again would take seconds
        monkeypatch.setattr(model_graph, "model_graph", lambda *_, **__: onnx.load(exported["model"]))
    # On so few images one box moves AP by points, so the outputs are what is compared.
    path, loose = folder / f"{name}.onnx", ("--images", 4, "--max-drop", 100)
    status, table, _ = call("export", "--run", folder, "--precision", name, "-o", path, *loose, *options)
    result = json.loads(path.with_suffix(".export.json").read_text())
    assert status == 0 and "recall small" in table and f"{100 * result['rows'][-1]['AP']:.1f}" in table
    assert result["megabytes"] * shrinks < exported["megabytes"]
    assert exported["disagreement"] < result["disagreement"] < checking.TOLERANCES[name].disagreement / 2
    detector = load_detector(path)
    inputs = feed(detector.letterbox(read_image(picture))[0])
    scores, other = detector.session.run(["boxes", "scores"], inputs)[1], in_opencv(path.read_bytes(), inputs)[1]
    assert np.linalg.norm(scores - other) < checking.TOLERANCES[name].disagreement / 2 * np.linalg.norm(scores)


def test_a_winograd_export_is_as_small_and_gives_the_same_outputs(folder, exported, monkeypatch):
    monkeypatch.setattr(model_graph, "model_graph", lambda *_, **__: onnx.load(exported["model"]))
    result = nasfcos("export", "--run", folder, "--winograd", "--images", 2, "-o", path := folder / "winograd.onnx")
    assert result["megabytes"] < 1.01 * exported["megabytes"] and result["disagreement"] < 1e-4
    plain, fast = (Counter(node.op_type for node in onnx.load(file).graph.node) for file in (exported["model"], path))
    assert plain["Conv"] - fast["Conv"] == 13  # those of ResNet-18 that are 3x3 and have no stride


def test_an_export_that_disagrees_replaces_nothing(folder, exported, monkeypatch):
    before, graph = {path: path.read_bytes() for path in folder.glob("model.*")}, onnx.load(exported["model"])
    first = next(node for node in graph.graph.node if node.op_type == "Conv")
    (weight,) = (tensor for tensor in graph.graph.initializer if tensor.name == first.input[1])
    weight.raw_data = bytes(len(weight.raw_data))
    monkeypatch.setattr(model_graph, "model_graph", lambda *_, **__: graph)
    assert "differ from PyTorch's" in refusal("export", "--run", folder)
    blind = replace(checking.TOLERANCES["float32"], disagreement=np.inf)
    monkeypatch.setitem(checking.TOLERANCES, "float32", blind)
    assert "points less" in refusal("export", "--run", folder)
    assert before == {path: path.read_bytes() for path in folder.glob("*model.*")}


def test_mistakes_are_named(folder, exported, tmp_path, monkeypatch):
    command = "export", "--run", folder
    assert "multiples of 32" in refusal(*command, "--size", 100)
    assert "'int8'" in refusal(*command, "--precision", "int-8")
    assert "is for float32" in refusal(*command, "--precision", "int8", "--winograd")
    assert "end in .onnx" in refusal(*command, "-o", tmp_path / "model.bin")
    assert "already exported" in refusal(*command, "--model", exported["model"])
    assert "There is no model" in refusal("export", "--run", tmp_path)
    evaluation = "eval", "--run", folder, "--model", (path := tmp_path / "other.onnx")
    assert "nasfcos export" in refusal(*evaluation)
    path.write_bytes(Path(exported["model"]).read_bytes()[:5000])
    assert "cannot be read" in refusal(*evaluation)
    onnx.save(tiny_graph(), path)
    assert "lacks the metadata" in refusal(*evaluation)
    monkeypatch.setattr(session, "available", lambda: False)
    assert "[deploy]" in refusal(*command) and "[deploy]" in refusal(*evaluation)


def tiny_graph(properties=None):
    text = "tiny (float[1,3,32,32] images) => (float[1,3,32,32] y) <float[1,3,1,1] w = {1,2,3}> {y = Mul(images, w)}"
    graph = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    onnx.helper.set_model_props(graph, properties or {})
    return graph


def test_class_names_and_levels_come_back_from_the_file(folder, tmp_path):
    source, path = load_detector(folder / "model.safetensors"), tmp_path / "names.onnx"
    source.classes, source.levels = ('"<b>é', "${x}\n", "=1,2"), (51200, 52200)
    onnx.save(tiny_graph(written := metadata(source, "float32")), path)
    assert (load_detector(path).classes, load_detector(path).levels) == (source.classes, (51200, 52200))
    del written["levels"]
    onnx.save(tiny_graph(written), path)
    assert load_detector(path).levels is None


def test_a_file_with_a_free_batch_runs_it_in_one_call(folder, tmp_path, monkeypatch):
    source, path = load_detector(folder / "model.safetensors", {"precision": "float32"}), tmp_path / "batch.onnx"
    source.letterbox = Letterbox(64, (96, 64))
    graph = model_graph.model_graph(source.model, source.letterbox, batch=True)
    onnx.helper.set_model_props(graph, metadata(source, "float32"))
    onnx.save(graph, path)
    detector, pixels = load_detector(path), np.random.default_rng(0).integers(0, 256, (3, 64, 96, 3), np.uint8)
    assert [port.shape[0] for port in detector.session.get_outputs()] == ["batch"] * 2
    monkeypatch.setattr(detector, "session", Mock(wraps=detector.session))
    torch.testing.assert_close(detector.decoded(pixels), source.decoded(pixels), rtol=1e-3, atol=1e-2)
    assert detector.session.run.call_count == 1 and detector.letterbox == source.letterbox


def test_only_a_file_with_our_metadata_is_ours(exported, tmp_path):
    ours, path = Path(exported["model"]), tmp_path / "other.onnx"
    assert is_ours(ours) and not is_ours(path) and not is_ours(tmp_path)
    for content in b"", b"nasfcos_format", ours.read_bytes()[:5000], tiny_graph({"a": "b"}).SerializeToString():
        path.write_bytes(content)
        assert not is_ours(path)


def test_a_check_with_nothing_to_compare_fails():
    def giving(score, locations=5):
        outputs = torch.tensor([0.0, 0, 9, 9]).expand(1, locations, 4), torch.full((1, locations, 3), score)
        return SimpleNamespace(letterbox=Letterbox(32), decoded=lambda batch: outputs, model_task=Boxes())

    images = [np.zeros((32, 32, 3), np.uint8)]
    assert checking.disagreement(giving(0.5), giving(0.4), images) == pytest.approx(0.2)
    assert checking.disagreement(giving(0.5), giving(0.0), images) == 1
    assert checking.disagreement(giving(0.5, 1), giving(0.5, 0), images) == np.inf
    for source, shown in (giving(0.5), []), (giving(0.0), images), (giving(0.5, 0), images):
        with pytest.raises(UserError, match="cannot be checked"):
            checking.disagreement(source, source, shown)


@pytest.mark.parametrize("disabled", [logging.NOTSET, logging.DEBUG])
def test_quantizing_is_silent_and_leaves_logging_as_it_was(disabled, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root.manager, "disable", disabled)
    precision.to_int8(tiny_graph(), [feed(np.ones((32, 32, 3)))])
    assert (logging.root.handlers, logging.root.filters, logging.root.manager.disable) == ([], [], disabled)
    assert capfd.readouterr() == ("", "")


def assert_prints_the_detections(command, model, picture, names):
    detector = load_detector(model, {"detect.nms": "hard"})
    boxes, scores, labels = detector(picture)
    printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split("\t") for line in printed.splitlines()]
    assert len(boxes) and [row[0] for row in rows] == [str(names[label]) for label in labels]
    numbers = np.array([row[1:] for row in rows], float)
    assert numbers[:, 0] == pytest.approx(scores, abs=1e-3) and numbers[:, 1:] == pytest.approx(boxes, abs=0.1)


def test_the_python_example(exported, fixed, picture):
    for model in exported["model"], fixed["model"]:
        command = sys.executable, EXAMPLES / "detect.py", model, picture
        assert_prints_the_detections(command, model, picture, load_detector(model).classes)


def test_the_python_example_maps_deep_images_by_the_models_levels(fixed, picture, tmp_path):
    graph, model, deep = onnx.load(fixed["model"]), tmp_path / "deep.onnx", tmp_path / "deep.png"
    stored = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, stored | {"levels": json.dumps([5000, 5000 + 4 * 255])})
    onnx.save(graph, model)
    cv2.imwrite(deep, 5000 + 4 * cv2.imread(picture).astype(np.uint16))
    command = sys.executable, EXAMPLES / "detect.py", model, deep
    assert_prints_the_detections(command, model, picture, load_detector(model).classes)


def assert_prints_the_texts(command, column, model, reader, picture):
    found = load_detector(model, {"detect.nms": "hard"})(picture)
    readings = load_reader(reader).of_detections(read_image(picture), found).readings
    printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout
    assert [line.split("\t")[column] for line in printed.splitlines()] == [reading.text for reading in readings]
    assert any(reading.text for reading in readings)


def test_the_python_example_that_reads(fixed, reader_run, picture):
    reader = reader_run / "model.onnx"
    command = sys.executable, EXAMPLES / "read_plates.py", fixed["model"], picture, reader
    assert_prints_the_texts(command, 0, fixed["model"], reader, picture)


def test_the_cpp_example(fixed, reader_run, picture, tmp_path):
    if not (shutil.which("c++") and shutil.which("pkg-config")) or subprocess.call(["pkg-config", "opencv5"]):
        pytest.skip("needs a C++ compiler, and OpenCV 5 where pkg-config finds it")
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "opencv5"], text=True).split()
    flags += [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
    subprocess.run(["c++", "-std=c++17", EXAMPLES / "detect.cpp", "-o", tmp_path / "detect", *flags], check=True)
    detector = load_detector(fixed["model"])
    command = tmp_path / "detect", fixed["model"], picture, 224, 160, detector.confidence
    assert_prints_the_detections(command, fixed["model"], picture, range(len(detector.classes)))
    reader = reader_run / "model.onnx"
    assert_prints_the_texts((*command, reader, 48, "0147"), -1, fixed["model"], reader, picture)

"""Every layer that a model can hold, against float64. bf16 is forced, so a CPU without it emulates it."""

import ctypes
import platform

import pytest
import torch
from gradients import assert_layer_matches_float64, assert_matches_reference, feature_map, relative_error
from torch import nn
from torch.nn import functional as F

from nasfcos import kernels
from nasfcos.kernels import verified
from nasfcos.models import operations
from nasfcos.models.backbone import Backbone

SIZES = [(1, 1), (2, 1), (1, 2), (5, 1), (2, 2), (3, 3), (4, 7), (12, 12)]
M_PERTURB = -6
paths = pytest.mark.parametrize("fast", [True, False], ids=["fast", "portable"])


@pytest.fixture(autouse=True)
def dirty_memory():
    """Fresh memory holds huge numbers, so that code which reads it before writing it fails every time."""
    mallopt = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else lambda *_: None
    mallopt(M_PERTURB, 0x81)
    yield
    mallopt(M_PERTURB, 0)


def off_corners(*shape):
    """A map that stays clear of 0 and 3, where an activation's slope jumps and rounding would decide the gradient."""
    x = feature_map(*shape)
    return x.tanh() + x.sign() / 4


class OnOneMap(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer([x])[0]


class Calling(nn.Module):
    def __init__(self, function, *shapes):
        super().__init__()
        self.function, self.weights = function, nn.ParameterList(torch.randn(shape) for shape in shapes)

    def forward(self, x):
        return self.function(x, *self.weights)


def deformable(width):
    layer = operations.DeformConv(width)
    nn.init.constant_(layer.field.bias, 0.25)  # off the pixel centres, where the slope jumps
    return OnOneMap(layer)


LAYERS = {
    "3x3": lambda width: OnOneMap(operations.Conv3x3(width, width)),
    "strided": lambda width: operations.Strided3x3(width, width),
    "1x1": lambda width: OnOneMap(operations.Conv1x1(width, width, bias=True)),
    "depthwise": lambda width: OnOneMap(operations.Depthwise(width, 3, 1)),
    "dilated 3": lambda width: OnOneMap(operations.Depthwise(width, 3, 3)),
    "dilated 6": lambda width: OnOneMap(operations.Depthwise(width, 5, 6)),
    "deformable": deformable,
    "batch norm": lambda width: OnOneMap(operations.NormRelu(width)),
    "group norm": lambda width: OnOneMap(operations.NormRelu(width, 2)),
    "separable halving": lambda width: Calling(
        lambda x, w: kernels.conv2d(x, w, None, 2, 1, 1, width), (width, 1, 3, 3)
    ),
    "attention": lambda width: Calling(lambda x: kernels.attend(x, x.flip(0), x.flip(1), 2)),
    "pair sum": lambda width: Calling(kernels.pair_sum, (width // 2, 2, 1, 1)),
    "weighted sum": lambda width: Calling(lambda x, w: kernels.weighted_sum([x, x.flip(0)], w), (2, width, 1, 1)),
    "enlarge": lambda width: Calling(lambda x: kernels.resize(x, (2 * x.shape[2], 2 * x.shape[3] - 1))),
    "shrink": lambda width: Calling(lambda x: kernels.resize(x, [(side + 1) // 2 for side in x.shape[2:]])),
}


@paths
@pytest.mark.parametrize("name", LAYERS)
def test_layers_of_pyramids_and_heads(name, fast):
    for width, sizes in ((32, [*SIZES, (32, 32)]), (12, SIZES[:2])):  # no kernel takes the second width
        for size in sizes:
            assert_layer_matches_float64(LAYERS[name](width), off_corners(4, width, *size), fast)


class Routed(OnOneMap):
    def forward(self, x):
        with kernels.routed(x):
            return self.layer(x)


def distinct_layers(backbone):
    """The narrowest layer of each kind in a backbone, with the shape of its input."""
    found = {}

    def note(module, inputs):
        kind = type(module), *(str(getattr(module, key, "")) for key in ("kernel_size", "stride", "dilation", "act"))
        found.setdefault((*kind, getattr(module, "groups", 1) > 1), (module, inputs[0].shape))

    whole = ("Excite", "NormAct")
    layers = [m for m in backbone.body.modules() if not list(m.children()) or type(m).__name__.endswith(whole)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    with torch.no_grad(), kernels.use_fast_kernels(False):
        backbone(torch.zeros(1, 3, 64, 64))
    for hook in hooks:
        hook.remove()
    return [pair for pair in found.values() if not isinstance(pair[0], nn.Identity | nn.Dropout)]


@pytest.mark.parametrize(
    "name",
    [
        "resnet18+dilated",
        "resnet50",
        "mobilenetv2_100+dilated",
        "mobilenetv3_large_100",
        "tf_efficientnet_b0",
        "convnext_atto",
    ],
)
def test_layers_of_backbones(name):
    for layer, shape in distinct_layers(Backbone(name)):
        if reduce := getattr(layer, "conv_reduce", None):  # away from a ReLU's corner
            reduce.weight.data, reduce.bias.data = reduce.weight / 10, torch.randn_like(reduce.bias).sign()
        smallest = (
            layer.kernel_size[0] if isinstance(layer, nn.Conv2d) and "convnext" in name and not layer.padding[0] else 1
        )
        for size in ([smallest * side for side in size] for size in SIZES):
            channels_first = shape[2] == shape[3]  # ConvNeXt's linear layers and norms take NHWC
            x = off_corners(4, shape[1], *size) if channels_first else torch.randn(4, *size, shape[3])
            for fast in (True, False):
                assert_layer_matches_float64(Routed(layer.train().requires_grad_()), x, fast)
                if isinstance(layer, nn.BatchNorm2d):
                    assert_layer_matches_float64(Routed(layer.eval().requires_grad_(False)), x, fast)


@pytest.mark.parametrize("size, stride, dilation, groups", [(3, 4, 1, 1), (7, 4, 1, 16), (3, 2, 1, 4), (3, 1, 3, 4)])
def test_kinds_known_to_fail_never_reach_bf16(size, stride, dilation, groups, monkeypatch):
    monkeypatch.setattr(verified, "is_sound", lambda *_: True)  # as when a check passes by luck
    conv = nn.Conv2d(16, 16, size, stride, size // 2 * dilation, dilation, groups)
    assert_layer_matches_float64(Routed(conv), feature_map(4, 16, 32, stride - 1 or 32), fast=False)


@pytest.mark.parametrize("fault", ["output", "input gradient", "weight gradient"])
@pytest.mark.parametrize("name", ["conv2d", "linear"])
def test_an_unknown_fault_is_found_and_avoided(name, fault, monkeypatch, caplog):
    stock = getattr(F, name)

    def faulty(x, weight, *rest):
        if not verified.in_cpu_bf16(x):
            return stock(x, weight, *rest)
        x, weight = (
            2 * t - t.detach() if fault.startswith(word) else t for t, word in ((x, "input"), (weight, "weight"))
        )
        return stock(x, weight, *rest) + (fault == "output")

    faulty.__name__ = f"{name} with a wrong {fault}"
    monkeypatch.setattr(F, name, faulty)
    layer = Calling(getattr(verified, name), (8, 8, 3, 3) if name == "conv2d" else (8, 8))
    for images in (2, 3):
        assert_layer_matches_float64(layer, feature_map(images, 8, 8, 8), fast=True)
    assert [fault in message for message in caplog.messages] == [True]


def test_checking_happens_once_and_leaves_no_trace(monkeypatch, caplog):
    checks, check = [], verified._agrees_with_float32
    monkeypatch.setattr(verified, "_verdicts", {})
    monkeypatch.setattr(verified, "_agrees_with_float32", lambda *args: checks.append(1) or check(*args))
    layer, x = operations.Strided3x3(8, 8), feature_map(2, 8, 9, 9)
    state = torch.get_rng_state()
    with kernels.autocast(x.device, torch.bfloat16):
        first, second, stock = layer(x), layer(x), nn.Conv2d.forward(layer, x)
        with torch.inference_mode():
            assert relative_error(layer(x), stock.double()) < 1e-2
    assert len(checks) == 2  # with gradients, and without
    assert torch.equal(first, stock) and torch.equal(second, stock)
    assert torch.equal(state, torch.get_rng_state()) and layer.weight.grad is None and not caplog.messages


def test_the_softmax_over_a_sides_bins():
    logits = torch.randn(2, 9, 4, 12, generator=torch.Generator().manual_seed(0))
    assert_matches_reference(kernels.softmax, lambda x: x.softmax(-1), logits, tolerance=1e-5)

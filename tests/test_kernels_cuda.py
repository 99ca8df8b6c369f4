"""Without a GPU, small cases run in Triton's interpreter (see conftest.py) and every kernel is compiled for an H100."""

import os
import subprocess
import sys

import pytest
import torch
from gradients import TOLERANCE, assert_matches_reference, feature_map, relative_error
from torch import nn
from torchvision.ops import deform_conv2d

from nasfcos import kernels

triton = pytest.importorskip("triton")

from nasfcos.kernels import cuda  # noqa: E402

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
GPU = torch.cuda.is_available() and not INTERPRETED
DEVICE = "cuda" if GPU else "cpu"
FILTERS = [(3, 1), (3, 3), (5, 6)]

pytestmark = pytest.mark.skipif(not (GPU or INTERPRETED), reason="needs a GPU or TRITON_INTERPRET=1")
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")


def random_map(*shape, dtype=torch.float32):
    return feature_map(*shape, dtype=dtype, device=DEVICE)


def parameter(*shape):
    return torch.randn(*shape, device=DEVICE)


def deform_args(shape, dtype=torch.float32):
    n, c, h, w = shape
    # Odd sixteenths: exact in bf16, and off the pixel centres, where the slope jumps.
    field = ((random_map(n, 56, h, w) * 12).floor().clamp(-120, 120) + 0.5) / 8
    return random_map(*shape, dtype=dtype), field.to(dtype), parameter(c, c, 3, 3) / c, parameter(c)


def depthwise_args(shape, dtype=torch.float32, size=3, dilation=2):
    return random_map(*shape, dtype=dtype), parameter(shape[1], 1, size, size), dilation


def norm_args(shape, dtype=torch.float32, group=2):
    norm = nn.GroupNorm(shape[1] // group, shape[1], device=DEVICE)
    nn.init.normal_(norm.weight)
    nn.init.normal_(norm.bias)
    return (random_map(*shape) + parameter(shape[1], 1, 1) + 3).to(dtype), norm


def batch_norm_args(shape, dtype=torch.float32):
    norm = nn.BatchNorm2d(shape[1], device=DEVICE)
    for tensor in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(tensor)
    return norm_args(shape, dtype)[0], norm


def resize_args(shape, dtype=torch.float32):
    return random_map(*shape, dtype=dtype), (2 * shape[2], 2 * shape[3] - 1)


def pair_sum_args(shape, dtype=torch.float32):
    return random_map(*shape, dtype=dtype), parameter(shape[1] // 2, 2, 1, 1)


ARGUMENTS = {
    "deform_conv": deform_args,
    "depthwise_conv": depthwise_args,
    "group_norm_relu": norm_args,
    "batch_norm_relu": batch_norm_args,
    "resize": resize_args,
    "pair_sum": pair_sum_args,
}
operations = pytest.mark.parametrize("name", ARGUMENTS)


def check(name, x, *args, tolerance=None):
    """TF32 plays no part: the reference is float64, and PyTorch's matrix products do not use it by default."""
    tolerance = tolerance or TOLERANCE[x.dtype]
    assert_matches_reference(getattr(cuda, name), getattr(kernels, name), x, *args, tolerance=tolerance)


@operations
@pytest.mark.parametrize("shape", [(2, 24, 5, 7), (1, 70, 4, 3), (1, 2, 3, 2)], ids=str)
def test_small_maps(name, shape):
    check(name, *ARGUMENTS[name](shape))


@operations
def test_half_precision_stays_half_and_channels_last(name):
    args = ARGUMENTS[name]((2, 16, 3, 4), torch.float16)
    y = getattr(cuda, name)(*args)
    assert y.dtype == torch.float16
    assert y.is_contiguous(memory_format=torch.channels_last)
    check(name, *args)


@operations
def test_maps_and_gradients_that_are_not_channels_last(name):
    x, *rest = ARGUMENTS[name]((2, 8, 3, 4))
    rest = [arg.contiguous() if torch.is_tensor(arg) else arg for arg in rest]

    def transposed(backend):
        return lambda x, *rest: getattr(backend, name)(x.mT.contiguous().mT, *rest).mT

    assert_matches_reference(transposed(cuda), transposed(kernels), x, *rest, tolerance=TOLERANCE[x.dtype])


@operations
def test_maps_of_one_pixel(name):
    options = {"group": 8} if name == "group_norm_relu" else {}  # two values normalize to ±1, with no gradient
    check(name, *ARGUMENTS[name]((3, 16, 1, 1), **options))


@pytest.mark.parametrize("name", ["deform_conv", "depthwise_conv"])
def test_frozen_input_leaves_the_other_gradients_alone(name):
    x, *rest = ARGUMENTS[name]((1, 8, 3, 4))

    def frozen(backend):
        return lambda *rest: getattr(backend, name)(x.to(rest[0]), *rest)

    assert_matches_reference(frozen(cuda), frozen(kernels), *rest, tolerance=TOLERANCE[x.dtype])


@pytest.mark.parametrize("channels", [54, 56])
def test_deform_equals_torchvision_at_whole_offsets(channels):
    def reference(x, field, weight, bias):
        return deform_conv2d(x, field[:, :36], weight, bias, padding=1, mask=field[:, 36:54].sigmoid())

    x, field, weight, bias = deform_args((2, 8, 4, 5))
    args = x, field[:, :channels].round(), weight, bias
    assert_matches_reference(cuda.deform_conv, reference, *args, tolerance=TOLERANCE[x.dtype])


@pytest.mark.parametrize("offset", [float("nan"), float("inf"), -1e30, 2.0**32])
def test_wild_offsets_sample_nothing(offset):
    x, field, weight, bias = deform_args((1, 8, 3, 3))
    field[:, :36] = offset
    y = cuda.deform_conv(x.requires_grad_(), field.requires_grad_(), weight, bias)
    y.sum().backward()
    assert torch.equal(y, bias.view(1, -1, 1, 1).expand_as(y))
    assert not x.grad.any()
    assert not field.grad.any()


@pytest.mark.parametrize("size, dilation", FILTERS)
def test_depthwise_with_every_tap_on_the_map(size, dilation, monkeypatch):
    monkeypatch.setattr(cuda.depthwise, "MAX_SPANS", 2)  # several tiles a span, as on large maps
    extent = size // 2 * dilation + 1
    check("depthwise_conv", *depthwise_args((1, 6, extent + 4, extent), size=size, dilation=dilation))


@pytest.mark.parametrize("channels, group", [(4, 1), (66, 3), (8, 4), (16, 8), (48, 24)])
def test_group_sizes(channels, group, monkeypatch):
    monkeypatch.setattr(cuda.norm, "SPANS_A_BATCH", 2)  # several tiles a span, as on large maps
    check("group_norm_relu", *norm_args((1, channels, 9, 11), group=group))


def test_norm_keeps_the_variance_under_a_large_mean():
    x, norm = norm_args((1, 8, 9, 11), group=4)
    check("group_norm_relu", x + 1000, norm, tolerance=5e-4)  # float32 holds such a mean to 3e-5


def test_norm_of_a_lone_value_is_its_bias():
    x, norm = norm_args((1, 4, 1, 1), group=1)
    assert torch.equal(cuda.group_norm_relu(x, norm).flatten(), norm.bias.relu())


def test_norm_lets_nan_through_to_its_group_alone():
    x, norm = norm_args((1, 6, 4, 4), group=3)
    x[0, 0, 1, 1] = float("nan")
    y = cuda.group_norm_relu(x, norm)
    assert y[0, :3].isnan().all()
    assert y[0, 3:].isfinite().all()


def test_norm_leaves_wide_groups_to_the_portable_form():
    assert cuda.group_norm_relu(*norm_args((1, 64, 2, 2), group=64)) is NotImplemented


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("old, new", [((13, 21), (50, 84)), ((25, 42), (7, 11)), ((2, 3), (1, 1))], ids=str)
def test_resize_up_and_down(old, new, dtype):
    check("resize", random_map(2, 6, *old, dtype=dtype), new)


def test_supports_leaves_out_doubles_empty_batches_and_too_many_pixels():
    assert not cuda.supports(random_map(1, 8, 2, 2, dtype=torch.float64))
    assert not cuda.supports(random_map(0, 8, 2, 2))
    assert not cuda.supports(random_map(1, 8, 1, 1).expand(2**11, 8, 2**10, 2**10))


@pytest.mark.parametrize("broken", ["_convolve", "_correlate"], ids=["forward", "backward"])
def test_a_kernel_that_cannot_be_built_leaves_the_portable_forms(broken, monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError(f"Failed to find C compiler for {broken}.\nPlease specify via CC.")

    monkeypatch.setattr(getattr(cuda.depthwise, broken), "run", refuse)
    monkeypatch.setattr(cuda.rehearsal, "_passed", set())
    monkeypatch.setattr(cuda.rehearsal, "_failed", set())
    monkeypatch.setattr(cuda, "supports", lambda x: True)
    monkeypatch.setattr(kernels.dispatch, "_backend", lambda device_type: cuda)
    for name in ("depthwise_conv", "group_norm_relu"):
        operation = getattr(kernels, name)
        assert_matches_reference(operation, operation, *ARGUMENTS[name]((2, 8, 3, 4)), tolerance=2e-3 if GPU else 2e-5)
    assert [message.endswith(f"compiler for {broken}.") for message in caplog.messages] == [True]


REAL = [(8, 64, 48, 48), (16, 128, 48, 48), (200, 128, 48, 48), (200, 64, 6, 6), (16, 48, 3, 3), (1, 256, 100, 168)]
real_sizes = pytest.mark.parametrize("shape", REAL, ids=str)
precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


@needs_gpu
@real_sizes
@precisions
@pytest.mark.parametrize("name", ["deform_conv", "resize", "pair_sum"])
def test_real_sizes(name, shape, dtype):
    check(name, *ARGUMENTS[name](shape, dtype))


@needs_gpu
@real_sizes
@precisions
@pytest.mark.parametrize("size, dilation", FILTERS)
def test_depthwise_at_real_sizes(shape, dtype, size, dilation):
    check("depthwise_conv", *depthwise_args(shape, dtype, size, dilation))


@needs_gpu
@real_sizes
@precisions
def test_norm_at_real_sizes(shape, dtype):
    # Among millions of values a few round to the other side of the ReLU, which switches their gradient.
    args = norm_args(shape, dtype, group=shape[1] // 32 if shape[1] % 32 == 0 else 3)
    check("group_norm_relu", *args, tolerance=max(TOLERANCE[dtype], 2e-3))


@needs_gpu
@operations
def test_dispatched_under_autocast_in_a_cuda_graph(name):
    x, *rest = ARGUMENTS[name]((8, 64, 24, 24))

    def step():
        with kernels.autocast(x.device, torch.bfloat16):
            y = getattr(kernels, name)(leaf := x.detach().requires_grad_(), *rest)
        return y.detach(), *torch.autograd.grad(y, leaf, y.detach())

    assert cuda.supports(x)
    step()  # compiles
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = step()
    x.normal_()
    graph.replay()
    assert replayed[0].dtype == torch.bfloat16
    assert all(relative_error(got, want.double().cpu()) < 1e-3 for got, want in zip(replayed, step()))


@needs_gpu
@pytest.mark.parametrize("name", ["deform_conv", "depthwise_conv", "group_norm_relu"])
def test_the_last_image_past_two_billion_elements(name):
    if torch.cuda.mem_get_info()[0] < 16 * 2**30:
        pytest.skip("needs 16 GiB of GPU memory")
    args = ARGUMENTS[name]((1, 128, 64, 64), torch.bfloat16)
    maps = 2 if name == "deform_conv" else 1
    images = 2**31 // (args[0].numel() * (9 if name == "deform_conv" else 1)) + 2
    batch = [x.expand(images, -1, -1, -1) for x in args[:maps]]
    with torch.no_grad():
        last, alone = getattr(cuda, name)(*batch, *args[maps:])[-1:], getattr(cuda, name)(*args)
    assert relative_error(last, alone.double().cpu()) < TOLERANCE[torch.bfloat16]


def compile_for_h100(dtype, channels, group):
    """Run every operation forward and backward with each launch replaced by a compilation for its arguments."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    types = {
        torch.float32: "*fp32",
        torch.bfloat16: "*bf16",
        torch.float16: "*fp16",
        torch.int64: "*i64",
        int: "i32",
        float: "fp32",
    }
    options, compiled = {"group_norm_relu": {"group": group}, "depthwise_conv": {"size": 5}}, []

    def compile_only(function, *args, **_):
        signature, constants, aligned = {}, {}, {}
        for param, arg in zip(function.params, args, strict=True):
            if param.is_constexpr or arg is None:
                signature[param.name], constants[param.name] = "constexpr", arg
            elif torch.is_tensor(arg):
                signature[param.name], aligned[param.num,] = types[arg.dtype], [["tt.divisibility", 16]]
            else:
                assert param.do_not_specialize or isinstance(arg, float), param.name
                signature[param.name] = types[type(arg)]
        compiled.append(triton.compile(ASTSource(function, signature, constants, aligned), GPUTarget("cuda", 90, 32)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(triton.JITFunction, "run", compile_only)
        for name, arguments in ARGUMENTS.items():
            x, *rest = arguments((2, channels, 3, 3), dtype, **options.get(name, {}))
            getattr(cuda, name)(x.requires_grad_(), *rest).sum().backward()
    return compiled


def test_every_kernel_compiles_for_an_h100(tmp_path):
    """The interpreter accepts code that the compiler rejects, and a process can have only one of the two."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.split()) == {
        *("_sample", "_convolve", "_correlate"),
        *("_sum_moments", "_pool_moments", "_normalize", "_sum_gradients", "_pool_gradients", "_normalize_backward"),
    }


if __name__ == "__main__":
    print(*(kernel.name for kernel in compile_for_h100(torch.bfloat16, channels=96, group=3)))

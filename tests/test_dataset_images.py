import numpy as np
import pytest
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from nasfcos.common.errors import UserError
from nasfcos.dataset import Instances, Sample, read_image
from nasfcos.dataset.images import inspect_image
from nasfcos.dataset.transforms import View, scaled, whole_view

register_heif_opener()

GREY = np.tile(np.linspace(0, 255, 64).round().astype(np.uint8), (32, 1))
COLOUR = np.dstack([GREY, GREY[:, ::-1], np.full_like(GREY, 90)])


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), GREY[..., None]),
        ("16-bit.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("12-bit.tif", Image.fromarray(GREY.astype(np.uint16) * 16), GREY[..., None]),
        ("big-endian.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), GREY[..., None]),
        ("1-bit.png", Image.fromarray(GREY > 127), 255 * (GREY[..., None] > 127)),
        ("cmyk.tif", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255), GREY[..., None]),
        ("cmyk.jpg", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("palette.png", Image.fromarray(COLOUR).quantize(method=Image.Quantize.MEDIANCUT), COLOUR),
        ("alpha.png", Image.fromarray(np.dstack([COLOUR, np.full_like(GREY, 128)])), COLOUR),
        ("unused-alpha.png", Image.fromarray(np.dstack([COLOUR, 0 * GREY])), COLOUR),
        ("ink.png", Image.fromarray(np.dstack([0 * GREY, GREY // 128 * 255])), 255 * (GREY[..., None] < 128)),
    ],
)
def test_every_pixel_format_keeps_the_picture(tmp_path, name, picture, expected):
    picture.save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert (pixels.shape, pixels.dtype, pixels.flags.writeable) == ((32, 64, 3), np.uint8, True)
    assert np.abs(pixels.astype(int) - expected).mean() < 2
    assert inspect_image(tmp_path / name).width == 64


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, orientation, suffix):
    path = tmp_path / f"turned{suffix}"
    picture = Image.fromarray(COLOUR)
    picture.paste("white", (0, 0, 32, 16))
    picture.getexif()[0x0112] = orientation
    picture.save(path, exif=picture.getexif().tobytes(), **({} if suffix == ".tif" else {"quality": 95}))
    expected, inspected = ImageOps.exif_transpose(picture), inspect_image(path)
    assert (inspected.width, inspected.height) == expected.size
    assert np.abs(read_image(path).astype(int) - np.asarray(expected)).mean() < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
@pytest.mark.parametrize("read", [read_image, inspect_image])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cut_files_are_refused_by_name(tmp_path, suffix, kept, read):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=path.name):
        read(path)


@pytest.mark.parametrize("side", [9_500, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_huge_images_are_refused_from_their_header(tmp_path, side):
    path = tmp_path / "huge.bmp"
    Image.new("RGB", (1, 1)).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:18] + side.to_bytes(4, "little") * 2 + data[26:])
    with pytest.raises(UserError, match="huge.bmp.*80 megapixels"):
        read_image(path)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("name", "size", "shrink"),
    [("a.jpg", (1600, 1200), 8), ("a.jpg", (1604, 1200), 4), ("a.jpg", (1601, 1200), 1), ("a.png", (1600, 1200), 1)],
)
def test_a_photograph_that_is_decoded_smaller_gives_the_same_view(tmp_path, name, size, shrink, orientation):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)).resize(size)
    picture.getexif()[0x0112] = orientation
    picture.save(path := tmp_path / name, exif=picture.getexif().tobytes())
    height, width = (pixels := read_image(path)).shape[:2]
    objects = Instances(np.float32([[100, 200, 900, 1100]]), np.array([0]), np.array([False]))
    view = whole_view(Sample(1, path, "", width, height, objects), 64)
    assert view.pixels.shape[:2] == (height // shrink, width // shrink)
    got, wanted = scaled(view, 64), scaled(View(pixels, objects), 64)
    assert np.abs(got.pixels.astype(int) - wanted.pixels).mean() < 2
    assert got.instances.boxes == pytest.approx(wanted.instances.boxes)

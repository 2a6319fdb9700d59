"""tkctl reads what Pillow and NumPy write, and makes of a picture what Pillow does."""

import io
import subprocess

import numpy as np
import onnx.parser
import pytest
from PIL import ExifTags, Image, ImageOps

from private_daemon import DEFAULT_BUILD

LAST_BIT = 1  # Pillow rounds to 8 bits between its two passes.


@pytest.fixture
def tkctl(daemon):
    def run(*words, given):
        command = [DEFAULT_BUILD / "tkctl", "-s", daemon.socket, *words, "-o", "-"]
        done = subprocess.run(command, input=given, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return np.load(io.BytesIO(done.stdout))

    return run


@pytest.fixture
def seen(tkctl, tmp_path):
    """What a model that takes RGB pixels in any size is given."""
    model = tmp_path / "same.onnx"
    graph = "same (uint8[h, w, 3] x) => (uint8[h, w, 3] y) { y = Identity(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), model)
    return lambda file, *flags: tkctl("infer", model, "-", *flags, given=file)


def blotches(width=90, height=60):
    coarse = np.random.default_rng(1).integers(40, 216, (6, 9, 4), np.uint8)
    planes = [Image.fromarray(coarse[..., c]).resize((width, height)) for c in range(4)]
    return Image.merge("RGBA", planes)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_viewed(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def assert_near(got, image, most):
    assert got.shape == np.shape(image)
    assert np.abs(got - np.asarray(image, float)).max() <= most


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {}),
        ("L", {}),
        ("L", {"transparency": 128}),
        ("LA", {}),
        ("P", {}),
        ("P", {"transparency": 3}),
        ("RGB", {}),
        ("RGBA", {}),
    ],
)
def test_png(seen, mode, options):
    source = blotches() if mode.endswith("A") else blotches().convert("RGB")
    file = saved(source.convert(mode), "PNG", **options)
    assert_near(seen(file), as_viewed(file), 0)


def test_png_keeps_16_bits(tkctl):
    levels = np.random.default_rng(1).integers(0, 65536, (5, 7), np.uint16)
    got = tkctl("op", "Identity", "uint16:-", given=saved(Image.fromarray(levels), "PNG"))
    assert (got == levels).all()


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {}),
        ("RGB", {"subsampling": "4:4:4", "optimize": True}),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_rows": 1, "xmp": b"<x/>", "comment": b"\xff\xd9"}),
        ("CMYK", {}),
    ],
)
def test_jpeg(seen, mode, options):
    file = saved(blotches().convert("RGB").convert(mode), "JPEG", **options)
    assert_near(seen(file + b"a phone's video follows"), as_viewed(file), 0)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize(
    "options",
    [{}, {"lossless": True}, {"save_all": True, "append_images": [blotches().rotate(9)]}],
    ids=["lossy", "lossless", "animated"],
)
def test_webp(seen, mode, options):
    file = saved(blotches().convert(mode), "WEBP", **options)
    assert_near(seen(file), as_viewed(file), 0)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("kind", "endian"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">"), ("WEBP", "<")]
)
def test_orientation(seen, orientation, kind, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Make] = "A phone"
    exif[ExifTags.Base.Orientation] = orientation
    file = saved(blotches().convert("L"), kind, exif=exif)
    assert_near(seen(file), as_viewed(file), LAST_BIT)
    fitted = ImageOps.fit(as_viewed(file), (30, 10), Image.Resampling.BILINEAR)
    assert_near(seen(file, "--size", "30x10"), fitted, LAST_BIT)


@pytest.mark.parametrize("size", [(1, 1), (17, 31), (45, 20), (90, 60), (200, 150)])
@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_resizing(seen, size, name):
    image = blotches().convert("RGB")
    file, method = saved(image, "PNG"), Image.Resampling[name.upper()]
    flags = ["--size", f"{size[0]}x{size[1]}", "--filter", name]
    assert_near(seen(file, *flags), ImageOps.fit(image, size, method), LAST_BIT)
    cropped = ImageOps.fit(image, size, method, bleed=0.0625)
    assert_near(seen(file, *flags, "--crop", "0.875"), cropped, LAST_BIT)
    assert_near(seen(file, *flags, "--fit", "stretch"), image.resize(size, method), LAST_BIT)
    inner, padded = ImageOps.contain(image, size, method), Image.new("RGB", size, (114, 114, 114))
    padded.paste(inner, ((size[0] - inner.width) // 2, (size[1] - inner.height) // 2))
    assert_near(seen(file, *flags, "--fit", "pad"), padded, LAST_BIT)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_npy(tkctl, version, order):
    values = np.random.default_rng(1).integers(0, 100, (2, 3, 4))
    for code in ["?", "i1", "u1", ">i2", "<u2", "<i4", ">u4", ">i8", ">f2", "<f4", ">f4", ">f8"]:
        array, file = values.astype(code, order), io.BytesIO()
        np.lib.format.write_array(file, array, version)
        got = tkctl("op", "Identity", "-", given=file.getvalue())
        np.testing.assert_array_equal(got, array.astype(array.dtype.newbyteorder("=")), strict=True)

"""Stills keep all but their snow. Files are made and read back by libraries that desnow does not write them with."""

import io

import av
import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from media import psnr, run, snowy_pair, to_bgr
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

import desnow
from desnow.pipeline.images.reading import read_image
from desnow.pipeline.images.still import Still
from desnow.pipeline.images.writing import encode_image

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">Lund</x:xmpmeta>'
SNOWY, CLEAN = (to_bgr(clip)[0][:191, :301, ::-1] for clip in snowy_pair(frames=1))
ALPHA = np.random.default_rng(0).integers(0, 256, SNOWY.shape[:2], "u1")


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Make: "Hasselblad"})
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2021:02:03 04:05:06"}
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return tags.tobytes()


def clean(tmp_path, source, target, **options):
    return desnow.process(tmp_path / source, tmp_path / target, **options)


def stored_pixels(data, file_format):
    if file_format == "TIFF":
        return np.atleast_3d(tifffile.imread(io.BytesIO(data)))
    with av.open(io.BytesIO(data)) as container:
        frame = next(container.decode(video=0))
    dtype = ">u2" if frame.format.components[0].bits == 16 else "u1"
    rows, channels = np.frombuffer(frame.planes[0], dtype).reshape(frame.height, -1), len(frame.format.components)
    return rows[:, : frame.width * channels].reshape(frame.height, frame.width, channels)


def test_the_command_cleans_a_photograph(tmp_path):
    Image.fromarray(SNOWY).save(tmp_path / "Snö 1.JPG", quality=97, subsampling=0)
    result = run("Snö 1.JPG", "clear.jpg", cwd=tmp_path)
    assert "Model snowformer" in result.stderr
    with Image.open(tmp_path / "Snö 1.JPG") as before, Image.open(tmp_path / "clear.jpg") as after:
        assert psnr(after, CLEAN) > psnr(before, CLEAN) + 2
        assert after.quantization == before.quantization


@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("source", ["jpg", "png", "tif", "webp"])
def test_metadata_is_kept_between_any_two_formats(tmp_path, source, target):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", XMP)
    tags = Image.Exif()
    tags.load(exif(6))
    tags.update({ExifTags.Base.XMLPacket: XMP} if source == "tif" else {})
    options = {"exif": tags.tobytes(), "icc_profile": PROFILE, "xmp": XMP, "pnginfo": chunks}
    Image.fromarray(np.rot90(SNOWY)).save(tmp_path / f"in.{source}", **options)
    report = clean(tmp_path, f"in.{source}", f"out.{target}")
    assert (report.width, report.height, report.notes) == (191, 301, [])
    with Image.open(tmp_path / f"out.{target}") as image:
        tags = image.getexif()
        assert (tags[ExifTags.Base.Orientation], tags[ExifTags.Base.Make]) == (6, "Hasselblad")
        assert tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] == "2021:02:03 04:05:06"
        assert tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
        assert (image.info["icc_profile"], image.info["xmp"]) == (PROFILE, XMP)
        assert psnr(ImageOps.exif_transpose(image), CLEAN) > psnr(SNOWY, CLEAN)


@given(
    st.sampled_from(["PNG", "TIFF"]),
    st.sampled_from(["u1", "u2"]),
    st.tuples(st.integers(1, 80), st.integers(1, 9), st.integers(1, 4)),
    st.integers(1, 8),
)
def test_any_lossless_image_comes_back_exactly(tmp_path_factory, file_format, dtype, shape, orientation):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    metadata = {"exif": exif(orientation), "icc_profile": PROFILE}
    data, notes = encode_image(Still(pixels, file_format, orientation, metadata), file_format)
    assert not notes
    stored = stored_pixels(data, file_format)
    marked = Image.fromarray(np.arange(stored[..., 0].size, dtype="i4").reshape(stored.shape[:2]))
    marked.getexif()[ExifTags.Base.Orientation] = orientation
    np.testing.assert_array_equal(stored.reshape(-1, shape[2])[np.asarray(ImageOps.exif_transpose(marked))], pixels)

    if (file_format, dtype, shape[2]) == ("TIFF", "u2", 2):
        return  # Pillow cannot open it
    (path := tmp_path_factory.mktemp("image") / "image").write_bytes(data)
    still = read_image(path)
    np.testing.assert_array_equal(still.pixels, pixels, strict=True)
    assert (still.orientation, still.metadata["icc_profile"]) == (orientation, PROFILE)


@pytest.mark.parametrize(("channels", "deep"), [(1, 0), (2, 0), (3, 0), (4, 0), (1, 1), (3, 1), (4, 1)])
def test_grey_alpha_and_depth_are_kept(tmp_path, channels, deep):
    colours, scale = (slice(0, 3) if channels > 2 else slice(1, 2)), np.uint16(257) if deep else np.uint8(1)
    pixels = np.dstack([SNOWY[..., colours], ALPHA])[..., :channels] * scale
    layout = {"photometric": "rgb" if channels > 2 else "minisblack", "extrasamples": [2] * (1 - channels % 2)}
    tifffile.imwrite(tmp_path / "in.tiff", pixels.squeeze(), byteorder=">" if channels == 3 else "<", **layout)
    clean(tmp_path, "in.tiff", "out.png")
    output, count = stored_pixels((tmp_path / "out.png").read_bytes(), "PNG"), 3 if channels > 2 else 1
    assert (output.shape, output.itemsize) == (pixels.shape, pixels.itemsize)
    np.testing.assert_array_equal(output[..., count:], pixels[..., count:])
    assert psnr(output[..., :count] / scale, CLEAN[..., colours]) > psnr(SNOWY[..., colours], CLEAN[..., colours]) + 2
    assert len(np.unique(output[..., 0])) > 256 or not deep


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_a_tiff_is_read_as_it_is_meant(tmp_path, scale):
    for stored, layout, meant in (
        ((40, 20, 10, 51), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, (200, 100, 50, 51)),
        ((40, 20, 10), {"photometric": "rgb", "tile": (16, 16), "compression": "zlib"}, (40, 20, 10)),
        ((40, 20, 10), {"photometric": "rgb", "bigtiff": True}, (40, 20, 10)),
        (55, {"photometric": "miniswhite"}, (200,)),
    ):
        tifffile.imwrite(tmp_path / "in.tif", np.array([[stored] * 5] * 6, "u1") * scale, **layout)
        np.testing.assert_array_equal(read_image(tmp_path / "in.tif").pixels[3, 2], np.array(meant) * scale)


def test_the_model_sees_a_turned_photograph_upright(tmp_path):
    Image.fromarray(SNOWY).save(tmp_path / "upright.png")
    Image.fromarray(np.rot90(SNOWY, -1)).save(tmp_path / "turned.png", exif=exif(8))
    for name in ("upright", "turned"):
        clean(tmp_path, f"{name}.png", f"{name}-out.png", compare=True)
    upright, turned = (cv2.imread(tmp_path / f"{name}-out.png") for name in ("upright", "turned"))
    np.testing.assert_array_equal(upright, turned)
    np.testing.assert_array_equal(upright[:, :301, ::-1], SNOWY)


def test_a_large_photograph_is_cleaned_of_its_large_flakes():
    snowy, clear = (np.tile(cv2.resize(each, (903, 573)), (1, 5, 1))[:571, :4501, ::-1] for each in (SNOWY, CLEAN))
    assert psnr(desnow.Desnower("snowformer")(snowy), clear) > psnr(snowy, clear) + 2


def test_an_unchanged_image_is_copied(tmp_path):
    Image.fromarray(SNOWY).save(tmp_path / "in.jpg")
    clean(tmp_path, "in.jpg", "none.jpeg", strength=0)
    report = clean(tmp_path, "in.jpg", "fast.jpg", model="fast")
    assert "needs earlier frames" in report.notes[0]
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_what_a_format_cannot_hold_is_named(tmp_path):
    cv2.imwrite(tmp_path / "in.png", np.dstack([SNOWY, ALPHA]).astype("u2") * 257)
    assert [note.split(":")[0] for note in clean(tmp_path, "in.png", "out.jpg").notes] == [
        "16 bits were cut to 8",
        "alpha was left out",
    ]


@pytest.mark.parametrize(
    ("source", "options", "target", "note"),
    [
        ("in.jpg", {"exif": b"Exif\0\0garbagegarbage"}, "out.tif", "EXIF was left out"),
        ("in.webp", {"exif": b"Exif\0\0garbagegarbage"}, "out.tif", "EXIF was left out"),
        ("in.webp", {"xmp": XMP * 2000}, "out.jpg", "XMP was left out"),
        ("in.tif", {"save_all": True, "append_images": [Image.new("L", (4, 4))]}, "out.tif", "after its first picture"),
    ],
)
def test_what_cannot_be_carried_is_named_and_does_not_stop_the_picture(tmp_path, source, options, target, note):
    Image.fromarray(SNOWY).save(tmp_path / source, **options)
    (found,) = clean(tmp_path, source, target).notes
    assert note in found


def test_another_files_storage_tags_do_not_describe_a_tiff():
    tags = Image.Exif()
    tags.update({ExifTags.Base.PlanarConfiguration: 2, ExifTags.Base.TileWidth: 16})
    data, _ = encode_image(Still(SNOWY, "JPEG", metadata={"exif": tags.tobytes()}), "TIFF")
    np.testing.assert_array_equal(stored_pixels(data, "TIFF"), SNOWY)


def test_a_jpeg_that_hardly_compresses_is_written(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), "u1")
    Image.fromarray(noise).save(tmp_path / "in.jpg", quality=100, subsampling=0)
    assert psnr(Image.open(io.BytesIO(encode_image(read_image(tmp_path / "in.jpg"), "JPEG")[0])), noise) > 40


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (257, 31)])
def test_any_size_is_kept(tmp_path, size):
    Image.fromarray(SNOWY).resize(size).quantize().save(tmp_path / "in.png")
    clean(tmp_path, "in.png", "out.webp", dehaze=1)
    with Image.open(tmp_path / "out.webp") as image:
        assert image.size == size


def cut_off(path):
    Image.fromarray(SNOWY).save(path)
    path.write_bytes(path.read_bytes()[:3000])


@pytest.mark.parametrize(
    ("source", "make", "arguments", "cause"),
    [
        *((f"in.{kind}", cut_off, ["out.png"], "is damaged") for kind in ("jpg", "png", "tif", "webp")),
        ("in.jpg", lambda path: Image.new("CMYK", (8, 8)).save(path), ["out.png"], "has CMYK pixels"),
        ("in.tif", lambda path: Image.new("F", (8, 8)).save(path), ["out.png"], "has floating-point pixels"),
        ("in.png", lambda path: Image.new("1", (9000, 9000)).save(path), ["out.png"], "the limit is"),
        ("in.png", lambda path: Image.new("L", (8, 8)).save(path), ["out.mp4"], "cannot write an image"),
        ("in.png", lambda path: Image.new("L", (8, 8)).save(path), ["in.png", "--overwrite"], "is the input"),
        ("in.png", lambda path: Image.new("L", (8, 8)).save(path), ["out.png", "--crf", "3"], "are for video"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, source, make, arguments, cause):
    make(tmp_path / source)
    result = run(source, *arguments, cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [source]

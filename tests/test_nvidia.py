"""NVDEC and NVENC: as far as software can stand in for them, and for real where they open."""

import numpy as np
import pytest
from media import decode, psnr, read, run, write_video

av = pytest.importorskip("av")

import desnow  # noqa: E402
from desnow.pipeline import encoder, nvidia  # noqa: E402
from desnow.pipeline.frames import Frame, plane_arrays  # noqa: E402


@pytest.fixture
def h264_file(pair, tmp_path):
    return write_video(tmp_path / "in.mp4", pair.snowy)


def test_without_a_gpu_software_is_used_and_named(h264_file, tmp_path):
    assert "Decoded by software, encoded by libx264" in run(h264_file, tmp_path / "out.mp4").stderr


def test_nvenc_by_name_does_not_fall_back(h264_file, tmp_path):
    with pytest.raises(desnow.DesnowError, match=r"h264_nvenc would not start|no encoder named"):
        desnow.process(h264_file, tmp_path / "out.mp4", codec="h264_nvenc")


def test_a_preset_or_crf_keeps_x264(h264_file, tmp_path, monkeypatch):
    monkeypatch.setattr(nvidia, "can_encode", lambda *_: True)
    assert desnow.process(h264_file, tmp_path / "out.mp4", crf=20).codec == "libx264"


@pytest.mark.parametrize("name", sorted({"h264_nvenc", "hevc_nvenc", "av1_nvenc"} & av.codecs_available))
def test_nvenc_has_each_of_our_options(name):
    known = av.CodecContext.create(name, "w").supported_options
    assert encoder.DEFAULT_OPTIONS[name].keys() <= {option.name for option in (*known.private, *known.generic)}


@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize(("stored", "bits"), [("yuv420p", 8), ("yuv420p10le", 10)])
def test_nvdecs_formats_give_the_stored_pixels(stored, bits, color_range):
    video = av.VideoFrame(64, 48, stored)
    video.color_range = color_range
    for plane in plane_arrays(video):
        plane[...] = np.random.default_rng(0).integers(0, 2**bits, plane.shape)
    picture = Frame.of(video.reformat(format=nvidia.DECODED_FORMATS[stored])).picture
    assert (picture.bits, picture.coding.full_range) == (bits, color_range == 2)
    for got, wanted in zip(picture.planes, plane_arrays(video), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.gpu
def test_nvdec_gives_the_pixels_of_software(h264_file, tmp_path):
    report = desnow.process(h264_file, tmp_path / "out.y4m", strength=0, backend="torch")
    assert (report.decoder, report.notes) == ("nvdec", [])
    np.testing.assert_array_equal(read(tmp_path / "out.y4m").luma, read(h264_file).luma)


@pytest.mark.gpu
def test_nvenc_keeps_pictures_and_times(pair, tmp_path):
    source = write_video(tmp_path / "in.mkv", pair.snowy, times_ms=[3 * n * n + 40 * n for n in range(20)])
    if not nvidia.can_encode(decode(source)[0], (320, 192), {}):
        pytest.skip("this GPU has no NVENC")
    assert desnow.process(source, target := tmp_path / "out.mkv", strength=0, backend="torch").codec == "h264_nvenc"
    assert [frame.time for frame in decode(target)] == [frame.time for frame in decode(source)]
    assert psnr(read(target).luma, read(source).luma) > 38

"""What a file keeps on its way through `desnow.process`."""

from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from media import decode, packets_of, psnr, read, snowy_pair, times, write_video

import desnow
from desnow.pipeline.frames import Frame


@pytest.fixture
def convert(pair, tmp_path):
    """Write the snowy clip as `name`, process it to `target`, and return both paths and the report."""

    def convert(name, target, options=None, **kind):
        source = write_video(tmp_path / name, pair.snowy, **kind)
        return source, tmp_path / target, desnow.process(source, tmp_path / target, **options or {})

    return convert


@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_removes_snow(pair, convert, backend):
    _, target, report = convert("in.y4m", "out.y4m", {"backend": backend})
    assert psnr(read(target).luma[8:], pair.clean.luma[8:]) > psnr(pair.snowy.luma[8:], pair.clean.luma[8:]) + 6
    assert (report.frames, report.backend, report.notes) == (20, backend, [])


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv422p", "yuv444p12le", "gray", "nv12", "bgr0"])
def test_removes_snow_in_other_pixel_formats(pair, convert, pixels):
    kind = {"codec": "rawvideo", "pixels": pixels}
    source, target, _ = convert("in.nut", "out.mkv", {"codec": "ffv1"}, **kind)
    clean = read(write_video(source.with_name("clean.nut"), pair.clean, **kind)).luma[8:]
    assert psnr(read(target).luma[8:], clean) > psnr(read(source).luma[8:], clean) + 5


@pytest.mark.parametrize(
    "pixels", ["yuv420p", "yuv420p10le", "yuv422p", "yuv444p", "yuv411p", "gray", "yuva420p", "bgr0"]
)
@pytest.mark.parametrize("size", [(64, 48), (37, 21)])
def test_no_strength_and_a_lossless_codec_change_nothing(convert, pixels, size):
    source, target, _ = convert(
        "in.mkv", "out.mkv", {"strength": 0, "codec": "ffv1"}, codec="ffv1", pixels=pixels, size=size
    )
    for before, after in zip(decode(source), decode(target), strict=True):
        assert after.format.name == pixels
        for planes in zip(Frame.of(before).picture.planes, Frame.of(after).picture.planes, strict=True):
            np.testing.assert_array_equal(*planes)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mov", "ts", "avi", "webm", "MP4"])
def test_default_encoding_looks_lossless(convert, suffix):
    source, target, _ = convert("in.y4m", f"out.{suffix}", {"strength": 0})
    assert psnr(read(target).luma, read(source).luma) > 39


@pytest.mark.parametrize("size", [(2, 2), (175, 143), (18, 400)])
def test_any_size_is_kept(convert, size):
    _, target, _ = convert("in.mkv", "out.mp4", codec="ffv1", size=size)
    assert [(frame.width, frame.height) for frame in decode(target)] == [size] * 20


@pytest.mark.parametrize(("name", "target"), [("in.mp4", "out.mp4"), ("in.mkv", "out.mp4"), ("in.mp4", "out.mkv")])
def test_uneven_and_late_times_are_kept(convert, name, target):
    times_ms = (500 + np.cumsum(np.random.default_rng(0).choice([17, 40, 333], 20))).tolist()
    _, target, _ = convert(name, target, times_ms=times_ms)
    assert times(target) == [Fraction(time, 1000) for time in times_ms]


@pytest.mark.parametrize(("target", "codec"), [("out.y4m", None), ("out.mp4", "mpeg4")])
def test_uneven_times_that_cannot_be_kept_are_named(pair, tmp_path, target, codec):
    source = write_video(tmp_path / "in.mkv", pair.snowy, times_ms=np.cumsum([17, 40, 333, 40] * 5).tolist())
    (note,) = desnow.process(source, tmp_path / target, codec=codec).notes
    assert note.startswith("the frame rate varies")


@pytest.mark.parametrize("name", ["in.h264", "in.avi"])
def test_frames_without_times_of_their_own_are_spaced_evenly(convert, name):
    _, target, _ = convert(name, "out.mp4")
    assert set(np.diff(times(target))) == {Fraction(1, 25)}


def test_y4m_keeps_its_rate_and_length(convert):
    _, target, _ = convert("in.mp4", "out.y4m")
    assert times(target) == [Fraction(number, 25) for number in range(20)]


def test_audio_is_copied_exactly(convert):
    source, target, report = convert("in.mp4", "out.mp4", audio="aac")
    assert packets_of(target, "audio") == packets_of(source, "audio") != []
    assert report.notes == []
    with av.open(target) as container:
        assert container.streams.audio[0].language == "swe"


@pytest.mark.parametrize(("target", "codec"), [("out.mp4", "aac"), ("out.ts", "aac"), ("out.webm", "opus")])
def test_audio_that_does_not_fit_is_converted(convert, target, codec):
    _, target, report = convert("in.mov", target, audio="pcm_alaw", audio_hz=8000)
    frames = decode(target, "audio")
    sound = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    assert 0.79 < len(sound) / frames[0].rate < 1.05  # AAC pads each end by up to 0.13 s
    assert np.abs(np.fft.rfft(sound)).argmax() * frames[0].rate / len(sound) == pytest.approx(440, abs=3)
    assert report.notes == [f"audio track 1 was converted to {codec}"]


def test_tags_that_are_not_utf8_are_no_obstacle(pair, tmp_path):
    source = write_video(tmp_path / "in.mkv", pair.snowy, audio="aac")
    source.write_bytes(source.read_bytes().replace(b"Lavf", "Låvf".encode("latin-1")).replace(b"swe", b"sv\xe5"))
    assert desnow.process(source, tmp_path / "out.mkv").frames == 20


def test_chapters_are_kept(convert):
    chapter = {"id": 1, "start": 0, "end": 800, "time_base": Fraction(1, 1000), "metadata": {"title": "Snö"}}
    source, target, _ = convert("in.mkv", "out.mkv", chapters=[chapter])
    with av.open(source) as before, av.open(target) as after:
        assert after.chapters() == before.chapters() != []


def test_a_lost_track_is_reported(convert):
    assert convert("in.mp4", "out.y4m", audio="aac")[2].notes == ["audio track 1 was left out"]


@pytest.mark.parametrize(
    ("kind", "loss"),
    [({"rotation": 90}, "rotation was lost"), ({"times_ms": [n * n * 40 for n in range(20)]}, "varies")],
)
def test_what_a_container_cannot_store_is_reported(convert, kind, loss):
    (note,) = convert("in.mp4", "out.y4m", **kind)[2].notes
    assert loss in note


def test_a_container_that_counts_frames_starts_at_zero(convert):
    _, target, _ = convert("in.mkv", "out.avi", {"codec": "mjpeg"}, times_ms=range(3_600_000, 3_600_800, 40))
    assert times(target) == [Fraction(number, 25) for number in range(20)]


def test_converted_audio_may_change_its_rate(pair, tmp_path):
    parts = [write_video(tmp_path / f"{n}.ts", pair.snowy, audio="mp2", audio_hz=n) for n in (48000, 32000)]
    (source := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    desnow.process(source, tmp_path / "out.webm")
    assert sum(frame.samples for frame in decode(tmp_path / "out.webm", "audio")) / 48000 == pytest.approx(
        1.6, abs=0.15
    )


@pytest.mark.parametrize("rotation", [90, -90, -180])
def test_rotation_is_kept(convert, rotation):
    assert decode(convert("in.mp4", "out.mp4", rotation=rotation)[1])[0].rotation == rotation


@pytest.mark.parametrize(
    ("pixels", "tags"), [("yuv420p", (1, 1, 1, 1)), ("yuvj420p", (5, 2, 5, 6)), ("yuv420p10le", (9, 1, 9, 16))]
)
@pytest.mark.parametrize("compare", [False, True])
def test_colour_tags_depth_and_aspect_are_kept(convert, pixels, tags, compare):
    tags = dict(zip(("colorspace", "color_range", "color_primaries", "color_trc"), tags, strict=True))
    _, target, _ = convert(
        "in.mp4", "out.mp4", {"compare": compare}, pixels=pixels, sample_aspect_ratio=Fraction(32, 27), **tags
    )
    frame = decode(target)[0]
    assert {name: getattr(frame, name) for name in tags} == tags
    assert frame.format.name == pixels
    with av.open(target) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(32, 27)


@pytest.mark.parametrize("pixels", ["bgr0", "bgra", "gbrp10le"])
def test_rgb_keeps_its_colours_as_yuv(convert, pixels):
    source, target, report = convert("in.mkv", "out.mp4", {"strength": 0, "crf": 0}, codec="ffv1", pixels=pixels)
    assert report.notes == [f"pixels were converted from {pixels} to yuv444p{'10le' * pixels.endswith('le')}"]
    before, after = (decode(path)[0].to_ndarray(format="bgr24") for path in (source, target))
    assert psnr(before, after) > 45


@pytest.mark.parametrize("rotation", [0, 90, -90, -180])
def test_compare_shows_before_on_the_left(convert, rotation):
    def shown(path):
        return np.rot90(read(path).luma, rotation // 90, (1, 2))

    source, both, _ = convert("in.mp4", "both.mp4", {"compare": True, "crf": 0}, rotation=rotation)
    desnow.process(source, after := both.with_name("after.mp4"), crf=0)
    np.testing.assert_array_equal(shown(both), np.concatenate([shown(source), shown(after)], axis=2))


def test_joined_recordings_of_two_sizes_keep_every_frame(pair, tmp_path):
    parts = [write_video(tmp_path / f"{n}.ts", pair.snowy, size=(64 * n, 48 * n), audio="aac") for n in (2, 3)]
    (source := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    report = desnow.process(source, tmp_path / "out.mp4")
    assert [(frame.width, frame.height) for frame in decode(tmp_path / "out.mp4")] == [(128, 96)] * 40
    assert "frames of another size were scaled to 128×96" in report.notes


def test_a_start_between_milliseconds_is_kept(convert):
    _, target, _ = convert("in.nut", "out.mp4", time_base=Fraction(1, 30), times_ms=range(44, 64))
    assert times(target) == [Fraction(tick, 30) for tick in range(44, 64)]


def test_a_cut_off_file_gives_the_frames_that_it_has(pair, tmp_path):
    source = write_video(tmp_path / "in.mkv", pair.snowy, loops=3)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    report = desnow.process(source, tmp_path / "out.mp4")
    assert 20 < report.frames == len(decode(tmp_path / "out.mp4")) < 60
    assert "cut off" in report.notes[-1]


@pytest.mark.parametrize("name", ["snö dag 1.MP4", "clip%d.mp4", "http:clip.mp4", "-clip.mp4", "[red]clip.mp4"])
def test_a_name_is_only_a_name(pair, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / name, pair.snowy)
    desnow.process(name, name + ".mkv")
    assert {path.name for path in tmp_path.iterdir()} == {name, name + ".mkv"}


def test_output_appears_only_when_whole(snowy_file, tmp_path):
    target, seen = tmp_path / "out.mp4", []
    desnow.process(snowy_file, target, on_progress=lambda *progress: seen.append((*progress, target.exists())))
    assert seen == [(done, 20, False) for done in range(1, 21)]
    assert list(tmp_path.iterdir()) == [target]


def test_a_failed_run_leaves_the_old_output(snowy_file, tmp_path):
    (target := tmp_path / "out.mp4").write_text("old")
    with pytest.raises(ZeroDivisionError):
        desnow.process(snowy_file, target, overwrite=True, on_progress=lambda done, _: 1 / (done - 10))
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_a_file_that_appears_meanwhile_is_not_replaced(snowy_file, tmp_path):
    target = tmp_path / "out.mp4"
    with pytest.raises(desnow.DesnowError, match="already exists"):
        desnow.process(snowy_file, target, on_progress=lambda *_: target.write_text("theirs"))
    assert target.read_text() == "theirs"


def test_memory_does_not_grow_with_length(tmp_path):
    source = write_video(tmp_path / "long.mp4", snowy_pair(160, 96).snowy, loops=200)
    resident, me = [], psutil.Process()
    desnow.process(source, tmp_path / "out.mp4", on_progress=lambda *_: resident.append(me.memory_info().rss))
    assert resident[-1] - resident[500] < 10e6  # the frames between come to 80 MB

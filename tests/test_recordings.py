"""What a recording keeps besides its frames: other tracks, tags, HDR and private data; and pieces and pipes."""

import os
import struct
import subprocess
from fractions import Fraction
from zipfile import ZipFile

import av
import cv2
import numpy as np
import pytest
from media import command, decode, packets_of, psnr, read, remux, run, snowy_pair, times, write_video

import desnow
from desnow.model.planes import Planes
from desnow.pipeline.frames import Frame

GPRMC = b"$GPRMC,080000,A,5918.0,N,01800.0,E"


@pytest.fixture
def base(pair, tmp_path):
    return write_video(tmp_path / "base.mp4", pair.snowy, audio="aac", loops=2)


def box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


def add_packets(container, stream, payloads, step_ms=500):
    for number, payload in enumerate(payloads):
        packet = av.Packet(payload)
        packet.stream, packet.time_base = stream, Fraction(1, 1000)
        packet.pts = packet.dts = number * step_ms
        packet.duration = step_ms
        container.mux(packet)


def with_track(base, name, add_stream, payloads):
    def extend(container):
        stream = add_stream(container)
        stream.time_base = Fraction(1, 1000)
        return lambda: add_packets(container, stream, payloads)

    return remux([base], base.with_name(name), extend)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_both_lenses_are_cleaned_each_with_its_own_history(pair, base, tmp_path, suffix):
    rear_pair = snowy_pair(256, 160, seed=1)
    source = remux([base, write_video(tmp_path / "rear.mp4", rear_pair.snowy)], tmp_path / "both.mp4")
    assert desnow.process(source, target := tmp_path / f"out.{suffix}").notes == []
    for track, both in enumerate((pair, rear_pair)):
        with av.open(target) as container:
            lumas = [Frame.of(frame).picture.planes[0] for frame in container.decode(video=track)]
        assert len(lumas) == (40, 20)[track]
        assert psnr(lumas[-1], both.clean.luma[-1]) > psnr(both.snowy.luma[-1], both.clean.luma[-1]) + 5
    assert "video track 2 was left out" in desnow.process(source, tmp_path / "one.y4m").notes


def test_sound_that_starts_before_the_picture_stays_so(pair, tmp_path):
    source = write_video(tmp_path / "in.mkv", pair.snowy, audio="aac", times_ms=range(500, 1300, 40))
    desnow.process(source, target := tmp_path / "out.mkv")
    assert (times(target), packets_of(target, "audio")) == (times(source), packets_of(source, "audio"))


def test_a_long_film_at_29_97_does_not_drift(tmp_path):
    clip = snowy_pair(32, 32).snowy
    source = write_video(
        tmp_path / "in.mp4", clip, loops=60, time_base=Fraction(1, 30000), times_ms=range(0, 1201200, 1001)
    )
    desnow.process(source, target := tmp_path / "out.mp4")
    assert times(target) == [Fraction(1001 * number, 30000) for number in range(1200)]


def test_sound_and_picture_stay_in_step_across_joins_and_in_a_piece(pair, tmp_path):
    part = write_video(tmp_path / "part.ts", pair.snowy, loops=3, audio="aac", audio_share=0.6)
    (source := tmp_path / "in.ts").write_bytes(3 * part.read_bytes())
    desnow.process(source, target := tmp_path / "out.mkv")
    starts = [float(start) for start, _ in packets_of(target, "audio")]
    assert np.diff(starts[:: len(starts) // 3]) == pytest.approx(np.diff(times(target)[::60]).astype(float), abs=0.002)
    desnow.process(source, target, start=5, end=6, overwrite=True)
    assert (len(times(target)), len(packets_of(target, "audio"))) == pytest.approx((25, 47), abs=1)


@pytest.mark.parametrize("suffix", ["mov", "avi"])
def test_a_gap_in_plain_sound_is_filled(pair, tmp_path, suffix):
    with (
        av.open(write_video(tmp_path / "a.mkv", pair.snowy, loops=3, audio="pcm_s16le")) as whole,
        av.open(source := tmp_path / "in.mkv", "w") as holed,
    ):
        streams = [holed.add_stream_from_template(stream, opaque=True) for stream in whole.streams]
        for packet in whole.demux():
            if packet.size and not (packet.stream.type == "audio" and 500 < packet.pts < 1500):
                packet.stream = streams[packet.stream_index]
                holed.mux(packet)
    assert desnow.process(source, target := tmp_path / f"out.{suffix}").notes == []
    sound = np.hstack([frame.to_ndarray()[0] for frame in decode(target, "audio")])
    assert len(sound) / 48000 == pytest.approx(2.4, abs=0.01)
    assert not sound[26000:70000].any()


def test_an_unfinished_playlist_is_read_whole(pair, tmp_path):
    for number in range(5):
        write_video(tmp_path / f"{number}.ts", pair.snowy, times_ms=range(1000 + 800 * number, 9999, 40))
    entries = "".join(f"#EXTINF:0.8,\n{number}.ts\n" for number in range(5))
    (source := tmp_path / "in.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entries}")
    assert desnow.process(source, tmp_path / "out.mp4").frames == 100


def test_stdin_is_never_the_output(base):
    with base.open("rb") as file:
        assert "the input itself" in run("-", base, "--overwrite", stdin=file).stderr


def test_a_gap_stays_and_a_jump_back_is_mended(pair, tmp_path):
    first, late = (
        write_video(tmp_path / f"{ms}.ts", pair.snowy, times_ms=range(ms, ms + 800, 40)) for ms in (1000, 600_000)
    )
    (source := tmp_path / "in.ts").write_bytes(first.read_bytes() + late.read_bytes() + first.read_bytes())
    desnow.process(source, target := tmp_path / "out.mkv")
    assert times(target)[:40] == times(source)[:40]
    assert set(np.diff(times(target)[20:])) == {Fraction(1, 25)}


@pytest.mark.parametrize("suffix", ["mkv", "ts", "webm"])
def test_a_size_that_changes_is_kept(pair, tmp_path, suffix):
    sizes = (128, 96), (192, 144), (128, 96)
    parts = [write_video(tmp_path / f"{n}.ts", pair.snowy, size=size) for n, size in enumerate(sizes)]
    (source := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    desnow.process(source, target := tmp_path / f"out.{suffix}", strength=0)
    for before, after in zip(decode(source), decode(target), strict=True):
        assert psnr(before.to_ndarray(), after.to_ndarray()) > 37


def test_subtitles_pass_between_matroska_and_mp4(base, tmp_path):
    lines = [GPRMC, "Snö".encode()]
    source = with_track(base, "in.mkv", lambda container: container.add_mux_stream("subrip"), lines)
    assert desnow.process(source, tmp_path / "a.mp4").notes == ["subtitle track 2 was converted to plain mov_text"]
    assert desnow.process(tmp_path / "a.mp4", tmp_path / "b.mp4").notes == []
    desnow.process(tmp_path / "b.mp4", tmp_path / "c.mkv")
    desnow.process(tmp_path / "c.mkv", tmp_path / "d.mkv")
    assert [data for _, data in packets_of(tmp_path / "d.mkv", "subtitles")] == lines
    before, after = (
        [float(start) for start, _ in packets_of(path, "subtitles")] for path in (source, tmp_path / "d.mkv")
    )
    assert after == pytest.approx(before, abs=0.002)


def test_telemetry_is_copied_or_saved_beside_the_output(base, tmp_path):
    source = with_track(
        base, "in.mp4", lambda container: container.add_data_stream("bin_data"), [b"DEVC one", b"DEVC two!"]
    )
    assert desnow.process(source, tmp_path / "out.mp4").notes == []
    assert packets_of(tmp_path / "out.mp4", "data") == packets_of(source, "data") != []
    (note,) = desnow.process(source, tmp_path / "out.mkv").notes
    assert note == "data track 2 does not fit the output, and was saved in out.mkv.extras.zip"
    with ZipFile(tmp_path / "out.mkv.extras.zip") as saved:
        assert saved.read("track2.bin") == b"DEVC oneDEVC two!"
        assert saved.read("track2.csv").splitlines()[2] == b"0.500000,0.500000,9"


def test_a_dashcams_private_boxes_are_saved(base, tmp_path):
    """One lies among the frames, where only the table in the index leads to it; one is at the end; one is padding."""
    data, fix, last = base.read_bytes(), box(b"free", b"GPS " + GPRMC), box(b"free", b"GPS 0123456789ab")
    frames_at, index_at = data.index(b"mdat") - 4, data.rindex(b"moov") - 4
    table = box(b"gps ", struct.pack(">4I", 257, 1, index_at, len(fix)))
    base.write_bytes(
        data[:frames_at]
        + box(b"mdat", data[frames_at + 8 : index_at] + fix)
        + box(b"moov", data[index_at + 8 :] + table)
        + box(b"free", bytes(99))
        + last
    )
    report = desnow.process(base, tmp_path / "out.mp4")
    assert report.notes == ["the camera's private data, such as GPS (gps, free), was saved in out.mp4.extras.zip"]
    with ZipFile(tmp_path / "out.mp4.extras.zip") as saved:
        assert saved.read("boxes.bin") == table + fix + last
    base.write_bytes(data)
    desnow.process(base, tmp_path / "out.mp4", overwrite=True)
    assert not (tmp_path / "out.mp4.extras.zip").exists()


def test_cover_art_passes_between_matroska_and_mp4(base, tmp_path):
    cover = cv2.imencode(".jpg", np.full((32, 32, 3), 99, np.uint8))[1].tobytes()

    def attach(container):
        container.add_attachment("cover.jpg", "image/jpeg", cover)
        container.add_attachment("font.ttf", "font/ttf", b"glyphs")

    source = remux([base], tmp_path / "in.mkv", attach)
    assert desnow.process(source, tmp_path / "a.mkv").notes == []
    assert "attachment track 3 does not fit" in desnow.process(tmp_path / "a.mkv", tmp_path / "b.mp4").notes[0]
    assert desnow.process(tmp_path / "b.mp4", tmp_path / "c.mp4").notes == []
    with av.open(tmp_path / "c.mp4") as container:
        assert [bytes(packet) for packet in container.demux(video=1) if packet.size] == [cover]
    with av.open(tmp_path / "a.mkv") as container:
        assert container.streams.attachments[0].data == b"glyphs"


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("makers", [{}, {"com.apple.quicktime.model": "Phone 1"}])
def test_dates_place_time_code_and_tags_are_kept_and_the_output_is_marked(base, tmp_path, suffix, makers):
    tags = {"creation_time": "2026-01-05T08:00:00.000000Z", "location": "+59.3000+018.0000/"} | makers

    def tag(container):
        container.container_options["movflags"] = "use_metadata_tags" if makers else "0"
        container.metadata.update(tags, comment="Gate 2")
        container.streams[0].metadata["timecode"] = "01:00:00:00"

    os.utime(source := remux([base], tmp_path / "in.mp4", tag), (1e9, 1.2e9))
    assert desnow.process(source, target := tmp_path / f"out.{suffix}").notes == []
    with av.open(target) as container:
        found = {key.lower(): value for key, value in (container.metadata | container.streams[0].metadata).items()}
    found["creation_time"] = found["creation_time"].partition(";")[0]
    assert found.items() >= (tags | {"timecode": "01:00:00:00"}).items()
    assert found["comment"] == f"Gate 2; Processed: falling snow removed by desnow {desnow.__version__}"
    assert target.stat().st_mtime == 1.2e9


@pytest.mark.parametrize("name", ["out.ts", "out.avi", "out.webm"])
def test_other_containers_are_marked_too(base, tmp_path, name):
    desnow.process(base, tmp_path / name)
    assert b"falling snow removed" in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("codec", ["libx264", "libx265", "libsvtav1"])
def test_hdr10_keeps_its_mastering_metadata(pair, tmp_path, codec):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x264-params": f"mastering-display={display}:cll=1000,400"}
    source = write_video(tmp_path / "in.mp4", pair.snowy, pixels="yuv420p10le", color_trc=16, options=options)
    # In a process of its own: run by root, SVT-AV1 gives its caller real-time priority, for good.
    done = run(source, target := tmp_path / "out.mp4", "--codec", codec)
    assert (done.returncode, "Note" in done.stderr) == (0, False)

    def numbers(path):
        side_data = decode(path)[0].side_data
        ratios = np.frombuffer(side_data.get("MASTERING_DISPLAY_METADATA"), "i4", 20)
        return [*(ratios[::2] / ratios[1::2]), *np.frombuffer(side_data.get("CONTENT_LIGHT_LEVEL"), "u4")]

    assert numbers(target) == pytest.approx(numbers(source), abs=1e-4)
    assert "HDR mastering" in desnow.process(source, tmp_path / "out.mkv", codec="ffv1").notes[0]


@pytest.mark.parametrize("top_first", [True, False])
def test_interlacing_and_field_order_are_kept(pair, tmp_path, top_first):
    options = {"x264-params": "tff=1" if top_first else "bff=1"}
    source = write_video(
        tmp_path / "in.ts", pair.snowy, options=options, flags=1 << 18, field_order=2 if top_first else 3
    )
    desnow.process(source, target := tmp_path / "out.ts")
    with av.open(source) as before, av.open(target) as after:
        assert after.streams.video[0].codec_context.field_order == before.streams.video[0].codec_context.field_order > 1
    assert decode(target)[5].interlaced_frame


@pytest.mark.parametrize("rotation", [90, -90, 180])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p"])
def test_the_model_sees_frames_upright(pair, tmp_path, rotation, pixels):
    stored = Planes(*(np.rot90(plane, -rotation // 90, (-2, -1)) for plane in pair.snowy))
    for name, clip, kind in (("upright", pair.snowy, {}), ("turned", stored, {"rotation": rotation})):
        source = write_video(tmp_path / f"{name}.mkv", clip, codec="ffv1", pixels=pixels, **kind)
        desnow.process(source, tmp_path / f"{name}.y4m")
    shown = np.rot90(read(tmp_path / "turned.y4m").luma, rotation // 90, (1, 2))
    assert psnr(shown, read(tmp_path / "upright.y4m").luma) > (99 if pixels == "yuv420p" else 55)


def test_a_mirror_is_kept(base, tmp_path):
    mirror = [-65536, 0, 0, 0, 65536, 0, 0, 0, 1 << 30]
    source = remux([base], tmp_path / "in.mp4", lambda container: container.streams[0].set_display_matrix(mirror))
    desnow.process(source, target := tmp_path / "out.mp4")
    assert np.frombuffer(decode(target)[0].side_data.get("DISPLAYMATRIX"), "i4").tolist() == mirror


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("out.mkv", "ffv1"),
        ("out.mkv", None),
        ("out.y4m", None),
        ("out.mp4", "ffv1"),
        ("out.webm", None),
        ("out.avi", "ffv1"),
    ],
)
def test_aspect_is_kept_or_its_loss_is_named(pair, tmp_path, name, codec):
    source = write_video(tmp_path / "in.mp4", pair.snowy, sample_aspect_ratio=Fraction(3, 2))
    notes = desnow.process(source, tmp_path / name, codec=codec).notes
    with av.open(tmp_path / name) as container:
        is_kept = container.streams.video[0].sample_aspect_ratio == Fraction(3, 2)
    assert ["aspect ratio of 3/2 was lost" in note for note in notes] == [True] * (not is_kept)


@pytest.mark.parametrize("pixels", ["gbrp10le", "gbrp16le"])
def test_deep_rgb_is_exact(pair, tmp_path, pixels):
    source = write_video(tmp_path / "in.mkv", pair.snowy, codec="ffv1", pixels=pixels)
    assert desnow.process(source, target := tmp_path / "out.mkv", codec="ffv1", strength=0).notes == []
    np.testing.assert_array_equal(decode(target)[0].to_ndarray(), decode(source)[0].to_ndarray())


@pytest.mark.parametrize("crf", [24, 36])
def test_the_output_stays_near_the_inputs_size(tmp_path, crf):
    clip = snowy_pair(320, 192, frames=50).snowy
    source = write_video(tmp_path / "in.mp4", clip, loops=10, options={"crf": str(crf), "preset": "medium"})
    desnow.process(source, target := tmp_path / "out.mp4", strength=0)
    desnow.process(source, asked := tmp_path / "asked.mp4", strength=0, crf=10)
    assert target.stat().st_size < 1.5 * source.stat().st_size < asked.stat().st_size
    assert psnr(read(target).luma, read(source).luma) > psnr(read(source).luma[:50], clip.luma) + 1


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
def test_a_piece_starts_at_zero_and_is_clean_from_its_first_frame(pair, tmp_path, suffix):
    chapters = [{"id": n, "start": n * 5, "end": n * 5 + 5, "time_base": Fraction(1), "metadata": {}} for n in range(2)]
    audio = None if suffix == "h264" else "aac"
    source = write_video(tmp_path / f"in.{suffix}", pair.snowy, loops=12, audio=audio, chapters=chapters, gop_size=30)
    assert run(source, target := tmp_path / "out.mkv", "--start", "0:06.01", "--end", "7,01").returncode == 0
    assert len(times(target)) == 25
    assert 0 <= times(target)[0] < 0.04
    assert psnr(read(target).luma[0], pair.clean.luma[0]) > psnr(pair.snowy.luma, pair.clean.luma) + 5
    if audio:
        starts = [start for start, _ in packets_of(target, "audio")]
        assert (float(starts[0]), float(starts[-1])) == pytest.approx((0, 1), abs=0.03)
    with av.open(target) as container:
        assert [each["start"] for each in container.chapters()] == [0] * (suffix in ("mp4", "mkv"))


@pytest.mark.parametrize(("piece", "cause"), [({"start": 99}, "no frame"), ({"start": 2, "end": 1}, "before end")])
def test_an_empty_piece_is_named(base, tmp_path, piece, cause):
    with pytest.raises(desnow.DesnowError, match=cause):
        desnow.process(base, tmp_path / "out.mp4", **piece)
    assert list(tmp_path.iterdir()) == [base]


@pytest.mark.parametrize(
    ("name", "kind", "muxer"),
    [
        ("in.y4m", {}, "yuv4mpegpipe"),
        ("in.nut", {"codec": "rawvideo", "audio": "pcm_s16le"}, "nut"),
        ("in.mkv", {"audio": "aac"}, "matroska,webm"),
        ("in.ts", {"audio": "aac"}, "mpegts"),
    ],
)
def test_a_pipe_comes_out_as_it_went_in(pair, tmp_path, name, kind, muxer):
    source = write_video(tmp_path / name, pair.snowy, **kind)
    done = subprocess.run(command("-", "-"), input=source.read_bytes(), capture_output=True, check=True, cwd=tmp_path)
    (target := tmp_path / "piped").write_bytes(done.stdout)
    with av.open(target) as container:
        assert (container.format.name, len(container.streams.audio)) == (muxer, "audio" in kind)
    assert len(read(target).luma) == 20
    assert psnr(read(target).luma[8:], pair.clean.luma[8:]) > psnr(pair.snowy.luma[8:], pair.clean.luma[8:]) + 5
    assert set(tmp_path.iterdir()) == {source, target}


def test_a_file_goes_to_a_pipe_without_loss(base, tmp_path):
    (piped := tmp_path / "piped").write_bytes(subprocess.check_output(command(base, "-", "--strength", 0, "--quiet")))
    np.testing.assert_array_equal(read(piped).luma, read(base).luma)
    with piped.open("rb") as file:
        assert run("-", tmp_path / "out.mp4", stdin=file).returncode == 0
    assert len(packets_of(tmp_path / "out.mp4", "audio")) == len(packets_of(base, "audio"))

"""A job that was cut short goes on, and ends as an unbroken one does."""

import os
import random
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import av
import numpy as np
import pytest
from media import command, packets_of, psnr, read, remux, run, scene, snowy_pair, write_video

import desnow
from desnow.model.planes import planewise, stack
from desnow.pipeline.frames import plane_arrays
from desnow.pipeline.recording.reader import SEGMENT_FRAMES

FRAMES = 3 * SEGMENT_FRAMES + 40
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")


@pytest.fixture(scope="module")
def clip():
    return snowy_pair(96, 64, frames=19).snowy


@pytest.fixture
def source(clip, tmp_path):
    return write_video(tmp_path / "in.mp4", clip, loops=FRAMES // 19, audio="aac", gop_size=70)


def cut_short(source, target, at_frame=2 * SEGMENT_FRAMES + 20, **options):
    with pytest.raises(ZeroDivisionError):
        desnow.process(source, target, on_progress=lambda done, _: 1 / (done < at_frame), **options)
    assert not target.exists()


def contents(path):
    with av.open(path) as container:
        frames = [
            (packet.stream_index, frame.time, plane_arrays(frame)[0].tobytes())
            for packet in container.demux(container.streams.video)
            for frame in packet.decode()
        ]
        return sorted(frames, key=lambda frame: frame[0]), packets_of(path, "audio") if container.streams.audio else []


def assert_goes_on(source, name, resumed=2 * SEGMENT_FRAMES, **options):
    whole, target = source.with_name(f"whole-{name}"), source.with_name(name)
    unbroken = desnow.process(source, whole, **options)
    cut_short(source, target, **options)
    report = desnow.process(source, target, **options)
    assert (report.resumed_frames, report.frames, report.notes) == (resumed, unbroken.frames, unbroken.notes)
    assert contents(target) == contents(whole)
    assert report.snow_amounts == unbroken.snow_amounts
    assert not list(source.parent.glob(".*"))


def test_fifty_kills_change_nothing(source, tmp_path):
    rng, kills, resumed, started = random.Random(0), 0, 0, time.monotonic()
    desnow.process(source, whole := tmp_path / "whole.mp4", crf=20)
    whole_s, wanted, target = time.monotonic() - started, contents(whole), tmp_path / "out.mp4"
    while kills < 50:
        for partial in tmp_path.glob(".desnow-*/partial.mp4"):
            partial.unlink()
        with subprocess.Popen(command(source, target, "--crf", 20), stderr=subprocess.PIPE) as child:
            while child.poll() is None and not any(tmp_path.glob(".desnow-*/partial.mp4")):
                time.sleep(0.005)
            with suppress(subprocess.TimeoutExpired):
                child.wait(rng.uniform(0, 0.6 * whole_s))
            child.kill()
            log = child.stderr.read()
        kills, resumed = kills + (child.returncode != 0), resumed + (b"Carried on" in log)
        assert child.returncode <= 0 or os.name != "posix", log
        if target.exists():
            assert contents(target) == wanted
            assert child.returncode or not list(tmp_path.glob(".*"))
            target.unlink()
    assert resumed


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.mkv", {"codec": "ffv1"}),
        ("out.y4m", {"dehaze": 1}),
        pytest.param("out.ts", {"crf": 20, "backend": "torch"}, id="torch"),
        ("ahead.y4m", {"model": "quality"}),
        pytest.param("ahead.y4m", {"model": "quality", "backend": "torch"}, id="torch-ahead"),
        ("out.webm", {"crf": 20, "compare": True}),
        ("out.mov", {"crf": 25, "codec": "libx265", "preset": "ultrafast"}),
    ],
)
def test_each_kind_of_output_goes_on(source, name, options):
    assert_goes_on(source, name, **options)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("in.h264", {}),
        ("in.avi", {"audio": "pcm_s16le"}),
        ("in.ts", {"options": {"x264-params": "open-gop=1:keyint=48:bframes=5:b-adapt=0"}}),
        ("in.mkv", {"codec": "libx265", "options": {"x265-params": "keyint=60:log-level=none", "preset": "ultrafast"}}),
        ("in.mkv", {"times_ms": np.cumsum(np.random.default_rng(0).choice([3, 40, 333], FRAMES)).tolist()}),
    ],
)
def test_each_kind_of_input_goes_on(clip, tmp_path, name, kind):
    assert_goes_on(write_video(tmp_path / name, clip, loops=FRAMES // 19, **kind), "out.mp4", crf=20)


def test_a_sleeping_model_goes_on(clip, tmp_path):
    dry = stack([scene(96, 64)] * (2 * SEGMENT_FRAMES + 1))
    source = write_video(tmp_path / "in.y4m", planewise(lambda *parts: np.concatenate(parts), dry, clip, clip, clip))
    assert_goes_on(source, "out.y4m")


def test_joined_recordings_and_tiles_go_on(clip, tmp_path):
    parts = [write_video(tmp_path / f"{n}.ts", clip, loops=10, size=(96 + 80 * (n % 2), 64)) for n in range(4)]
    (source := tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_goes_on(source, "out.mkv", crf=20)
    assert_goes_on(write_video(tmp_path / "wide.mp4", clip, loops=30, size=(176, 32)), "out.y4m", tile=128)


def test_two_lenses_and_a_piece_go_on(clip, source, tmp_path):
    both = remux([source, write_video(tmp_path / "rear.mp4", clip, loops=35, size=(64, 48))], tmp_path / "both.mp4")
    assert_goes_on(both, "out.mp4", crf=20)
    assert_goes_on(source, "piece.mp4", 2 * SEGMENT_FRAMES - 25, crf=20, start=1, end=29)


def test_by_default_no_join_shows(source, tmp_path):
    cut_short(source, target := tmp_path / "out.mp4")
    desnow.process(source, target)
    desnow.process(source, exact := tmp_path / "exact.y4m")
    decibels = [psnr(*both) for both in zip(read(target).luma, read(exact).luma, strict=True)]
    assert min(decibels[2 * SEGMENT_FRAMES - 3 : 2 * SEGMENT_FRAMES + 3]) > np.median(decibels) - 2


@pytest.mark.parametrize("change", ["input", "option"])
def test_a_change_discards_unfinished_work_only(clip, source, tmp_path, change):
    cut_short(source, target := tmp_path / "out.mp4")
    cut_short(source, other := tmp_path / "other.mp4")
    if change == "input":
        write_video(changed := tmp_path / "changed.mp4", clip, loops=2)
    report = desnow.process(changed, target) if change == "input" else desnow.process(source, target, strength=0.5)
    assert (report.resumed_frames, "was discarded" in report.notes[-1]) == (0, True)
    assert desnow.process(source, other).resumed_frames


@pytest.mark.parametrize("name", ["0.checkpoint", "0.packets", "job.json"])
def test_work_that_a_power_cut_damaged_is_done_again(source, tmp_path, name):
    cut_short(source, target := tmp_path / "out.mp4")
    (path,) = tmp_path.glob(f".desnow-*/{name}")
    os.truncate(path, path.stat().st_size // 2)
    assert desnow.process(source, target).resumed_frames == 0
    assert len(read(target).luma) == FRAMES


@posix_only
def test_a_full_disk_loses_one_segment(source, tmp_path):
    import resource

    limit = (int(2.5 * SEGMENT_FRAMES * 96 * 64 * 1.5),) * 2
    full = run(
        source, target := tmp_path / "out.y4m", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert (full.returncode, full.stderr.count("\n"), "File too large" in full.stderr) == (1, 1, True)
    assert f"Carried on after frame {2 * SEGMENT_FRAMES}" in run(source, target).stderr
    assert len(read(target).luma) == FRAMES


def test_a_second_run_on_one_output_is_refused(source, tmp_path):
    target, second = tmp_path / "out.mp4", []
    desnow.process(source, target, on_progress=lambda done, _: done == 300 and second.append(run(source, target)))
    assert (second[0].returncode, second[0].stderr) == (1, f"desnow: another run is writing {target}\n")
    assert len(read(target).luma) == FRAMES


def test_a_job_stored_in_format_1_goes_on(tmp_path):
    with ZipFile(Path(__file__).with_name("stored") / "job-v1.zip") as stored:
        stored.extractall(tmp_path)
    os.utime(source := tmp_path / "in.mp4", (1e9, 1e9))
    report = desnow.process(source, target := tmp_path / "out.mp4")
    assert (report.resumed_frames, report.notes) == (240, [])
    desnow.process(shutil.copy(source, tmp_path / "again.mp4"), whole := tmp_path / "whole.mp4")
    assert psnr(read(target).luma, read(whole).luma) > 30

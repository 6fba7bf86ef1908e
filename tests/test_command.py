import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from media import command, psnr, read, run, write_video

import desnow
from desnow.model.descriptor import find_model

SAMPLE = Path(__file__).parents[1] / "samples" / "snowy.mp4"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or terminals")


def assert_one_line(result, cause):
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_cleans_the_sample_and_reports(tmp_path):
    result = run(SAMPLE, tmp_path / "clear.mp4", "--report", tmp_path / "report.json", "--strength", 0.9, "--crf", 20)
    assert (result.returncode, result.stdout) == (0, "")
    before, after = (read(path).luma[20:].astype("f") for path in (SAMPLE, tmp_path / "clear.mp4"))
    assert np.square(np.diff(after, axis=0)).mean() < np.square(np.diff(before, axis=0)).mean() / 3

    report = json.loads((tmp_path / "report.json").read_text())
    assert f"{len(after) + 20} frames" in result.stderr
    assert report["backend"] in result.stderr
    assert report["version"] == desnow.__version__
    assert report["weights_sha256"] == hashlib.sha256(find_model("fast").weights_path.read_bytes()).hexdigest()
    assert (report["options"]["strength"], report["options"]["crf"]) == (0.9, 20)


def test_quiet_is_quiet(snowy_file, tmp_path):
    result = run(snowy_file, tmp_path / "out.mp4", "--quiet")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def write_sound(path):
    with av.open(path, "w", format="wav") as container:
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(frame))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("in.mp4", lambda path: None, "in.mp4 does not exist"),
        ("two\nlines.mp4", lambda path: None, r"two\nlines.mp4 does not exist"),
        ("in.mp4", Path.touch, "is empty"),
        ("in.mp4", Path.mkdir, "has no video, image or bag"),
        ("in.mp4", lambda path: path.write_text("Not a film.\n" * 99), "is not a video"),
        ("in.txt", lambda path: path.write_text("Not a film.\n" * 999), "has no video"),
        ("in.wav", write_sound, "has no video"),
        ("in.pgm", lambda path: cv2.imwrite(path, np.zeros((8, 8), "u1")), "is a still image"),
        ("in.y4m", lambda path: path.write_text("YUV4MPEG2 W64 H64 F25:1 C420\n"), "has no frame"),
        ("in.y4m", lambda path: path.write_text("YUV4MPEG2 W12000 H12000 F25:1 C420\n"), "the limit is"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, name, make, cause):
    make(tmp_path / name)
    assert_one_line(run(tmp_path / name, tmp_path / "out.mp4"), cause)
    assert {path.name for path in tmp_path.iterdir()} <= {name}


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("no/out.mp4", {}, "does not exist"),
        (".", {}, "is a folder"),
        ("out.docx", {}, "cannot write video to a .docx"),
        ("out.png", {}, "cannot write video"),
        ("out.wav", {}, "cannot write video"),
        ("out.mp4", {"codec": "nothing"}, "no encoder named nothing"),
        ("out.mp4", {"codec": "aac"}, "not a video codec"),
        ("out.webm", {"codec": "libx264"}, "cannot hold libx264"),
        ("out.ts", {"codec": "ffv1"}, "cannot hold ffv1"),
        ("out.mp4", {"preset": "warp"}, "preset warp"),
        ("out.mkv", {"codec": "ffv1", "crf": 3}, "has no crf"),
        ("out.mp4", {"model": "slow"}, "no model slow: give fast"),
    ],
)
def test_a_job_that_cannot_be_done_is_named_and_leaves_nothing(snowy_file, tmp_path, target, options, cause):
    with pytest.raises(desnow.DesnowError, match=cause):
        desnow.process(snowy_file, tmp_path / target, **options)
    assert not list(tmp_path.iterdir())


def test_an_existing_file_needs_overwrite(snowy_file, tmp_path):
    (target := tmp_path / "out.mp4").write_text("mine")
    assert_one_line(run(snowy_file, target), "--overwrite")
    assert target.read_text() == "mine"
    target.chmod(0o600)
    mode = target.stat().st_mode
    assert run(snowy_file, target, "--overwrite").returncode == 0
    assert target.stat().st_mode == mode
    assert len(read(target).luma) == 20


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_the_input_is_never_the_output(pair, tmp_path, link):
    source = target = write_video(tmp_path / "in.mp4", pair.snowy)
    original = source.read_bytes()
    if link:
        link(target := tmp_path / "link.mp4", source)
    assert_one_line(run(source, target, "--overwrite"), "is the input itself")
    assert source.read_bytes() == original


@pytest.mark.parametrize("wrong", [["--strength", 2], ["--tile", 8], ["--report", "in.mp4"], ["--backend", "x"], ["c"]])
def test_wrong_usage_exits_with_2(wrong):
    assert run("a.mp4", "b.mp4", *wrong).returncode == 2


def test_help_names_the_other_commands():
    assert all(f"desnow {name}" in run("--help").stdout for name in ("bench", "eval", "simulate", "train"))
    assert run("--version").stdout == f"desnow {desnow.__version__}\n"


@posix_only
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_ends_the_run_and_leaves_no_output(pair, tmp_path, stop, status):
    source = write_video(tmp_path / "in.mp4", pair.snowy, loops=100)
    with subprocess.Popen(
        command(source, tmp_path / "out.y4m"),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.Signals[stop], signal.SIG_DFL),  # a background job inherits "ignore"
    ) as child:
        while child.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".desnow-*/partial*")):
            time.sleep(0.01)
        child.send_signal(signal.Signals[stop])
        assert (child.wait(60), child.stderr.read()) == (status, b"")
    assert {path for path in tmp_path.iterdir() if not any(path.glob("*.checkpoint"))} == {source}


@posix_only
def test_a_disk_that_fills_gets_one_line(snowy_file, tmp_path):
    import resource

    result = run(
        snowy_file, tmp_path / "out.y4m", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2)
    )
    assert_one_line(result, "File too large")
    assert not list(tmp_path.iterdir())


def test_a_terminal_shows_progress(snowy_file, tmp_path):
    shown = run(snowy_file, tmp_path / "out.mp4", env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}).stderr
    assert all(part in shown for part in ("20/20", "fps", "left"))


def test_a_playlist_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (source := tmp_path / "in.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        )
        assert run(source, tmp_path / "out.mp4").returncode == 1
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_simulate_adds_the_same_snow_for_the_same_seed(pair, tmp_path):
    source = write_video(tmp_path / "clean.y4m", pair.clean)
    for name, intensity in (("a", "light"), ("b", "light"), ("c", "blizzard")):
        assert run("simulate", source, tmp_path / f"{name}.y4m", "--intensity", intensity, "--speed", 5).returncode == 0
    a, b, c = (read(tmp_path / f"{name}.y4m").luma for name in "abc")
    np.testing.assert_array_equal(a, b)
    assert 60 > psnr(a, pair.clean.luma) > psnr(c, pair.clean.luma) + 6


def test_bench_times_all_three_and_each_stage(snowy_file, tmp_path):
    result = run("bench", snowy_file, "--json", tmp_path / "bench.json")
    figures = json.loads((tmp_path / "bench.json").read_text())
    assert list(figures["fps"]) == ["desnow", "plain transcode", "tmedian"]
    assert list(figures["desnow"]["stage_seconds"]) == ["decode", "tile", "infer", "stitch", "encode"]
    assert all(f"{fps:.1f}" in result.stdout and fps > 0 for fps in figures["fps"].values())


@pytest.mark.parametrize(
    "arguments",
    [["train", "fast"], ["in.mp4", "out.mp4", "--backend", "torch"], ["in.mp4", "out.mp4", "--model", "a.pth"]],
)
def test_a_missing_extra_says_what_to_install(arguments, tmp_path):
    for name in ("in.mp4", "a.pth"):
        (tmp_path / name).write_text("never read")
    code = "import sys; sys.modules['torch'] = None; from desnow.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert_one_line(result, "pip install '.[train]'")

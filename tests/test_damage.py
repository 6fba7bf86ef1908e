"""Files that are cut off, corrupt or too large."""

import os
import random
import subprocess
import sys

import av
import pytest
from media import decode, remux, snowy_pair, write_video

import desnow


def with_index_first(container):
    container.container_options["movflags"] = "faststart"


def test_a_cut_off_mp4_gives_its_frames_and_counts_the_rest(pair, tmp_path):
    source = remux([write_video(tmp_path / "a.mp4", pair.snowy, loops=3)], tmp_path / "in.mp4", with_index_first)
    os.truncate(source, source.stat().st_size * 6 // 10)
    report = desnow.process(source, tmp_path / "out.mp4")
    assert 25 < report.frames == len(decode(tmp_path / "out.mp4")) == 60 - report.lost_frames
    assert report.notes[0] == f"frames lost to damage: {report.lost_frames}"


def test_damaged_packets_are_passed_over_and_counted(pair, tmp_path):
    source = write_video(tmp_path / "in.mkv", pair.snowy, codec="mjpeg", pixels="yuvj420p")
    data = source.read_bytes()
    with av.open(source) as container:
        for packet in list(container.demux())[5:8]:
            data = data.replace(bytes(packet), bytes(packet.size))
    source.write_bytes(data)
    report = desnow.process(source, tmp_path / "out.mp4")
    assert (report.frames, report.lost_frames) == (17, 3)
    assert [round(25 * frame.time) for frame in decode(tmp_path / "out.mp4")] == [*range(5), *range(8, 20)]


@pytest.mark.parametrize("harm", ["hole", "cut"])
@pytest.mark.parametrize("suffix", ["ts", "mkv", "avi", "flv"])
def test_the_count_of_lost_frames_is_near_the_truth(pair, tmp_path, suffix, harm):
    source = write_video(tmp_path / f"in.{suffix}", pair.snowy, loops=10, audio="aac", gop_size=10, options={"bf": "0"})
    data = bytearray(source.read_bytes())
    data[len(data) // 2 : len(data) * 11 // 20 if harm == "hole" else None] = bytes(len(data) // 20 * (harm == "hole"))
    source.write_bytes(data)
    report = desnow.process(source, tmp_path / "out.mp4")
    if (suffix, harm) != ("ts", "cut"):  # nothing in it says how long it was
        assert report.frames < 198
        assert report.notes
        assert report.lost_frames == pytest.approx(200 - report.frames, abs=2) or "gaps in the input" in report.notes[0]


def test_damaged_sound_does_not_cost_the_picture(pair, tmp_path):
    data = write_video(tmp_path / "in.ts", pair.snowy, loops=3, audio="aac", size=(64, 48)).read_bytes()
    for seed in range(15):
        rng = random.Random(seed)
        start = rng.randrange(len(data) // 8, len(data) - 4096)
        (source := tmp_path / "broken.ts").write_bytes(data[:start] + rng.randbytes(4096) + data[start + 4096 :])
        assert desnow.process(source, tmp_path / "out.mp4", overwrite=True).frames > 30


def test_a_file_with_no_index_says_so(pair, tmp_path):
    source = write_video(tmp_path / "in.mp4", pair.snowy)
    os.truncate(source, source.stat().st_size * 6 // 10)
    with pytest.raises(desnow.DesnowError, match="has no index"):
        desnow.process(source, tmp_path / "out.mp4")


@pytest.mark.parametrize("where", ["header", "later"])
def test_a_frame_past_the_limit_is_refused(pair, tmp_path, where):
    source = write_video(tmp_path / "in.mjpeg", pair.snowy, codec="mjpeg", pixels="yuvj420p")
    head, size, tail = getattr(source.read_bytes(), "partition" if where == "header" else "rpartition")(
        b"\x08\x00\xc0\x01\x40"
    )
    source.write_bytes(head + b"\x08" + (9000).to_bytes(2) * 2 + tail)
    assert size
    report = desnow.process(source, tmp_path / "out.mp4")
    assert (report.frames, report.lost_frames, report.width) == (19, 1, 320)


FUZZ = """
import faulthandler, resource, sys, pathlib, desnow
from desnow.processing import Removal
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 28,) * 2)
process, done = Removal(backend="openvino").report_on, 0
for number, path in enumerate(sorted(pathlib.Path(sys.argv[1]).iterdir())):
    print(path.name, flush=True)
    faulthandler.dump_traceback_later(60, exit=True)
    try:
        target = path.parent.with_name("out" + (".mp4", ".mkv", ".ts")[number % 3])
        done += process(path, target, True, None, None).frames > 0
    except desnow.DesnowError as error:
        assert "\\n" not in str(error)
print(done)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_500_broken_copies_give_frames_or_one_line(tmp_path):
    clip, rng = snowy_pair(64, 48, frames=8).snowy, random.Random(int(os.environ.get("DESNOW_FUZZ_SEED", 0)))
    kinds = {
        "a.mp4": {"audio": "aac", "rotation": 90},
        "b.mkv": {"audio": "pcm_u8", "audio_hz": 8000},
        "c.ts": {"audio": "mp2"},
        "d.avi": {"codec": "mjpeg", "pixels": "yuvj422p", "audio": "pcm_s16le", "audio_hz": 8000},
        "e.webm": {"codec": "libvpx-vp9"},
        "f.h265": {"codec": "libx265", "pixels": "yuv420p10le", "options": {"x265-params": "log-level=none"}},
        "g.y4m": {},
    }
    originals = [write_video(tmp_path / name, clip, **kind) for name, kind in kinds.items()]
    originals.append(remux(originals[:1] * 2, tmp_path / "h.mov", with_index_first))
    (folder := tmp_path / "broken").mkdir()
    for number in range(500):
        original = originals[number % len(originals)]
        data = bytearray(original.read_bytes())
        for _ in range(rng.choice((0, 1, 3, 10, 40))):  # most often near an end, where the headers are
            place = min(int(rng.expovariate(1 / rng.choice((100, 1000, len(data))))), len(data) - 1)
            data[rng.choice((place, -place))] = rng.choice((0, 255, rng.randrange(256)))
        (folder / f"{number}{original.suffix}").write_bytes(data[: rng.choice((None, rng.randrange(len(data))))])
    done = subprocess.run([sys.executable, "-c", FUZZ, folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout.split()[-1]
    assert 200 < int(done.stdout.split()[-1]) < 500
    assert not list(tmp_path.glob(".*"))

"""One camera, through the command, against a real MediaMTX."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from itertools import pairwise
from urllib.parse import quote

import av
import numpy as np
import pytest
from media import decode, psnr, run, write_video
from rig import PASSWORD, FakeCamera, Reader, Site, footage, free_port, stamp_of, wait_until

from desnow.model.descriptor import find_model
from desnow.pipeline.frames import plane_arrays

LOGIN = f"owner:{PASSWORD}"
QUOTED_LOGIN = f"owner:{quote(PASSWORD, '')}"


def gain_db(lumas):
    pair = footage(320, 192)
    below = np.s_[..., 40:, :]
    return psnr(np.stack(lumas)[below], pair.clean.luma[0][below]) - psnr(
        pair.snowy.luma[below], pair.clean.luma[below]
    )


def lumas_of(frames):
    return [plane_arrays(frame)[0] for frame in frames]


def assert_rising(times):
    assert all(later > earlier for earlier, later in pairwise(time for time in times if time is not None))


@pytest.mark.parametrize("audio", ["pcm_alaw", "aac"])
def test_reads_cleans_and_publishes_with_audio(rig, server, audio):
    rig(FakeCamera(server.url("cam"), audio=audio))
    desnow, reader = rig.desnow(server.url("cam"), server.url("clear")), rig(Reader(server.url("clear")))
    desnow.wait_for_log("removing snow")
    seen = reader.next(45)[15:]
    assert gain_db([each.luma for each in seen]) > 5
    assert np.median(np.diff([each.time_s for each in seen])) == pytest.approx(1 / 15, abs=0.002)
    sound = np.hstack([frame.to_ndarray()[0] for frame in reader.sound[-16:]])
    assert np.abs(np.fft.rfft(sound)).argmax() * 16000 / len(sound) == pytest.approx(440, abs=5)
    assert abs(reader.sound[-1].time - reader.seen[-1].time_s) < 1
    desnow.process.terminate()
    assert desnow.process.wait(10) == 143
    assert "Sent " in desnow.log


def test_a_model_that_looks_ahead_states_its_delay(rig, server):
    rig(FakeCamera(server.url("cam"), audio="aac"))
    desnow = rig.desnow(server.url("cam"), server.url("clear"), "--model", "quality")
    reader = rig(Reader(server.url("clear")))
    desnow.wait_for_log("ms of delay")
    assert int(re.findall(r"looking 2 frames ahead adds (\d+) ms", desnow.log)[0]) == pytest.approx(133, abs=3)
    seen = reader.next(40)[15:]
    assert gain_db([each.luma for each in seen]) > 5
    assert_rising([each.time_s for each in seen])


def test_outlives_a_camera_and_a_server_that_come_and_go(rig, server):
    out = rig.server()
    desnow, reader = rig.desnow(server.url("cam"), out.url("clear")), rig(Reader(out.url("clear")))
    desnow.wait_for_log("has no stream at that path")
    camera = rig(FakeCamera(server.url("cam")))
    desnow.wait_for_log("cannot reach")
    out.start()
    reader.next(5)

    camera.jump_s += 1000
    reader.next(10)
    camera.silent = True
    desnow.wait_for_log("left or went silent")
    camera.silent = False
    reader.next(5)
    camera.stop()
    rig(FakeCamera(server.url("cam"), size=(480, 272), audio="aac"))
    desnow.wait_for_log("480×272")
    assert reader.next(10)[-1].luma.shape == (192, 320)
    assert reader.connections == 1
    assert_rising(each.time_s for each in reader.seen)
    first, last = reader.seen[2], reader.seen[-1]
    assert last.time_s - first.time_s == pytest.approx(last.at_s - first.at_s, abs=2)

    out.stop()
    desnow.wait_for_log("lost rtsp")
    out.start()
    wait_until(lambda: reader.connections == 2)
    reader.next(5)


def test_a_camera_that_hangs_gets_a_new_connection(rig, server):
    rig(FakeCamera(server.url("cam")))
    desnow = rig.desnow(server.url("cam"), rig.folder / "out.mkv")
    desnow.wait_for_log("writing")
    server.process.send_signal(signal.SIGSTOP)
    desnow.wait_for_log("does not answer")
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: desnow.log.count("reading rtsp") == 2)


@pytest.mark.parametrize("end", ["in", "out"])
def test_sigterm_ends_it_while_a_peer_is_silent(rig, server, end):
    rig(FakeCamera(server.url("cam")))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"rtsp://{LOGIN}@127.0.0.1:{silent.getsockname()[1]}/x"
        desnow = rig.desnow(*((url, server.url("clear")) if end == "in" else (server.url("cam"), url)))
        with silent.accept()[0]:
            desnow.process.terminate()
            assert desnow.process.wait(10) == 143
    assert "Traceback" not in desnow.log


@pytest.mark.parametrize("login", [LOGIN, QUOTED_LOGIN, "owner:${SECRET}"])
def test_passwords_work_as_typed_and_never_show(rig, server, login):
    rig(FakeCamera(server.url("locked", QUOTED_LOGIN)))
    report, port = rig.folder / "report.json", free_port()
    desnow = rig.desnow(
        *(server.url("locked?password=hunter2", login), server.url("locked_clear", login)),
        *("--report", report, "--listen", port),
        port=port,
        env=os.environ | {"SECRET": PASSWORD},
    )
    rig(Reader(server.url("locked_clear", QUOTED_LOGIN))).next()
    shown = b"".join(desnow.get(path)[1] for path in ("/status", "/metrics", "/healthz")).decode()
    desnow.process.terminate()
    desnow.process.wait()
    assert json.loads(report.read_text())["frames_sent"] > 0
    for secret in ("w%rd", "w%25rd", "hunter2"):
        assert secret not in shown + desnow.log + report.read_text()


@pytest.mark.parametrize("end", ["in", "out"])
def test_a_wrong_password_says_so(rig, server, end):
    rig(FakeCamera(server.url("cam")))
    wrong = server.url("locked", "owner:hunter2")
    done = run(*((wrong, server.url("clear")) if end == "in" else (server.url("cam"), wrong)))
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == f"desnow: rtsp://127.0.0.1:{server.port} refused the user name or password"
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["rtps://u:hunter2@127.0.0.1/x", "out.mkv"],
        ["u:hunter2@127.0.0.1:554/x", "out.mkv"],
        ["rtsp:/u:hunter2@127.0.0.1/x", "out.mkv"],
        ["rtsp://u:hunter2@127.0.0.1:99999/x", "out.mkv"],
        ["rtsp://u:hunter2@127.0.0.1:1/x", "out.avi"],
        ["in.mp4", "out.mp4", "rtsp://u:hunter2@127.0.0.1/x"],
        ["in.mp4", "out.mp4", "--crf", "http://127.0.0.1/x?password=hunter2"],
        ["bench", "rtsp://u:hunter2@127.0.0.1/x"],
        ["serve", "rtsp://u:hunter2@127.0.0.1/x"],
    ],
)
def test_a_mistake_does_not_echo_a_password(tmp_path, arguments):
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode in (1, 2)
    assert "hunter2" not in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("suffix", [".mkv", ".MP4", ".ts"])
def test_a_recording_plays_after_a_kill(rig, server, suffix):
    rig(FakeCamera(server.url("cam"), audio="pcm_mulaw"))
    port, target = free_port(), rig.folder / f"yard é{suffix}"
    desnow = rig.desnow(server.url("cam"), target, "--listen", port, port=port)
    sent = wait_until(lambda: (sent := desnow.status()[0]["frames_sent"]) > 60 and sent)
    desnow.stop()
    frames = decode(target)
    assert len(frames) > sent - 35
    assert gain_db(lumas_of(frames[-10:])) > 5
    assert_rising(frame.time for frame in frames)
    assert len(decode(target, "audio")) > 16
    assert "already exists" in run(server.url("cam"), target).stderr


def test_stdout_is_a_transport_stream_at_the_size_and_rate_asked(rig, server):
    rig(FakeCamera(server.url("cam")))
    desnow = rig.desnow(server.url("cam"), "-", "--size", "160x96", "--fps", 5, stdout=subprocess.PIPE, bufsize=0)
    with av.open(desnow.process.stdout, container_options={"analyzeduration": "500000"}) as container:
        frames = [frame for frame, _ in zip(container.decode(video=0), range(12), strict=False)]
        assert container.format.name == "mpegts"
    assert (frames[-1].width, frames[-1].height) == (160, 96)
    assert np.median(np.diff([frame.time for frame in frames])) == pytest.approx(0.2, abs=0.01)
    desnow.process.stdout.close()
    assert desnow.process.wait(10) == 1
    assert "cannot write stdout" in desnow.log


def test_a_failed_model_passes_frames_through_and_fails_healthz(rig, server):
    shutil.copytree(find_model("fast").folder, broken := rig.folder / "broken")
    (broken / "graph.onnx").write_text("not a graph")
    rig(FakeCamera(server.url("cam")))
    port = free_port()
    desnow = rig.desnow(server.url("cam"), server.url("clear"), "--model", broken, "--listen", port, port=port)
    assert abs(gain_db([each.luma for each in rig(Reader(server.url("clear"))).next(20)])) < 1
    desnow.wait_for_log("passing frames through, as the model failed")
    assert desnow.get("/healthz")[0] == 503
    assert "no model fsat" in run(server.url("cam"), server.url("clear"), "--model", "fsat").stderr


def test_a_file_is_published_at_its_own_speed(rig, server):
    clip = write_video(rig.folder / "in.mp4", footage(320, 192).snowy, loops=5)
    started, reader = time.monotonic(), rig(Reader(server.url("clear")))
    assert run(clip, server.url("clear")).returncode == 0
    assert time.monotonic() - started > 3.9
    assert gain_db([each.luma for each in reader.seen[-10:]]) > 5


def recorded(rig, source, frames, *options):
    port, target = free_port(), rig.folder / "out.mkv"
    desnow = rig.desnow(source, target, "--listen", port, *options, port=port)
    status = wait_until(lambda: (status := desnow.status()[0])["frames_sent"] > frames and status)
    desnow.process.terminate()
    desnow.process.wait()
    return decode(target), status


@pytest.mark.parametrize("path", ["/mjpeg", "/locked", "/away?/mjpeg"])
def test_mjpeg_gets_the_times_at_which_it_came(rig, path):
    frames, _ = recorded(rig, rig(Site(rig.folder)).url.replace("//", f"//{LOGIN}@") + path, 25)
    assert np.median(np.diff([frame.time for frame in frames])) > 0.09
    assert (frames[-1].format.name, frames[-1].color_range) == ("yuv420p", 1)
    assert gain_db(lumas_of(frames[-10:])) > 5


def test_a_wrong_http_password_says_so(rig):
    done = run(rig(Site(rig.folder)).url.replace("//", "//owner:hunter2@") + "/locked", rig.folder / "out.mkv")
    assert done.stderr.endswith("refused the user name or password\n")


@pytest.mark.parametrize("segments", ["mpegts", "fmp4"])
def test_hls_comes_in_bursts_and_loses_nothing(rig, segments):
    options = {"hls_time": "1", "hls_segment_type": segments}
    rig(FakeCamera(str(rig.folder / "live.m3u8"), audio="aac", muxer="hls", options=options))
    frames, status = recorded(rig, rig(Site(rig.folder)).url + "/live.m3u8", 50, "--compare")
    assert status["connections"] == 1
    assert np.median(np.diff([stamp_of(luma[:, :320]) for luma in lumas_of(frames)])) == 1
    assert len(frames) > 0.9 * status["frames_received"]
    assert gain_db([luma[:, 320:] for luma in lumas_of(frames[-10:])]) > 5


def test_a_finished_playlist_is_read_whole_and_ends(rig):
    options = {"hls_time": "1", "hls_list_size": "0"}
    FakeCamera(str(rig.folder / "done.m3u8"), fps=40, muxer="hls", options=options, frames=60).join()
    done = run(rig(Site(rig.folder)).url + "/done.m3u8", rig.folder / "out.mp4", "--strength", 0)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "Sent 60 frames: 0 passed through, 0 dropped")
    assert [stamp_of(luma) for luma in lumas_of(decode(rig.folder / "out.mp4"))] == list(range(60))


def test_a_playlist_that_ends_is_a_camera_that_left(rig):
    camera = rig(FakeCamera(str(rig.folder / "live.m3u8"), muxer="hls", options={"hls_time": "1"}))
    site, port = rig(Site(rig.folder)), free_port()
    desnow = rig.desnow(
        site.url + "/live.m3u8", target := rig.folder / "out.mkv", "--strength", 0, "--listen", port, port=port
    )
    wait_until(lambda: desnow.status()[0]["frames_sent"] > 15)
    camera.stop()
    desnow.wait_for_log("left or went silent")
    asked = len(site.requests)
    wait_until(lambda: len(site.requests) > asked + 15)
    assert desnow.process.poll() is None
    desnow.process.terminate()
    desnow.process.wait()
    assert_rising(stamp_of(luma) for luma in lumas_of(decode(target)))


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_digest_logins_work_and_a_wrong_one_is_sent_once(rig, algorithm):
    site = rig(Site(rig.folder))
    done = run(site.url.replace("//", "//owner:wrong@") + f"/digest/{algorithm}", rig.folder / "out.mkv")
    assert ("refused the user name" in done.stderr, len(site.requests)) == (True, 2)
    assert recorded(rig, site.url.replace("//", f"//{LOGIN}@") + f"/digest/{algorithm}", 2)[0]


def test_a_download_that_lacks_a_part_fails(rig):
    write_video(rig.folder / "a.ts", footage(320, 192).snowy)
    entries = "".join(f"#EXTINF:1,\n{name}.ts\n" for name in "ab")
    (rig.folder / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entries}#EXT-X-ENDLIST\n")
    done = run(rig(Site(rig.folder)).url + "/list.m3u8", rig.folder / "out.mkv")
    assert (done.returncode, done.stderr.endswith("status 404\n"), "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize("way", ["redirect", "playlist", "local file"])
def test_a_server_cannot_send_us_elsewhere(rig, way):
    site, other = rig(Site(rig.folder)), rig(Site(rig.folder))
    clip = write_video(rig.folder / "secret.ts", footage(320, 192).snowy)
    entry = f"file://{clip}" if way == "local file" else f"{other.url}/secret.ts"
    (rig.folder / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{entry}\n#EXT-X-ENDLIST\n")
    desnow = rig.desnow(site.url + (f"/away?{entry}" if way == "redirect" else "/list.m3u8"), rig.folder / "out.mkv")
    desnow.wait_for_log("not the address that was given")
    assert not other.requests
    assert not (rig.folder / "out.mkv").exists()
    assert "Traceback" not in desnow.log


def test_the_output_may_not_be_the_input():
    assert "the input itself" in run("rtsp://a:b@127.0.0.1/x", "RTSP://127.0.0.1:554/x").stderr


def test_an_absent_local_camera_is_waited_for(rig):
    rig.desnow("camera:987", rig.folder / "out.mkv").wait_for_log("cannot read camera 987")
    assert not (rig.folder / "out.mkv").exists()

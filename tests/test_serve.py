"""Many cameras, the web routes, and the page in Chromium."""

import json
import os
import shutil
import socket
import threading
import time
from base64 import b64decode, b64encode
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from media import psnr, run
from prometheus_client.parser import text_string_to_metric_families
from rig import FakeCamera, Reader, footage, free_port, wait_until

from desnow import DesnowError, configs
from desnow.watching import read_yard

ODD_NAME = '<img src=x onerror="document.title=1"> é/{a}\\"?#%'


def serve(rig, cameras, port=None, **top):
    port = port or free_port()
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"listen": port} | top).items()]
    for name, keys in cameras.items():
        lines += [f"[cameras.{json.dumps(name)}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (path := rig.folder / f"cameras-{time.monotonic_ns()}.toml").write_text("\n".join(lines))
    return rig.desnow("serve", path, port=port)


def metrics_of(desnow):
    families = text_string_to_metric_families(desnow.get("/metrics")[1].decode())
    return {(sample.name, sample.labels.get("camera")): sample.value for each in families for sample in each.samples}


def test_each_camera_has_its_own_settings_and_its_own_troubles(rig, server):
    rig(FakeCamera(cam := server.url("cam"), audio="pcm_alaw"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        nowhere = f"rtsp://127.0.0.1:{silent.getsockname()[1]}/x"
        desnow = serve(
            rig,
            {
                "plain": {"input": cam, "output": server.url("clear")},
                "untouched": {"input": cam, "strength": 0},
                ODD_NAME: {"input": cam, "size": "160x96", "fps": 5, "output": nowhere},
                "hung": {"input": nowhere + "y"},
                "refused": {"input": server.url("locked", "owner:wrong")},
            },
        )
        streams = [f"http://127.0.0.1:{desnow.port}/streams/{quote(name, '')}.ts" for name in ("untouched", ODD_NAME)]
        plain, untouched, small = (rig(Reader(url)) for url in (server.url("clear"), *streams))
        desnow.wait_for_log("plain: removing snow")
        desnow.wait_for_log("refused: rtsp")
        frames, clean = small.next(15), footage(320, 192).clean.luma[0, 40:]
    assert psnr(plain.seen[-1].luma[40:], clean) > psnr(untouched.seen[-1].luma[40:], clean) + 5
    assert frames[-1].luma.shape == (96, 160)
    assert np.median(np.diff([each.time_s for each in frames])) == pytest.approx(0.2, abs=0.01)
    assert untouched.sound
    assert desnow.log.count("Model fast") == 1
    assert desnow.get("/healthz")[0] == 200
    metrics = metrics_of(desnow)
    assert metrics["desnow_snow_share", "plain"] > 0.005
    assert metrics["desnow_snow_share", "untouched"] == 0
    assert [metrics["desnow_input_up", name] for name in (ODD_NAME, "hung", "refused")] == [1, 0, 0]
    assert [metrics["desnow_output_up", name] for name in (ODD_NAME, "plain")] == [0, 1]


def test_a_server_that_hangs_in_its_handshake_holds_the_gil_once(rig, server):
    """It answers the first question, and so gets as far as the call in which PyAV 18 keeps the GIL."""

    def answer_only_the_knock():
        while True:
            connections.append(connection := half_alive.accept()[0])
            if connection.recv(1024).startswith(b"OPTIONS * "):
                connection.sendall(b"RTSP/1.0 200 OK\r\nCSeq: 1\r\n\r\n")
            else:
                handshakes.append(connection)

    connections, handshakes, half_alive = [], [], socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=answer_only_the_knock, daemon=True).start()
    rig(FakeCamera(cam := server.url("cam")))
    desnow = serve(rig, {"a": {"input": cam, "output": f"rtsp://127.0.0.1:{half_alive.getsockname()[1]}/x"}})
    desnow.wait_for_log("did not take the stream in time")
    wait_until(lambda: len(handshakes) == 2)
    sent = desnow.status()[0]["frames_sent"]
    wait_until(lambda: desnow.status()[0]["frames_sent"] > sent + 20)
    assert len(handshakes) == 2  # so frames went on while the second was waiting


def test_a_reader_that_stalls_is_cut_off_and_delays_nobody(rig, server):
    rig(FakeCamera(cam := server.url("cam")))
    desnow = serve(rig, {"a": {"input": cam, "size": "1280x768"}}, crf=0, preset="ultrafast")
    desnow.get("/healthz")
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", desnow.port))
        stalled.sendall(b"GET /streams/a.ts HTTP/1.1\r\nHost: localhost\r\n\r\n")
        stalled.recv(100)
        sent = desnow.status()[0]["frames_sent"]
        wait_until(lambda: desnow.status()[0]["frames_sent"] > sent + 120, 60)
        stalled.settimeout(5)
        wait_until(lambda: not stalled.recv(1 << 20) or not [stalled.recv(1 << 20) for _ in range(200)][-1])


def test_on_loopback_only_its_own_names_are_served(rig):
    desnow = serve(rig, {"a": {"input": "camera:987"}})
    hosts = f"localhost:{desnow.port}", "[::1]", "127.0.0.1", "evil.example", "localhost.evil.example", "[bad"
    assert [desnow.get("/status", Host=host)[0] for host in hosts] == [200, 200, 200, 403, 403, 403]
    assert desnow.get("/streams/b.ts")[0] == desnow.get("/page/..%2Fserver.py")[0] == 404
    assert serve(rig, {"a": {"input": "camera:987"}}, desnow.port).process.wait(30) == 1


def test_a_damaged_model_fails_healthz_before_any_picture_comes(rig):
    (rig.folder / "empty").mkdir()
    desnow = serve(rig, {"a": {"input": "camera:987"}}, model="empty")
    desnow.wait_for_log("the model failed")
    assert desnow.get("/healthz")[0] == 503


def test_another_address_needs_a_token(rig, monkeypatch):
    refused = serve(rig, {"a": {"input": "camera:987"}}, listen=f"0.0.0.0:{free_port()}")
    assert (refused.process.wait(30), "set a token" in refused.log) == (1, True)

    monkeypatch.setenv("SECRET", "sésame")
    desnow = serve(rig, {"a": {"input": "camera:987"}}, token="${SECRET}")
    for path in ("/", "/page/page.js", "/status", "/metrics", "/healthz", "/previews/a.jpg", "/streams/a.ts"):
        assert desnow.get(path)[0] == desnow.get(path, Authorization="Bearer sesame")[0] == 401
    for offer in ("Bearer sésame".encode(), b"Basic " + b64encode("anyone:sésame".encode())):
        assert desnow.get("/status", Authorization=offer, Host="yard.example")[0] == 200


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page(rig, server):
    from playwright.sync_api import expect, sync_playwright

    camera = rig(FakeCamera(cam := server.url("cam")))
    desnow = serve(rig, {ODD_NAME: {"input": cam}, "away": {"input": server.url("none")}}, token="sesame")
    desnow.wait_for_log("removing snow")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(f"http://me:sesame@127.0.0.1:{desnow.port}/")
        first, second = page.locator("article").nth(0), page.locator("article").nth(1)
        expect(first.locator("h2")).to_have_text(ODD_NAME)
        expect(first.locator(".state")).to_have_text("Cleaning")
        expect(first.locator("canvas")).to_have_attribute("width", "320")
        expect(second).to_contain_text("has no stream at that path")
        expect(page.locator("#summary")).to_have_text("1 of 2 cameras working")
        assert float(first.locator('[data-figure="snow"]').inner_text().rstrip("%")) > 0

        def green_with_slider_at(value):
            first.locator("input").fill(value)
            url = first.locator("canvas").evaluate("canvas => canvas.toDataURL()")
            return cv2.imdecode(np.frombuffer(b64decode(url.partition(",")[2]), np.uint8), 1)[40:, 10:-10, 1] * 1.0

        assert np.abs(green_with_slider_at("100") - green_with_slider_at("0")).max() > 30
        assert (green_with_slider_at("100") - green_with_slider_at("0")).mean() > 0.2
        camera.stop()
        expect(first.locator(".state")).to_have_text("No picture")
        desnow.stop()
        expect(page.locator("#summary")).to_have_text("desnow does not answer")
        assert (page.title(), errors) == ("desnow", [])


class TestConfig:
    GOOD = '[cameras.a]\ninput = "rtsp://127.0.0.1:1/a"\n'

    def read(self, tmp_path, text):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return read_yard(tmp_path / "c.toml")

    def test_the_example_reads_the_same_as_windows_saves_it(self, tmp_path, monkeypatch):
        monkeypatch.setitem(os.environ, "DRIVE_PASSWORD", "x")
        text = (Path(configs.__file__).parent / "examples/cameras.toml").read_text()
        yard, _, cameras = self.read(tmp_path, "\ufeff" + text.replace("\n", "\r\n").replace("libx264", "LIBX264"))
        assert yard == self.read(tmp_path, text)[0]
        assert (yard.listen, yard.cameras["drive"].size) == (("127.0.0.1", 8780), (640, 360))
        assert [camera.status.name for camera in cameras] == ["drive", "Back door"]

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("", "cameras: Field required"),
            ("[[cameras]]", "as [cameras.NAME]"),
            ("[cameras]", "from 1 to 256"),
            (GOOD + "strenght = 1", "cameras.a.strenght"),
            (GOOD + "strength = 2", "cameras.a.strength"),
            (GOOD + "fps = 0", "cameras.a.fps"),
            (GOOD + 'size = "720p"', "cameras.a.size: give width and height"),
            (GOOD + 'output = "a.mkv"', "cameras.a.output"),
            (GOOD + 'output = "rtsp://u:hunter2@127.0.0.1:1/a"', "cameras.a.output: it is also an input"),
            ('[cameras.a]\ninput = "rtsp://u:${NOT_SET}@h/a"', "cameras.a.input: the environment variable NOT_SET"),
            ('[cameras.a]\ninput = "u:hunter2@127.0.0.1/a"', "cameras.a.input: give an rtsp"),
            ("[cameras.a]\ninput = rtsp://u:hunter2@127.0.0.1/a", "line 2"),
            ('listen = "here"\n' + GOOD, "listen: give a port"),
            ('backend = "cuda"\n' + GOOD, "backend: "),
            ('preset = "quick"\n' + GOOD, "has no preset quick"),
            ('model = "fsat"\n' + GOOD, "no model"),
            (GOOD + 'output = "rtsp://h/o"\n' + GOOD.replace(".a]", ".b]") + 'output = "rtsp://H:554/o"', "b.output"),
        ],
    )
    def test_a_mistake_names_its_key(self, tmp_path, text, cause):
        with pytest.raises(DesnowError) as failure:
            self.read(tmp_path, text)
        assert cause in str(failure.value)
        assert "hunter2" not in str(failure.value)

    def test_a_missing_file_is_one_line(self, tmp_path):
        assert run("serve", tmp_path / "none.toml").stderr.count("\n") == 1

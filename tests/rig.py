"""A real MediaMTX, cameras and readers, all on loopback. The benchmarks use them too."""

import hashlib
import json
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from typing import NamedTuple

import av
import cv2
import numpy as np
from media import command, snowy_pair, to_bgr

from desnow.pipeline.clips import video_frame
from desnow.pipeline.frames import plane_arrays

MEDIAMTX = shutil.which("mediamtx")
PASSWORD = "p@ss#w%rd&1"
STAMP_BITS = 12


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Server:
    """Paths that start with `locked` need the user `owner` and `PASSWORD`."""

    def __init__(self, folder):
        self.port, self._config, self.process = free_port(), folder / f"mediamtx-{time.monotonic_ns()}.yml", None
        digest = b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        rights = [{"action": action} for action in ("publish", "read")]
        users = [
            {"user": "any", "permissions": [right | {"path": "~^[^l]"} for right in rights]},
            {"user": "owner", "pass": f"sha256:{digest}", "permissions": rights},
        ]
        settings = {"logLevel": "error", "rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"]}
        off = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._config.write_text(json.dumps(settings | off | {"authInternalUsers": users, "paths": {"all_others": {}}}))

    def start(self):
        self.process = subprocess.Popen([MEDIAMTX, self._config], cwd=self._config.parent)
        wait_until(lambda: listens(self.port))
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def url(self, path, login=""):
        return f"rtsp://{login}{'@' * bool(login)}127.0.0.1:{self.port}/{path}"


@cache
def footage(width, height):
    return snowy_pair(width, height, frames=20)


def stamped(picture, number):
    """The frame's number, as blocks along its top. Those of a small frame can be taken for flakes."""
    luma, side = picture.luma.copy(), picture.luma.shape[1] // STAMP_BITS
    for bit in range(STAMP_BITS):
        luma[: luma.shape[0] // 8, bit * side : (bit + 1) * side] = 235 if number >> bit & 1 else 16
    return picture._replace(luma=luma)


def stamp_of(luma):
    side = luma.shape[1] // STAMP_BITS
    return sum(
        int(luma[4 : luma.shape[0] // 8 - 4, bit * side : (bit + 1) * side].mean() > 128) << bit
        for bit in range(STAMP_BITS)
    )


class Running(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.stopping = threading.Event()

    def stop(self):
        self.stopping.set()
        self.join(10)


class FakeCamera(Running):
    """Sends snowy, numbered frames in real time. Set `silent`, or add to `jump_s`, while it runs."""

    def __init__(self, url, size=(320, 192), fps=15, audio=None, muxer="rtsp", options=None, frames=None):
        super().__init__()
        self.url, self.size, self.fps, self.audio, self.muxer, self.frames = url, size, fps, audio, muxer, frames
        self.options = options or {"rtsp_transport": "tcp", "timeout": "800000", "max_delay": "0"}
        self.silent, self.jump_s, self.sent_at = False, 0, {}
        self.pair = footage(*size)
        self.start()

    def run(self):
        with (
            suppress(av.FFmpegError, OSError),
            av.open(self.url, "w", self.muxer, container_options=self.options) as out,
        ):
            settings = {"preset": "ultrafast", "tune": "zerolatency", "crf": "16", "g": str(self.fps)}
            video = out.add_stream("libx264", self.fps, settings, width=self.size[0], height=self.size[1])
            video.codec_context.thread_count = 1
            audio = self.audio and out.add_stream(self.audio, 8000, layout="mono")
            started, clip = time.monotonic(), self.pair.snowy
            for number, index in zip(range(self.frames) if self.frames else count(), cycle(range(len(clip.luma)))):
                if self.stopping.wait(started + number / self.fps - time.monotonic()):
                    return
                if self.silent:
                    continue
                tick = number + round(self.jump_s * self.fps)
                packets = video.encode(video_frame(stamped(clip.at(index), number % 2**STAMP_BITS), tick))
                self.sent_at[number % 2**STAMP_BITS] = time.monotonic()
                out.mux(packets + (audio.encode(self._tone(tick)) if audio else []))

    def _tone(self, tick):
        first, end = (each * 8000 // self.fps for each in (tick, tick + 1))
        samples = 8000 * np.sin(2 * np.pi * 440 * np.arange(first, end) / 8000)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.int16), "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = 8000, first, Fraction(1, 8000)
        return frame


class Seen(NamedTuple):
    at_s: float
    time_s: float | None
    stamp: int
    luma: np.ndarray | None


class Reader(Running):
    """Reads a stream, and connects again whenever it ends."""

    def __init__(self, url, keep_pictures=True):
        super().__init__()
        self.url, self.keep_pictures, self.seen, self.sound, self.connections = url, keep_pictures, [], [], 0
        self.start()

    def run(self):
        options = (
            {"rtsp_transport": "tcp", "probesize": "32"}
            if self.url.startswith("rtsp")
            else {"analyzeduration": "500000"}
        )
        while not self.stopping.wait(0.05):
            with suppress(av.FFmpegError), av.open(self.url, container_options=options, timeout=8) as container:
                self.connections += 1
                for frame in container.decode():
                    if isinstance(frame, av.AudioFrame):
                        self.sound += [frame] * self.keep_pictures
                    else:
                        luma = plane_arrays(frame)[0]
                        self.seen.append(
                            Seen(
                                time.monotonic(),
                                frame.time,
                                stamp_of(luma),
                                luma.copy() if self.keep_pictures else None,
                            )
                        )
                    if self.stopping.is_set():
                        return

    def next(self, frames=1):
        start = len(self.seen)
        wait_until(lambda: len(self.seen) >= start + frames)
        return self.seen[start : start + frames]


class Desnow:
    def __init__(self, folder, *arguments, port=None, **options):
        self.port, self._log = port, folder / f"log-{time.monotonic_ns()}"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command(*arguments), stderr=log, **options)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log

    def get(self, path, **headers):
        wait_until(lambda: listens(self.port))
        try:
            with urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", headers=headers)
            ) as answer:
                return answer.status, answer.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def status(self):
        return json.loads(self.get("/status")[1])

    def stop(self):
        self.process.kill()
        self.process.wait()


class Site(ThreadingHTTPServer):
    """Serves a folder, MJPEG at /mjpeg or behind a login at /locked and /digest/MD5, and a redirect at /away?URL."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_SiteHandler, directory=folder))
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _SiteHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.startswith("/away?"):
            self._begin(302, "Location", self.path.partition("?")[2])
        elif (
            self.path == "/locked"
            and self.headers["Authorization"] != f"Basic {b64encode(f'owner:{PASSWORD}'.encode()).decode()}"
        ):
            self._begin(401, "WWW-Authenticate", 'Basic realm="camera"')
        elif self.path.startswith("/digest/") and not self._has_right_digest(algorithm := self.path.split("/")[2]):
            self._begin(401, "WWW-Authenticate", f'Digest realm="camera", nonce="n", algorithm={algorithm}')
        elif self.path.startswith(("/mjpeg", "/locked", "/digest/")):
            self._begin(200, "Content-Type", "multipart/x-mixed-replace; boundary=frame")
            with suppress(OSError):
                for bgr in cycle(to_bgr(footage(320, 192).snowy)):
                    jpeg = cv2.imencode(".jpg", bgr)[1].tobytes()
                    self.wfile.write(
                        b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
                    )
                    time.sleep(0.1)
        else:
            super().do_GET()

    def _has_right_digest(self, algorithm):
        def digest(text):
            return hashlib.new(algorithm.replace("-", ""), text.encode()).hexdigest()

        return digest(f"{digest(f'owner:camera:{PASSWORD}')}:n:{digest(f'GET:{self.path}')}") in str(self.headers)

    def _begin(self, status, *header):
        self.send_response(status)
        self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass

"""Times one live camera: python benchmarks/live_delay.py

Each frame is timed from a camera, through MediaMTX, a filter and MediaMTX again, to a reader. The filter is desnow, or
FFmpeg re-encoding with the same settings. Then the camera is taken away and brought back. Needs mediamtx and ffmpeg.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rig import Desnow, FakeCamera, Reader, Server, wait_until

SETTLE_S = 4
RELAY_INPUT = "ffmpeg -v error -nostdin -rtsp_transport tcp -flags low_delay -threads 1 -probesize 32 -i"
RELAY_ENCODING = "-fps_mode passthrough -c:v libx264 -preset veryfast -tune zerolatency -crf 20 -g 15"
RELAY_OUTPUT = f"{RELAY_ENCODING} -f rtsp -rtsp_transport tcp"


def delays_ms(camera, url, seconds):
    reader = Reader(url, keep_pictures=False)
    reader.next()
    time.sleep(SETTLE_S)
    start = len(reader.seen)
    time.sleep(seconds)
    reader.stop()
    seen = reader.seen[start:]
    # A number that the model has spoilt fits neither neighbour.
    good = [now for before, now in pairwise(seen) if 0 < now.stamp - before.stamp < 30]
    return [1000 * (each.at_s - camera.sent_at[each.stamp]) for each in good if each.stamp in camera.sent_at]


def compare(server, folder, size, fps, seconds):
    camera, delays = FakeCamera(server.url("cam"), size, fps), {"relay": [], "desnow": []}
    time.sleep(1)
    for _ in range(2):
        with subprocess.Popen(
            [*RELAY_INPUT.split(), server.url("cam"), *RELAY_OUTPUT.split(), server.url("relay")]
        ) as relay:
            delays["relay"] += delays_ms(camera, server.url("relay"), seconds)
            relay.kill()
        desnow = Desnow(folder, server.url("cam"), server.url("clear"))
        delays["desnow"] += delays_ms(camera, server.url("clear"), seconds)
        started = time.monotonic()
        desnow.process.terminate()
        desnow.process.wait()
        print(f"{desnow.log.splitlines()[-1]}; ended {time.monotonic() - started:.2f} s after SIGTERM")
    camera.stop()
    for name, values in delays.items():
        print(f"{name}, {len(values)} frames: median, 95th percentile {np.quantile(values, (0.5, 0.95)).round()} ms")


def recovery(cameras, server, folder):
    """From the camera's first frame after each kind of absence, to the next picture at the reader."""
    desnow, reader = Desnow(folder, cameras.url("cam"), server.url("clear")), Reader(server.url("clear"), False)
    with ExitStack() as running:
        for part in (desnow, reader):
            running.callback(part.stop)
        camera = None
        for absence, away_s in (("absent at the start", 3), ("left", 4), ("left", 14), ("rebooted", 5), ("hung", 7)):
            if absence == "hung":
                cameras.process.send_signal(signal.SIGSTOP)
            if camera:
                camera.stop()
            if absence == "rebooted":
                cameras.stop()
            time.sleep(away_s)
            cameras.start() if absence == "rebooted" else cameras.process.send_signal(signal.SIGCONT)
            camera = FakeCamera(cameras.url("cam"))
            back_s = wait_until(lambda camera=camera: camera.sent_at.get(0))
            print(f"{absence}, {away_s} s: pictures after {reader.next()[0].at_s - back_s:.1f} s")
            time.sleep(2)
        camera.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--fps", type=int, default=15)
    parser.add_argument("--seconds", type=int, default=15, help="for each of two turns a side")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        servers = [Server(Path(name)).start() for _ in range(2)]
        for server in servers:
            running.callback(server.stop)
        compare(
            servers[0], Path(name), (arguments.height * 16 // 9, arguments.height), arguments.fps, arguments.seconds
        )
        recovery(*servers, Path(name))


if __name__ == "__main__":
    main()

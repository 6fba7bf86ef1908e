"""Runs `desnow serve` on many cameras at 640×360 and 5 fps: python benchmarks/live_yard.py

All read one stream, so their frames come at the same instant, which is the worst case. Needs mediamtx.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rig import Desnow, FakeCamera, Server, free_port, wait_until


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        running.callback((server := Server(Path(name)).start()).stop)
        running.callback(FakeCamera(server.url("cam"), (640, 360), 5, audio="pcm_alaw").stop)
        port, config = free_port(), Path(name, "cameras.toml")
        tables = (
            f'[cameras.c{number}]\ninput = "{server.url("cam")}"\noutput = "{server.url(f"clear{number}")}"\n'
            for number in range(arguments.cameras)
        )
        config.write_text(f"listen = {port}\n{''.join(tables)}")
        running.callback((desnow := Desnow(Path(name), "serve", config, port=port)).stop)
        started = time.monotonic()
        wait_until(
            lambda: all(each["model"]["state"] == each["output"]["state"] == "ok" for each in desnow.status()), 90
        )
        print(f"all were cleaning and publishing after {time.monotonic() - started:.1f} s")
        print(f"dropped until then: {sum(camera['frames_dropped'] for camera in desnow.status())}")
        process = psutil.Process(desnow.process.pid)
        process.cpu_percent()
        time.sleep(arguments.seconds)
        cameras = desnow.status()
        for key in ("frames_received", "frames_sent", "frames_dropped"):
            print(f"{key}: {sum(camera[key] for camera in cameras)}")
        print(f"median delay of the slowest camera: {1000 * max(camera['delay_seconds'] for camera in cameras):.0f} ms")
        print(f"{process.cpu_percent() / 100:.2f} cores, {process.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

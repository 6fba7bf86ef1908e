"""Runs `desnow serve` through seeded faults, and watches what it holds: python benchmarks/live_soak.py

After each fault both cameras' pictures must return. Needs mediamtx.
"""

import argparse
import random
import signal
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rig import Desnow, FakeCamera, Reader, Server, free_port, wait_until

SIZES = (640, 360), (320, 192), (480, 272)
AUDIO = "pcm_alaw", "aac", None
PARTS = 5


class Yard:
    """Each method that starts with `fault_` breaks something for a while."""

    def __init__(self, folder, running):
        self.rng, port = random.Random(0), free_port()
        self.source, self.sink = Server(folder).start(), Server(folder).start()
        self.camera = FakeCamera(self.source.url("cam"), SIZES[0], 5, AUDIO[0])
        (config := folder / "cameras.toml").write_text(
            f'listen = {port}\n[cameras.a]\ninput = "{self.source.url("cam")}"\noutput = "{self.sink.url("clear")}"\n'
            f'[cameras.b]\ninput = "{self.source.url("cam")}"\nsize = "320x180"\n'
        )
        self.desnow = Desnow(folder, "serve", config, port=port)
        self.readers = [Reader(url, False) for url in (self.sink.url("clear"), f"http://127.0.0.1:{port}/streams/b.ts")]
        for part in (self.source, self.sink, self.desnow, *self.readers):
            running.callback(part.stop)

    def sends_more_than(self, sent):
        both = zip(self.desnow.status(), sent, strict=True)
        return all(camera["frames_sent"] > count and camera["output"]["state"] == "ok" for camera, count in both)

    def _new_camera(self):
        self.camera.stop()
        self.camera = FakeCamera(self.source.url("cam"), self.rng.choice(SIZES), 5, self.rng.choice(AUDIO))

    def _hang(self, server, seconds):
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        server.process.send_signal(signal.SIGCONT)

    def fault_camera_leaves_and_changes(self, seconds):
        self.camera.stop()
        time.sleep(seconds)
        self._new_camera()

    def fault_camera_goes_silent(self, seconds):
        self.camera.silent = True
        time.sleep(seconds)
        self._new_camera()

    def fault_camera_jumps_in_time(self, seconds):
        self.camera.jump_s += 100 * seconds

    def fault_camera_reboots(self, seconds):
        self.source.stop()
        time.sleep(seconds)
        self.source.start()
        self._new_camera()

    def fault_camera_hangs(self, seconds):
        self._hang(self.source, seconds)
        self._new_camera()

    def fault_server_restarts(self, seconds):
        self.sink.stop()
        time.sleep(seconds)
        self.sink.start()

    def fault_server_hangs(self, seconds):
        self._hang(self.sink, seconds)

    def fault_viewer_stalls(self, seconds):
        with socket.create_connection(("127.0.0.1", self.desnow.port)) as viewer:
            viewer.sendall(b"GET /streams/a.ts HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.desnow.get("/previews/a.jpg")
            time.sleep(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--faults", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        yard, samples, recoveries_s = Yard(Path(name), running), [], []
        process, started = psutil.Process(yard.desnow.process.pid), time.monotonic()
        faults = yard.rng.choices([name for name in dir(yard) if name.startswith("fault_")], k=arguments.faults)
        time.sleep(5)
        for number, fault in enumerate(faults, 1):
            getattr(yard, fault)(yard.rng.uniform(0.5, 11))
            mended_s, sent = time.monotonic(), [camera["frames_sent"] for camera in yard.desnow.status()]
            wait_until(partial(yard.sends_more_than, sent))
            recoveries_s.append((time.monotonic() - mended_s, fault))
            for reader in yard.readers:
                reader.next()
            time.sleep(max(started + 60 * arguments.minutes * number / len(faults) - time.monotonic(), 1))
            samples.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
        print(dict(Counter(faults)), f"in {(time.monotonic() - started) / 60:.0f} minutes")
        print(f"frames went out again after a median of {statistics.median(each[0] for each in recoveries_s):.1f} s")
        print("slowest:", *(f"{seconds:.1f} s ({fault})" for seconds, fault in sorted(recoveries_s)[-3:]))
        for part in range(PARTS):
            some = samples[part * len(samples) // PARTS : (part + 1) * len(samples) // PARTS]
            print(
                "median of a fifth: {:.0f} MB, {:.0f} threads, {:.0f} descriptors".format(
                    *map(statistics.median, zip(*some, strict=True))
                )
            )
        print("tracebacks:", yard.desnow.log.count("Traceback"), "restarts:", yard.desnow.log.count("starting again"))


if __name__ == "__main__":
    main()

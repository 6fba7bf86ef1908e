"""Times whole processes on one clip: python benchmarks/whole_process.py CLIP

Compares desnow with the `ffmpeg` program on the PATH, and measures peak memory and the wait for the first frame.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FFMPEG_ENCODING = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20"]
DESNOW_ENCODING = ["--codec", "libx264", "--preset", "veryfast", "--crf", "20"]
DESNOW = [sys.executable, "-m", "desnow", "--quiet", "--overwrite"]


def measure(command):
    """Seconds, and peak memory in MB as Linux reports it."""
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def first_frame_seconds(clip, folder):
    """From starting the command until it has written a cleaned frame, to a format that holds none back."""
    started = time.perf_counter()
    with subprocess.Popen([*DESNOW, clip, folder / "first.y4m"]) as child:
        while child.poll() is None and not any(
            path.stat().st_size > 1000 for path in folder.glob(".desnow-*/partial*")
        ):
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        child.terminate()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    count = ["-count_packets", "-select_streams", "v:0", "-show_entries", "stream=nb_read_packets", "-of", "csv=p=0"]
    frames = int(subprocess.check_output(["ffprobe", "-v", "error", *count, arguments.clip]))
    with tempfile.TemporaryDirectory() as name:
        ffmpeg, out = ["ffmpeg", "-v", "error", "-y", "-i", arguments.clip], Path(name, "out.mp4")
        commands = {
            "plain transcode": [*ffmpeg, *FFMPEG_ENCODING, out],
            "tmedian": [*ffmpeg, "-vf", "tmedian=radius=2", *FFMPEG_ENCODING, out],
            "desnow": [*DESNOW, arguments.clip, out, "--model", arguments.model, *DESNOW_ENCODING],
        }
        runs = [{label: measure(command) for label, command in commands.items()} for _ in range(arguments.runs)]
        for label in commands:
            fps = statistics.median(frames / run[label][0] for run in runs)
            ratios = (
                f"{statistics.median(run[peer][0] / run[label][0] for run in runs):.2f}× {peer}"
                for peer in ("tmedian", "plain transcode")
            )
            print(f"{label:16} {fps:6.1f} fps", *ratios, f"{max(run[label][1] for run in runs):5.0f} MB", sep="  ")
        print(f"first frame after {first_frame_seconds(arguments.clip, Path(name)):.2f} s")


if __name__ == "__main__":
    main()

"""Times each kind of recording against plain 1080p: python benchmarks/recording_paths.py CLIP

CLIP is at least 8 s of snow. Each kind is made from it with the `ffmpeg` program, which also gives the floor.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

X264 = "-an -c:v libx264 -preset veryfast -crf 20"
SHORT_FILES = 200
# Width, height, frames, and FFmpeg's options.
KINDS = {
    "1080p": (1920, 1080, 240, ""),
    "10-bit": (1920, 1080, 240, "-pix_fmt yuv420p10le"),
    "interlaced": (1920, 1080, 240, "-flags +ilme+ildct -top 1"),
    "4K": (3840, 2160, 120, ""),
    "short files": (640, 360, 30, ""),
}


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    arguments, plain_ns = parser.parse_args(), None
    for kind in arguments.kinds:
        width, height, frames, options = KINDS[kind]
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "in")).mkdir()
            ffmpeg, first = ["ffmpeg", "-v", "error", "-i"], folder / "0.mp4"
            encoding = f"-frames:v {frames} -s {width}x{height} {options} {X264}".split()
            seconds(*ffmpeg, arguments.clip, *encoding, first)
            count = SHORT_FILES if kind == "short files" else 1
            for number in range(1, count):
                shutil.copy(first, folder / f"{number}.mp4")
            floor_s = count * seconds(*ffmpeg, first, *encoding, Path(name, "floor.mp4"))
            ours_s = seconds(sys.executable, "-m", "desnow", folder, Path(name, "out"), "--quiet")
        each_ns = 1e9 * ours_s / (count * frames * width * height)
        plain_ns = plain_ns or each_ns
        print(
            f"{kind:12} {each_ns:5.1f} ns a pixel, {each_ns / plain_ns:.2f}× the first, {ours_s / floor_s:.2f}× FFmpeg"
        )


if __name__ == "__main__":
    main()

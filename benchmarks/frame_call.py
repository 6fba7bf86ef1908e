"""Times a `Desnower` call on BGR against the pipeline's own three model stages: python benchmarks/frame_call.py CLIP"""

import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from desnow import Desnower
from desnow.engine import Engine
from desnow.pipeline.clips import read_clip
from desnow.pipeline.pictures import YuvPicture

FRAMES, ROUNDS = 20, 8


def main():
    clip = read_clip(Path(sys.argv[1]), FRAMES)
    pictures = [YuvPicture.of(clip.at(number)) for number in range(len(clip.luma))]
    packed = (np.vstack([luma, chroma.reshape(-1, luma.shape[1])]) for luma, chroma in zip(*clip, strict=True))
    sides = {
        "stages": (Engine(model="fast", backend="auto").new_stream(), pictures),
        "Desnower": (Desnower(), [cv2.cvtColor(each, cv2.COLOR_YUV2BGR_I420) for each in packed]),
    }
    times = {name: [] for name in sides}
    for _ in range(ROUNDS):  # in turn, so that a busy spell on the machine falls on both alike
        for name, (clean, frames) in sides.items():
            for frame in frames:
                started = time.perf_counter()
                clean(frame)
                times[name].append(time.perf_counter() - started)
    for name, seconds in times.items():
        each_s = statistics.median(seconds)
        print(f"{name:9} {1000 * each_s:.1f} ms, {each_s / statistics.median(times['stages']):.2f}×")


if __name__ == "__main__":
    main()

"""Scores a model in ways that `desnow eval` does not: python benchmarks/size_and_waking.py PAIRS/SET...

Snowy clips are also enlarged to fit 1080p and 4K. Snow-free ones are also cleaned with the model forced awake.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from versions import clips_in

from desnow.engine import Engine
from desnow.model.metrics import mean_scores, score_clip
from desnow.pipeline.later import in_turn
from desnow.pipeline.pictures import YuvPicture

SIZES = {"1080p": (1920, 1080), "4K": (3840, 2160)}


def enlarged(planes, size):
    height, width = planes.luma.shape
    scale = min(max(size) / max(width, height), min(size) / min(width, height)) if size else 1
    half = round(width * scale / 2), round(height * scale / 2)
    luma = cv2.resize(planes.luma, (2 * half[0], 2 * half[1]), interpolation=cv2.INTER_CUBIC)
    return YuvPicture((luma, *(cv2.resize(plane, half, interpolation=cv2.INTER_CUBIC) for plane in planes.chroma)))


def score(engine, snowy, clean, size=None, is_forced_awake=False):
    stream = engine.new_stream()

    def begin(time):
        picture = enlarged(snowy.at(time), size)
        if is_forced_awake:
            session = stream.tile.session_for(picture)
            history = session.history()
            session.restore(history | {"state_snowfall": np.ones_like(history["state_snowfall"])})
        return stream.begin(picture).then(lambda cleaned: (picture, cleaned, enlarged(clean.at(time), size)))

    return score_clip([each.as_planes() for each in three] for three in in_turn(range(len(snowy.luma)), begin))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    engine, rows = Engine(model=arguments.model, backend="auto"), {}
    for set_name, snowy, clean in clips_in(arguments.sets):
        is_snow_free = np.array_equal(snowy.luma, clean.luma)
        cases = {"forced awake": (None, True)} if is_snow_free else {name: (size,) for name, size in SIZES.items()}
        for name, case in cases.items():
            rows.setdefault((set_name, name), []).append(score(engine, snowy, clean, *case))
    for (set_name, name), scores in rows.items():
        print(f"{set_name:14}{name:14}", *(f"{key} {value:.2f} " for key, value in mean_scores(scores).items()))


if __name__ == "__main__":
    main()

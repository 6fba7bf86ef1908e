"""The versions of a clip that the detectors' benchmarks compare."""

import numpy as np

from desnow.model.planes import planewise, stack
from desnow.pipeline.clips import media_files, read_clip
from desnow.pipeline.later import in_turn
from desnow.pipeline.pictures import YuvPicture

MAX_FRAMES = 1000


def clips_in(sets):
    """Each set's name, with a snowy clip of it and the clean one."""
    for folder in sets:
        for path in media_files(folder / "snow"):
            yield folder.name, read_clip(path, MAX_FRAMES), read_clip(folder / "clean" / path.name, MAX_FRAMES)


def tmedian(clip):
    """The median of five frames, as FFmpeg's tmedian=radius=2 takes it."""

    def of_plane(frames):
        padded = frames[np.arange(-2, len(frames) + 2).clip(0, len(frames) - 1)]
        return np.stack([np.sort(padded[time : time + 5], 0)[2] for time in range(len(frames))])

    return planewise(of_plane, clip)


def desnowed(clip, engine):
    pictures = (YuvPicture.of(clip.at(time)) for time in range(len(clip.luma)))
    return stack([picture.as_planes() for picture in in_turn(pictures, engine.new_stream().begin)])

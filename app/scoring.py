"""Runs a model on one pair, and scores it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np

from desnow.model.image_metrics import rgb_psnr_db, ssim
from desnow.model.metrics import Scores, mean_scores, psnr_db, score_clip
from desnow.model.planes import Planes
from desnow.pipeline.desnowing import Stream
from desnow.pipeline.later import Later, in_turn
from desnow.pipeline.pairs import Pair
from desnow.pipeline.pictures import Picture


@dataclass
class Scored:
    scores: Scores = field(default_factory=dict)
    images: dict[str, Scores] = field(default_factory=dict)
    """The authors' figures for each image file."""
    worst_db: float = np.inf
    """The lowest PSNR of an image, or of luma in a video's frame."""
    worst: tuple[Picture, ...] = ()
    """Input, output and reference, where that was."""


def score_pair(pair: Pair, stream: Stream) -> Scored:
    scored = Scored()

    def begin(both: tuple[Picture, Picture]) -> Later[tuple[Picture, ...]]:
        snowy, clean = both if pair.is_video else map(_deepened, both)
        return stream.begin(snowy).then(lambda restored: (snowy, restored, clean))

    def frames() -> Iterator[tuple[Planes, Planes, Planes]]:
        results = in_turn(pair.pictures(), begin)
        for number, (pictures, (path, _)) in enumerate(zip(results, cycle(pair.files), strict=False)):
            before, after, reference = (picture.as_planes() for picture in pictures)
            if pair.is_video:
                frame_db = psnr_db(float(np.square(np.subtract(after.luma, reference.luma, dtype=np.float32)).mean()))
            else:
                both = [picture.as_rgb().interleaved for picture in pictures[1:]]
                name = pair.name if len(pair.files) == 1 else pair.name + path.stem
                frame_db = rgb_psnr_db(*both)
                scored.images[name] = {"rgb_psnr_db": frame_db, "ssim": ssim(*both)}
            # A model of video cannot clean a clip's first frame, which would always be the worst.
            if frame_db < scored.worst_db or number == 1:
                scored.worst_db, scored.worst = frame_db, pictures
            yield before, after, reference

    scored.scores = score_clip(frames())
    scored.scores = mean_scores(scored.images.values()) | scored.scores
    return scored


def _deepened(picture: Picture) -> Picture:
    """The authors score an output before it is rounded to 8 bits."""
    if picture.bits == 16:
        return replace(
            picture, planes=tuple(np.rint(plane * (256 / 257)).astype(np.uint16) for plane in picture.planes)
        )
    return replace(picture, planes=tuple(plane.astype(np.uint16) << 8 for plane in picture.planes), bits=16)

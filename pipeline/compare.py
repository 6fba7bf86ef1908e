"""The frame that goes to the encoder: the result, or before and after in one picture."""

import av
import numpy as np

from desnow.model.planes import Array
from desnow.pipeline.frames import COLOUR_TAGS, Frame, fill, plane_arrays


class SideBySide:
    """Joins two pictures so that a player shows "before" on the left, however it turns or mirrors them."""

    def __init__(self, display_matrix: list[int] | None) -> None:
        right_per_column, right_per_row = (display_matrix[0], display_matrix[3]) if display_matrix else (1, 0)
        self._axis = 1 if abs(right_per_column) >= abs(right_per_row) else 0
        self._order = 1 if (right_per_column if self._axis else right_per_row) > 0 else -1

    def size(self, video: av.VideoFrame) -> tuple[int, int]:
        return (2 * video.width, video.height) if self._axis else (video.width, 2 * video.height)

    def join(self, before: tuple[Array, ...], after: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(np.concatenate(pair[:: self._order], self._axis) for pair in zip(before, after, strict=True))


def filled(frame: Frame, side_by_side: SideBySide | None) -> av.VideoFrame:
    decoded = frame.video
    if not side_by_side:
        # Reusing the decoded frame keeps its field order and side data.
        fill(decoded, frame.picture.planes)
        return decoded
    video = av.VideoFrame(*side_by_side.size(decoded), decoded.format.name)
    for tag in (*COLOUR_TAGS, "pts", "time_base"):
        setattr(video, tag, getattr(decoded, tag))
    fill(video, side_by_side.join(plane_arrays(decoded), frame.picture.planes))
    return video

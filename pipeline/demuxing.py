"""Opening a file or a pipe to read, and finding its video."""

import warnings
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition

from desnow.model.errors import DesnowError
from desnow.pipeline.boxes import lacks_index
from desnow.pipeline.files import MAX_PIXELS, check_size, check_source, is_pipe

USUAL_FPS = 25
IS_PYAV_18 = av.__version__.startswith("18.")
# Old cameras write tags that are not UTF-8. PyAV 18 must be told to bear with them; 19 does, and has no such option.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if IS_PYAV_18 else {}
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw these files' characters as video
# A decoder then refuses a larger frame before it allocates one. It counts its own padding, hence the margin.
SIZE_LIMIT = {"max_pixels": str(MAX_PIXELS + MAX_PIXELS // 16)}

# PyAV 19 warns of each option that a format or codec does not need. Those that a user gave are checked elsewhere.
warnings.filterwarnings("ignore", "The .* did not use these options", module="desnow")


@dataclass(frozen=True)
class VideoTraits:
    """What an encoder copies from a source."""

    first_frame: av.VideoFrame
    fps: Fraction
    time_base: Fraction
    sample_aspect_ratio: Fraction | None
    field_order: int = 0
    metadata: dict[str, str] = field(default_factory=dict)
    pixel_format: str = ""
    """As the file stores it, if that is not the first frame's."""

    @property
    def display_matrix(self) -> list[int] | None:
        """How players turn and mirror the frames."""
        matrix = self.first_frame.side_data.get("DISPLAYMATRIX")
        return None if matrix is None else np.frombuffer(cast("bytes", matrix), np.int32).tolist()

    @cached_property
    def quarters_to_upright(self) -> int:
        """Clockwise. A mirror that leaves the sky at the top does not count."""
        _, down_per_column, _, _, down_per_row, *_ = self.display_matrix or (1, 0, 0, 0, 1)
        if abs(down_per_column) > abs(down_per_row):
            return 1 if down_per_column > 0 else 3
        return 2 if down_per_row < 0 else 0


def file_url(path: Path) -> str:
    """A name that FFmpeg cannot take for a network address or another protocol."""
    return f"file:{path.absolute()}"


def open_file(path: Path, accelerator: HWAccel | None = None) -> InputContainer:
    check_source(path)
    url = "pipe:0" if is_pipe(path) else file_url(path)
    # The whitelist keeps a playlist from reaching the network; the pattern type keeps "%d" a part of a name.
    options = {"protocol_whitelist": url[:4], "pattern_type": "none"}
    options |= {"live_start_index": "0", "m3u8_hold_counters": "2"}  # an unfinished playlist is read whole, and ends
    try:
        container: InputContainer = av.open(
            url, "r", options=SIZE_LIMIT, container_options=options, hwaccel=accelerator, **LENIENT_TAGS
        )
    except (av.FFmpegError, ValueError) as error:
        if not is_pipe(path) and lacks_index(path):
            raise DesnowError(
                f"{path} has no index, as happens when a camera loses power: a repair tool such as untrunc can make one"
            ) from error
        raise DesnowError(f"{path} is not a video or an image, or is too damaged to open") from error
    return container


def video_streams(container: InputContainer, name: object) -> list[av.VideoStream]:
    """At least one, each ready to decode."""
    not_footage = Disposition.attached_pic | Disposition.timed_thumbnails
    videos = [stream for stream in container.streams.video if not stream.disposition & not_footage]
    if not videos or container.format.name in TEXT_FORMATS:
        raise DesnowError(f"{name} has no video in it")
    if not (videos := [video for video in videos if video.codec_context]):
        raise DesnowError(f"{name} uses a video codec that cannot be decoded")
    for video in videos:
        check_size(name, video.codec_context.width, video.codec_context.height)
        video.codec_context.options = dict(SIZE_LIMIT)
    return videos

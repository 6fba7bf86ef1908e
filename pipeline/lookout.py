"""Finds whether it snows anywhere in a recording, without encoding it."""

from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from desnow.model.errors import DesnowError
from desnow.pipeline.desnowing import Stream
from desnow.pipeline.job import OnProgress, turned
from desnow.pipeline.later import Later, in_turn
from desnow.pipeline.recording.reader import TrackFrame
from desnow.pipeline.recording.source import FileSource


def is_free_of_snow(path: Path, new_stream: Callable[[], Stream], on_progress: OnProgress) -> bool:
    """Whether all of it can be read, and the model would change no frame of any track."""
    with FileSource(path, use_gpu=True, all_videos=True) as source:
        streams = {track: new_stream() for track in source.readers}

        def is_changed(frame: TrackFrame) -> Later[bool]:
            cleaned = streams[frame.track].begin(frame.picture)
            return cleaned.then(lambda picture: not np.array_equal(picture.planes[0], frame.picture.planes[0]))

        frames = (item for item in turned(source, source, 1) if isinstance(item, TrackFrame))
        try:
            for done, has_changed in enumerate(in_turn(frames, is_changed), 1):
                on_progress(done // len(streams), source.expected_frames)
                if has_changed:
                    return False
        except (av.FFmpegError, OSError) as error:
            raise DesnowError(f"could not read {path}: {error.strerror}") from error
        return not source.lost_frames()

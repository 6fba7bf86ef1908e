"""Before and after, made only when a browser asks, and off the camera's thread."""

import asyncio
from dataclasses import replace

import cv2
import numpy as np

from desnow.model.planes import rounded
from desnow.pipeline.live.camera import Camera
from desnow.pipeline.pictures import Picture

LARGEST_WIDTH_PX = 960
JPEG_QUALITY = 85
WAIT_S = 1


class Preview:
    """Browsers that ask between the same two frames share one picture."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._coming: asyncio.Task[bytes] | None = None

    async def next_jpeg(self) -> bytes | None:
        """One picture, with before above after, so that the two are always of the same frame."""
        if self._coming is None or self._coming.done():
            self._coming = asyncio.create_task(self._make())
        done, _ = await asyncio.wait([self._coming], timeout=WAIT_S)
        return done.pop().result() if done else None

    async def _make(self) -> bytes:
        loop = asyncio.get_running_loop()
        pictures: asyncio.Future[tuple[Picture, Picture]] = loop.create_future()
        self._camera.show_next(lambda both: loop.call_soon_threadsafe(pictures.set_result, both))
        return await asyncio.to_thread(_stacked_jpeg, await pictures)


def _stacked_jpeg(pictures: tuple[Picture, Picture]) -> bytes:
    height, width = pictures[0].planes[0].shape[:2]
    scale = min(LARGEST_WIDTH_PX / width, 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    small = (
        replace(each, planes=tuple(cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in each.planes))
        for each in pictures
    )
    bgr = np.vstack([rounded(each.as_rgb().interleaved)[..., ::-1] for each in small])
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()

"""Frames made from nothing, to time and to test runtimes on."""

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Planes, planewise
from desnow.model.simulator.shots import Shot, SnowMaker

FPS = 30
PROBE_SIZE = (320, 192)


def snowy_texture(width: int, height: int, frames: int, shot: Shot) -> list[Planes]:
    rng = np.random.default_rng(0)
    octaves = (cv2.resize(rng.normal(0, 16, (9 * n, 16 * n)), (width, height)) for n in (1, 4, 16))
    luma, chroma = sum(octaves, np.full((height, width), 90.0)), np.full((2, height // 2, width // 2), NEUTRAL_CHROMA)
    scene, make_snow = Planes(luma, chroma).rounded(), SnowMaker(shot, FPS)
    return [make_snow(scene).rounded() for _ in range(frames)]


def probe_frames(width: int, height: int, with_history: bool) -> list[Planes]:
    """White, black and noise, which overflow float16 if anything does; then snow, which a spoilt history would keep.
    The size is even."""
    repeats = -(-height // PROBE_SIZE[1]), -(-width // PROBE_SIZE[0])
    snowy = [
        Planes(
            np.tile(frame.luma, repeats)[:height, :width].copy(),
            np.tile(frame.chroma, repeats)[:, : height // 2, : width // 2].copy(),
        )
        for frame in snowy_texture(*PROBE_SIZE, 4 if with_history else 1, Shot("heavy", view_degrees=18))
    ]
    white, black = (Planes(np.full_like(snowy[0].luma, level), snowy[0].chroma) for level in (255, 0))
    noise = planewise(lambda plane: np.random.default_rng(0).integers(0, 256, plane.shape, np.uint8), white)
    return [white, black, noise, *snowy]

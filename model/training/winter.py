"""Winter scenery drawn over a picture: snow on ledges, branches and bushes, and sky between trunks.

In a single frame only their form tells these from flakes, and snow-free footage has almost none of them. Pictures are
size × size × 3 float32, as in `scenes`, and change in place.
"""

import cv2
import numpy as np

from desnow.model.planes import Array
from desnow.model.simulator.lying import find_ledges, heap
from desnow.model.training.chance import direction, log_uniform, smooth_field

SUBPIXEL_BITS = 4


def add_winter(picture: Array, rng: np.random.Generator) -> None:
    snow = np.array([rng.uniform(130, 240), *rng.normal(0, 2, 2)], np.float32)
    picture[..., 1:] *= rng.uniform(0.1, 0.9)
    if (light := rng.random()) < 0.3:
        _leave_highlights(picture, rng, snow)
    elif light < 0.75:
        picture[..., 0] = rng.uniform(16, 60) + (picture[..., 0] - 16) * rng.uniform(0.1, 0.6)
    if rng.random() < 0.4:
        _add_gaps_of_sky(picture, rng, snow)
    on_ledges = rng.random() < 0.25
    if on_ledges:
        depth_px = log_uniform(rng, 1.5, 8)
        _lay_snow(picture, find_ledges(picture[..., 0], depth_px, log_uniform(rng, 0.5, 3)), depth_px, snow)
    layers = int(rng.integers(0 if on_ledges or light < 0.3 else 1, 4))
    # One layer is in focus, and the others are blurred by their distance from it.
    focus, blur_px = int(rng.integers(-1, layers + 1)), log_uniform(rng, 0.2, 3)
    picture[...] = _defocused(picture, blur_px * (focus + 1))
    shade_level = float(np.quantile(picture[::8, ::8, 0], 0.3))
    for layer in range(layers):
        plants = _defocused(
            _plants(rng, len(picture), snow, shade_level), blur_px * abs(layer - focus) + rng.uniform(0.3, 0.8)
        )
        picture += plants[..., :3] - picture * plants[..., 3:]


def _defocused(picture: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(picture, (0, 0), sigma_px) if sigma_px > 0.3 else picture


def _lay_snow(picture: Array, ledges: Array, depth_px: float, snow: Array) -> None:
    opacity, shade = heap(ledges, depth_px)
    paint = np.empty_like(picture)
    paint[...] = (*snow, 1)[: picture.shape[-1]]
    paint[..., 0] *= shade
    picture += opacity[..., None] * (paint - picture)


def _leave_highlights(picture: Array, rng: np.random.Generator, snow: Array) -> None:
    """Dim all but a picture's brightest parts, which then lie about as snow and sky do in a wood."""
    luma = picture[..., 0]
    low, high = np.quantile(luma[::4, ::4], (rng.uniform(0.6, 0.93), 0.998))
    highlights = _defocused(((luma - low) / (high - low + 8)).clip(0, 1), log_uniform(rng, 0.6, 4)) ** rng.uniform(
        0.7, 1.3
    )
    picture[..., 0] = rng.uniform(16, 70) + (luma - 16) * rng.uniform(0.05, 0.3)
    picture[...] = _defocused(picture, log_uniform(rng, 0.4, 3))
    picture += highlights[..., None] * (snow - picture)


def _add_gaps_of_sky(picture: Array, rng: np.random.Generator, sky: Array) -> None:
    """Out of focus, as they often are, these are the part of a wood that looks most like flakes."""
    size = len(picture)
    trunks = cv2.resize(
        rng.standard_normal((rng.integers(2, 5), rng.integers(5, 24)), np.float32),
        (size, size),
        interpolation=cv2.INTER_CUBIC,
    )
    twigs = smooth_field(rng, size, int(size / log_uniform(rng, 3, 12))) * rng.uniform(0.4, 1)
    gaps = np.clip((trunks + twigs - rng.uniform(0.9, 2.5)) * rng.uniform(1, 4), 0, 1)
    blur_px = log_uniform(rng, 0.8, 4)
    picture[...] = _defocused(picture, blur_px)
    picture[..., 0] += np.minimum(trunks, 1.5) * rng.uniform(0, 7)
    picture += _defocused(gaps, blur_px)[..., None] ** rng.uniform(0.6, 1) * (sky - picture)


def _plants(rng: np.random.Generator, size: int, snow: Array, shade_level: float) -> Array:
    """Y, U and V, each multiplied by opacity, then opacity."""
    ink = np.zeros((size, size), np.uint8)
    scale_px = log_uniform(rng, 1.2, 9)
    (_draw_branches if rng.random() < 0.7 else _draw_bush)(ink, rng, scale_px)
    body = ink.astype(np.float32) / 255
    grain = smooth_field(rng, size, int(size / log_uniform(rng, 1.5, 6)))
    # Where bark is as dark as what is behind it, only the snow on it shows.
    bark_level = shade_level if rng.random() < 0.5 else log_uniform(rng, 20, 95)
    layer = np.dstack([bark_level * (1 + grain * rng.uniform(0.05, 0.3)), *np.ones((3, size, size), "f")])
    layer[..., 1:3] = rng.normal((-3, 1), 4)
    layer *= body[..., None]
    patchy = smooth_field(rng, size, int(size / log_uniform(rng, 2, 8) / scale_px) + 2) * rng.uniform(0.1, 0.8)
    depth_px = scale_px * rng.uniform(0.6, 1.8)
    tops = np.maximum(body - np.roll(body, round(depth_px) + 1, axis=0), 0)
    light = np.exp(smooth_field(rng, size, 4) * rng.uniform(0, 0.4)).clip(max=1) * rng.uniform(0.55, 1)
    _lay_snow(layer, tops * (rng.uniform(0.5, 1.1) + patchy).clip(0, 1.3), depth_px, snow)
    layer[..., 0] = 16 * layer[..., 3] + (layer[..., 0] - 16 * layer[..., 3]) * light
    return layer


def _draw_branches(ink: Array, rng: np.random.Generator, thickness_px: float) -> None:
    size, lean = len(ink), rng.uniform(0, 2 * np.pi)
    length_px, spread = log_uniform(rng, 14, 40) * thickness_px**0.7, rng.uniform(0.2, 1)
    shoots = [
        (rng.uniform(0, size, 2) - length_px / 2 * np.array([np.cos(lean), np.sin(lean)]), lean + turn, 1.0)
        for turn in rng.normal(0, spread, rng.integers(1, 3 + int(9 / thickness_px)))
    ]
    for start, heading, vigour in shoots:
        headings = heading + np.cumsum(rng.normal(0, 0.17, 7))
        points = start + np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]), 0) * length_px * vigour / 4
        line = np.rint(np.vstack([start, points]) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(ink, [line], False, (255,), max(1, round(thickness_px * vigour)), cv2.LINE_AA, SUBPIXEL_BITS)
        if vigour > 0.3 and len(shoots) < 60:
            forks = rng.integers(0, 6, rng.integers(1, 5))
            shoots += [(points[at], headings[at] + rng.normal(0, 0.8), vigour * rng.uniform(0.3, 0.6)) for at in forks]


def _draw_bush(ink: Array, rng: np.random.Generator, leaf_px: float) -> None:
    size = len(ink)
    stretch = np.array([rng.uniform(1, 3), 1])
    leaves = rng.standard_normal(np.maximum(size / (1.6 * leaf_px * stretch[::-1]), 3).astype(int) * 3 // 2, np.float32)
    field = cv2.resize(leaves, (3 * size // 2,) * 2, interpolation=cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((0.75 * size,) * 2, rng.normal(0, 25), 1) - [[0, 0, size / 4]] * 2
    field = cv2.warpAffine(field, turn, (size, size)) + smooth_field(rng, size, int(size / leaf_px * 1.3)) * 0.35
    outline = smooth_field(rng, size, 3) + (np.indices(ink.shape).T - size / 2) @ direction(rng) / size * 3
    density = np.minimum(2 * outline + rng.uniform(-0.5, 2), rng.uniform(-0.6, 0.4))
    ink[...] = 255 * np.clip((field + density) * 2 * leaf_px**0.5, 0, 1)

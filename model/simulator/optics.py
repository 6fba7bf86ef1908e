"""From particles to a picture: perspective, defocus, exposure streaks, light and the sensor."""

from typing import NamedTuple

import cv2
import numpy as np

from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes
from desnow.model.simulator.flakes import Flakes
from desnow.model.simulator.weather import Camera, Light

MAX_RADIANCE = 12
HEADLIGHT_BEAM_SLOPE = 0.55
FLAKES_PER_PASS = 8192  # keeps the arrays of covered pixels small at any frame size


class SnowLayer(NamedTuple):
    """What flakes do to each pixel, in linear light where white is 1. Both are ... × H × W, float32."""

    opacity: Array
    light: Array


def render(flakes: Flakes, camera: Camera, light: Light, raggedness: float) -> SnowLayer:
    thickness, glow = np.zeros((2, camera.height * camera.width), np.float32)
    radiance = _radiance(flakes, light, camera.gamma)
    for first in range(0, len(radiance), FLAKES_PER_PASS):
        chosen = np.arange(first, min(first + FLAKES_PER_PASS, len(radiance)))
        pixel, owner, opacity = _cover(flakes.where(chosen), camera, raggedness)
        depth = -np.log1p(-opacity)
        np.add.at(thickness, pixel, depth)
        np.add.at(glow, pixel, depth * radiance[chosen][owner])
    opacity = -np.expm1(-thickness)
    shape = camera.height, camera.width
    return SnowLayer(opacity.reshape(shape), (opacity * glow / (thickness + 1e-9)).reshape(shape))


def composite(scene: Planes, snow: SnowLayer, camera: Camera, light: Light) -> Planes:
    """Lay snow over a scene in linear light. The result is float32."""
    level = np.maximum(scene.luma.astype(np.float32), 1) / 255
    scene_slope = level ** (camera.gamma - 1)
    through = (1 - snow.opacity) * scene_slope
    linear = through * level + snow.light
    snowy = linear ** (1 / camera.gamma)
    # To first order, colour differences pass the gamma curve by its slope.
    slope = linear / snowy
    tint = np.array(light.tint, np.float32)[:, None, None]
    colour = scene.chroma.astype(np.float32) - NEUTRAL_CHROMA
    chroma = colour * _halve(through / slope) + tint * _halve(np.minimum(snow.light / slope, 1))
    return Planes(np.minimum(scene.luma + (snowy - level) * 255, 255), chroma + NEUTRAL_CHROMA)


def sensor_noise(like: Planes, sigma_levels: float, rng: np.random.Generator) -> Planes:
    """Noise to add to a picture. Demosaicing makes neighbours alike, and leaves less of it in chroma."""
    white = rng.standard_normal(like.luma.shape, np.float32)
    luma = cv2.GaussianBlur(white.reshape(-1, white.shape[-1]), (3, 3), 0.5).reshape(white.shape)
    return Planes(luma * (1.5 * sigma_levels), rng.standard_normal(like.chroma.shape, np.float32) * (sigma_levels / 3))


def _halve(plane: Array) -> Array:
    """The mean of each 2×2 block, with an axis added to broadcast over U and V."""
    rows = plane[..., ::2, :] + plane[..., 1::2, :]
    half: Array = (rows[..., ::2] + rows[..., 1::2]) / 4
    return half[..., None, :, :]


def _radiance(flakes: Flakes, light: Light, gamma: float) -> Array:
    radiance = (light.flake_level * flakes.albedo) ** gamma
    if light.kind != "day":
        source_m = np.array(light.lamp_m if light.kind == "lamp" else (0, 0, 0))[:, None]
        radiance *= light.reach_m**2 / np.square(flakes.position_m - source_m).sum(axis=0)
    if light.kind == "headlights":
        off_axis = np.square(flakes.position_m[:2] / flakes.position_m[2]).sum(axis=0)
        radiance *= np.exp(-off_axis / (2 * HEADLIGHT_BEAM_SLOPE**2))
    limited: Array = np.minimum(radiance, MAX_RADIANCE).astype(np.float32)
    return limited


def _cover(flakes: Flakes, camera: Camera, raggedness: float) -> tuple[Array, Array, Array]:
    """For each pixel that a flake may touch: its flat index, the flake's index, and the opacity there.

    A flake draws a capsule: its disc, widened by defocus and swept along its path during the exposure. Its
    opacity falls as the capsule grows, so that it always blocks the same amount of light.
    """
    depth_m = flakes.position_m[2]
    px_per_m = camera.focal_px / depth_m
    size = np.array([[camera.width], [camera.height]])
    centre = flakes.position_m[:2] * px_per_m - np.array(camera.offset_px)[:, None] + (size - 1) / 2
    image_m_s = flakes.velocity_m_s[:2] - flakes.position_m[:2] / depth_m * flakes.velocity_m_s[2]
    half_streak = image_m_s * px_per_m * camera.exposure_s / 2
    half_length, heading = np.hypot(*half_streak), np.arctan2(half_streak[1], half_streak[0])
    body = flakes.diameter_m * px_per_m / 2
    defocus = camera.aperture_m * camera.focal_px * np.abs(1 / depth_m - 1 / camera.focus_m) / 2
    radius = np.sqrt(body**2 + defocus**2 + camera.softness_px**2)
    edge = np.minimum(2 * radius, 2 * camera.softness_px + 1.5 * np.minimum(body, defocus) + 0.3 * radius)
    peak = np.minimum(np.pi * body**2 / (np.pi * radius**2 + 4 * radius * half_length), 1)

    reach = np.abs(half_streak) + radius * (1 + raggedness / 3) + edge / 2
    first = np.clip(np.ceil(centre - reach), 0, size).astype(np.int32)
    extent = np.clip(np.floor(centre + reach) + 1, 0, size).astype(np.int32) - first
    area = extent[0] * extent[1]
    owner = np.repeat(np.arange(len(area)), area)
    place = np.arange(len(owner), dtype=np.int32) - np.repeat((np.cumsum(area) - area).astype(np.int32), area)
    row, column = np.divmod(place, np.repeat(extent[0], area))
    pixel = np.repeat(first[1] * camera.width + first[0], area) + row * camera.width + column

    table = np.vstack([first - centre, np.cos(heading), np.sin(heading), half_length, radius, edge, peak, flakes.phase])
    x, y, along_x, along_y, half_length, radius, edge, peak, *phase = np.repeat(table.astype(np.float32), area, axis=1)
    x, y = x + column.astype(np.float32), y + row.astype(np.float32)
    along, across = x * along_x + y * along_y, x * along_y - y * along_x
    lumps = (
        raggedness * np.sin(3 * along / (radius + half_length / 2) + phase[0]) * np.sin(2 * across / radius + phase[1])
    )
    distance = np.sqrt(np.square(np.maximum(np.abs(along) - half_length, 0)) + np.square(across))
    inside = np.clip((radius * (1 + lumps / 3) - distance) / edge + 0.5, 0, 1)
    return pixel, owner, np.minimum(peak * inside * inside * (3 - 2 * inside) * (1 + lumps / 2), 0.98)

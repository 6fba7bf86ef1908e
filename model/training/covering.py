"""Lays a snowfall over a scene, and says what should be left when it is removed."""

from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np

from desnow.configs.recipe import DataRecipe
from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes
from desnow.model.simulator.optics import SnowLayer, composite
from desnow.model.simulator.snowfall import Snowfall
from desnow.model.training.chance import log_uniform, smooth_field


class Compress(Protocol):
    def __call__(self, clip: Planes, crf: int, is_blocky: bool = False) -> Planes:
        """Passes a uint8 clip through a video codec."""


def snow_layers(scene: Planes, snowfall: Snowfall, rng: np.random.Generator, recipe: DataRecipe) -> SnowLayer:
    frames, size = scene.luma.shape[:2]
    layers = _bold_or_faint(snowfall, frames, rng, recipe.bold_share)
    if rng.random() < recipe.blizzard_share:
        # Shifted copies cost far less than more flakes.
        copies = [np.roll(layers, rng.integers((frames, size, size)), (1, 2, 3)) for _ in range(rng.integers(2, 7))]
        layers = _together(layers, *copies)
    if rng.random() < recipe.near_flakes_share:
        layers = _together(layers, _bold_or_faint(_near_flakes(snowfall, rng), frames, rng, recipe.bold_share))
    return SnowLayer(*layers)


def with_veil(scene: Planes, snow: SnowLayer, snowfall: Snowfall, is_compressed: bool) -> Planes:
    """The steady veil of many far flakes stays in the target: no flake shows it. A codec's blur adds to it."""

    def steady_part(layer: Array) -> Array:
        if is_compressed:
            layer = cv2.GaussianBlur(layer.reshape(-1, layer.shape[-1]), (5, 5), 1.2).reshape(layer.shape)
        return cv2.GaussianBlur(median_frame(layer), (0, 0), 8)

    return composite(scene, SnowLayer(*map(steady_part, snow)), snowfall.camera, snowfall.light)


def with_smeared_flakes(
    scene: Planes, snow: SnowLayer, snowfall: Snowfall, rng: np.random.Generator, compress: Compress
) -> Planes:
    """As in starved video: the scene keeps its detail from earlier frames, and the flakes come ragged or as blocks."""
    texture = np.rot90(scene.luma[0]) * rng.uniform(0.1, 0.6) + rng.uniform(20, 60)
    backdrop = Planes(texture.astype(np.float32), np.full_like(scene.chroma[0], NEUTRAL_CHROMA))
    gain = log_uniform(rng, 1, 3)
    faint = composite(backdrop, SnowLayer(*(layer / gain for layer in snow)), snowfall.camera, snowfall.light)
    coded = compress(faint.rounded(), int(rng.integers(16, 36)), rng.random() < 0.4).luma.astype(np.float32)
    behind, level = median_frame(coded), rng.uniform(0.75, 0.98)
    opacity = ((coded - behind - rng.uniform(1, 4)) * gain / np.maximum(255 * level - behind, 64)).clip(0, 1)
    return composite(scene, SnowLayer(opacity, opacity * level), replace(snowfall.camera, gamma=1), snowfall.light)


def _bold_or_faint(snowfall: Snowfall, frames: int, rng: np.random.Generator, bold_share: float) -> Array:
    """Opacity and light, stacked."""
    layers = np.stack([snowfall.next_layer() for _ in range(frames)], axis=1)
    contrast = log_uniform(rng, 0.5, 2)
    if rng.random() < bold_share:
        # Real streaks and blurs are often far bolder than their opacity allows, as the flakes outshine the scene.
        boldest = np.quantile(layers[1, ::4], 0.999) + 1e-4
        contrast = float(np.clip(log_uniform(rng, 0.25, 0.9) ** snowfall.camera.gamma / boldest, contrast, 12))
    # Near things have less snow before them than far ones.
    unevenness = np.exp(smooth_field(rng, layers.shape[-1], 3) * rng.uniform(0, 0.6)) * contrast
    layers *= np.minimum(unevenness, 1 / np.maximum(layers[0], 1e-6))
    return layers


def _near_flakes(snowfall: Snowfall, rng: np.random.Generator) -> Snowfall:
    """The few large flakes near the lens, which a small crop of an even snowfall would seldom catch."""
    weather, camera = snowfall.weather, snowfall.camera
    far_m = camera.focal_px * weather.flake_diameter_m / log_uniform(rng, 4, 14)
    near_m, covered_share = far_m * rng.uniform(0.3, 0.7), log_uniform(rng, 0.002, 0.025) / camera.gamma
    density = covered_share / (np.pi / 4 * weather.flake_diameter_m**2 * (far_m - near_m))
    weather = replace(weather, near_m=near_m, far_m=far_m, flakes_per_m3=density)
    return replace(snowfall, weather=weather, light=replace(snowfall.light, kind="day"))  # a lamp would burn them out


def _together(first: Array, *others: Array) -> Array:
    for other in others:
        first = other + first * (1 - other[0])
    return first


def median_frame(frames: Array) -> Array:
    median: Array = np.sort(frames, axis=0)[len(frames) // 2]
    return median

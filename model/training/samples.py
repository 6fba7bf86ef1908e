"""Training samples: a scene, with and without simulated snow, as a camera would have recorded it."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from desnow.configs.recipe import DataRecipe
from desnow.model.planes import Array, Pixels, Planes
from desnow.model.simulator.optics import SnowLayer, composite, sensor_noise
from desnow.model.simulator.snowfall import Snowfall
from desnow.model.training import movers
from desnow.model.training.chance import log_uniform, smooth_field
from desnow.model.training.scenes import SceneLibrary, nightfall, regrade, to_planes
from desnow.model.training.storms import SceneLight, random_snowfall

Compress = Callable[[Planes, int], Planes]
"""Passes a uint8 clip through a video codec, at the given CRF."""

FOOTAGE_FPS = 30
RATES_FPS = (60, 30, 15, 10, 5, 2)
RATE_SHARES = (0.1, 0.47, 0.11, 0.1, 0.19, 0.03)
VISIBLE_FLAKE_LEVELS = 8


class Sample(NamedTuple):
    snowy: Pixels
    """uint8, with time as the first axis"""
    clear: Pixels
    flake_share: float
    """The share of pixels that flakes visibly changed"""

    @classmethod
    def of(cls, snowy: Pixels, clear: Pixels) -> "Sample":
        change = np.subtract(snowy[0], clear[0], dtype=np.float32)
        return cls(snowy, clear, float((np.abs(change) > VISIBLE_FLAKE_LEVELS).mean()))


def make_sample(rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, compress: Compress) -> Sample:
    fps = float(rng.choice(RATES_FPS, p=RATE_SHARES))
    scene_light = random_scene_light(rng, recipe)
    scene = _scene(rng, library, recipe, fps, scene_light)
    snowfall = (
        None
        if rng.random() < recipe.snow_free_share
        else random_snowfall(rng, recipe.crop, fps, scene_light, recipe.snow_cover)
    )
    return record(scene, snowfall, scene_light, rng, recipe, compress)


def random_scene_light(rng: np.random.Generator, recipe: DataRecipe) -> SceneLight:
    if rng.random() < recipe.night_share:
        return "infrared" if rng.random() < 0.3 else "night"
    return "day"


def record(
    scene: Planes,
    snowfall: Snowfall | None,
    scene_light: SceneLight,
    rng: np.random.Generator,
    recipe: DataRecipe,
    compress: Compress,
) -> Sample:
    """Let it snow on a scene, and pass that through a sensor and perhaps a codec."""
    snowy, clear = _snow_on(scene, snowfall, rng, recipe.bold_share) if snowfall else (scene, scene)
    flake_share = Sample.of(snowy, clear).flake_share

    noise = sensor_noise(scene, log_uniform(rng, 0.2, 2.5 if scene_light == "day" else 4), rng)
    snowy = Planes(*map(np.add, snowy, noise)).rounded()
    if rng.random() < recipe.compressed_share:
        snowy = compress(snowy, int(rng.integers(recipe.crf[0], recipe.crf[1] + 1)))
    elif rng.random() < 0.7:
        clear = Planes(*map(np.add, clear, noise))
    # Without snow there is nothing to mend, not even noise.
    return Sample(snowy, clear.rounded() if snowfall else snowy, flake_share)


def _scene(
    rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, fps: float, scene_light: SceneLight
) -> Planes:
    frame_step = int(np.clip(FOOTAGE_FPS / fps, 1, 8))
    scene = library.scene(rng, recipe.frames, recipe.crop, frame_step, recipe.winter_share)
    if rng.random() < 0.1:
        movers.add_lane_dashes(scene, rng, fps)
    if rng.random() < recipe.movers_share:
        movers.add_movers(scene, rng, library, frame_step)
    regrade(scene, rng)
    if scene_light != "day":
        nightfall(scene, rng, scene_light)
    if rng.random() < (0.05 if scene_light == "day" else 0.7):
        movers.add_lights(scene, rng, frame_step, coloured=scene_light != "infrared")
    if rng.random() < 0.04:
        movers.add_clock(scene, rng, fps)
    return to_planes(scene)


def _snow_on(scene: Planes, snowfall: Snowfall, rng: np.random.Generator, bold_share: float) -> tuple[Planes, Planes]:
    """The snowy clip, and its target. The steady veil of many far flakes stays in the target: no flake shows it."""
    frames, size = scene.luma.shape[:2]
    layers = np.stack([snowfall.next_layer() for _ in range(frames)], axis=1)
    contrast = log_uniform(rng, 0.5, 2)
    if rng.random() < bold_share:
        # Real streaks and blurs are often far bolder than their opacity allows, as the flakes outshine the scene.
        boldest = np.quantile(layers[1, ::4], 0.999) + 1e-4
        contrast = float(np.clip(log_uniform(rng, 0.25, 0.9) ** snowfall.camera.gamma / boldest, contrast, 12))
    # Near things have less snow before them than far ones.
    unevenness = np.exp(smooth_field(rng, size, 3) * rng.uniform(0, 0.6)) * contrast
    layers *= np.minimum(unevenness, 1 / np.maximum(layers[0], 1e-6))
    veil = SnowLayer(*map(_steady_part, layers))
    return (
        composite(scene, SnowLayer(*layers), snowfall.camera, snowfall.light),
        composite(scene, veil, snowfall.camera, snowfall.light),
    )


def _steady_part(layer: Array) -> Array:
    median: Array = np.sort(layer, axis=0)[len(layer) // 2]
    return cv2.GaussianBlur(median, (0, 0), 8)

"""Training samples: a scene, with and without simulated snow, as a camera would have recorded it."""

from typing import NamedTuple

import cv2
import numpy as np

from desnow.configs.recipe import DataRecipe
from desnow.model.planes import Pixels, Planes, rounded
from desnow.model.simulator.optics import composite, sensor_noise
from desnow.model.simulator.snowfall import Snowfall
from desnow.model.training import movers
from desnow.model.training.chance import log_uniform
from desnow.model.training.covering import Compress, median_frame, snow_layers, with_smeared_flakes, with_veil
from desnow.model.training.scenes import SceneLibrary, nightfall, open_sky, regrade, to_planes
from desnow.model.training.storms import DARK, SceneLight, random_snowfall

FOOTAGE_FPS = 30
RATES_FPS = (60, 30, 15, 10, 5, 2)
RATE_SHARES = (0.1, 0.47, 0.11, 0.1, 0.19, 0.03)
VISIBLE_FLAKE_LEVELS = 8
BLOCKY_SHARE = 0.3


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
    return with_steady_part(record(scene, snowfall, scene_light, rng, recipe, compress))


def with_steady_part(sample: Sample) -> Sample:
    """Noise and a codec blend faint flakes into a lasting lift in brightness. A model that is taught to remove that
    darkens real footage, so it goes into the target."""
    change = np.subtract(sample.snowy[0], sample.clear[0], dtype=np.float32)
    if np.count_nonzero(change) < change.size / 2:
        return sample
    steady = cv2.GaussianBlur(median_frame(change), (0, 0), 3)
    return sample._replace(clear=Planes(rounded(sample.clear[0] + steady), sample.clear[-1]))


def random_scene_light(rng: np.random.Generator, recipe: DataRecipe) -> SceneLight:
    if rng.random() < recipe.night_share:
        return "infrared" if rng.random() < 0.3 else "night"
    return "backlit" if rng.random() < recipe.backlit_share else "day"


def record(
    scene: Planes,
    snowfall: Snowfall | None,
    scene_light: SceneLight,
    rng: np.random.Generator,
    recipe: DataRecipe,
    compress: Compress,
) -> Sample:
    """Let it snow on a scene, and pass that through a sensor and perhaps a codec."""
    snowy, clear, is_compressed = scene, scene, rng.random() < recipe.compressed_share
    if snowfall:
        snow = snow_layers(scene, snowfall, rng, recipe)
        if not is_compressed and rng.random() < recipe.smeared_share:
            snowy = with_smeared_flakes(scene, snow, snowfall, rng, compress)
        else:
            snowy = composite(scene, snow, snowfall.camera, snowfall.light)
            clear = with_veil(scene, snow, snowfall, is_compressed)
    flake_share = Sample.of(snowy, clear).flake_share

    noise = sensor_noise(scene, log_uniform(rng, 0.2, 4 if scene_light in DARK else 2.5), rng)
    snowy = Planes(*map(np.add, snowy, noise)).rounded()
    if is_compressed:
        snowy = compress(snowy, int(rng.integers(recipe.crf[0], recipe.crf[1] + 1)), rng.random() < BLOCKY_SHARE)
    elif rng.random() < 0.85:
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
    if scene_light in DARK:
        nightfall(scene, rng, scene_light)
    elif scene_light == "backlit":
        open_sky(scene, rng)
    if rng.random() < (0.7 if scene_light in DARK else 0.05):
        movers.add_lights(scene, rng, frame_step, coloured=scene_light != "infrared")
    if rng.random() < 0.04:
        movers.add_clock(scene, rng, fps)
    return to_planes(scene)

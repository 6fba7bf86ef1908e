"""Training samples for a model that sees one frame: a motionless scene, under a few moments of one snowfall."""

import cv2
import numpy as np

from desnow.configs.recipe import DataRecipe
from desnow.model.colour import ColourCoding
from desnow.model.planes import Array, Planes, Rgb, rounded
from desnow.model.simulator.veil import veiled
from desnow.model.training import movers
from desnow.model.training.chance import log_uniform, smooth_field
from desnow.model.training.samples import Compress, Sample, random_scene_light, record
from desnow.model.training.scenes import SceneLibrary, nightfall, regrade, to_planes
from desnow.model.training.storms import SceneLight, random_snowfall
from desnow.model.training.winter import add_winter

FPS = 15  # slow enough that most flakes move clear of themselves between frames
CLOSE_UP_SHARE = 0.35
CODING = ColourCoding()


def make_still(rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, compress: Compress) -> Sample:
    scene_light = random_scene_light(rng, recipe)
    scene = to_planes(_picture(rng, library, recipe, scene_light))
    if scene_light == "day" and rng.random() < 0.25:
        # The veil stays in the target: lifting it is for --dehaze, since it changes every pixel.
        through = np.exp(-np.exp(smooth_field(rng, recipe.crop, 2) * 0.4) * rng.uniform(0.1, 1.2))
        scene = veiled(scene, through, rng.uniform(90, 220))
    magnification = log_uniform(rng, 1.3, 3.5) if rng.random() < CLOSE_UP_SHARE else 1
    snowfall = random_snowfall(rng, recipe.crop, FPS, scene_light, magnification)
    scene = Planes(*(np.repeat(plane, recipe.frames, axis=0) for plane in scene))
    snow_free = rng.random() < recipe.snow_free_share
    snowy, clear, flake_share = record(scene, None if snow_free else snowfall, scene_light, rng, recipe, compress)
    return Sample(_in_rgb(*snowy), _in_rgb(*clear), flake_share)


def _in_rgb(lumas: Array, chromas: Array) -> Rgb:
    frames = [CODING.to_rgb(luma, *chroma) for luma, chroma in zip(lumas, chromas, strict=True)]
    return Rgb.of(rounded(np.stack(frames)))


def _picture(rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, scene_light: SceneLight) -> Array:
    enlargement = log_uniform(rng, 1, 2.5) if rng.random() < 0.3 else 1
    patch = library.patch(rng, round(recipe.crop / enlargement))
    scene = cv2.resize(patch, (recipe.crop, recipe.crop), interpolation=cv2.INTER_CUBIC)[None]
    if rng.random() < 0.05:
        movers.add_lane_dashes(scene, rng, FPS)
    if rng.random() < recipe.movers_share:
        movers.add_movers(scene, rng, library, frame_step=1)
    regrade(scene, rng)
    if rng.random() < recipe.winter_share:
        add_winter(scene[0], rng)
    if scene_light != "day":
        nightfall(scene, rng, scene_light)
    if rng.random() < (0.03 if scene_light == "day" else 0.4):
        movers.add_lights(scene, rng, frame_step=1, coloured=scene_light != "infrared")
    if rng.random() < (0.04 if scene_light == "day" else 0.2):
        movers.add_poles(scene, rng)
    if rng.random() < 0.03:
        movers.add_clock(scene, rng, FPS)
    return scene

"""Training samples for a model that sees one frame: a motionless scene, under a few moments of one snowfall."""

import cv2
import numpy as np

from desnow.configs.recipe import DataRecipe
from desnow.model.colour import ColourCoding
from desnow.model.planes import NEUTRAL_CHROMA, Array, Planes, Rgb, rounded
from desnow.model.simulator.veil import veiled
from desnow.model.training import movers
from desnow.model.training.chance import log_uniform, smooth_field
from desnow.model.training.covering import Compress
from desnow.model.training.samples import Sample, random_scene_light, record
from desnow.model.training.scenes import SceneLibrary, nightfall, regrade, to_planes
from desnow.model.training.storms import DARK, SceneLight, random_snowfall
from desnow.model.training.winter import add_winter

FPS = 15  # slow enough that most flakes move clear of themselves between frames
# A photograph that was scaled down has flakes sharper than any video's, and one straight from the camera, larger.
MAGNIFICATIONS, MAGNIFICATION_SHARES = ((0.5, 0.8), (0.8, 1.3), (1.3, 3.5)), (0.2, 0.52, 0.28)
SMEARED_SHARE = 0.12
CODING = ColourCoding()


def make_still(rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, compress: Compress) -> Sample:
    scene_light = random_scene_light(rng, recipe)
    scene = to_planes(_picture(rng, library, recipe, scene_light))
    if scene_light == "day" and rng.random() < 0.12:
        # The veil stays in the target: lifting it is for --dehaze, since it changes every pixel.
        through = np.exp(-np.exp(smooth_field(rng, recipe.crop, 2) * 0.4) * rng.uniform(0.1, 1.2))
        scene = veiled(scene, through, rng.uniform(90, 220))
    magnification = log_uniform(rng, *MAGNIFICATIONS[rng.choice(len(MAGNIFICATIONS), p=MAGNIFICATION_SHARES)])
    snowfall = random_snowfall(rng, recipe.crop, FPS, scene_light, recipe.snow_cover, magnification)
    scene = Planes(*(np.repeat(plane, recipe.frames, axis=0) for plane in scene))
    snow_free = rng.random() < recipe.snow_free_share
    snowy, clear, flake_share = record(scene, None if snow_free else snowfall, scene_light, rng, recipe, compress)
    if not snow_free and rng.random() < SMEARED_SHARE:
        snowy = _smeared(snowy[0], Planes(*clear), compress, crf=int(rng.integers(30, 42)))
    return Sample(_in_rgb(*snowy), _in_rgb(*clear), flake_share)


def _smeared(snowy_luma: Array, clear: Planes, compress: Compress, crf: int) -> Planes:
    """As in a frame of starved video: the scene keeps its detail from earlier frames, and the flakes come as blocks."""
    flakes = Planes(snowy_luma - np.float32(1) * clear.luma + 32, np.full_like(clear.chroma, NEUTRAL_CHROMA))
    blocks = compress(flakes.rounded(), crf).luma - np.float32(32)
    return Planes(clear.luma + np.maximum(blocks, 0), clear.chroma).rounded()


def _in_rgb(lumas: Array, chromas: Array) -> Rgb:
    frames = [CODING.to_rgb(luma, *chroma) for luma, chroma in zip(lumas, chromas, strict=True)]
    return Rgb.of(rounded(np.stack(frames)))


def _picture(rng: np.random.Generator, library: SceneLibrary, recipe: DataRecipe, scene_light: SceneLight) -> Array:
    enlargement = log_uniform(rng, 1, 2.5) if rng.random() < 0.15 else 1
    # Flakes are easy to find on a plain wall, so busy scenes are drawn more often.
    patches = (library.patch(rng, round(recipe.crop / enlargement)) for _ in range(rng.integers(1, 3)))
    patch = max(patches, key=lambda each: np.abs(np.diff(each[::2, ::2, 0])).mean())
    scene = cv2.resize(patch, (recipe.crop, recipe.crop), interpolation=cv2.INTER_CUBIC)[None]
    if rng.random() < 0.05:
        movers.add_lane_dashes(scene, rng, FPS)
    if rng.random() < recipe.movers_share:
        movers.add_movers(scene, rng, library, frame_step=1)
    if rng.random() < 0.55:
        regrade(scene, rng)
    if rng.random() < 0.3:
        scene[..., 1:] *= np.minimum(rng.uniform(1, 2.5), 60 / (np.abs(scene[..., 1:]).max() + 1)).clip(min=1)
    if rng.random() < recipe.winter_share:
        add_winter(scene[0], rng)
    if scene_light in DARK:
        nightfall(scene, rng, scene_light)
    if rng.random() < (0.05 if scene_light == "day" else 0.55):
        movers.add_lights(scene, rng, frame_step=1, coloured=scene_light != "infrared")
    if rng.random() < (0.04 if scene_light == "day" else 0.2):
        movers.add_poles(scene, rng)
    if rng.random() < 0.03:
        movers.add_clock(scene, rng, FPS)
    return scene

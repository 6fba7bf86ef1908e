"""The simulator in a camera operator's terms, applied to a stream of frames."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from desnow.model.planes import Planes
from desnow.model.simulator.lying import settled
from desnow.model.simulator.optics import composite, sensor_noise
from desnow.model.simulator.snowfall import Snowfall
from desnow.model.simulator.veil import transmission, veiled
from desnow.model.simulator.weather import Camera, Light, Lighting, Weather

Intensity = Literal["none", "light", "moderate", "heavy", "blizzard"]

FLAKES_PER_M3 = {"none": 0, "light": 2, "moderate": 7, "heavy": 25, "blizzard": 90}
FALL_M_S = 1.0
SNOW_LEVEL, DAY_AIRLIGHT_LEVEL, NIGHT_AIRLIGHT_LEVEL = 230, 205, 70


@dataclass(frozen=True)
class Shot:
    intensity: Intensity = "moderate"
    lighting: Lighting = "day"
    wind_m_s: float = 0.4
    camera_speed_m_s: float = 0
    exposure_s: float = 1 / 200
    aperture_m: float = 0.004
    view_degrees: float = 55
    """Across the picture's longer side."""
    noise_levels: float = 0
    seed: int = 0
    lying: float = 0
    """How much snow has settled, from 0 to 1."""
    visibility_m: float | None = None


class SnowMaker:
    """Adds one continuous snowfall to frames given in order."""

    def __init__(self, shot: Shot, fps: float) -> None:
        self._shot, self._fps = shot, fps
        self._rng = np.random.default_rng(shot.seed)
        self._snowfall: Snowfall | None = None

    def __call__(self, scene: Planes) -> Planes:
        """The frame with snow and sensor noise, as float32."""
        height, width = scene.luma.shape
        if self._snowfall is None or (self._snowfall.camera.height, self._snowfall.camera.width) != (height, width):
            self._snowfall = self._start(height, width)
        shot, camera = self._shot, self._snowfall.camera
        if shot.lying:
            scene = settled(scene, shot.lying, SNOW_LEVEL)
        if shot.visibility_m:
            through = transmission(height, width, camera.focal_px, shot.visibility_m)
            scene = veiled(scene, through, DAY_AIRLIGHT_LEVEL if shot.lighting == "day" else NIGHT_AIRLIGHT_LEVEL)
        snowy = composite(scene, self._snowfall.next_layer(), camera, self._snowfall.light)
        if not shot.noise_levels:
            return snowy
        return Planes(*map(np.add, snowy, sensor_noise(scene, shot.noise_levels, self._rng)))

    def _start(self, height: int, width: int) -> Snowfall:
        shot = self._shot
        weather = Weather(FLAKES_PER_M3[shot.intensity], velocity_m_s=(shot.wind_m_s, FALL_M_S, -shot.camera_speed_m_s))
        camera = Camera(
            width,
            height,
            focal_px=max(width, height) / 2 / math.tan(math.radians(shot.view_degrees / 2)),
            fps=self._fps,
            exposure_s=min(shot.exposure_s, 1 / self._fps),
            aperture_m=shot.aperture_m,
        )
        return Snowfall(weather, camera, Light(shot.lighting), self._rng)

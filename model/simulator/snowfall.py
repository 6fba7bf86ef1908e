"""The simulator as a whole: one snowfall in front of one camera."""

from dataclasses import dataclass

import numpy as np

from desnow.model.simulator.flakes import FlakeField
from desnow.model.simulator.optics import SnowLayer, render
from desnow.model.simulator.weather import Camera, Light, Weather


@dataclass
class Snowfall:
    weather: Weather
    camera: Camera
    light: Light
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._field = FlakeField(self.weather, self.camera, self.rng)

    def next_layer(self) -> SnowLayer:
        return render(self._field.step(), self.camera, self.light, self.weather.raggedness)

"""Flakes as particles in three dimensions, which keep their identity from frame to frame."""

from typing import NamedTuple

import numpy as np

from desnow.model.planes import Array
from desnow.model.simulator.weather import Camera, Weather

FLUTTER_RAD_S = (4, 14)
SIZE_LIMIT_SIGMAS = 2.5


class Flakes(NamedTuple):
    """The last axis of each field counts flakes."""

    position_m: Array
    velocity_m_s: Array
    diameter_m: Array
    phase: Array
    """Two angles that fix a flake's flutter and shape."""
    flutter_rad_s: Array
    albedo: Array

    def where(self, mask: Array) -> "Flakes":
        return Flakes(*(field[..., mask] for field in self))


class FlakeField:
    """The flakes in a camera's view.

    Only the view is simulated, so a small crop of a blizzard is cheap. Each step draws a fresh filling of the view
    and keeps those flakes that were outside it one frame earlier. The view is convex and paths are straight, so each
    flake enters once, and density stays even at any speed and frame rate.
    """

    def __init__(self, weather: Weather, camera: Camera, rng: np.random.Generator) -> None:
        self._weather, self._camera, self._rng = weather, camera, rng
        self._time_s = 0.0
        self._axis = np.array(camera.offset_px)[:, None] / camera.focal_px
        self._slope = (np.array([[camera.width], [camera.height]]) / 2 + 2) / camera.focal_px
        # Flakes just outside still reach into the picture, by their size, blur, flutter and streak.
        sideways_m_s = np.abs(np.array(weather.velocity_m_s[:2])[:, None] - self._axis * weather.velocity_m_s[2])
        reach_m = weather.flake_diameter_m + camera.aperture_m / 2 + weather.flutter_m
        self._margin_m = reach_m + sideways_m_s * camera.exposure_s / 2
        self._depths_m = np.linspace(weather.near_m, weather.far_m, 256)
        section_m2 = 4 * self._half_extent_m(self._depths_m).prod(axis=0)
        slices_m3 = (section_m2[1:] + section_m2[:-1]) / 2 * np.diff(self._depths_m)
        self._volume_m3 = np.concatenate([[0], np.cumsum(slices_m3)])
        self._flakes = self._fill()

    def step(self) -> Flakes:
        """Advance by one frame and return the flakes in view, flutter included."""
        interval_s = 1 / self._camera.fps
        self._time_s += interval_s
        moved = self._flakes._replace(position_m=self._flakes.position_m + self._flakes.velocity_m_s * interval_s)
        fresh = self._fill()
        stayed = moved.where(self._in_view(moved.position_m))
        entered = fresh.where(~self._in_view(fresh.position_m - fresh.velocity_m_s * interval_s))
        self._flakes = Flakes(*(np.concatenate(pair, axis=-1) for pair in zip(stayed, entered, strict=True)))
        return self._fluttered(self._flakes)

    def _half_extent_m(self, depth_m: Array) -> Array:
        extent: Array = self._slope * depth_m + self._margin_m
        return extent

    def _in_view(self, position_m: Array) -> Array:
        depth_m = position_m[2]
        within = np.abs(position_m[:2] - self._axis * depth_m) <= self._half_extent_m(depth_m)
        mask: Array = within[0] & within[1] & (depth_m >= self._weather.near_m) & (depth_m <= self._weather.far_m)
        return mask

    def _fill(self) -> Flakes:
        weather, rng = self._weather, self._rng
        count = rng.poisson(weather.flakes_per_m3 * self._volume_m3[-1])
        depth_m = np.interp(rng.uniform(0, self._volume_m3[-1], count), self._volume_m3, self._depths_m)
        across_m = self._axis * depth_m + rng.uniform(-1, 1, (2, count)) * self._half_extent_m(depth_m)
        size_sigmas = np.minimum(rng.standard_normal(count), SIZE_LIMIT_SIGMAS)
        return Flakes(
            position_m=np.vstack([across_m, depth_m]),
            velocity_m_s=np.array(weather.velocity_m_s)[:, None] + rng.normal(0, weather.turbulence_m_s, (3, count)),
            diameter_m=weather.flake_diameter_m * np.exp(weather.diameter_spread * size_sigmas),
            phase=rng.uniform(0, 2 * np.pi, (2, count)),
            flutter_rad_s=rng.uniform(*FLUTTER_RAD_S, count),
            albedo=rng.uniform(0.85, 1.1, count),
        )

    def _fluttered(self, flakes: Flakes) -> Flakes:
        angle = flakes.phase + flakes.flutter_rad_s * self._time_s
        position_m, velocity_m_s = flakes.position_m.copy(), flakes.velocity_m_s.copy()
        position_m[:2] += self._weather.flutter_m * np.sin(angle)
        velocity_m_s[:2] += self._weather.flutter_m * flakes.flutter_rad_s * np.cos(angle)
        return flakes._replace(position_m=position_m, velocity_m_s=velocity_m_s, phase=angle)

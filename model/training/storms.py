"""Random snowfalls, wide enough in range to take in the real ones."""

from typing import Literal

import numpy as np

from desnow.model.simulator.snowfall import Snowfall
from desnow.model.simulator.weather import Camera, Light, Weather
from desnow.model.training.chance import direction, log_uniform

SceneLight = Literal["day", "backlit", "night", "infrared"]
DARK = ("night", "infrared")

MAX_FLAKES_PER_PIXEL = 0.12


def random_snowfall(
    rng: np.random.Generator,
    size: int,
    fps: float,
    scene_light: SceneLight,
    cover: tuple[float, float],
    magnification: float = 1,
) -> Snowfall:
    """Snow as it shows in a square crop, taken anywhere in some camera's picture."""
    driving = rng.random() < 0.25
    focal_px = log_uniform(rng, 450, 1600 if driving else 3500)
    offset_px = direction(rng) * rng.uniform(0, 0.6) * min(focal_px, 1000)
    # Long thin streaks need small, fast, sharp flakes and a slow shutter at once, which chance alone seldom gives.
    streaky = rng.random() < (0.4 if scene_light in DARK else 0.25)
    diameter_m = log_uniform(rng, 0.002, 0.006) if streaky else log_uniform(rng, 0.003, 0.012)
    fall_m_s = log_uniform(rng, 0.8, 2.5) if streaky else log_uniform(rng, 0.12, 2)  # the low end is slow motion
    camera = Camera(
        width=size,
        height=size,
        focal_px=focal_px,
        fps=fps,
        exposure_s=min(1 / fps, log_uniform(rng, 1 / 100 if streaky else 1 / 1000, 1 / 28)),
        aperture_m=diameter_m * log_uniform(rng, 0.5, 1.8 if streaky else 4),
        focus_m=log_uniform(rng, 5, 60),
        softness_px=log_uniform(rng, 0.5, 1.2) * min(magnification, 1),
        offset_px=(offset_px[0], offset_px[1]),
        gamma=1.0 if rng.random() < 0.55 else 2.2,
    )
    weather = _random_weather(rng, camera, diameter_m, fall_m_s, driving, cover, magnification)
    return Snowfall(weather, camera, _random_light(rng, camera, weather, scene_light), rng)


def _random_weather(
    rng: np.random.Generator,
    camera: Camera,
    diameter_m: float,
    fall_m_s: float,
    driving: bool,
    cover: tuple[float, float],
    magnification: float,
) -> Weather:
    # Depth and density are drawn by their effect, so that few samples have invisible snow or nothing else.
    farthest_flake_px = log_uniform(rng, 0.4, 2.6) * magnification
    far_m = max(1.0, camera.focal_px * diameter_m / farthest_flake_px)
    near_m = far_m * log_uniform(rng, 0.04, 0.35)
    covered_share = min(
        log_uniform(rng, *cover) / camera.gamma, MAX_FLAKES_PER_PIXEL * 3 * np.pi / 4 * farthest_flake_px**2
    )
    wind_m_s = rng.normal(0, fall_m_s * log_uniform(rng, 0.08, 1.2), 2)
    camera_m_s = log_uniform(rng, 2, 25) if driving else 0
    return Weather(
        flakes_per_m3=covered_share / (np.pi / 4 * diameter_m**2 * (far_m - near_m)),
        flake_diameter_m=diameter_m,
        diameter_spread=rng.uniform(0.15, 0.55),
        velocity_m_s=(wind_m_s[0], fall_m_s, wind_m_s[1] - camera_m_s),
        turbulence_m_s=fall_m_s * rng.uniform(0.05, 0.3),
        flutter_m=fall_m_s * rng.uniform(0, 0.02),
        raggedness=rng.uniform(0, 0.9),
        near_m=near_m,
        far_m=far_m,
    )


def _random_light(rng: np.random.Generator, camera: Camera, weather: Weather, scene_light: SceneLight) -> Light:
    tint = rng.normal(0, 11 if scene_light in DARK else 2.5, 2) * (scene_light != "infrared") * (rng.random() < 0.6)
    if scene_light == "backlit":
        return Light("day", rng.uniform(0.3, 0.7), tint=(tint[0], tint[1]))
    if scene_light == "day" or rng.random() < 0.5:
        level = rng.uniform(0.8, 1) if rng.random() < 0.65 else rng.uniform(0.4, 0.8)
        return Light("day", level, tint=(tint[0], tint[1]))
    lamp_depth_m = weather.far_m * rng.uniform(0.4, 1)
    lamp_m = (np.array(camera.offset_px) + rng.normal(0, camera.width, 2)) * lamp_depth_m / camera.focal_px
    return Light(
        kind="infrared" if scene_light == "infrared" else "headlights" if rng.random() < 0.6 else "lamp",
        reach_m=weather.far_m * rng.uniform(0.2, 0.8),
        tint=(tint[0], tint[1]),
        lamp_m=(lamp_m[0], lamp_m[1], lamp_depth_m),
    )

"""What the simulator needs to know about the snow, the light and the camera.

Camera coordinates: x to the right, y down, z ahead, in metres.
"""

from dataclasses import dataclass
from typing import Literal

Lighting = Literal["day", "headlights", "infrared", "lamp"]


@dataclass(frozen=True)
class Weather:
    flakes_per_m3: float = 60
    flake_diameter_m: float = 0.008
    """The median. Diameters are log-normal."""
    diameter_spread: float = 0.35
    velocity_m_s: tuple[float, float, float] = (0.3, 1.0, 0.0)
    """Mean velocity as the camera sees it: fall plus wind, less the camera's own."""
    turbulence_m_s: float = 0.15
    flutter_m: float = 0.01
    raggedness: float = 0.3
    """0 for round flakes; towards 1, lumpy ones that twinkle as they tumble."""
    near_m: float = 0.6
    far_m: float = 9
    """Beyond this, flakes are hidden by the scene or too small to tell apart."""


@dataclass(frozen=True)
class Light:
    kind: Lighting = "day"
    flake_level: float = 0.9
    """Luma, 0 to 1, of an opaque flake: by day anywhere, otherwise at `reach_m` from the source."""
    reach_m: float = 3
    tint: tuple[float, float] = (0, 0)
    """U and V of a white flake, in 8-bit levels from neutral."""
    lamp_m: tuple[float, float, float] = (0, -1, 4)


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    focal_px: float
    fps: float = 30
    exposure_s: float = 1 / 120
    aperture_m: float = 0.003
    focus_m: float = 30
    softness_px: float = 0.6
    """Radius to which lens and sensor spread a point."""
    offset_px: tuple[float, float] = (0, 0)
    """The picture's centre, from the optical axis: not zero when the picture is a crop."""
    gamma: float = 2.2

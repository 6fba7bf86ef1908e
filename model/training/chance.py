"""Random draws that training data is made from."""

import cv2
import numpy as np

from desnow.model.planes import Array


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(rng: np.random.Generator) -> Array:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def smooth_field(rng: np.random.Generator, size: int, cells: int) -> Array:
    """size × size float32 of about unit spread, with `cells` independent values along each side."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)

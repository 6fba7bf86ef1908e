"""PSNR and SSIM as SnowFormer's authors compute them. Pictures are H×W×3 RGB in 8-bit levels, not rounded."""

import math

import cv2
import numpy as np

from desnow.model.planes import Array

IDENTICAL_DB = 100
SSIM_WINDOW, SSIM_SIGMA_PX = (11, 11), 1.5
SSIM_CONSTANTS = 0.01**2, 0.03**2


def rgb_psnr_db(picture: Array, reference: Array) -> float:
    error = float(np.square(_unit(picture) - _unit(reference)).mean())
    return -10 * math.log10(error) if error else IDENTICAL_DB


def ssim(picture: Array, reference: Array) -> float:
    return float(np.mean([ssim_map(picture[..., channel], reference[..., channel]).mean() for channel in range(3)]))


def ssim_map(picture: Array, reference: Array) -> Array:
    """For one channel. The window is padded with zeros, where most libraries leave the border out."""
    x, y = _unit(picture), _unit(reference)
    mean_x, mean_y, squares, product = (
        cv2.GaussianBlur(plane, SSIM_WINDOW, SSIM_SIGMA_PX, borderType=cv2.BORDER_CONSTANT)
        for plane in (x, y, x * x + y * y, x * y)
    )
    both, each, (first, second) = mean_x * mean_y, mean_x**2 + mean_y**2, SSIM_CONSTANTS
    similarity: Array = (
        (2 * both + first) * (2 * (product - both) + second) / ((each + first) * (squares - each + second))
    )
    return similarity


def _unit(levels: Array) -> Array:
    clamped: Array = np.clip(levels, 0, 255, dtype=np.float64, order="C") / 255
    return clamped

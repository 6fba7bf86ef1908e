"""Large frames are reduced for the model, and come back at their own size."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import add_snow, psnr, snowy_pair, to_bgr

import desnow
from desnow.model.descriptor import find_model
from desnow.model.planes import planewise
from desnow.pipeline.pictures import YuvPicture
from desnow.pipeline.reduction import enlarged, reduced


def gain_db(pair, times=1, **options):
    desnower = desnow.Desnower(**options)
    snowy, clean = (
        [cv2.resize(each, None, None, times, times, cv2.INTER_CUBIC) for each in to_bgr(side)] for side in pair
    )
    return psnr([desnower(frame) for frame in snowy][6:], clean[6:]) - psnr(snowy[6:], clean[6:])


@pytest.mark.parametrize("times", [2, 4])
def test_enlarged_snow_is_removed_as_well(times):
    clean = snowy_pair(960, 96, frames=12).clean
    pair = add_snow(clean, noise_levels=2), clean  # without noise, rounding would set the limit
    assert gain_db(pair, times) > gain_db(pair) - 1


def test_the_documented_factors():
    sizes = {(720, 1280): 1, (1080, 1920): 2, (1920, 1080): 2, (1440, 2560): 2, (1520, 2688): 3, (2160, 3840): 4}
    sizes[2160, 2880] = 4
    assert {size: find_model("fast").descriptor.reduction(*size) for size in sizes} == sizes


def test_sharp_flakes_go_too_and_best_at_full_size():
    pair = snowy_pair(1920, 96, frames=12)
    assert 6 < gain_db(pair) < gain_db(pair, full_size=True)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(2, 5))
def test_no_correction_changes_no_pixel(height, width, factor):
    rng, half = np.random.default_rng(0), (-(-height // 2), -(-width // 2))
    picture = YuvPicture(tuple(rng.integers(0, 256, shape, np.uint8) for shape in ((height, width), half, half)))
    nothing = planewise(lambda plane: np.zeros(plane.shape, "f"), reduced(picture.as_planes(), factor))
    for plane, before in zip(picture.corrected(enlarged(nothing, picture, factor)).planes, picture.planes, strict=True):
        np.testing.assert_array_equal(plane, before)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from desnow.model.image_metrics import rgb_psnr_db, ssim


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0.5, 80))
def test_figures_match_scikit_image(height, width, noise_levels):
    rng = np.random.default_rng(0)
    reference = rng.uniform(0, 255, (height, width, 3))
    picture = reference + rng.normal(0, noise_levels, reference.shape)
    clamped = picture.clip(0, 255)
    assert rgb_psnr_db(picture, reference) == pytest.approx(peak_signal_noise_ratio(reference, clamped, data_range=255))
    # scikit-image leaves out a border of 5 pixels, so one of zeros gives the authors' padding.
    padded = (np.pad(each, ((5, 5), (5, 5), (0, 0))) for each in (clamped, reference))
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    assert ssim(picture, reference) == pytest.approx(structural_similarity(*padded, **settings))


def test_identical_pictures_score_100_decibels():
    picture = np.full((4, 4, 3), 7.0)
    assert (rgb_psnr_db(picture, picture), ssim(picture, picture)) == pytest.approx((100, 1))

import cv2
import numpy as np
import pytest
from media import add_snow, psnr, read, scene, to_bgr, write_video

import desnow
from desnow.model.planes import stack


def street(seed=0):
    """Like a real scene, it has something nearly black in every part."""
    picture = scene(seed=seed)
    for top in range(0, 192, 16):
        for left in range(top % 48, 320, 48):
            picture.luma[top : top + 6, left : left + 10] = 30
    return picture


CLEAR = stack([street()] * 16)
VEILED = add_snow(CLEAR, intensity="none", view_degrees=55, visibility_m=200)


@pytest.mark.parametrize(("model", "pixels"), [("fast", "yuv420p"), ("fast", "yuv444p10le"), ("snowformer", "yuv420p")])
def test_the_veil_is_lifted_with_any_model(tmp_path, model, pixels):
    write_video(tmp_path / "in.mkv", VEILED.at(slice(3)), codec="ffv1", pixels=pixels)
    desnow.process(tmp_path / "in.mkv", tmp_path / "out.mkv", model=model, dehaze=1, codec="ffv1")
    for lifted, veiled, clear in zip(read(tmp_path / "out.mkv"), VEILED, CLEAR, strict=True):
        assert psnr(lifted[2], clear[2]) > psnr(veiled[2], clear[2]) + 4


def test_the_amount_scales_the_change_and_is_off_by_default():
    frame = to_bgr(VEILED)[0]
    half, full = (desnow.Desnower(dehaze=amount)(frame) - frame.astype(float) for amount in (0.5, 1))
    assert np.median(np.abs(half - full / 2)) <= 0.5 < np.median(np.abs(half))
    np.testing.assert_array_equal(desnow.Desnower()(frame), frame)


def test_a_dark_thing_that_passes_by_makes_no_flicker():
    desnower, levels = desnow.Desnower(strength=0, dehaze=1), []
    for time, frame in enumerate(to_bgr(VEILED) * 2):
        frame = cv2.rectangle(frame.copy(), (150, 20), (170, 60), (0, 0, 0), -1) if time == 28 else frame
        levels.append(desnower(frame)[20:60, 100:140].mean())
    assert np.abs(np.diff(levels)).max() < 2


def test_a_dark_thing_against_the_sky_has_no_halo():
    frame = to_bgr(VEILED)[0]
    frame[:80] = 190
    frame[30:80, 150:170] = 110
    sky = desnow.Desnower(dehaze=1)(frame)[50, 110:149, 1].astype(int)
    assert np.ptp(sky) <= 2


def test_a_cut_starts_the_estimate_afresh():
    desnower, clear = desnow.Desnower(dehaze=1), to_bgr(stack([street(seed=1)]))[0]
    for frame in to_bgr(VEILED):
        desnower(frame)
    np.testing.assert_array_equal(desnower(clear), desnow.Desnower(dehaze=1)(clear))

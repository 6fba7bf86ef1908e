"""The bundled model, through the frame-by-frame interface."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import add_snow, psnr, scene, snowy_pair, to_bgr

import desnow
from desnow.model.planes import stack


def cleaned(frames, **options):
    desnower = desnow.Desnower(**options)
    return np.stack([desnower(frame) for frame in frames])


def gain_db(snowy, clean, **options):
    snowy, clean = to_bgr(snowy), to_bgr(clean)
    return psnr(cleaned(snowy, **options)[8:], clean[8:]) - psnr(snowy[8:], clean[8:])


def crossing(draw, frames=24):
    """A still scene with something drawn at a new place in each frame, and where that changed the picture."""
    clip = stack([scene()] * frames)
    for time, luma in enumerate(clip.luma):
        draw(luma, time)
    return clip, np.abs(clip.luma.astype(int) - scene().luma) > 25


def walker(luma, time):
    cv2.ellipse(luma, (40 + 3 * time, 110), (8, 26), 0, 0, 360, 35, -1)


def van(luma, time):
    cv2.rectangle(luma, (10 + 8 * time, 80), (60 + 8 * time, 108), 225, -1)
    cv2.rectangle(luma, (45 + 8 * time, 84), (57 + 8 * time, 94), 40, -1)


def bird(luma, time):
    cv2.ellipse(luma, (30 + 7 * time, 60 - time), (6, 2 + time % 2), 0, 0, 360, 20, -1)


@pytest.mark.parametrize(
    ("fps", "shot"), [(30, {}), (5, {"lighting": "infrared"}), (30, {"lighting": "headlights", "camera_speed_m_s": 12})]
)
def test_removes_snow(pair, fps, shot):
    assert gain_db(add_snow(pair.clean, fps, **shot), pair.clean) > 6


def test_tiles_do_as_well_as_a_whole_frame(pair):
    snowy = to_bgr(pair.snowy)
    assert psnr(cleaned(snowy, tile=128)[8:], cleaned(snowy)[8:]) > 48


@pytest.mark.parametrize("draw", [walker, van, bird])
def test_movers_survive_in_snow(draw):
    clean, mover = crossing(draw)
    behind = to_bgr(stack([scene()]))[0]
    result, truth = cleaned(to_bgr(add_snow(clean))).astype(int), np.stack(to_bgr(clean)).astype(int)
    assert np.abs(result - behind)[mover].sum() > 0.85 * np.abs(truth - behind)[mover].sum()


@pytest.mark.parametrize("draw", [walker, van, bird])
def test_video_without_snow_is_returned_exactly(draw):
    frames = to_bgr(crossing(draw)[0])
    np.testing.assert_array_equal(cleaned(frames), frames)


def test_lying_snow_stays_while_snow_falls(pair):
    lying = stack([add_snow(pair.clean.at(slice(1)), seed=5, exposure_s=0).at(0)] * 20)
    specks = lying.luma[-1].astype(int) - pair.clean.luma[-1] > 20
    result, bare, truth = cleaned(to_bgr(add_snow(lying)))[-1], to_bgr(pair.clean)[-1], to_bgr(lying)[-1]
    assert (result.astype(int) - bare)[specks].mean() > 0.85 * (truth.astype(int) - bare)[specks].mean()


def test_it_neither_drifts_nor_stays_awake():
    snowy, clean = map(to_bgr, snowy_pair(160, 96, frames=600))
    result = cleaned(snowy + clean[:90])
    assert psnr(result[550:600], clean[0]) > psnr(result[20:70], clean[0]) - 1.5
    np.testing.assert_array_equal(result[-1], clean[0])


def test_history_resets_at_a_cut(pair):
    after_cut = to_bgr(snowy_pair(seed=3, frames=6).snowy)
    np.testing.assert_array_equal(cleaned(to_bgr(pair.snowy) + after_cut)[-6:], cleaned(after_cut))


def test_reset_forgets(pair):
    desnower, frames = desnow.Desnower(), to_bgr(pair.snowy)
    first = [desnower(frame) for frame in frames]
    desnower.reset()
    np.testing.assert_array_equal([desnower(frame) for frame in frames], first)


def test_strides_do_not_matter_and_the_input_is_untouched(pair):
    frames = np.stack(to_bgr(pair.snowy))
    strided = np.asfortranarray(frames[:, ::-1, :, ::-1])[:, ::-1, :, ::-1]
    strided.flags.writeable = False
    np.testing.assert_array_equal(cleaned(strided), cleaned(frames))


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=1, max_size=3))
def test_any_size_works_and_may_change(sizes):
    desnower = desnow.Desnower()
    for size in sizes:
        frame = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        for result in (desnower(frame), desnower(frame)):
            assert (result.shape, result.dtype) == (frame.shape, np.uint8)
            assert not np.shares_memory(result, frame)


@pytest.mark.parametrize("frame", [None, np.zeros((8, 8), "u1"), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), "u1")])
def test_a_wrong_frame_is_named(frame):
    with pytest.raises(desnow.DesnowError, match="a frame must be"):
        desnow.Desnower()(frame)


@pytest.mark.parametrize("option", [{"strength": 2}, {"strength": float("nan")}, {"tile": 3}, {"backend": "tpu"}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(desnow.DesnowError, match=next(iter(option))):
        desnow.Desnower(**option)

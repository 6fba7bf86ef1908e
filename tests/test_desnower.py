"""The bundled model, through the frame-by-frame interface."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import add_snow, psnr, scene, snowy_pair, to_bgr, write_video

import desnow
from desnow import Desnower, DesnowError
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


@pytest.mark.parametrize("seed", [0, 2])
def test_it_neither_drifts_nor_stays_awake(seed):
    snowy, clean = map(to_bgr, snowy_pair(160, 96, frames=600, seed=seed))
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


@pytest.mark.parametrize("frame", [None, np.zeros((8, 8, 4), "u1"), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), "u1")])
def test_a_wrong_frame_is_named(frame):
    with pytest.raises(desnow.DesnowError, match="a frame must be"):
        desnow.Desnower()(frame)


@pytest.mark.parametrize("option", [{"strength": 2}, {"strength": float("nan")}, {"tile": 3}, {"backend": "tpu"}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(desnow.DesnowError, match=next(iter(option))):
        desnow.Desnower(**option)


def test_rgb_and_grey_are_cleaned_as_bgr_is(pair):
    frames, bgr, rgb, grey = to_bgr(pair.snowy), Desnower(), Desnower(colours="RGB"), Desnower()
    for frame in frames:
        np.testing.assert_array_equal(rgb(frame[..., ::-1])[..., ::-1], bgr(frame))
        last = grey(frame[..., 1:2])
    clean = to_bgr(pair.clean)[-1][..., 1:2]
    assert psnr(last, clean) > psnr(frames[-1][..., 1:2], clean) + 5
    assert grey(frames[0][..., 1]).shape == frames[0].shape[:2]


@pytest.mark.parametrize("dehaze", [0, 1])
def test_the_mask_shows_the_flakes_and_not_the_veil(pair, dehaze):
    desnower = Desnower(dehaze=dehaze)
    *_, cleaned = map(desnower.clean, to_bgr(pair.snowy))
    flakes = np.abs(pair.snowy.luma[-1] - 1.0 * pair.clean.luma[-1])
    assert np.corrcoef(cleaned.mask.ravel(), flakes.ravel())[0, 1] > 0.8
    assert cleaned.amount == pytest.approx((cleaned.mask > 8).mean(), rel=0.2)


@pytest.mark.parametrize("kind", ["HWC uint8", "CHW float", "HW uint8"])
@pytest.mark.parametrize(
    ("backend", "device"),
    [("openvino", "cpu"), ("torch", "cpu"), pytest.param("torch", "cuda", marks=pytest.mark.gpu)],
)
def test_a_tensor_comes_back_as_it_came(pair, backend, device, kind):
    import torch

    of_tensors, of_arrays = (Desnower(backend=backend, colours="rgb") for _ in range(2))
    for frame in to_bgr(pair.snowy)[:6]:
        frame = frame[..., 1] if kind == "HW uint8" else frame
        tensor = torch.tensor(frame, device=device)
        tensor = tensor.permute(2, 0, 1) / 255 if kind == "CHW float" else tensor
        given, got, wanted = tensor.clone(), of_tensors.clean(tensor), of_arrays.clean(frame)
    assert (got.frame.shape, got.frame.dtype, got.frame.device, got.mask.device) == (
        given.shape,
        given.dtype,
        given.device,
        given.device,
    )
    assert torch.equal(tensor, given)
    levels = got.frame.permute(1, 2, 0) * 255 if kind == "CHW float" else got.frame
    np.testing.assert_allclose(levels.cpu(), wanted.frame, atol=0.01)
    np.testing.assert_array_equal(got.mask.cpu(), wanted.mask)
    assert got.amount == pytest.approx(wanted.amount) != 0


def test_a_tensor_that_is_no_picture_is_named():
    import torch

    for tensor, cause in (
        (torch.zeros(2, 3, 8, 8), "one uint8 or float"),
        (torch.full((3, 8, 8), -2.0), "from 0 to 1"),
    ):
        with pytest.raises(DesnowError, match=cause):
            Desnower()(tensor)


@pytest.mark.parametrize(
    ("example", "copies", "said"), [("opencv_loop", 1, "Of 20 frames"), ("data_loader", 3, "60 frames")]
)
def test_the_examples_run(pair, tmp_path, example, copies, said):
    clip, script = write_video(tmp_path / "in.mp4", pair.snowy), Path(__file__).parents[1] / f"examples/{example}.py"
    assert subprocess.check_output([sys.executable, script, *[clip] * copies], text=True).startswith(said)

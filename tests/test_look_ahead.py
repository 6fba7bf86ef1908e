"""`quality` answers two frames late, and each frame must still get its own correction, in its own place."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import add_snow, packets_of, play, psnr, read, remux, run, scene, snowy_pair, times, to_bgr, write_video

import desnow
from desnow.engine import Engine
from desnow.exporting import WholeFrames
from desnow.model.alignment import flow_between
from desnow.model.descriptor import find_model
from desnow.model.networks import load_network
from desnow.model.planes import Planes, stack
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.backends.pytorch import TorchBackend
from desnow.pipeline.later import MOST_HELD_PICTURES, Later, in_turn
from desnow.pipeline.pictures import YuvPicture

QUALITY = find_model("quality")


@pytest.fixture(scope="module")
def panning():
    wide = scene(400, 192)
    clean = stack([Planes(wide.luma[:, 4 * t :][:, :256], wide.chroma[..., 2 * t :][..., :128]) for t in range(16)])
    return add_snow(clean), clean


def with_end_repeated(clip):
    frames = [
        [torch.tensor(plane).float().reshape(1, -1, *plane.shape[-2:]) for plane in each]
        for each in zip(*clip, strict=True)
    ]
    return frames + frames[-1:] * 2


def reference(clip):
    network, changes = load_network(QUALITY), []
    state = network.initial_state(1, *clip.luma.shape[1:])
    for planes in with_end_repeated(clip):
        change, _, *state = network(*planes, torch.ones(1, 1, 1, 1), *state)
        changes.append(change[0, 0].numpy())
    return (clip.luma + np.stack(changes[2:])).clip(0, 255)


def cleaned(clip, backend="openvino", **settings):
    stream = Engine(model="quality", backend=backend, full_precision=True, **settings).new_stream()
    pictures = (YuvPicture.of(clip.at(time)) for time in range(len(clip.luma)))
    return np.stack([picture.planes[0] for picture in in_turn(pictures, stream.begin)])


@pytest.mark.parametrize("backend", ["openvino", "torch", pytest.param("auto", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("frames", [1, 2, 3, 9])
def test_each_frame_gets_its_own_correction(panning, backend, frames):
    clip = panning[0].at(slice(frames))
    assert np.abs(cleaned(clip, backend) - reference(clip)).max() < 0.6


@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_it_looks_across_no_cut_or_change_of_size(backend):
    clips = [snowy_pair(*size, frames=5, seed=seed).snowy for seed, size in enumerate([(256, 160)] * 2 + [(128, 96)])]
    pictures = [YuvPicture.of(clip.at(time)) for clip in clips for time in range(5)]
    results = in_turn(pictures, Engine(model="quality", backend=backend, full_precision=True).new_stream().begin)
    for result, alone in zip(results, (luma for clip in clips for luma in cleaned(clip, backend)), strict=True):
        np.testing.assert_array_equal(result.planes[0], alone)


def test_float16_is_close_to_float32(panning):
    pictures = [YuvPicture.of(panning[0].at(time)) for time in range(8)]
    half, full = (
        play(TorchBackend(QUALITY, device="cpu", dtype=dtype).open_session(pictures[0], Plan()), pictures)[-1].planes[0]
        for dtype in (torch.float16, torch.float32)
    )
    assert np.quantile(np.abs(half - 1.0 * full), 0.999) <= 1


def test_motion_is_measured_to_a_fraction_of_a_pixel():
    luma = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 8, (128, 128)).astype("f"), (0, 0), 4)
    shifted = cv2.warpAffine(luma, np.float32([[1, 0, 5.5], [0, 1, -3]]), (128, 128), borderMode=cv2.BORDER_REFLECT)
    flow = flow_between(*(torch.tensor(each)[None, None] for each in (luma, shifted)))
    np.testing.assert_allclose(flow[0, :, 4:-4, 4:-4].mean((1, 2)), [5.5, -3], atol=0.3)


def test_it_does_not_drift():
    snowy, clean = snowy_pair(160, 96, frames=400, seed=2)
    lumas = cleaned(snowy)
    assert psnr(lumas[-50:-2], clean.luma[0]) > psnr(lumas[20:70], clean.luma[0]) - 1.5


def test_tiles_do_as_well_as_a_whole_frame(panning):
    assert psnr(cleaned(panning[0], tile=192), cleaned(panning[0])) > 45


def test_it_beats_fast_from_a_moving_camera_and_cleans_the_first_frame(panning, tmp_path):
    (snowy, clean), results = panning, {}
    for model in ("fast", "quality"):
        desnow.process(write_video(tmp_path / "in.y4m", snowy), tmp_path / f"{model}.y4m", model=model)
        results[model] = read(tmp_path / f"{model}.y4m").luma
    assert psnr(results["quality"][4:], clean.luma[4:]) > psnr(results["fast"][4:], clean.luma[4:]) + 0.5
    assert psnr(results["quality"][0], clean.luma[0]) > psnr(snowy.luma[0], clean.luma[0]) + 3


def test_sound_and_a_second_lens_that_ends_early_keep_their_places(panning, tmp_path):
    front = write_video(tmp_path / "front.mp4", panning[0], loops=8, size=(96, 64), audio="aac")
    both = remux([front, write_video(tmp_path / "rear.mp4", panning[0], size=(64, 48))], tmp_path / "both.mp4")
    report = desnow.process(both, target := tmp_path / "out.mp4", model="quality")
    assert (report.frames, times(target), packets_of(target, "audio")) == (128, times(both), packets_of(both, "audio"))


@pytest.mark.parametrize("backend", ["openvino", "torch"])
def test_a_call_for_one_frame_returns_that_frame(panning, backend):
    desnower, (snowy, clean) = desnow.Desnower("quality", backend=backend), map(to_bgr, panning)
    results = [desnower(frame) for frame in snowy]
    assert psnr(results[6:], clean[6:]) > psnr(snowy[6:], clean[6:]) + 4


def test_a_sequence_of_images_is_cleaned_in_place(panning, tmp_path):
    snowy, clean = map(to_bgr, panning)
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(snowy):
        cv2.imwrite(tmp_path / f"in/{number}.png", frame)
    assert run(tmp_path / "in", tmp_path / "out", "--model", "quality", "--frames", "sequence").returncode == 0
    for number, (before, truth) in enumerate(zip(snowy, clean, strict=True)):
        assert psnr(cv2.imread(tmp_path / f"out/{number}.png"), truth) > psnr(before, truth) + 3


def test_sound_between_slow_frames_changes_nothing(panning, tmp_path):
    clip, slow = panning[0].at(slice(5)), {"times_ms": [2000 * number for number in range(5)], "codec": "ffv1"}
    for name, audio in (("silent", None), ("loud", "aac")):
        source = write_video(tmp_path / f"{name}.mkv", clip, audio=audio, audio_share=50, **slow)
        desnow.process(source, tmp_path / f"{name}.y4m", model="quality")
    np.testing.assert_array_equal(read(tmp_path / "silent.y4m").luma, read(tmp_path / "loud.y4m").luma)


def test_a_folder_says_that_its_stills_were_left(panning, tmp_path):
    cv2.imwrite(tmp_path / "a.png", to_bgr(panning[0])[0])
    run(tmp_path, tmp_path / "out", "--model", "quality", "--report", tmp_path / "report.json")
    assert "no snow was removed" in (tmp_path / "report.json").read_text()


def test_an_export_returns_the_frame_of_two_calls_before(panning):
    clip, whole = panning[0].at(slice(6)), WholeFrames(QUALITY, 256, 192, torch.float32)
    _, _, strength, *state = whole.graph().example_inputs().values()
    results = []
    for planes in with_end_repeated(clip):
        luma, _, *state = whole(*planes, strength + 1, *state)
        results.append(luma[0, 0].numpy())
    np.testing.assert_allclose(results[2:], reference(clip), atol=0.01)


@given(st.lists(st.sampled_from([0, 0, 1, 2, 10**6]), max_size=3 * MOST_HELD_PICTURES))
def test_items_keep_their_order_and_none_is_held_for_ever(waits):
    begun = []

    def begin(number):
        begun.append(number)
        return Later(lambda: len(begun) > number + waits[number], lambda: (number, len(begun) - number - 1))

    results = list(in_turn(range(len(waits)), begin))
    assert [number for number, _ in results] == list(range(len(waits)))
    for number, waited in results:
        assert min(waits[number], MOST_HELD_PICTURES, len(waits) - number - 1) <= waited <= MOST_HELD_PICTURES

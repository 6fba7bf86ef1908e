"""One suite for every back end, against the network in float32. It needs no PyAV, and its GPU tests no OpenVINO."""

import importlib.util
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch
from media import play, psnr, snowy_pair, to_bgr

from desnow.model.colour import ColourCoding
from desnow.model.descriptor import find_model
from desnow.model.networks import load_network
from desnow.model.planes import Planes, stack
from desnow.pipeline.backends import load_backend
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.backends.pytorch import TorchBackend
from desnow.pipeline.pictures import BgrPicture, YuvPicture

FAST, SNOWFORMER = find_model("fast"), find_model("snowformer")
# In 8-bit levels: the mean error, and the error that 99.9% of samples stay under.
TOLERANCES = {"f32": (0.002, 0.01), "f16": (0.03, 0.5), "bf16": (0.12, 2)}


def on_gpu(name, *packages):
    is_missing = not any(importlib.util.find_spec(package) for package in packages)
    return pytest.param(name, marks=[pytest.mark.gpu, pytest.mark.skipif(is_missing, reason="not installed")])


@cache
def load(name, model_name):
    model = find_model(model_name)
    if name in ("torch-cpu", "torch-cpu-f16"):
        return TorchBackend(model, device="cpu", dtype=torch.float16 if name.endswith("f16") else None)
    return load_backend(name.removesuffix("-f32"), model, full_precision=name.endswith("-f32"))


@pytest.fixture(
    params=[
        *("openvino", "openvino-f32", "torch-cpu", "torch-cpu-f16"),
        on_gpu("torch", "torch"),
        on_gpu("tensorrt", "tensorrt", "tensorrt_rtx"),
        on_gpu("torch-tensorrt", "torch_tensorrt"),
    ]
)
def name(request):
    return request.param


@cache
def clip_named(name):
    snowy = snowy_pair(256, 160, frames=12).snowy
    rng = np.random.default_rng(0)
    return {
        "snow": snowy,
        "deep": Planes(*(plane + rng.integers(0, 4, plane.shape).astype("f") / 4 for plane in snowy)),
        "smallest": Planes(snowy.luma[:, :16, :16].copy(), snowy.chroma[..., :8, :8].copy()),
        "white": Planes(*(np.full_like(plane, 255) for plane in snowy)),
        "black": Planes(*(np.zeros_like(plane) for plane in snowy)),
    }[name]


def deep_pictures(clip):
    """At 16 bits, rounding hides nothing of a correction."""
    deep = Planes(*((plane * np.float32(256)).astype("u2") for plane in clip))
    return [replace(YuvPicture.of(deep.at(time)), bits=16) for time in range(len(clip.luma))]


def clean(backend, pictures, **plan):
    return play(backend.open_session(pictures[0], Plan(**plan)), pictures)


def levels(pictures):
    return stack([picture.as_planes() for picture in pictures])


def reference(clip):
    network, results = load_network(FAST), []
    state = network.initial_state(1, *clip.luma.shape[1:])
    for luma, chroma in zip(*(torch.from_numpy(plane).float() for plane in clip), strict=True):
        luma_change, chroma_change, *state = network(luma[None, None], chroma[None], torch.ones(1, 1, 1, 1), *state)
        results.append(Planes((luma + luma_change[0, 0]).numpy(), (chroma + chroma_change[0]).numpy()))
    return Planes(*(plane.clip(0, 65535 / 256) for plane in stack(results)))


@pytest.mark.parametrize("clip_name", ["snow", "deep", "smallest", "white", "black"])
def test_matches_float32(name, clip_name):
    backend, clip = load(name, "fast"), clip_named(clip_name)
    mean_limit, tail_limit = np.multiply(TOLERANCES[backend.precision], 2 if clip_name == "deep" else 1)
    for got, wanted in zip(levels(clean(backend, deep_pictures(clip))), reference(clip), strict=True):
        assert np.abs(got - wanted).mean() < mean_limit
        assert np.quantile(np.abs(got - wanted), 0.999) < tail_limit


def test_the_reference_has_something_to_match():
    assert np.abs(reference(clip_named("snow")).luma - clip_named("snow").luma).max() > 30


def test_snowformer_matches_float32(name):
    backend, snowy = load(name, "snowformer"), to_bgr(snowy_pair(256, 192, frames=1).snowy)[0]
    frames = np.stack([snowy, 0 * snowy, snowy | 255])
    cleaned = clean(backend, [BgrPicture((frame.astype("u2") << 8,), 16) for frame in frames], strength=0.5)
    rgb = torch.tensor(frames).flip(3).permute(0, 3, 1, 2).float()
    (change,) = load_network(SNOWFORMER)(rgb, torch.ones(1, 1, 1, 1) / 2)
    error = np.abs(stack([each.as_rgb() for each in cleaned]).rgb - (rgb + change).clamp(0, 65535 / 256).numpy())
    mean_limit, tail_limit = TOLERANCES[backend.precision]
    assert change.abs().max() > 10
    assert error.mean() < 2 * mean_limit
    assert np.quantile(error, 0.999) < tail_limit


def in_format(kind, frames):
    snowy = clip_named("snow").at(slice(frames))
    pictures = [YuvPicture.of(snowy.at(time)) for time in range(frames)]

    def each(change, **fields):
        return [replace(picture, planes=tuple(change(*picture.planes)), **fields) for picture in pictures]

    def chroma_at(width, height):
        return each(lambda luma, *chroma: (luma, *(cv2.resize(plane, (width, height)) for plane in chroma)))

    return {
        "420": pictures,
        "odd": each(lambda luma, u, v: (luma[:-1, :-1], u, v)),
        "422": chroma_at(128, 160),
        "444": chroma_at(256, 160),
        "grey": each(lambda luma, *_: [luma]),
        "alpha": each(lambda *planes: (*planes, planes[0] // 2)),
        "10 bits": each(lambda *planes: (plane.astype("u2") << 2 for plane in planes), bits=10),
        "709 full": each(lambda *planes: planes, coding=ColourCoding(0.2126, 0.0722, full_range=True)),
        "bgr": [BgrPicture((frame,)) for frame in to_bgr(snowy)],
        "odd bgr": [BgrPicture((frame[:-1, :-3].copy(),)) for frame in to_bgr(snowy)],
    }[kind]


def assert_alike(pictures, wanted_pictures, originals, tolerated_levels=1):
    assert np.abs(wanted_pictures[-1].planes[0] - 1.0 * originals[-1].planes[0]).max() > 20
    for picture, wanted in zip(pictures, wanted_pictures, strict=True):
        assert picture.layout == wanted.layout
        for plane, wanted_plane in zip(picture.planes, wanted.planes, strict=True):
            assert plane.dtype == wanted_plane.dtype
            assert np.quantile(np.abs(plane - 1.0 * wanted_plane), 0.999) <= tolerated_levels * picture.unit


@pytest.fixture(params=["openvino-f32", on_gpu("torch", "torch"), on_gpu("tensorrt", "tensorrt", "tensorrt_rtx")])
def other(request):
    """OpenVINO converts and tiles with OpenCV and NumPy, and the others with PyTorch."""
    return request.param


@pytest.mark.parametrize("model", ["fast", "snowformer"])
@pytest.mark.parametrize("kind", ["420", "odd", "422", "444", "grey", "alpha", "10 bits", "709 full", "bgr", "odd bgr"])
def test_every_format_is_cleaned_alike(other, model, kind):
    pictures = in_format(kind, 5 if model == "fast" else 1)
    wanted = clean(load("torch-cpu", model), pictures)
    assert_alike(clean(load(other, model), pictures), wanted, pictures, 2 if "bgr" in kind else 1)


@pytest.mark.parametrize(("model", "overlaps"), [("fast", "blend"), ("snowformer", "blend"), ("snowformer", "mean")])
def test_tiles_are_blended_alike(other, model, overlaps):
    if (other, model) == ("tensorrt", "snowformer"):
        pytest.skip("one more slow build, and the next test has several tiles")
    pictures, plan = in_format("420", 5 if model == "fast" else 1), {"tile_px": 128, "overlaps": overlaps}
    assert_alike(
        clean(load(other, model), pictures, **plan), clean(load("torch-cpu", model), pictures, **plan), pictures
    )


def test_a_large_picture_is_reduced_alike(other):
    pictures = [BgrPicture((cv2.resize(to_bgr(snowy_pair(1024, 128, frames=1).snowy)[0], (2051, 257)),))]
    assert_alike(
        clean(load(other, "snowformer"), pictures), clean(load("torch-cpu", "snowformer"), pictures), pictures, 2
    )


@pytest.mark.parametrize("kind", ["420", "444", "grey", "10 bits", "odd bgr"])
def test_large_frames_are_reduced_alike(other, kind):
    pictures = [
        replace(each, planes=tuple(np.hstack([plane] * 11) for plane in each.planes)) for each in in_format(kind, 4)
    ]
    got, wanted = (levels(clean(load(each, "fast"), pictures)) for each in (other, "torch-cpu"))
    assert psnr(wanted.luma, levels(pictures).luma) < 35
    assert min(map(psnr, got, wanted)) > 50


def test_a_new_scene_forgets_everything(name):
    pictures = deep_pictures(clip_named("snow"))
    session = load(name, "fast").open_session(pictures[0], Plan())
    np.testing.assert_array_equal(levels(play(session, pictures)).luma, levels(play(session, pictures)).luma)


def test_sessions_do_not_share_history_and_queueing_changes_nothing(name):
    backend, pictures, white = load(name, "fast"), *(deep_pictures(clip_named(each)) for each in ("snow", "white"))
    session, neighbour = (backend.open_session(pictures[0], Plan()) for _ in range(2))
    for picture, alone in zip(pictures, clean(backend, pictures), strict=True):
        play(neighbour, white[:1])
        got = session.stitch(picture, session.infer(session.tile(picture), picture is pictures[0]))
        np.testing.assert_array_equal(got.planes[0], alone.planes[0])


def test_a_session_outlives_an_earlier_one(name):
    backend, pictures = load(name, "snowformer"), in_format("420", 1)
    earlier, later = (backend.open_session(pictures[0], Plan()) for _ in range(2))
    (wanted,) = play(earlier, pictures)
    del earlier
    torch.cuda.empty_cache()
    np.testing.assert_array_equal(play(later, pictures)[0].planes[0], wanted.planes[0])


def test_strength_scales_the_correction(name):
    clip = clip_named("snow")
    full, half, none = (
        levels(clean(load(name, "fast"), deep_pictures(clip), strength=strength)).luma - clip.luma
        for strength in (1, 0.5, 0)
    )
    np.testing.assert_allclose(half, full / 2, atol=0.01)
    assert not none.any()


def test_bundled_graph_takes_a_batch():
    from desnow.pipeline.backends.open_vino import ov

    clips = [clip_named("snow"), clip_named("snow").at(slice(None, None, -1))]
    graph = ov.Core().compile_model(FAST.graph_path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    inputs = {name: np.zeros(shape, "f") for name, shape in FAST.descriptor.input_shapes(160, 256, 2).items()}
    inputs["strength"] += 1
    for time in range(len(clips[0].luma)):
        luma, chroma = stack([clip.at(time) for clip in clips])
        outputs = graph(inputs | {"luma": luma[:, None].astype("f"), "chroma": chroma.astype("f")})
        inputs |= {name: outputs[f"next_{name}"] for name in FAST.descriptor.state}
    for got, clip in zip(outputs["luma_correction"], clips, strict=True):
        np.testing.assert_allclose(got[0] + clip.luma[-1], reference(Planes(*map(np.copy, clip))).luma[-1], atol=0.02)

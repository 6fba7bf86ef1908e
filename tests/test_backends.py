"""One suite for every back end, against the network in float32."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from media import snowy_pair, to_bgr

from desnow.model.descriptor import find_model
from desnow.model.networks import load_network
from desnow.model.planes import Planes, Rgb, stack
from desnow.pipeline.backends import load_backend
from desnow.pipeline.backends.open_vino import OpenVinoBackend
from desnow.pipeline.backends.pytorch import TorchBackend

MODEL = find_model("fast")
BACKENDS = {
    "openvino": OpenVinoBackend,
    "openvino-f32": partial(OpenVinoBackend, full_precision=True),
    "torch": partial(TorchBackend, device="cpu"),
    "torch-f16": partial(TorchBackend, device="cpu", dtype=torch.float16),
    "torch-cuda": partial(TorchBackend, device="cuda"),
}
# In 8-bit levels: the mean error, and the error that 99.9% of samples stay under.
TOLERANCES = {"f32": (0.001, 0.01), "f16": (0.03, 0.5), "bf16": (0.12, 2)}


@pytest.fixture(scope="module", params=[pytest.param(n, marks=[pytest.mark.gpu] * ("cuda" in n)) for n in BACKENDS])
def load(request):
    return BACKENDS[request.param]


@pytest.fixture(scope="module")
def backend(load):
    return load(MODEL)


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


def reference(clip):
    network, corrections = load_network(MODEL), []
    state = network.initial_state(1, *clip.luma.shape[1:])
    for luma, chroma in zip(*(torch.from_numpy(plane).float() for plane in clip), strict=True):
        luma, chroma, *state = network(luma[None, None], chroma[None], torch.ones(1, 1, 1, 1), *state)
        corrections.append(Planes(luma[0, 0].numpy(), chroma[0].numpy()))
    return stack(corrections)


def open_for(backend, clip):
    return backend.open_session(1, *clip.luma.shape[1:], clip.luma.dtype)


def play(session, clip, strength=1):
    return stack([session.correct([clip.at(time)], strength)[0] for time in range(len(clip.luma))])


@pytest.mark.parametrize("name", ["snow", "deep", "smallest", "white", "black"])
def test_matches_float32(backend, name):
    clip, (mean_limit, tail_limit) = clip_named(name), TOLERANCES[backend.precision]
    for got, wanted in zip(play(open_for(backend, clip), clip), reference(clip), strict=True):
        assert got.dtype == np.float32
        error = np.abs(got - wanted)
        assert error.mean() < mean_limit * (2 if name == "deep" else 1)
        assert np.quantile(error, 0.999) < tail_limit * (2 if name == "deep" else 1)


def test_snowformer_matches_float32_on_each_tile(load):
    model, snowy = find_model("snowformer"), to_bgr(snowy_pair(128, 64, frames=3).snowy)
    tiles = [Rgb(np.ascontiguousarray(bgr.transpose(2, 0, 1)[::-1])) for bgr in (*snowy, 0 * snowy[0], snowy[0] | 255)]
    backend, network = load(model), load_network(model)
    mean_limit, tail_limit = TOLERANCES[backend.precision]
    corrections = backend.open_session(len(tiles), 64, 128, np.dtype("u1")).correct(tiles, 0.5)
    (wanted,) = network(torch.tensor(stack(tiles).rgb).float(), torch.ones(1, 1, 1, 1) / 2)
    error = np.abs(stack(corrections).rgb - wanted.numpy())
    assert wanted.abs().max() > 10
    assert error.mean() < 2 * mean_limit
    assert np.quantile(error, 0.999) < tail_limit


def test_the_reference_has_something_to_match():
    assert np.abs(reference(clip_named("snow")).luma).max() > 30


def test_reset_forgets_everything(backend):
    clip = clip_named("snow")
    session = open_for(backend, clip)
    first = play(session, clip)
    session.reset()
    np.testing.assert_array_equal(play(session, clip).luma, first.luma)


def test_sessions_do_not_share_history(backend):
    clip, other = clip_named("snow"), clip_named("white")
    session, neighbour = open_for(backend, clip), open_for(backend, other)
    for time, alone in enumerate(play(open_for(backend, clip), clip).luma):
        neighbour.correct([other.at(time)], 1)
        np.testing.assert_array_equal(session.correct([clip.at(time)], 1)[0].luma, alone)


def test_strength_scales_the_correction(backend):
    clip = clip_named("snow")
    full, half, none = (play(open_for(backend, clip), clip, strength).luma for strength in (1, 0.5, 0))
    np.testing.assert_allclose(half, full / 2, atol=0.01)
    assert not none.any()


def test_bundled_graph_takes_a_batch():
    from desnow.pipeline.backends.open_vino import ov

    clips = [clip_named("snow"), clip_named("snow").at(slice(None, None, -1))]
    graph = ov.Core().compile_model(MODEL.graph_path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    inputs = {name: np.zeros([2, *shape[1:]], "f") for name, shape in MODEL.descriptor.input_shapes(160, 256).items()}
    inputs["strength"] += 1
    for time in range(len(clips[0].luma)):
        luma, chroma = stack([clip.at(time) for clip in clips])
        outputs = graph(inputs | {"luma": luma[:, None].astype("f"), "chroma": chroma.astype("f")})
        inputs |= {name: outputs[f"next_{name}"] for name in MODEL.descriptor.state}
    for got, clip in zip(outputs["luma_correction"], clips, strict=True):
        np.testing.assert_allclose(got[0], reference(Planes(*map(np.copy, clip))).luma[-1], atol=0.02)


def test_auto_says_why(monkeypatch):
    monkeypatch.setenv("PATH", "")
    backend, reason = load_backend("auto", MODEL)
    assert (backend.name, reason) == ("openvino", "no NVIDIA driver found")

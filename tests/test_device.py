"""What the GPU back ends do when things go wrong. Most of it runs on the CPU, through the same code."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import play, psnr
from safetensors.torch import load_file, save_file

from desnow import Desnower, DesnowError
from desnow.export.cache import cached
from desnow.model.descriptor import find_model
from desnow.model.planes import Rgb
from desnow.pipeline import backends
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.backends.pytorch import TorchBackend
from desnow.pipeline.device.tiles import Tiled
from desnow.pipeline.pictures import YuvPicture
from desnow.pipeline.tiling import Tiling

FAST = find_model("fast")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DESNOW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pictures(pair):
    return [YuvPicture.of(pair.snowy.at(time)) for time in range(8)]


def assert_cleans(backend, pictures, pair, **plan):
    last = play(backend.open_session(pictures[0], Plan(**plan)), pictures)[-1]
    assert psnr(last.planes[0], pair.clean.luma[0]) > psnr(pictures[-1].planes[0], pair.clean.luma[0]) + 6


def altered(folder, name, factor):
    shutil.copytree(FAST.folder, folder)
    weights = load_file(FAST.weights_path)
    save_file(weights | {name: weights[name] * factor}, folder / "weights.safetensors")
    return find_model(folder)


@given(st.integers(1, 500), st.integers(1, 500), st.integers(128, 300), st.integers(1, 7))
def test_tiles_are_those_of_the_cpu_path(height, width, tile_px, batch):
    descriptor = find_model("snowformer").descriptor
    tiling, frame = Tiling(height, width, descriptor, tile_px), torch.rand(1, 3, height, width)

    def less_mean(tiles, _=None):
        return [tiles - tiles.mean((2, 3), keepdim=True)]

    (got,) = Tiled(less_mean, descriptor, tiling, batch)(frame, torch.ones(1, 1, 1, 1))
    tiles = [less_mean(torch.tensor(tile.rgb[None]))[0][0].numpy() for tile in tiling.split(Rgb(frame[0].numpy()))]
    np.testing.assert_allclose(got[0], tiling.blend(list(map(Rgb, tiles))).rgb, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_self_test_catches_an_overflow_of_float16(tmp_path, pictures, device):
    backend = TorchBackend(altered(tmp_path / "m", "read_picture.weight", 1e6), device=device, dtype=torch.float16)
    with pytest.raises(DesnowError, match=r"torch \(f16\) failed its self-test: .* not a number"):
        backend.open_session(pictures[0], Plan())


@pytest.mark.parametrize("change", [-255, 0], ids=["black", "snowy"])
def test_the_self_test_catches_wrong_pictures(pictures, change):
    backend = TorchBackend(FAST, device="cpu", dtype=torch.float16)
    backend.open_runner = lambda *_: lambda luma, chroma, _, *state: (0 * luma + change, 0 * chroma, *state)
    with pytest.raises(DesnowError, match="differs from float32"):
        backend.open_session(pictures[0], Plan())


def test_auto_falls_back_and_says_so(monkeypatch, pictures, pair, caplog):
    def load(name, model, full_precision):
        backend = really_load(name, model, full_precision)
        if name == "torch" and not full_precision:
            backend = TorchBackend(model, dtype=torch.float16)
            backend.open_runner = lambda *_: lambda luma, chroma, _, *state: (luma / 0 * 0, chroma, *state)
        return backend

    really_load = backends.load_backend
    monkeypatch.setattr(backends, "load_backend", load)
    monkeypatch.setattr(backends, "why_no_gpu", lambda: None)
    choice = backends.choose_backend("auto", FAST)
    assert_cleans(choice, pictures, pair)
    assert (choice.backend.name, choice.backend.precision) == ("torch", "f32")
    assert "TensorRT needs" in choice.reason
    assert "not a number" in choice.reason
    assert "not a number: using torch (f32)" in caplog.text
    with pytest.raises(DesnowError, match="not a number"):
        backends.choose_backend("torch", FAST).open_session(pictures[0], Plan())


def test_auto_passes_over_a_package_that_is_broken(monkeypatch):
    monkeypatch.setattr(backends, "why_no_gpu", lambda: None)
    monkeypatch.setattr("desnow.export.routes.load_tensorrt", Mock(side_effect=ImportError("no libnvinfer.so.10")))
    choice = backends.choose_backend("auto", FAST)
    assert (choice.backend.name, choice.reason) == ("torch", "TensorRT cannot be loaded: no libnvinfer.so.10")


def test_auto_says_why(monkeypatch):
    monkeypatch.setenv("PATH", "")
    choice = backends.choose_backend("auto", FAST)
    assert (choice.backend.name, choice.reason) == ("openvino", "no NVIDIA driver found")


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(DesnowError, match="not numbers"):
        Desnower(altered(tmp_path / "m", "residual.bias", float("nan")).folder)


def with_memory_for(most_pixels):
    backend, shapes = TorchBackend(FAST, device="cpu"), []
    backend.batch_pixels, network = 10**6, backend.open_runner(1, 0, 0)

    def open_runner(*shape):
        shapes.append(shape)
        if np.prod(shape) > most_pixels:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return network

    backend.open_runner = open_runner
    return backend, shapes


def test_out_of_memory_means_smaller_tiles(pictures, pair):
    backend, shapes = with_memory_for(50_000)
    assert_cleans(backend, pictures, pair)
    assert shapes == [(1, 192, 320), (1, 192, 192)]


def test_out_of_memory_means_fewer_tiles_at_once(pictures, pair):
    backend, shapes = with_memory_for(40_000)
    assert_cleans(backend, pictures, pair, tile_px=128)
    assert [batch for batch, *_ in shapes] == [8, 4, 2]


def test_no_memory_at_all_is_one_line(pictures):
    with pytest.raises(DesnowError, match="torch failed: CUDA out of memory"):
        with_memory_for(0)[0].open_session(pictures[0], Plan())


@pytest.mark.gpu
def test_a_full_gpu_means_smaller_tiles(pictures, caplog):
    large = replace(pictures[0], planes=tuple(np.tile(plane, (16, 12)) for plane in pictures[0].planes))
    backend = TorchBackend(FAST, device="cuda")
    session = backend.open_session(large, Plan())
    with_session_bytes = torch.cuda.memory_reserved()
    del session
    torch.cuda.empty_cache()
    allowed_bytes = with_session_bytes - 0.15 * (with_session_bytes - torch.cuda.memory_reserved())
    torch.cuda.set_per_process_memory_fraction(allowed_bytes / torch.cuda.get_device_properties(0).total_memory)
    try:
        (first,) = play(backend.open_session(large, Plan()), [large])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "short of memory" in caplog.text
    np.testing.assert_array_equal(first.planes[0], large.planes[0])


class TestCache:
    def test_each_key_is_made_once(self):
        assert [cached("kind", {"key": key}, lambda n=n: b"%d" % n, bytes) for n, key in enumerate("aba")] == [
            b"0",
            b"1",
            b"0",
        ]

    @pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
    def test_a_damaged_entry_is_made_again(self, cache, damage):
        cached("kind", {}, lambda: b"old engine", bytes)
        (entry,) = (path for path in (cache / "kind").iterdir() if not path.suffix)
        entry.write_bytes(damage(entry.read_bytes()))
        assert cached("kind", {}, lambda: b"new", bytes) == cached("kind", {}, lambda: b"newer", bytes) == b"new"

    def test_an_entry_that_no_longer_loads_is_made_again(self):
        cached("kind", {}, lambda: b"stale", bytes)
        assert cached("kind", {}, lambda: b"new", lambda data: None if data == b"stale" else data) == b"new"

    def test_a_cache_that_cannot_be_written_only_costs_time(self, cache, caplog):
        cache.write_text("a file where the folder should be")
        assert cached("kind", {}, lambda: b"engine", bytes) == b"engine"
        assert "DESNOW_CACHE" in caplog.text

    def test_of_processes_that_start_together_one_builds(self):
        script = """
import os, time
from desnow.export.cache import cached
print(cached("kind", {}, lambda: time.sleep(1) or b"%d" % os.getpid(), int))"""
        children = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
        (builder,) = {int(child.communicate()[0]) for child in children}
        assert builder in [child.pid for child in children]


class TestEngineRunner:
    @pytest.fixture
    def stand_in(self, monkeypatch):
        pytest.importorskip("tensorrt_rtx")
        import stand_in

        monkeypatch.setattr(torch.cpu.Stream, "cuda_stream", 0, raising=False)
        return stand_in

    def backend(self, route):
        from desnow.pipeline.backends.tensor_rt import TensorRtBackend

        return TensorRtBackend(FAST, route, device="cpu")

    def test_the_stand_in_has_only_calls_that_tensorrt_has(self, stand_in):
        import tensorrt_rtx

        for ours in stand_in.CLASSES:
            assert {name for name in vars(ours) if name[0] != "_"} <= set(dir(getattr(tensorrt_rtx, ours.__name__)))
        assert tensorrt_rtx.IExecutionContext.is_stream_capturable

    def test_an_engine_is_built_once_and_takes_a_last_short_batch(self, stand_in, pictures, pair, caplog):
        caplog.set_level("INFO", "desnow")
        route = stand_in.Route()
        for _ in range(2):
            backend = self.backend(route)
            backend.batch_pixels = 3 * 128**2
            assert_cleans(backend, pictures, pair, tile_px=128)
        assert route.builds == caplog.text.count("Building a TensorRT-RTX") == 1

    def test_tensorrt_that_cannot_start_is_one_line(self, stand_in, pictures):
        route = stand_in.Route()
        route.tensorrt.api.Runtime = Mock(side_effect=TypeError("factory function returned nullptr"))
        with pytest.raises(DesnowError, match="could not start"):
            self.backend(route).open_session(pictures[0], Plan())

    def test_a_failure_gives_tensorrts_own_reason(self, stand_in, pictures):
        from desnow.export.routes import OnnxRoute

        with pytest.raises(DesnowError, match=r"could not load the engine: .*(?i:cuda)"):
            self.backend(OnnxRoute(None)).open_session(pictures[0], Plan())


def test_the_gpu_benchmark_and_tests_need_no_codec_tensorrt_or_openvino(tmp_path):
    root = Path(__file__).parents[1]
    script = f"""
import importlib.machinery as machinery, runpy, sys, pytest
find = machinery.PathFinder.find_spec
absent = "av", "openvino", "tensorrt_rtx", "torch_tensorrt"
machinery.PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
benchmark = runpy.run_path({str(root / "benchmarks/gpu.py")!r})
assert pytest.main(["-q", "-m", "gpu", "--collect-only", *map(str, benchmark["TESTS"])]) == 0
benchmark["main"]()"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "gpu.json", "--rehearse"], check=True)
    results = json.loads((tmp_path / "gpu.json").read_text())
    assert results["fast"]["torch"]["share_within_1_level_of_cpu"] == 1
    assert results["snowformer"]["torch"]["fps"] > 0
    assert "needs tensorrt_rtx" in results["fast"]["tensorrt"]["unavailable"]

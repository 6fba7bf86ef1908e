"""Runs the GPU tests and benchmarks, and writes JSON: python benchmarks/gpu.py gpu.json

It measures the back ends that are installed, and needs neither PyAV nor OpenVINO.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from itertools import cycle, islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch

from desnow.model.descriptor import find_model
from desnow.model.errors import DesnowError
from desnow.model.networks import load_network
from desnow.model.planes import planewise, rounded
from desnow.model.simulator.samples import snowy_texture
from desnow.model.simulator.shots import Shot
from desnow.pipeline.backends import load_backend
from desnow.pipeline.backends.interface import Plan
from desnow.pipeline.backends.pytorch import TorchBackend
from desnow.pipeline.desnowing import Stitcher, Stream, Tiler
from desnow.pipeline.device.colours import enlarged, reduced
from desnow.pipeline.device.tiles import Tiled
from desnow.pipeline.inferring import inferrer_for
from desnow.pipeline.later import Later, in_turn
from desnow.pipeline.pictures import BgrPicture, YuvPicture
from desnow.pipeline.threads import run_stages
from desnow.pipeline.tiling import Tiling

TESTS = [
    Path(__file__).parents[1] / f"tests/test_{name}.py"
    for name in ("backends", "desnower", "device", "export", "nvidia")
]
EAGER_DTYPES = {"fast": torch.float16, "quality": torch.float16, "snowformer": torch.float32}
EAGER_TILES = 12


def run_tests():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", f"--junitxml={folder}/tests.xml", *TESTS]
        status = subprocess.run(command, env=os.environ | {"DESNOW_REQUIRE_GPU": "1"}, check=False).returncode
        counts = ElementTree.parse(f"{folder}/tests.xml").getroot()[0].attrib
    return {"passed": status == 0} | {key: int(counts[key]) for key in ("tests", "failures", "errors", "skipped")}


def call_times(clean, pictures, seconds):
    times = []
    for picture in cycle(pictures):
        started = time.perf_counter()
        clean(picture)
        times.append(time.perf_counter() - started)
        if sum(times) > seconds:
            break
    return times


def eager_fps(model, pictures, device, seconds):
    """The same work as a plain script does it: one stream, pageable memory, no graph."""
    dtype = EAGER_DTYPES[model.folder.name] if device == "cuda" else torch.float32
    factor = model.descriptor.reduction(*pictures[0].planes[0].shape[:2])
    tiling = Tiling.of(pictures[0], model.descriptor, None)
    tiled = Tiled(load_network(model).to(dtype), model.descriptor, tiling, EAGER_TILES).to(device)
    strength = torch.ones(1, 1, 1, 1, dtype=dtype, device=device)
    state = list(map(strength.new_zeros, tiled.state_shapes.values()))

    def clean(pixels):
        planes = [torch.from_numpy(plane).to(device).to(dtype).reshape(1, -1, *plane.shape[-2:]) for plane in pixels]
        small = reduced(planes, factor)
        outputs = tiled(*(plane.to(dtype) for plane in small), strength, *state)
        state[:] = outputs[len(planes) :]
        outputs = enlarged([change.float() for change in outputs[: len(planes)]], planes, small[0], factor)
        return [
            (plane + change).round().clamp(0, 255).byte().cpu() for plane, change in zip(planes, outputs, strict=False)
        ]

    frames = [planewise(np.copy, picture.for_model(model.descriptor.pixel_format)) for picture in pictures]
    clean(frames[0])
    return 1 / statistics.median(call_times(clean, frames, seconds))


def stream_on(backend):
    return Stream(
        Tiler(lambda like: backend.open_session(like, Plan())), inferrer_for(backend.model.descriptor), Stitcher(0)
    )


def used_mb():
    """By all of this process, TensorRT included, on a GPU that nothing else is using."""
    free, total = torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)
    return (total - free) / 1e6


def measure(backend_name, model, pictures, wanted, seconds):
    torch.cuda.empty_cache()
    before_mb, started = used_mb(), time.perf_counter()
    backend = load_backend(backend_name, model)
    stream = stream_on(backend)
    errors = [np.abs(stream(picture).planes[0] - 1.0 * luma) for picture, luma in zip(pictures, wanted, strict=False)]
    start_s = time.perf_counter() - started

    waiting = deque(map(stream.begin, pictures[: model.descriptor.look_ahead]))

    def clean(picture):
        waiting.append(stream.begin(picture))
        waiting.popleft().result()

    delays = call_times(clean, pictures, seconds)
    count = 4 * len(delays)
    stages = {
        name: lambda items, step=step: in_turn(items, lambda item: Later.of(step(item)))
        for name, step in stream._asdict().items()
    }
    started = time.perf_counter()
    run_stages({"frames": lambda _: islice(cycle(pictures), count), **stages}, lambda _: None)
    return {
        "precision": backend.precision,
        "fps": count / (time.perf_counter() - started),
        "delay_ms": 1000 * statistics.median(delays),
        "delay_p99_ms": 1000 * float(np.quantile(delays, 0.99)),
        "gpu_memory_mb": used_mb() - before_mb,
        "share_within_1_level_of_cpu": float(np.mean(np.less_equal(errors, 1))),
        "start_s": start_s,
    }


def benchmark(name, frames, device, seconds):
    model, pictures = find_model(name), [YuvPicture.of(frame) for frame in frames]
    if not model.descriptor.state:
        pictures = [BgrPicture((rounded(pictures[-1].as_rgb().interleaved[..., ::-1]).copy(),))]
    on_cpu = stream_on(TorchBackend(model, device="cpu"))
    wanted, results = [on_cpu(picture).planes[0] for picture in pictures], {}
    for backend in ("torch", "tensorrt", "torch-tensorrt"):  # before eager, whose libraries would hide their memory
        try:
            results[backend] = measure(backend, model, pictures, wanted, seconds)
        except DesnowError as error:
            results[backend] = {"unavailable": str(error)}
    baseline = eager_fps(model, pictures, device, seconds)
    for result in results.values():
        if "fps" in result:
            result["times_eager"] = result["fps"] / baseline
    return {"eager_fps": baseline} | results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with small frames and no tests")
    arguments = parser.parse_args()
    if not arguments.rehearse and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    size, seconds = ((320, 180), 0.1) if arguments.rehearse else ((1920, 1080), 1)
    started, frames = time.perf_counter(), snowy_texture(*size, 8, Shot())
    results = {"device": torch.cuda.get_device_name() if device == "cuda" else "CPU", "torch": torch.__version__}
    results["size"] = size

    def record(key, value):  # at once, so that a later crash loses nothing
        results[key], results["seconds"] = value, time.perf_counter() - started
        arguments.output.write_text(json.dumps(results, indent=2) + "\n")

    if not arguments.rehearse:
        record("tests", run_tests())
    for name in EAGER_DTYPES:
        record(name, benchmark(name, frames, device, seconds))
    print(json.dumps(results, indent=2))
    sys.exit(not (arguments.rehearse or results["tests"]["passed"]))


if __name__ == "__main__":
    main()

"""Tries each back end and codec on this machine."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from desnow.engine import VIDEO_MODEL, Engine
from desnow.export.check import check_agreement
from desnow.model.errors import DesnowError, first_line
from desnow.model.planes import Array
from desnow.model.simulator.samples import probe_frames
from desnow.pipeline import nvidia
from desnow.pipeline.backends import BackendName
from desnow.pipeline.baselines import write_snowy_clip
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.job import Job, Outcome, run_job
from desnow.pipeline.pictures import YuvPicture
from desnow.pipeline.recording.writer import Writing

SIZE = (1280, 720)
TIMED_FRAMES = 20
CUDA_INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cu130"
OLDEST_DRIVER = 580  # for CUDA 13


class Trial(NamedTuple):
    name: str
    works: bool
    detail: str


class Gpu(NamedTuple):
    name: str
    memory: str
    driver: str


def find_gpus() -> list[Gpu]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    query = [program, "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return [] if answer.returncode else [Gpu(*line.rsplit(", ", 2)) for line in answer.stdout.splitlines()]


def try_backends() -> Iterator[Trial]:
    pictures = [YuvPicture.of(frame) for frame in probe_frames(*SIZE, with_history=True)]
    exact = Engine(model=VIDEO_MODEL, backend="openvino", full_precision=True).new_stream()
    wanted: list[Array] = [exact(picture).planes[0] for picture in pictures]

    def attempt(name: BackendName) -> str:
        engine = Engine(model=VIDEO_MODEL, backend=name)
        stream, backend = engine.new_stream(), engine.choice.backend
        check_agreement([stream(picture).planes[0] for picture in pictures][-1:], wanted[-1:], name)
        started = time.perf_counter()
        for _ in range(TIMED_FRAMES):
            stream(pictures[-1])
        each_ms = 1000 * (time.perf_counter() - started) / TIMED_FRAMES
        return f"{backend.device}, {backend.precision}: {each_ms:.1f} ms a frame at {SIZE[1]}p"

    for name in ("tensorrt", "torch", "openvino"):
        yield _trial(name, partial(attempt, name))


def try_codecs() -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as name:
        write_snowy_clip(clip := Path(name, "in.mp4"), *SIZE, frames=4)

        def transcode(codec: str) -> Outcome:
            return run_job(Job(clip, Path(name, f"{codec}.mkv"), lambda _: {}, Writing(Encoding(codec)), ""))

        def encode(codec: str) -> str:
            transcode(codec)
            return "encodes"

        decoder = transcode("ffv1").decoder
        yield Trial("nvdec", decoder == "nvdec", "decodes" if decoder == "nvdec" else "would not start")
        for codec in (nvidia.ENCODER, "hevc_nvenc", "libx264", "libx265"):
            yield _trial(codec, partial(encode, codec))


def advice(gpus: list[Gpu], trials: dict[str, Trial]) -> list[str]:
    """What to install for more speed."""
    if not gpus:
        return ["No NVIDIA GPU answers. With an RTX card, install its driver, then: pip install '.[tensorrt]'"]
    lines = []
    if int(gpus[0].driver.split(".")[0]) < OLDEST_DRIVER:
        lines.append(f"Update NVIDIA's driver to {OLDEST_DRIVER} or later: TensorRT and NVENC need a recent one")
    if "pip install" in trials["tensorrt"].detail:
        lines.append("For the fastest back end, in desnow's folder: pip install '.[tensorrt]'")
    if trials["torch"].detail.startswith("CPU"):
        lines.append(f"PyTorch cannot use the GPU. For its CUDA build: {CUDA_INSTALL}")
    if not trials["nvdec"].works:
        lines.append("In a container, NVDEC and NVENC need NVIDIA_DRIVER_CAPABILITIES=compute,utility,video")
    return lines


def _trial(name: str, attempt: Callable[[], str]) -> Trial:
    try:
        return Trial(name, True, attempt())
    except DesnowError as error:
        return Trial(name, False, first_line(error).removesuffix(": try another --codec"))

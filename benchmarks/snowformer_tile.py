"""Times the paper's SnowFormer on 256×256 tiles: each CPU back end against a plain eager float32 PyTorch pass."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from desnow.configs.recipe import SnowFormerRecipe
from desnow.export.folder import write_model
from desnow.model.descriptor import find_model
from desnow.model.snowformer.network import SnowFormer
from desnow.pipeline.backends.interface import Plan, Session
from desnow.pipeline.backends.open_vino import OpenVinoBackend
from desnow.pipeline.backends.pytorch import TorchBackend
from desnow.pipeline.pictures import BgrPicture

SIDE_PX, ROUNDS = 256, 7
SIZES_BY_TILES = {1: (256, 256), 6: (480, 640)}


def clean(session: Session, picture: BgrPicture) -> None:
    session.stitch(picture, session.infer(session.tile(picture), starts_scene=False))


def main() -> None:
    network = SnowFormer(SnowFormerRecipe()).eval().requires_grad_(False)  # time does not depend on the weights
    passes = {("eager PyTorch, f32", 1): partial(network.correction, torch.rand(1, 3, SIDE_PX, SIDE_PX))}
    with tempfile.TemporaryDirectory() as folder:
        write_model(network, SnowFormerRecipe(), Path(folder))
        model = find_model(Path(folder))
        backends = (
            TorchBackend(model, device="cpu"),
            OpenVinoBackend(model, full_precision=True),
            OpenVinoBackend(model),
        )
        for backend in backends:
            for count, size in SIZES_BY_TILES.items():
                picture = BgrPicture((np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8),))
                session = backend.open_session(picture, Plan())
                passes[f"{backend.name}, {backend.precision}", count] = partial(clean, session, picture)

        seconds: dict[tuple[str, int], list[float]] = {key: [] for key in passes}
        for _ in range(ROUNDS):  # in turn, so that a busy spell on the machine falls on all alike
            for (name, count), run in passes.items():
                started = time.perf_counter()
                run()
                seconds[name, count].append((time.perf_counter() - started) / count)
    medians = {key: statistics.median(times) for key, times in seconds.items()}
    for (name, count), each_s in medians.items():
        print(
            f"{name:20} {count} at a time {1000 * each_s:6.0f} ms a tile {next(iter(medians.values())) / each_s:5.1f}×"
        )


if __name__ == "__main__":
    main()

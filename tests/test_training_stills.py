"""SnowFormer's side of training, pairs, fine-tuning and teams of processes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from media import run, scene, snowy_pair, to_bgr, write_video
from PIL import Image
from safetensors.torch import load_file

import desnow
from desnow.configs.recipe import DataRecipe
from desnow.model.descriptor import find_model
from desnow.model.planes import stack
from desnow.model.training.loop import Trainer
from desnow.model.training.optimiser import learning_rate
from desnow.model.training.scenes import SceneLibrary
from desnow.model.training.still_loss import PerceptualLoss, psnr_loss
from desnow.model.training.stills import make_still
from desnow.model.training.team import Team
from desnow.pipeline.clips import compress
from desnow.pipeline.pairs import find_pairs
from desnow.recipes import read_recipe
from desnow.training_data import from_pairs

TINY_NETWORK = """
[network]
architecture = "snowformer"
widths = [16, 16, 16, 16, 16]
encoder_blocks = [0, 1, 0, 0]
latent_blocks = 1
decoder_blocks = [0, 0, 0, 2]
refinement_blocks = [1]
"""
SHORT_RUN = """
[data]
crop = 64
frames = 4
[training]
batch = 2
mixed_precision = false
compile = false
validation_clips = 4
"""


@pytest.fixture(scope="module")
def vgg():
    """VGG-16 starts with two layers of the same shape as VGG-19's."""
    return hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors")


@pytest.fixture(scope="module")
def data_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("CSD")
    for split, seed in (("Train", 1), ("Train", 2), ("Test", 3)):
        for side, clip in zip(("Snow", "Gt"), snowy_pair(160, 96, 1, seed), strict=True):
            (folder / split / side).mkdir(parents=True, exist_ok=True)
            Image.fromarray(to_bgr(clip)[0][..., ::-1]).save(folder / split / side / f"{seed}.tif")
    return folder


def trainer(tmp_path, text, pairs, device="cpu"):
    (tmp_path / "recipe.toml").write_text(text)
    recipe = read_recipe(str(tmp_path / "recipe.toml"))
    material = from_pairs(find_pairs(pairs), recipe, lambda *_: None)
    start = recipe.start_from and find_model(recipe.start_from)
    return Trainer(recipe, material, tmp_path / "run", Team(torch.device(device)), start)


@given(st.integers(0, 10**9), st.booleans())
def test_any_seed_makes_a_sound_still(seed, snow_free):
    recipe = DataRecipe(crop=64, frames=4, snow_free_share=snow_free, winter_share=0.8)
    sample = make_still(np.random.default_rng(seed), SceneLibrary([stack([scene()])]), recipe, compress)
    assert [(side.rgb.shape, side.rgb.dtype) for side in sample[:2]] == [((4, 3, 64, 64), "u1")] * 2
    if snow_free:  # so lying snow is in the target
        np.testing.assert_array_equal(sample.snowy.rgb, sample.clear.rgb)


def test_the_psnr_loss_is_the_mean_over_pictures():
    clear = torch.zeros(2, 3, 4, 4)
    assert psnr_loss(clear + torch.tensor([0.1, 0.01]).view(2, 1, 1, 1), clear, 1e-8) == pytest.approx(-30, abs=0.001)


def test_the_perceptual_loss_compares_vggs_first_two_layers(vgg):
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 64, 3, 1, 1), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3, 1, 1))
    weights = load_file(vgg)
    layers.load_state_dict({name: weights[f"features.{name}"] for name in layers.state_dict()})
    a, b = torch.rand(2, 1, 3, 16, 16)
    expected = sum((layers[:end](a) - layers[:end](b)).abs().mean() for end in (1, 3)) / 2
    torch.testing.assert_close(PerceptualLoss(Path(vgg), torch.device("cpu"))(a, b), expected)


def test_the_papers_rate_cycles():
    rates = [learning_rate(read_recipe("paper").training, step, 600_000) for step in range(0, 5000, 1000)]
    assert rates == pytest.approx([2e-4, 2.2e-4, 2.4e-4, 2.2e-4, 2e-4])


def test_the_papers_recipe_trains_on_a_data_set_and_leaves_its_test_split_alone(tmp_path, data_set, vgg):
    text = f"base = 'paper'\n{TINY_NETWORK}{SHORT_RUN}rounds = 2\nbatches_per_round = 2\n"
    (tmp_path / "short.toml").write_text(text)
    assert "hf download timm/vgg19" in run("train", "short.toml", "--data", data_set, cwd=tmp_path).stderr
    (tmp_path / "short.toml").write_text(f"{text}perceptual_network = '{vgg}'")
    result = run("train", "short.toml", "--data", data_set, cwd=tmp_path)
    assert "the pairs in Train\n" in result.stderr
    frame = to_bgr(snowy_pair(100, 70, 1).snowy)[0]
    by_torch, by_openvino = (
        desnow.Desnower(tmp_path / "runs/short", backend=name)(frame) for name in ("torch", "openvino")
    )
    assert np.abs(by_torch.astype(int) - by_openvino).max() <= 2 < np.abs(by_torch.astype(int) - frame).max()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_snowformer_learns_to_remove_snow(tmp_path, data_set, device):
    text = f"{TINY_NETWORK}{SHORT_RUN}rounds = 4\nlearning_rate = 0.01"
    text = text.replace("mixed_precision = false", f"mixed_precision = {str(device == 'cuda').lower()}")
    *_, scores = trainer(tmp_path, text, data_set, device).rounds()
    assert scores["gain_db"] > 1


@pytest.mark.parametrize("name", ["fast", "snowformer"])
def test_fine_tuning_starts_from_a_bundled_model(tmp_path, pair, name):
    write_video(tmp_path / "pairs/snow/video.y4m", pair.snowy)
    write_video(tmp_path / "pairs/gt/video.y4m", pair.clean)
    for side, clip in zip(("snow", "gt"), pair, strict=True):
        (tmp_path / "pairs" / side / "frames").mkdir()
        for number, frame in enumerate(to_bgr(clip)[:5]):
            Image.fromarray(frame[..., ::-1]).save(tmp_path / "pairs" / side / f"frames/{number}.png")
    tuning = trainer(
        tmp_path, f"base = 'tune-{name}'\n{SHORT_RUN}rounds = 1\nbatches_per_round = 3", tmp_path / "pairs"
    )
    (scores,) = tuning.rounds()
    bundled = load_file(find_model(name).weights_path)
    assert 0 < max((weight - bundled[key]).abs().max() for key, weight in tuning.network.state_dict().items()) < 0.01
    assert scores["gain_db"] > 1


def test_a_pair_that_is_too_small_or_too_short_is_named(tmp_path, data_set):
    with pytest.raises(desnow.DesnowError, match=r"3\.tif is smaller than data\.crop"):
        trainer(tmp_path, "base = 'snowformer'", data_set)
    with pytest.raises(desnow.DesnowError, match=r"3\.tif is shorter than data\.frames"):
        trainer(tmp_path, "[data]\ncrop = 96", data_set)


def test_two_processes_train_as_one_does(tmp_path, data_set):
    text = f"{TINY_NETWORK}{SHORT_RUN}rounds = 2\nbatches_per_round = 3\noptimiser = 'adam'\nschedule = 'cyclic'"
    alone = trainer(tmp_path, text, data_set / "Train")
    start = alone.network.output.weight.clone()
    list(alone.rounds())
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    train = ["-m", "desnow", "train", "recipe.toml", "--data", data_set / "Train", "--device", "cpu", "--out", "team"]
    subprocess.run([*torchrun, "--nproc-per-node=2", *train], cwd=tmp_path, check=True, timeout=300)
    together = load_file(tmp_path / "team/model/weights.safetensors")["output.weight"]
    assert (together - alone.network.output.weight).abs().max() < (together - start).abs().max() / 100

import shutil
import tomllib
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import read, run, scene, snowy_pair, to_bgr, write_video
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import desnow
from desnow.configs.recipe import DataRecipe, FastRecipe, Recipe
from desnow.engine import Engine
from desnow.model.descriptor import find_model
from desnow.model.networks import load_network
from desnow.model.planes import stack
from desnow.model.training.checkpoint import recipe_from_another_release
from desnow.model.training.loop import Trainer
from desnow.model.training.material import simulated
from desnow.model.training.samples import make_sample
from desnow.model.training.scenes import SceneLibrary
from desnow.model.training.team import Team
from desnow.pipeline.clips import compress
from desnow.pipeline.pictures import YuvPicture
from desnow.recipes import read_recipe

STORED = Path(__file__).with_name("stored")
SMALL = """
seed = 3
[network]
widths = [24, 8, 8]
[data]
crop = 48
frames = 7
reuse = 4
[training]
rounds = 4
batches_per_round = 2
batch = 4
mixed_precision = false
validation_clips = 6
validate_every = 2
"""
RECIPE = Recipe.model_validate(tomllib.loads(SMALL))
HALVES = {f"{name}_share": 0.5 for name in ("winter", "backlit", "near_flakes", "blizzard", "smeared")}
FOOTAGE = [stack([scene(seed=1)]), stack([scene(seed=2), scene(seed=3)]), stack([scene(2, 2)])]


def trainer(folder, recipe=RECIPE, device="cpu", footage_id="a"):
    return Trainer(recipe, simulated(FOOTAGE, recipe, compress, footage_id), folder, Team(torch.device(device)))


def changed(recipe, **training):
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=training)})


def final_weights(run):
    list(run.rounds())
    return torch.cat([weight.flatten() for weight in run.network.parameters()])


@given(st.integers(0, 10**9), st.booleans())
def test_any_seed_makes_a_sound_sample(seed, snow_free):
    recipe = DataRecipe(crop=32, frames=6, snow_free_share=snow_free, night_share=0.5, **HALVES)
    snowy, clear, flake_share = make_sample(np.random.default_rng(seed), SceneLibrary(FOOTAGE), recipe, compress)
    for clip in (snowy, clear):
        assert [(plane.shape, plane.dtype) for plane in clip] == [((6, 32, 32), "u1"), ((6, 2, 16, 16), "u1")]
    if snow_free:
        assert flake_share == 0
        np.testing.assert_array_equal(snowy.luma, clear.luma)


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(tmp_path):
    list(islice(trainer(tmp_path / "broken").rounds(), 3))
    resumed = trainer(tmp_path / "broken")
    assert resumed.rounds_done == 3
    unbroken = final_weights(trainer(tmp_path / "unbroken"))
    assert torch.equal(final_weights(resumed), unbroken)
    assert not torch.equal(final_weights(trainer(tmp_path / "other", RECIPE.model_copy(update={"seed": 4}))), unbroken)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_learns_to_remove_snow(tmp_path, device):
    data = DataRecipe(
        crop=48,
        frames=16,
        movers_share=0,
        compressed_share=0,
        snow_free_share=0,
        night_share=0,
        bold_share=1,
        snow_cover=(0.03, 0.08),
    )
    recipe = changed(
        RECIPE, rounds=50, batch=8, validate_every=50, validation_clips=24, mixed_precision=device == "cuda"
    )
    recipe = recipe.model_copy(update={"data": data, "seed": 6, "network": FastRecipe(design=2, widths=(24, 8, 8))})
    *_, scores = trainer(tmp_path, recipe, device).rounds()
    assert scores["gain_db"] > 1


def test_a_checkpoint_is_not_continued_under_other_conditions(tmp_path):
    next(trainer(tmp_path).rounds())
    with pytest.raises(desnow.DesnowError, match="different recipe"):
        trainer(tmp_path, changed(RECIPE, learning_rate=0.1))
    with pytest.raises(desnow.DesnowError, match="different footage"):
        trainer(tmp_path, footage_id="b")
    (tmp_path / "checkpoint.pt").write_text("broken")
    with pytest.raises(desnow.DesnowError, match="damaged"):
        trainer(tmp_path)


def test_a_checkpoint_of_version_1_carries_on(tmp_path):
    stored = torch.load(shutil.copy(STORED / "checkpoint-v1.pt", tmp_path / "checkpoint.pt"))
    resumed = trainer(tmp_path, Recipe.model_validate(tomllib.loads(SMALL.replace("24, 8, 8", "4, 4, 4"))))
    assert resumed.rounds_done == 2
    torch.testing.assert_close(resumed.network.state_dict(), stored["network"], rtol=0, atol=0)
    assert len(list(resumed.rounds())) == 2


def test_the_command_carries_a_checkpoint_of_version_1_on_under_its_own_recipe(tmp_path):
    stored = shutil.copy(STORED / "checkpoint-v1.pt", tmp_path / "checkpoint.pt")
    (tmp_path / "mine.toml").write_text(SMALL.replace("24, 8, 8", "4, 4, 4"))
    for rounds_done in (2, 3):
        recipe = read_recipe(
            str(tmp_path / "mine.toml"), recipe_from_another_release(tmp_path, Team(torch.device("cpu")))
        )
        assert (recipe, (resumed := trainer(tmp_path, recipe)).rounds_done) == (
            Recipe(**torch.load(stored)["recipe"]),
            rounds_done,
        )
        next(resumed.rounds())


def test_a_model_of_release_0_3_gives_the_same_frames(pair):
    """Its graph was written by that release, so OpenVINO's answer is that release's."""

    def last_frame(backend):
        stream = Engine(model=STORED / "model-v1", backend=backend, full_precision=True).new_stream()
        return [stream(YuvPicture.of(pair.snowy.at(time))) for time in range(12)][-1].planes[0].astype(int)

    assert (
        np.abs(last_frame("torch") - last_frame("openvino")).max()
        <= 1
        < np.abs(last_frame("torch") - pair.snowy.luma[11]).max()
    )


def test_quality_learns_on_top_of_fast_and_leaves_it_as_it_is(tmp_path):
    write_video(tmp_path / "footage/a.mp4", snowy_pair(64, 64).clean)
    (tmp_path / "small.toml").write_text("base = 'quality'\nstart_from = 'fast'" + SMALL)
    result = run("train", "small.toml", "--data", "footage", "--device", "cpu", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    trained = load_network(find_model(tmp_path / "runs/small"))
    torch.testing.assert_close(
        trained.first.state_dict(), load_network(find_model("fast")).state_dict(), rtol=0, atol=0
    )
    assert trained.residual.weight.any()


def test_train_writes_logs_and_a_model_that_both_back_ends_run(pair, snowy_file, tmp_path):
    write_video(tmp_path / "footage/day/Gata 1.MP4", snowy_pair(64, 64).clean)
    cv2.imwrite(tmp_path / "footage/still.PNG", to_bgr(pair.clean)[0][:101, :77])
    (tmp_path / "footage/notes.txt").write_text("not footage")
    (tmp_path / "small.toml").write_bytes(SMALL.replace("\n", "\r\n").encode("utf-8-sig"))
    result = run("train", "small.toml", "--data", "footage", "--device", "cpu", cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    log = EventAccumulator(str(tmp_path / "runs/small/logs")).Reload()
    assert [event.step for event in log.Scalars("loss")] == [1, 2, 3, 4]
    assert [event.step for event in log.Scalars("validation/gain_db")] == [2, 4]
    (tmp_path / "runs/small/checkpoint.pt").unlink()
    assert "already exists" in run("train", "small.toml", "--data", "footage", cwd=tmp_path).stderr
    model = (tmp_path / "runs/small/model").rename(tmp_path / "min modell å")
    assert b"site-packages" not in (model / "graph.onnx").read_bytes()
    for backend in ("torch", "openvino"):
        desnow.process(snowy_file, tmp_path / f"{backend}.y4m", model=model, backend=backend)
    by_torch, by_openvino = (read(tmp_path / f"{name}.y4m").luma.astype(int) for name in ("torch", "openvino"))
    assert np.abs(by_torch - by_openvino).max() <= 1 < np.abs(by_torch - pair.snowy.luma).max()


@pytest.mark.parametrize("backend", ["openvino", "torch"])
@pytest.mark.parametrize("name", ["weights.safetensors", "model.json"])
def test_a_damaged_model_is_named(tmp_path, backend, name):
    model = shutil.copytree(find_model("fast").folder, tmp_path / "model")
    (model / name).write_bytes((model / name).read_bytes()[:100])
    with pytest.raises(desnow.DesnowError, match=r"damaged|Invalid JSON"):
        desnow.Desnower(model, backend=backend)

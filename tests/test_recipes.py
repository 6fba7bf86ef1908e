import tomllib

import pytest

import desnow
from desnow.configs.recipe import Recipe, SnowFormerRecipe
from desnow.model.descriptor import find_model
from desnow.recipes import BUNDLED, read_recipe


def read(tmp_path, text):
    (tmp_path / "recipe.toml").write_text(text)
    return read_recipe(str(tmp_path / "recipe.toml"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[data]\ncrop = 50", "data.crop"),
        ("[training]\nround = 1", "training.round"),
        ("seed =", "not valid TOML"),
        ("[network]\nwidths = [320000, 8, 8]", "network.widths"),
        ("[network]\narchitecture = 'unet'", "fast or snowformer"),
        ("base = 'paper'\n[network]\nwidths = [20, 32, 64, 128, 256]", "network.widths.0"),
        ("base = 'paper'\n[data]\ncrop = 96", "multiple of 64"),
        ("base = 'none'", "base must be one of"),
        ("start_from = 'fast'\n[network]\nwidths = [8, 8, 8]", "differs from that of fast"),
        ("start_from = 'nowhere'", "no model nowhere"),
        ("base = 'tune-fast'\nstart_from = 'snowformer'", "its base trains fast"),
        ("network = 3", "network"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(desnow.DesnowError, match=cause):
        read(tmp_path, text)


def test_keys_left_out_come_from_the_base(tmp_path):
    ablation = read(tmp_path, "base = 'paper'\n[network]\nrefinement = false")
    assert (ablation.network, ablation.training) == (SnowFormerRecipe(refinement=False), read_recipe("paper").training)
    assert read(tmp_path, "[network]\narchitecture = 'snowformer'") == read_recipe("snowformer")
    assert read(tmp_path, "start_from = 'snowformer'") == read_recipe("tune-snowformer")
    assert read(tmp_path, "") == Recipe()


def test_the_paper_recipe_is_the_papers():
    recipe = read_recipe("paper")
    training = recipe.training
    assert (recipe.network, recipe.data.crop) == (SnowFormerRecipe(), 256)
    assert (training.rounds * training.batches_per_round, training.perceptual_weight) == (600_000, 0.2)


def test_each_key_is_explained_in_some_bundled_recipe():
    tables = [tomllib.loads(path.read_text("utf-8")) for path in BUNDLED.values()]
    for table in ("data", "training"):
        assert {key for each in tables for key in each.get(table, {})} == Recipe().model_dump()[table].keys()


@pytest.mark.parametrize(("name", "limit_bytes"), [("fast", 5e6), ("snowformer", 20e6)])
def test_bundled_recipes_describe_the_bundled_models(name, limit_bytes):
    model = find_model(name)
    assert read_recipe(name).network == read_recipe(f"tune-{name}").network == model.descriptor.network
    assert read_recipe(name).largest_side_px == model.descriptor.largest_side_px
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < limit_bytes

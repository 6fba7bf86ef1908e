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
        ("[network]\narchitecture = 'unet'", "one of fast, quality, snowformer"),
        ("base = 'paper'\n[network]\nwidths = [20, 32, 64, 128, 256]", "network.widths.0"),
        ("base = 'paper'\n[data]\ncrop = 96", "multiple of 64"),
        ("base = 'none'", "base must be one of"),
        ("start_from = 'fast'\n[network]\nwidths = [8, 8, 8]", "differs from that of fast"),
        ("start_from = 'nowhere'", "no model nowhere"),
        ("base = 'tune-fast'\nstart_from = 'snowformer'", "its base trains fast"),
        ("[network]\nwaking_shares = [0.2, 0.2]", "lower end first"),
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
    assert read(tmp_path, "") == read_recipe("fast")
    assert read(tmp_path, "base = 'quality'\nstart_from = 'fast'") == read_recipe("quality")
    assert read(tmp_path, "start_from = 'quality'") == read_recipe("tune-quality")


def test_a_run_begun_under_other_bundled_recipes_keeps_its_own(tmp_path):
    begun = Recipe(seed=5)
    assert read_recipe("fast", begun) == begun != read_recipe("snowformer", begun)
    assert read_recipe("paper", read_recipe("snowformer")) == read_recipe("paper")
    for text, goes_on in (
        ("seed = 5", True),
        ("base = 'quality'", False),
        ("base = 'fast'\n[data]\ncrop = 96", True),
        ("seed = 6", False),
    ):
        (tmp_path / "mine.toml").write_text(text)
        assert (read_recipe(str(tmp_path / "mine.toml"), begun) == begun) == goes_on


def test_the_paper_recipe_is_the_papers():
    recipe = read_recipe("paper")
    training = recipe.training
    assert (recipe.network, recipe.data.crop) == (SnowFormerRecipe(), 256)
    assert (training.rounds * training.batches_per_round, training.perceptual_weight) == (600_000, 0.2)


def test_each_key_is_explained_in_some_bundled_recipe():
    tables = [tomllib.loads(path.read_text("utf-8")) for path in BUNDLED.values()]
    for table in ("data", "training"):
        assert {key for each in tables for key in each.get(table, {})} == Recipe().model_dump()[table].keys()


@pytest.mark.parametrize(("name", "limit_bytes"), [("fast", 5e6), ("quality", 10e6), ("snowformer", 20e6)])
def test_bundled_recipes_describe_the_bundled_models(name, limit_bytes):
    model = find_model(name)
    assert read_recipe(name).network == read_recipe(f"tune-{name}").network == model.descriptor.network
    assert read_recipe(name).largest_side_px == model.descriptor.largest_side_px
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < limit_bytes

"""From a recipe or a model's folder to a PyTorch network."""

from safetensors import SafetensorError
from safetensors.torch import load_file

from desnow.configs.recipe import FastRecipe, NetworkRecipe
from desnow.model import fast
from desnow.model.descriptor import Descriptor, Model, StateShape
from desnow.model.errors import DesnowError
from desnow.model.snowformer import network as snowformer

Network = fast.FastNetwork | snowformer.SnowFormer


def build_network(recipe: NetworkRecipe) -> Network:
    return fast.FastNetwork(recipe.widths) if isinstance(recipe, FastRecipe) else snowformer.SnowFormer(recipe)


def describe_network(recipe: NetworkRecipe) -> Descriptor:
    if not isinstance(recipe, FastRecipe):
        return Descriptor(
            network=recipe,
            pixel_format="rgb",
            size_multiple=snowformer.SIZE_MULTIPLE,
            tile_px=256,
            overlap_px=32,
            bytes_per_pixel=128 * recipe.widths[0],
            state={},
        )
    side = 2 * fast.SIZE_MULTIPLE
    state = {
        f"state_{name}": StateShape(
            channels=len(part[0]), stride_px=side // part.shape[2] if part.shape[2] > 1 else None
        )
        for name, part in fast.FastNetwork(recipe.widths).initial_state(1, side, side)._asdict().items()
    }
    return Descriptor(
        network=recipe,
        size_multiple=fast.SIZE_MULTIPLE,
        overlap_px=64,
        bytes_per_pixel=3 * recipe.widths[0],
        state=state,
    )


def load_network(model: Model) -> Network:
    network = build_network(model.descriptor.network)
    try:
        network.load_state_dict(load_file(model.weights_path))
    except (SafetensorError, RuntimeError) as error:
        raise DesnowError(f"{model.weights_path} is damaged, or does not match its model.json") from error
    return network.eval().requires_grad_(False)

"""From a recipe or a model's folder to a PyTorch network."""

from safetensors import SafetensorError
from safetensors.torch import load_file

from desnow.configs.recipe import FastRecipe, NetworkRecipe, QualityRecipe, SnowFormerRecipe
from desnow.model import cells
from desnow.model.descriptor import Descriptor, Model, StateShape
from desnow.model.errors import DesnowError
from desnow.model.fast import FastNetwork
from desnow.model.quality import QualityNetwork
from desnow.model.snowformer import network as snowformer

VideoNetwork = FastNetwork | QualityNetwork
Network = VideoNetwork | snowformer.SnowFormer


def build_network(recipe: NetworkRecipe) -> Network:
    return snowformer.SnowFormer(recipe) if isinstance(recipe, SnowFormerRecipe) else _video_network(recipe)


def _video_network(recipe: FastRecipe | QualityRecipe) -> VideoNetwork:
    return FastNetwork(recipe) if isinstance(recipe, FastRecipe) else QualityNetwork(recipe)


def describe_network(recipe: NetworkRecipe) -> Descriptor:
    if isinstance(recipe, SnowFormerRecipe):
        return Descriptor(
            network=recipe,
            pixel_format="rgb",
            size_multiple=snowformer.SIZE_MULTIPLE,
            tile_px=256,
            overlap_px=32,
            bytes_per_pixel=128 * recipe.widths[0],
            state={},
        )
    network, side = _video_network(recipe), 2 * cells.SIZE_MULTIPLE
    state = {
        f"state_{name}": StateShape(
            channels=len(part[0]), stride_px=side // part.shape[2] if part.shape[2] > 1 else None
        )
        for name, part in network.initial_state(1, side, side)._asdict().items()
    }
    return Descriptor(
        network=recipe,
        size_multiple=cells.SIZE_MULTIPLE,
        overlap_px=64,
        bytes_per_pixel=(8 if network.look_ahead else 3) * recipe.widths[0],
        state=state,
        look_ahead=network.look_ahead,
        needs_float32=isinstance(recipe, QualityRecipe),
        waking_share=recipe.waking_shares[0] if isinstance(recipe, FastRecipe) else 0,
    )


def load_network(model: Model) -> Network:
    network = build_network(model.descriptor.network)
    try:
        network.load_state_dict(load_file(model.weights_path))
    except (SafetensorError, RuntimeError) as error:
        raise DesnowError(f"{model.weights_path} is damaged, or does not match its model.json") from error
    return network.eval().requires_grad_(False)

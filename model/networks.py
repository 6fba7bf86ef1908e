"""From a recipe or a model's folder to a PyTorch network."""

from safetensors import SafetensorError
from safetensors.torch import load_file

from desnow.configs.recipe import NetworkRecipe
from desnow.model.descriptor import Descriptor, Model, StateShape
from desnow.model.errors import DesnowError
from desnow.model.fast import SIZE_MULTIPLE, FastNetwork


def build_network(recipe: NetworkRecipe) -> FastNetwork:
    return FastNetwork(recipe.widths)


def describe_network(recipe: NetworkRecipe) -> Descriptor:
    side = 2 * SIZE_MULTIPLE
    state = {
        f"state_{name}": StateShape(
            channels=len(part[0]), stride_px=side // part.shape[2] if part.shape[2] > 1 else None
        )
        for name, part in build_network(recipe).initial_state(1, side, side)._asdict().items()
    }
    return Descriptor(
        network=recipe, size_multiple=SIZE_MULTIPLE, overlap_px=64, bytes_per_pixel=3 * recipe.widths[0], state=state
    )


def load_network(model: Model) -> FastNetwork:
    network = build_network(model.descriptor.network)
    try:
        network.load_state_dict(load_file(model.weights_path))
    except (SafetensorError, RuntimeError) as error:
        raise DesnowError(f"{model.weights_path} is damaged, or does not match its model.json") from error
    return network.eval().requires_grad_(False)

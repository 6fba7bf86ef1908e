"""Writes a model's folder, which a plain install can run."""

import copy
from pathlib import Path

import onnx
import onnx_safetensors
import torch
from safetensors.torch import save

from desnow.configs.recipe import NetworkRecipe
from desnow.export.graph import to_onnx
from desnow.model.descriptor import DESCRIPTOR_FILE, GRAPH_FILE, WEIGHTS_FILE
from desnow.model.networks import Network, describe_network


def write_model(network: Network, recipe: NetworkRecipe, folder: Path, largest_side_px: int = 0) -> None:
    network = copy.deepcopy(network).cpu().eval()
    descriptor = describe_network(recipe).model_copy(update={"largest_side_px": largest_side_px})
    graph = to_onnx(network, descriptor)
    weights = {name: value.clone(memory_format=torch.contiguous_format) for name, value in network.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS_FILE).write_bytes(save(weights))
    onnx.save(onnx_safetensors.load_file_as_external_data(graph, WEIGHTS_FILE, base_dir=folder), folder / GRAPH_FILE)
    (folder / DESCRIPTOR_FILE).write_text(descriptor.model_dump_json(indent=2) + "\n")

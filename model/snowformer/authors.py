"""Reads the authors' checkpoint, whose tensors have other names than ours."""

import re
from pathlib import Path

import torch
from torch import Tensor

from desnow.configs.recipe import SnowFormerRecipe
from desnow.model.errors import DesnowError
from desnow.model.snowformer.network import SnowFormer

WRAPPER_KEYS = ("state_dict", "model", "params", "net")
FIXED_BUFFER = "relative_position_index"

# Applied in order to each of our names, to give theirs.
RENAMES = (
    (r"^encoder\.stem", r"embed.down.0"),
    (r"^encoder\.downs\.(\d)", r"down\1.down.0"),
    (r"^(encoder\.levels\..*)gate\.squeeze", r"\1gate.channel_map.0"),
    (r"^(encoder\.levels\..*)gate\.excite", r"\1gate.channel_map.2"),
    # The finest level's blocks have no first layer, so their others are numbered one lower.
    *(
        (rf"^encoder\.levels\.({levels})\.(\d)\.{ours}", rf"encoder_level\1.0.model.\2.conv.{number - missing}{suffix}")
        for levels, missing in (("0", 1), ("[123]", 0))
        for ours, number, suffix in (
            ("expand", 0, ""),
            ("first", 1, ""),
            ("norm", 2, ".body"),
            ("second", 4, ""),
            ("gate", 5, ""),
            ("project", 6, ""),
        )
    ),
    (r"^aggregation\.projections\.(\d)", r"conv\1"),
    *(
        (rf"^latent\.(\d)\.{ours}\.", rf"latent.\1.{theirs}.")
        for ours, theirs in {
            "attention_norm": "norm1.body",
            "queries": "attn_nn.q",
            "keys_values": "attn_nn.kv",
            "project": "attn_nn.proj",
            "nearby": "attn_nn.conv",
            "feed_norm": "norm3.body",
            "expand": "ffn.conv1",
            "near": "ffn.conv33",
            "far": "ffn.conv55",
            "reduce": "ffn.conv4",
        }.items()
    ),
    (r"(gates\.[135])\.squeeze", r"\1.pa.0"),
    (r"(gates\.[135])\.excite", r"\1.pa.2"),
    (r"squeeze", r"conv_du.0"),
    (r"excite", r"conv_du.2"),
    (r"^decoder\.(\d)\.up", r"up\1.up.0.0"),
    (r"^decoder\.(\d)\.gate", r"ca\1"),
    (r"^decoder\.(\d)\.merge", r"reduce_chan_level\1"),
    (r"^decoder\.(\d)\.queries\.project", r"decoder_level\1.gen.conv"),
    (r"^decoder\.(\d)\.queries\.gates", r"decoder_level\1.gen.globalgen"),
    *(
        (rf"^decoder\.(\d)\.blocks\.(\d)\.{ours}", rf"decoder_level\1.model.\2.{theirs}")
        for ours, theirs in {
            "attention_norm": "norm1",
            "project_in": "attn.qkv",
            "position_table": "attn.relative_position_bias_table",
            "project_out": "attn.proj",
            "feed_norm": "norm2",
            "expand": "mlp.fc1",
            "reduce": "mlp.fc2",
        }.items()
    ),
    (r"stages\.(\d)\.from_(enc|dec)oder", r"up_\2\1.up.1"),
    (r"stages\.(\d)\.gates", r"conv_enc\1"),
    (r"stages\.(\d)\.blocks\.(\d)\.first", r"refine\1.body.\2.body.0"),
    (r"stages\.(\d)\.blocks\.(\d)\.second", r"refine\1.body.\2.body.2"),
    (r"stages\.(\d)\.blocks\.(\d)\.gate", r"refine\1.body.\2.CA"),
    (r"stages\.(\d)\.close", r"refine\1.body.6"),
    (r"^output", r"out2"),
)


def authors_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def load_authors_checkpoint(path: Path) -> SnowFormer:
    found, network = _read_tensors(path), SnowFormer(SnowFormerRecipe())
    theirs = {name: authors_name(name) for name in network.state_dict()}
    shapes = {theirs[name]: tensor.shape for name, tensor in network.state_dict().items()}
    faults = {
        "missing": [name for name in shapes if name not in found],
        "unexpected": [name for name in found if name not in shapes and not name.endswith(FIXED_BUFFER)],
        "of the wrong shape": [
            f"{name}, {list(found[name].shape)} for {list(shape)}"
            for name, shape in shapes.items()
            if name in found and found[name].shape != shape
        ],
        "not finite": [name for name in shapes if name in found and not found[name].isfinite().all()],
    }
    if any(faults.values()):
        causes = (f"{len(names)} {fault} (first: {names[0]})" for fault, names in faults.items() if names)
        raise DesnowError(f"{path} is not the paper's SnowFormer: of its tensors, {'; '.join(causes)}")
    network.load_state_dict({ours: found[name] for ours, name in theirs.items()})
    return network.eval().requires_grad_(False)


def _read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with path.open("rb") as file:
            contents = torch.load(file, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # the unpickler lets out whatever a broken file makes it trip on
        raise DesnowError(f"{path} is damaged, or is not a PyTorch file of weights alone") from error
    if isinstance(contents, dict):
        if "rounds_done" in contents:
            raise DesnowError(f"{path} is a training checkpoint: give the model folder that its run ends by writing")
        contents = next((contents[key] for key in WRAPPER_KEYS if key in contents), contents)
    if not isinstance(contents, dict) or not all(isinstance(value, Tensor) for value in contents.values()):
        raise DesnowError(f"{path} does not hold a network's weights")
    return {str(name).removeprefix("module."): tensor for name, tensor in contents.items()}

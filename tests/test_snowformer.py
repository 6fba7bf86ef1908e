"""The network against its authors', and their checkpoint through the pipeline."""

import json
import os
import re
import zlib

import numpy as np
import pytest
import torch
from media import run, snowy_pair, to_bgr
from PIL import Image

import desnow
from desnow.configs.recipe import SnowFormerRecipe
from desnow.model.snowformer.authors import authors_name, load_authors_checkpoint
from desnow.model.snowformer.decoder import offset_index
from desnow.model.snowformer.network import SnowFormer

# Every 64th pixel of the output for `seeded_weights` and `seeded_picture`. The whole of that output is within 1e-6
# of what the authors' code gives.
EXPECTED = [
    *(0.196900, 0.858057, 0.632609, 0.438633, 0.175041, 0.456701, 0.480097, 0.482096),
    *(0.543643, 0.527456, 0.511901, 1.070959, 0.757215, 0.935194, 0.809067, 0.478287),
    *(0.271104, 0.954433, 1.029158, 0.708263, 0.460986, 0.291657, 0.753557, 0.003419),
    *(0.729527, 0.671732, 0.823568, 0.691520, 0.207648, 0.683625, 0.529921, 0.206473),
    *(0.617301, 0.532715, 0.334478, 0.570922, 0.518584, 0.641876, 0.221704, 0.900309),
    *(0.165345, 0.603428, 0.361773, 0.005485, 0.773915, 0.558936, -0.072372, 0.449999),
]
# These gates would otherwise have no active ReLU.
NEGATED = ("refine0.body.0.CA.conv_du.0.bias", "conv_enc0.2.conv_du.0.weight", "conv_enc3.0.conv_du.0.weight")
GAINS = {
    r"\.gen\.conv\.weight": 32,
    r"\.globalgen\..*\.0\.weight": 1 / 32,
    r"^refinement\.refine|^decoder_level.*\.(proj|fc2)\.weight": 1 / 2,
    r"\.ffn\.conv4": 1 / 4,
    r"^out2": 1 / 8,
    "": 1,
}


def seeded_weights():
    """Each tensor is seeded by the authors' name for it, so a wrong name changes the output too."""
    weights = {}
    for ours, tensor in SnowFormer(SnowFormerRecipe()).state_dict().items():
        name = authors_name(ours)
        values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(tensor.shape)
        if name.endswith("bias_table"):
            weights[name.replace("bias_table", "index")] = offset_index()
        elif tensor.ndim == 1:
            values = 0.1 * values + name.endswith("weight")
        else:
            values *= (
                next(gain for pattern, gain in GAINS.items() if re.search(pattern, name)) / tensor[0].numel() ** 0.5
            )
        weights[name] = torch.tensor(-values if name.endswith(NEGATED) else values).float()
    return weights


def seeded_picture():
    rng = np.random.RandomState(zlib.crc32(b"input"))
    blocks = rng.random_sample((1, 3, 8, 8)).repeat(32, 2).repeat(32, 3)
    return torch.tensor(0.75 * blocks + 0.25 * rng.random_sample(blocks.shape)).float()


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("authors") / "SnowFormer_CSD.pth"
    torch.save(seeded_weights(), path)
    return path


def count_parameters(**changes):
    return sum(weight.numel() for weight in SnowFormer(SnowFormerRecipe(**changes)).parameters())


def test_output_matches_the_authors(checkpoint):
    picture = seeded_picture()
    output = picture + load_authors_checkpoint(checkpoint).correction(picture)
    np.testing.assert_allclose(output[0, :, 31::64, 31::64].flatten(), EXPECTED, atol=2e-5)
    assert len(torch.load(checkpoint)) == 1176
    assert count_parameters() == 8_380_523


@pytest.mark.parametrize("component", ["aggregation", "local_interaction", "context_interaction", "refinement"])
def test_a_component_can_be_switched_off(component):
    assert count_parameters(**{component: False}) < count_parameters()
    small = {"encoder_blocks": (1, 1, 1, 1), "latent_blocks": 1, "decoder_blocks": (2, 2, 2, 2)}
    network = SnowFormer(SnowFormerRecipe(**small, refinement_blocks=(1, 1), **{component: False}))
    network.correction(torch.rand(1, 3, 64, 128)).sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_pictures_in_a_batch_do_not_mix(checkpoint):
    network, pictures = load_authors_checkpoint(checkpoint), torch.rand(2, 3, 64, 128)
    torch.testing.assert_close(network.correction(pictures)[1:], network.correction(pictures[1:]), atol=1e-5, rtol=0)


def test_a_wrapped_checkpoint_loads(checkpoint, tmp_path):
    weights = torch.load(checkpoint)
    wrapped = {"epoch": 3, "state_dict": {f"module.{name}": tensor for name, tensor in weights.items()}}
    torch.save(wrapped, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert torch.equal(load_authors_checkpoint(tmp_path / "old.pth").output.bias, weights["out2.bias"])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: dict(list(weights.items())[:-1]), r"1 missing \(first: out2.bias\)"),
        (lambda weights: weights | {"head.weight": torch.ones(1)}, r"1 unexpected \(first: head.weight\)"),
        (lambda weights: weights | {"out2.bias": torch.ones(4)}, r"out2.bias, \[4\] for \[3\]"),
        (lambda weights: weights | {"out2.bias": torch.ones(3) / 0}, "1 not finite"),
        (lambda _: [1, 2], "does not hold a network's weights"),
        (lambda _: {"out2.bias": Trap()}, "not a PyTorch file of weights alone"),
    ],
)
def test_a_wrong_checkpoint_is_named(checkpoint, tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    torch.save(change(torch.load(checkpoint)), "wrong.pth")
    with pytest.raises(desnow.DesnowError, match=cause):
        desnow.Desnower("wrong.pth")
    assert os.listdir() == ["wrong.pth"]  # noqa: PTH208


def test_the_checkpoint_runs_on_both_back_ends_by_the_authors_protocol(checkpoint, tmp_path):
    snowy, clean = (to_bgr(clip)[0][..., ::-1] for clip in snowy_pair(300, 256, frames=1))
    for side, picture in (("Snow", snowy), ("Gt", clean)):
        (tmp_path / side).mkdir()
        Image.fromarray(picture).save(tmp_path / side / "1.tif")

    network, picture = load_authors_checkpoint(checkpoint), torch.tensor(snowy / 255).float().permute(2, 0, 1)[None]
    total, count = torch.zeros_like(picture), torch.zeros_like(picture)
    for columns in (slice(0, 256), slice(44, 300)):
        total[..., columns] += picture[..., columns] + network.correction(picture[..., columns])
        count[..., columns] += 1
    error = (total / count).clamp(0, 1)[0].permute(1, 2, 0).numpy() - clean / 255

    for backend in ("openvino", "torch"):
        options = "--model", checkpoint, "--backend", backend, "--overlaps", "mean", "--float32"
        result = run("eval", tmp_path, *options, "--json", tmp_path / "scores.json")
        assert result.returncode == 0, result.stderr
        (scores,) = json.loads((tmp_path / "scores.json").read_text())["means"].values()
        assert scores["rgb_psnr_db"] == pytest.approx(-10 * np.log10(np.square(error).mean()), abs=0.001)

"""Exports, with real builders and no GPU."""

import importlib.util
import json
import os
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from media import run
from onnx.reference import ReferenceEvaluator

from desnow import DesnowError
from desnow.export.check import check_agreement
from desnow.export.fixed import FixedGraph
from desnow.export.graph import to_fixed_onnx
from desnow.export.routes import DynamoRoute, OnnxRoute
from desnow.exporting import WholeFrames, export_model, play_probe
from desnow.model.descriptor import BUNDLED_FOLDER, find_model

MODELS = [folder.name for folder in BUNDLED_FOLDER.iterdir()]
needs_rtx = pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx"), reason="needs [tensorrt]")
needs_dynamo = pytest.mark.skipif(not importlib.util.find_spec("torch_tensorrt"), reason="needs [torch-tensorrt]")


def half_graph(name, width, height):
    return WholeFrames(find_model(name), width, height, torch.float16).graph()


class Unconvertible(torch.nn.Module):
    def forward(self, values):
        return (torch.linalg.det(values),)


UNCONVERTIBLE = FixedGraph(Unconvertible(), {"values": [2, 3, 3]}, ["determinant"], torch.float32)


@needs_rtx
@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080)])
@pytest.mark.parametrize("name", MODELS)
def test_engines_build_for_turing_and_for_later_cards(name, size):
    graph = half_graph(name, *size)
    data = to_fixed_onnx(graph)
    with mock.patch("desnow.export.graph.to_fixed_onnx", lambda _: data):  # tracing takes longer than building
        engines = {OnnxRoute(cards).build(graph) for cards in (None, "SM75")}
    assert len(engines) == 2
    assert min(map(len, engines)) > len(data) / 2


@needs_rtx
def test_a_graph_that_tensorrt_lacks_an_operator_for_is_one_line():
    with pytest.raises(DesnowError, match=r"^TensorRT-RTX \S+ could not read the ONNX graph: .*$"):
        OnnxRoute(None).build(UNCONVERTIBLE)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:onnx.reference.ops.op_sigmoid")  # of the branch that it discards
@pytest.mark.parametrize(("name", "size"), [("fast", (250, 140)), ("snowformer", (100, 64))])
def test_float16_arithmetic_stays_within_a_level_or_two(name, size):
    """ONNX's own evaluator keeps each tensor in float16, where CPU runtimes quietly widen them."""
    model, graph = find_model(name), half_graph(name, *size)
    proto = onnx.load_from_string(to_fixed_onnx(graph))
    onnx.checker.check_model(proto, full_check=True)
    evaluator, exact = ReferenceEvaluator(proto), WholeFrames(model, *size, torch.float32)

    def evaluate(*inputs):
        return list(
            map(torch.tensor, evaluator.run(None, dict(zip(graph.shapes, map(np.asarray, inputs), strict=True))))
        )

    assert check_agreement(play_probe(model, graph, evaluate), play_probe(model, exact.graph(), exact), name) < 2

    proto = onnx.shape_inference.infer_shapes(proto)
    types = {value.name: value.type.tensor_type.elem_type for value in proto.graph.value_info}

    def types_of(*operators):
        return {types[node.output[0]] for node in proto.graph.node if node.op_type in operators}

    assert types_of("Conv", "MatMul") == {onnx.TensorProto.FLOAT16}
    assert types_of("ReduceMean", "GlobalAveragePool", "LayerNormalization") == {onnx.TensorProto.FLOAT}


def test_an_export_that_is_wrong_is_refused(monkeypatch):
    monkeypatch.setattr("desnow.exporting._on_openvino", lambda _: lambda y, uv, _, *state: (y, uv, *state))
    with pytest.raises(DesnowError, match="differs from float32"):
        export_model(find_model("fast"), "onnx", 320, 180)


def test_the_command_writes_the_documented_graph(tmp_path):
    done = run("export", tmp_path / "a.ONNX", "--size", "640X360")
    assert "Checked on the CPU" in done.stderr
    graph = onnx.load(tmp_path / "a.ONNX", "protobuf").graph
    shapes = {
        port.name: [side.dim_value for side in port.type.tensor_type.shape.dim]
        for port in (*graph.input, *graph.output)
    }
    assert shapes["luma"] == shapes["luma_clear"] == [1, 1, 360, 640]
    assert shapes["chroma"] == shapes["chroma_clear"] == [1, 2, 180, 320]
    assert shapes["state_picture"] == shapes["next_state_picture"] == [1, 24, 92, 160]


def test_a_reduced_export_passes_its_check():
    assert export_model(find_model("quality"), "onnx", 1302, 70).largest_error_levels < 2


@needs_rtx
def test_the_command_says_that_an_engine_was_not_run(tmp_path):
    done = run("export", "--model", "fast", "--format", "tensorrt", "--size", "320x180", tmp_path / "a.engine")
    assert (done.returncode, "Not checked" in done.stderr) == (0, True)
    assert (tmp_path / "a.engine").stat().st_size > 100_000


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--size", "1080p"], 2, "such as 1920x1080"),
        (["--size", "641x360"], 1, "even"),
        (["--size", "99999x99999"], 1, "the limit is"),
        (["--turing"], 2, "--format tensorrt"),
        (["--format", "torch-tensorrt"], 1, "needs a CUDA device"),
    ],
)
def test_a_wrong_export_is_named_and_writes_nothing(tmp_path, arguments, status, cause):
    done = run("export", tmp_path / "a.onnx", *arguments)
    assert (done.returncode, cause in done.stderr, list(tmp_path.iterdir())) == (status, True, [])


def test_an_export_never_replaces_its_own_model():
    assert "the input itself" in run("export", find_model("fast").graph_path, "--overwrite").stderr


def test_doctor_tries_everything(tmp_path):
    done = run("doctor", "--json", tmp_path / "found.json")
    works = {trial["name"]: trial["works"] for trial in json.loads((tmp_path / "found.json").read_text())["trials"]}
    assert done.returncode == 0
    assert {name for name in works if works[name]} == {"torch", "openvino", "libx264", "libx265"}
    assert {name for name in works if not works[name]} == {"tensorrt", "nvdec", "h264_nvenc", "hevc_nvenc"}


@pytest.fixture
def dynamo_route(monkeypatch):
    """torch-tensorrt converts and builds with no GPU, if it is told of one, is kept from its C++ half, which needs
    PyTorch's CUDA build, and gets its engine back without loading it."""
    for name, answer in (("get_device_capability", (8, 9)), ("current_device", 0), ("mem_get_info", (1 << 33,) * 2)):
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch._C, "_CudaDeviceProperties", object, raising=False)
    monkeypatch.setattr("desnow.export.routes.has_gpu", lambda: True)
    with mock.patch(
        "os.path.isfile", lambda path, is_file=os.path.isfile: "torchtrt" not in str(path) and is_file(path)
    ):
        route = DynamoRoute()

    def unloaded(data):
        engine = mock.MagicMock()
        engine.serialize_with_config.return_value = engine.serialize.return_value = bytes(data)
        return engine

    monkeypatch.setattr(route.tensorrt.api, "Runtime", lambda _: mock.Mock(deserialize_cuda_engine=unloaded))
    return route


@needs_dynamo
@pytest.mark.parametrize("name", MODELS)
def test_torch_tensorrt_converts_every_node(dynamo_route, name):
    graph = half_graph(name, 1280, 720)
    engine = dynamo_route.build(graph)
    assert all(port.encode() in engine for port in (*graph.shapes, f"output{len(graph.outputs) - 1}"))


@needs_dynamo
def test_torch_tensorrt_names_a_node_that_it_cannot_convert(dynamo_route):
    with pytest.raises(DesnowError, match=r"whole graph: .*det"):
        dynamo_route.build(UNCONVERTIBLE)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "file_format", [pytest.param("tensorrt", marks=needs_rtx), pytest.param("torch-tensorrt", marks=needs_dynamo)]
)
def test_an_exported_engine_passes_its_check(file_format):
    assert export_model(find_model("fast"), file_format, 320, 180).checked_on == torch.cuda.get_device_name()

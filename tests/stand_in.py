"""TensorRT's runtime needs a GPU. This one has its calls, and runs an "engine" that is the ONNX graph itself, through
OpenVINO, at the addresses that it was given."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np

from desnow.export.graph import to_fixed_onnx
from desnow.export.tensor_rt import RTX, TensorRt


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, data):
        return ICudaEngine(data)


class ICudaEngine:
    def __init__(self, data):
        from desnow.pipeline.backends.open_vino import ov

        core = ov.Core()
        self._graph = core.compile_model(core.read_model(data), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        self._ports = {port.any_name: port for port in (*self._graph.inputs, *self._graph.outputs)}

    @property
    def num_io_tensors(self):
        return len(self._ports)

    def get_tensor_name(self, index):
        return list(self._ports)[index]

    def get_tensor_shape(self, name):
        return tuple(self._ports[name].shape)

    def get_tensor_dtype(self, name):
        return self._ports[name].element_type.get_type_name()

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, config=None):
        return IExecutionContext(self)


class IRuntimeConfig:
    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        return True


class IRuntimeCache:
    def serialize(self):
        return b"kernels"

    def deserialize(self, data):
        return data == b"kernels"


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._arrays = engine, {}

    def set_tensor_address(self, name, address):
        shape = self._engine.get_tensor_shape(name)
        memory = (ctypes.c_uint16 * math.prod(shape)).from_address(address)
        self._arrays[name] = np.frombuffer(memory, np.float16).reshape(shape)
        return True

    def execute_async_v3(self, stream):
        graph = self._engine._graph
        for port, values in graph([self._arrays[port.any_name] for port in graph.inputs]).items():
            self._arrays[port.any_name][...] = values
        return True


CLASSES = Runtime, ICudaEngine, IRuntimeConfig, IRuntimeCache, IExecutionContext


class Route:
    name = "tensorrt"

    def __init__(self):
        self.builds = 0
        self.tensorrt = TensorRt(RTX)
        self.tensorrt.api = SimpleNamespace(Runtime=Runtime, float16="f16", float32="f32")

    def build(self, graph):
        self.builds += 1
        return to_fixed_onnx(graph)

"""airc as an ONNX backend. The module itself can stand for the class, as in onnx.backend.test.BackendTest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from airc._arrays import Array
from airc._command import Error
from airc._session import InferenceSession
from airc._session_options import SessionOptions

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._outputs = base.namedtupledict("Outputs", [output.name for output in session.get_outputs()])

    def __reduce__(self) -> tuple[Any, ...]:
        return BackendRep, (self._session,)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Takes an array, a list or a dict. The result can be indexed by position or by name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [value.name for value in self._session.get_inputs()]
            if len(arrays) != len(names):
                raise Error(f"the model takes {len(names)} inputs, not {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs: tuple[Array, ...] = self._outputs(*self._session.run(None, inputs))
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", threads: int = 1, **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"the backend runs on the CPU, not on {device}")
        return BackendRep(InferenceSession(model, SessionOptions(threads)))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: object = None, **kwargs: Any
    ) -> tuple[Array, ...]:
        given = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        feeds = {name: np.asarray(value) for name, value in given.items()}
        typed = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        ]
        graph = onnx.helper.make_graph([node], "node", typed, [onnx.ValueInfoProto(name=n) for n in node.output if n])
        opset = onnx.helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

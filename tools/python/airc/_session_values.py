"""ONNX Runtime's OrtValue and IOBinding, over NumPy's arrays."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from airc._arrays import Array, ml_dtype
from airc._command import Error, UsageError
from airc._containers import ELEMENT_NAMES

# The numbers of TensorProto.DataType.
ONNX_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
}


def dtype_of(element_type: int | DTypeLike) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if (name := ONNX_TYPES.get(element_type)) is None:
        raise UsageError(f"an OrtValue cannot hold ONNX's type {element_type}")
    return np.dtype(name) if hasattr(np, name) or name == "bool" else ml_dtype(name)


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise UsageError(f"a session runs on the CPU, so it has no memory on {device_type!r}")


def array_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> Array:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise UsageError(f"there is no tensor of the shape {list(shape)} at the address {address}")
    memory = memoryview((ctypes.c_char * size).from_address(address) if size else bytearray())
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """Stands in for onnxruntime.OrtValue. It shares the memory of the array that it is made from."""

    def __init__(self, value: Any) -> None:
        self._value = value  # As `InferenceSession.run` has it: an array, a list or None.

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the array's bits as that type."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise UsageError(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        check_device(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise Error("this OrtValue holds no tensor")
        return self._value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        own, new = self.numpy(), np.asarray(data)
        if (new.dtype, new.size) != (own.dtype, own.size):
            raise UsageError(f"the OrtValue has {own.size} elements of {own.dtype}, not {new.size} of {new.dtype}")
        own[...] = new.reshape(own.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        name = self.numpy().dtype.name
        return f"tensor({ELEMENT_NAMES.get(name, name.replace('_', ''))})"

    def element_type(self) -> int:
        name = self.numpy().dtype.name
        if (number := next((number for number in ONNX_TYPES if ONNX_TYPES[number] == name), None)) is None:
            raise Error(f"airc has no number for the type {name}")
        return number

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)


def unwrapped(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value


def fits(array: Array, result: Any) -> bool:
    return isinstance(result, np.ndarray) and (result.dtype, result.shape) == (array.dtype, array.shape)


class IOBinding:
    """Stands in for onnxruntime.IOBinding. A run reads the bound memory as it is then, and writes outputs in place."""

    def __init__(self, session: object, input_names: Collection[str]) -> None:
        self._session = session
        self._input_names = input_names
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        self._in_callers_memory: set[str] = set()

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise UsageError(f"the model has no input '{name}'")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not ortvalue.numpy().flags.writeable:
            raise UsageError(f"the memory for output '{name}' is read-only")
        self._outputs[name] = ortvalue
        self._in_callers_memory.add(name)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, the next run allocates one, and later runs reuse it while the shape stays."""
        check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = OrtValue(None)
            self._in_callers_memory.discard(name)
        elif element_type is None or shape is None:
            raise UsageError("a buffer needs its element_type and its shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else unwrapped(value) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._in_callers_memory.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on a CPU."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for on a CPU."""

    def _run(self, run: Callable[[list[str], Mapping[str, Any], Mapping[str, Array]], list[Any]]) -> None:
        """`run` takes the outputs' names, the inputs, and arrays that it may write outputs into."""
        if not self._outputs:
            raise UsageError("no output is bound")
        arrays = {name: value.numpy() for name, value in self._outputs.items() if value.is_tensor()}
        results = dict(zip(self._outputs, run(list(self._outputs), self._inputs, arrays), strict=True))
        for name, result in results.items():
            if name in arrays and fits(arrays[name], result):
                if result is not arrays[name]:
                    arrays[name][...] = result
            elif name in self._in_callers_memory:
                made = f"{result.dtype}{list(result.shape)}" if isinstance(result, np.ndarray) else "no tensor"
                raise Error(f"output '{name}' is {made}, but {arrays[name].dtype}{list(arrays[name].shape)} is bound")
            else:
                self._outputs[name] = OrtValue(result)

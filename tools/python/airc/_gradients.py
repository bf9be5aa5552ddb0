"""The tensors that `grad`, `jacobian` and `train` add to a model's interface."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airc._arrays import Array, Layout, convert, numpy_dtype, type_text
from airc._library import Context, Library

# The numbers of the header's model_function, and the option that adds each.
FUNCTIONS = {"backward": (1, "grad"), "jacobian": (2, "jacobian"), "train_step": (3, "train")}
TAPE_WORDS = 12  # Beside one for each dimension.


@dataclass(frozen=True)
class Added:
    number: int
    name: str
    dtype: np.dtype[Any]
    rank: int

    @property
    def subject(self) -> str:
        """The x of "grad:x"."""
        return self.name.partition(":")[2]


class Function:
    """One of the functions that differentiation adds."""

    def __init__(self, library: Library, name: str) -> None:
        self._library = library
        self.number, option = FUNCTIONS[name]
        first = len(library.manifest["inputs"]) + len(library.manifest["outputs"])
        entries = library.manifest.get("added_tensors", [])
        self.count = first + len(entries)
        self.inputs: list[Added] = []
        self.outputs: list[Added] = []
        for number, entry in enumerate(entries, first):
            if entry["function"] == name:
                added = Added(number, entry["name"], numpy_dtype(entry["dtype"]), len(entry["shape"]))
                (self.inputs if entry["is_input"] else self.outputs).append(added)
        if not self.outputs:
            raise library.error(f"it was compiled without `{option}`")

    def largest_shape(self, tensor: Added, sizes: ctypes.Array[c_int64]) -> tuple[int, ...]:
        shape = (c_int64 * tensor.rank)()
        self._library.check(self._library.functions["shape_for"](tensor.number, sizes, shape))
        return tuple(shape)

    def checked(self, tensor: Added, value: ArrayLike, shape: tuple[int, ...]) -> Array:
        array = convert(tensor.name, value, tensor.dtype)
        if (array.dtype, array.shape) != (tensor.dtype, shape):
            found, wanted = type_text(array.dtype, array.shape), type_text(tensor.dtype, shape)
            raise self._library.error(f"'{tensor.name}' is {found}, but must be {wanted}")
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()

    def call(
        self, context: Context, sizes: ctypes.Array[c_int64], own: Sequence[int], inputs: Sequence[Array]
    ) -> list[Array]:
        """`own` has the addresses of the model's inputs and outputs, if the function takes those."""
        outputs = [np.empty(self.largest_shape(tensor, sizes), tensor.dtype) for tensor in self.outputs]
        pointers = (c_void_p * self.count)(*own)
        for tensor, array in zip(self.inputs + self.outputs, [*inputs, *outputs], strict=True):
            pointers[tensor.number] = array.ctypes.data
        self._library.check(self._library.functions["call"](context, self.number, pointers))
        return outputs

    def cotangents(self, given: Mapping[str, ArrayLike] | ArrayLike, outputs: Mapping[str, Array]) -> list[Array]:
        names = [tensor.subject for tensor in self.inputs]
        if not isinstance(given, Mapping):
            if len(names) != 1:
                raise self._library.error(
                    f"the model has {len(names)} outputs of floats; give their cotangents by name"
                )
            given = {names[0]: given}
        if unknown := given.keys() - names:
            raise self._library.error(f"the model has no output '{min(unknown)}' of floats")
        return [
            self.checked(tensor, given[name], outputs[name].shape)
            if name in given
            else np.zeros_like(outputs[name], order="C")
            for tensor, name in zip(self.inputs, names, strict=True)
        ]


class Step:
    """The arguments of `train_step` for inputs of one shape. Making them costs as much as a small model's step."""

    def __init__(self, function: Function, sizes: ctypes.Array[c_int64], inputs: int, outputs: list[Layout]) -> None:
        self.sizes = sizes
        self.labels = np.empty(function.largest_shape(function.inputs[0], sizes), function.inputs[0].dtype)
        self.rate, self.loss = ctypes.c_float(), ctypes.c_float()
        self._outputs = list(map(Layout.empty, outputs))
        self.pointers = (c_void_p * function.count)(*[None] * inputs, *map(Layout.address, outputs, self._outputs))
        addresses = (self.labels.ctypes.data, ctypes.addressof(self.rate), ctypes.addressof(self.loss))
        for tensor, address in zip(function.inputs + function.outputs, addresses, strict=True):
            self.pointers[tensor.number] = address


def new_tape(library: Library) -> ctypes.Array[c_int64]:
    sizes: int = library.manifest["tape_sizes"]
    return (c_int64 * (TAPE_WORDS + sizes))()


def trained_weights(library: Library) -> dict[str, Array]:
    def copy_of(entry: dict[str, Any]) -> Array:
        dtype = numpy_dtype(entry["dtype"])
        strides = [dtype.itemsize * stride for stride in entry["strides"]] if "strides" in entry else None
        return np.ndarray(entry["shape"], dtype, library.cache, entry["offset"], strides).copy()

    return {entry["name"]: copy_of(entry) for entry in library.manifest["cache"]["tensors"] if entry.get("is_weight")}

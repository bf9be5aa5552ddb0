"""Between NumPy's arrays and the storage that generated code takes."""

import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airc._command import Error

Array: TypeAlias = NDArray[Any]
SIBLINGS = ({"float32", "float64"}, {"int32", "int64"})


# NumPy 2 has moved it.
byte_bounds = getattr(np.lib, "array_utils", np).byte_bounds


def ml_dtype(name: str) -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError as error:
        raise Error(f"NumPy has no {name} of its own; run `pip install ml_dtypes`") from error
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        return ml_dtype("bfloat16")
    return np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def airc_dtype(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "fiu" else dtype.name.replace("bfloat", "bf")


def type_text(dtype: np.dtype[Any], shape: Sequence[int | str]) -> str:
    return f"{airc_dtype(dtype)}[{', '.join(map(str, shape))}]"


def convert(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Takes what `airc run` takes, and Python's own numbers. Anything else keeps its type, for the caller to refuse."""
    array = np.asarray(value)
    if array.dtype == dtype or array.dtype.kind not in "biuf":
        return array
    is_sibling = {array.dtype.name, dtype.name} in SIBLINGS
    is_typeless = not hasattr(value, "dtype")
    if not (is_sibling or is_typeless or array.dtype.name == dtype.name):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    is_exact = dtype.kind in "biu"
    if not (np.array_equal(converted, array) if is_exact else np.array_equal(np.isinf(converted), np.isinf(array))):
        return array
    if is_sibling and not is_typeless:
        warnings.warn(f"input '{name}' is {airc_dtype(array.dtype)}; taking it as {airc_dtype(dtype)}", stacklevel=4)
    return converted


def overlapping(written: Sequence[Array], read: Iterable[Array]) -> int | None:
    """The position of a written array that may share memory with another. A KV cache has too many to try all pairs."""
    arrays = sorted((*byte_bounds(array), index) for index, array in enumerate([*written, *read]) if array.size)
    reach, written_reach, writer = 0, 0, 0
    for start, end, index in arrays:
        if index < len(written) and start < reach:
            return max(index, writer) if start < written_reach else index
        if start < written_reach:
            return writer
        reach = max(reach, end)
        if index < len(written):
            written_reach, writer = end, index
    return None


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in its storage, in bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @functools.cached_property
    def is_plain(self) -> bool:
        steps = [self.dtype.itemsize * int(np.prod(self.shape[axis + 1 :])) for axis in range(len(self.shape))]
        return 0 in self.shape or (self.offset == 0 and self._has_strides(tuple(steps)))

    def holds(self, array: Array) -> bool:
        """Whether the code can use this array, of the right type and shape, where it is."""
        return array.flags.aligned and (array.flags.c_contiguous if self.is_plain else self._has_strides(array.strides))

    def empty(self) -> Array:
        if self.is_plain:
            return np.empty(self.shape, self.dtype)
        last = self.offset + sum(max(step, 0) * (size - 1) for size, step in zip(self.shape, self.strides, strict=True))
        storage = np.zeros(last + self.dtype.itemsize, np.uint8)
        return np.ndarray(self.shape, self.dtype, storage, self.offset, self.strides)

    def placed(self, array: Array) -> Array:
        if self.holds(array):
            return array
        copy = self.empty()
        copy[...] = array
        return copy

    def address(self, array: Array) -> int:
        return array.ctypes.data - (0 if self.is_plain else self.offset)

    def _has_strides(self, strides: tuple[int, ...]) -> bool:
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, strides, strict=True))

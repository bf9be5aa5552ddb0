"""A compiled model that is called with arrays."""

import contextlib
import copy
import ctypes
import math
import weakref
from collections.abc import Callable, Mapping
from ctypes import c_int64, c_void_p
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from airc._arrays import Array, Layout, convert, numpy_dtype, overlapping, type_text
from airc._command import Inputs, Options, Source
from airc._fork import Lock
from airc._gradients import Function, Step, new_tape, trained_weights
from airc._library import Bytes, Context, Library, allocate

Shapes: TypeAlias = tuple[tuple[int, ...], ...]
MAX_PLANS = 256
RENAMING_HINT = "; axes of one name have one size, unless `shapes` renames them"


@dataclass(frozen=True)
class Tensor:
    """An input or an output. A size that is not fixed is a dimension's name, or an expression."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Plan:
    """What follows from the inputs' shapes."""

    sizes: ctypes.Array[c_int64]  # The context's `input_shapes`, or its `dims`.
    workspace_size: int
    inputs: list[Layout]
    outputs: list[Layout]


@dataclass(frozen=True)
class Frame:
    """What one call needs to itself. Making it costs more than running a small model, so calls reuse it."""

    workspace: Bytes
    context: Context
    inputs: ctypes.Array[c_void_p]
    outputs: ctypes.Array[c_void_p]
    shapes: ctypes.Array[c_int64]


class Model:
    """What `compile` returns. Several threads may call it at once. It can be forked and pickled."""

    def __init__(self, library: Library) -> None:
        self.manifest = library.manifest
        self.inputs, self.outputs = (
            tuple(
                Tensor(item["name"], numpy_dtype(item["dtype"]), tuple(item["shape"])) for item in self.manifest[side]
            )
            for side in ("inputs", "outputs")
        )
        self._library = library
        self._names = [tensor.name for tensor in self.inputs]
        added = self.manifest.get("added_tensors", [])
        self._max_rank = max(
            [1, *(len(item["shape"]) for item in self.manifest["inputs"] + self.manifest["outputs"] + added)]
        )
        self._functions: dict[str, Function] = {}
        self._step: Step | None = None
        # The library in an older pickle takes only `dims`.
        self._takes_shapes = "shape_for" in library.functions
        self._plans: dict[Shapes, Plan] = {}
        self._idle_frames: list[Frame] = []
        # Runs share nothing but the state of a program that has some.
        self._turn = Lock(fork_waits=True) if library.cache_size else contextlib.nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._turn:
            state = self._library.cache.copy()
        return Model, (copy.copy(self._library),), {"state": state}

    def __setstate__(self, saved: dict[str, Bytes]) -> None:
        self._library.cache[:] = saved["state"]

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Takes the inputs in order or by name. Returns the output, or a tuple if there are several."""
        outputs = self._execute(*self._bind(self._by_name(arrays, named)), {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Inputs, out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Returns the outputs by name. Those that `out` names are written into its arrays.

        An output that updates an input, such as a KV cache, may have that input's array, which saves a copy.
        """
        outputs = self._execute(*self._bind(inputs), out or {})
        return {tensor.name: array for tensor, array in zip(self.outputs, outputs, strict=True)}

    def reset(self) -> None:
        """Gives a model that keeps state from run to run the state that it began with."""
        with self._turn:
            self._library.cache[:] = 0

    def vjp(
        self, /, *arrays: ArrayLike, **named: ArrayLike
    ) -> tuple[Any, Callable[[Inputs | ArrayLike], dict[str, Array]]]:
        """Runs a model that was compiled with `grad`. Returns what a call does, and the backward pass of this run.

        That takes the output's cotangent, or several by name, of which missing ones are zeros. It returns the gradients
        by name, and can be called again until a training step changes the weights.
        """
        function = self._function("backward")
        plan, inputs = self._bind(self._by_name(arrays, named))
        frame, tape = self._take_frame(plan.workspace_size), new_tape(self._library)
        frame.context.tape = ctypes.addressof(tape)
        outputs = self._execute(plan, inputs, {}, frame)
        by_name = {tensor.name: array for tensor, array in zip(self.outputs, outputs, strict=True)}
        turn = self._turn if self._library.cache_size else Lock()

        def backward(cotangents: Inputs | ArrayLike) -> dict[str, Array]:
            with turn:
                gradients = function.call(frame.context, plan.sizes, [], function.cotangents(cotangents, by_name))
            return {tensor.subject: array for tensor, array in zip(function.outputs, gradients, strict=True)}

        weakref.finalize(backward, self._release, frame, tape)
        return outputs[0] if len(outputs) == 1 else tuple(outputs), backward

    def jacobian(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Of a model that was compiled with `jacobian`: an output's axes, and then an input's.

        If there are several, returns them under the names "OUTPUT:INPUT".
        """
        function = self._function("jacobian")
        plan, inputs = self._bind(self._by_name(arrays, named))
        own = [*map(Layout.placed, plan.inputs, inputs), *map(Layout.empty, plan.outputs)]
        addresses = list(map(Layout.address, plan.inputs + plan.outputs, own))
        frame = self._take_frame(plan.workspace_size)
        frame.context.input_shapes = ctypes.addressof(plan.sizes)
        with self._turn:
            jacobians = function.call(frame.context, plan.sizes, addresses, [])
        self._idle_frames.append(frame)
        names = [tensor.subject for tensor in function.outputs]
        return jacobians[0] if len(jacobians) == 1 else dict(zip(names, jacobians, strict=True))

    def train_step(self, inputs: Inputs | ArrayLike, labels: ArrayLike, learning_rate: float) -> float:
        """One step of a model that was compiled with `train`. Returns the loss from before it."""
        function = self._function("train_step")
        plan, arrays = self._bind(inputs if isinstance(inputs, Mapping) else self._by_name((inputs,), {}))
        inputs_at = list(map(Layout.placed, plan.inputs, arrays))
        frame = self._take_frame(plan.workspace_size)
        frame.context.input_shapes = ctypes.addressof(plan.sizes)
        with self._turn:
            if self._step is None or self._step.sizes is not plan.sizes:
                self._step = Step(function, plan.sizes, len(arrays), plan.outputs)
            step, given = self._step, np.asarray(labels)
            if given.shape != step.labels.shape or not np.can_cast(given.dtype, step.labels.dtype):
                given = function.checked(function.inputs[0], labels, step.labels.shape)
            step.labels[...] = given
            step.rate.value = learning_rate
            step.pointers[: len(arrays)] = list(map(Layout.address, plan.inputs, inputs_at))
            status = self._library.functions["call"](frame.context, function.number, step.pointers)
            loss = step.loss.value
        self._idle_frames.append(frame)
        self._library.check(status)
        return loss

    def trained_weights(self) -> dict[str, Array]:
        """Copies of them by name, in the file's layout."""
        self._function("train_step")
        with self._turn:
            if not self._library.cache[:8].any():
                raise self._library.error("it has not run yet, so its weights are still those of the file")
            return trained_weights(self._library)

    def save_state(self) -> bytes:
        """All that lasts from run to run, such as trained weights and the optimiser's moments."""
        with self._turn:
            return self._library.cache[: self._library.cache_size].tobytes()

    def load_state(self, state: bytes) -> None:
        """Takes what `save_state` gave, or the cache of a C program for the same model and training options."""
        given = np.frombuffer(state, np.uint8)
        if given.size != self._library.cache_size:
            raise self._library.error(f"its state has {self._library.cache_size} bytes, not {given.size}")
        header = self.manifest.get("cache", {}).get("header")
        if header and given[:24].any() and given[:24].view(np.int64).tolist() != [int(word, 16) for word in header]:
            raise self._library.error("this is the training state of another model, or of other options")
        with self._turn:
            self._library.cache[: given.size] = given

    def _by_name(self, arrays: tuple[ArrayLike, ...], named: Inputs) -> Inputs:
        if len(arrays) > len(self._names):
            raise self._library.error(f"the model takes {len(self._names)} inputs, not {len(arrays)}")
        given = dict(zip(self._names, arrays, strict=False))
        if twice := given.keys() & named.keys():
            raise self._library.error(f"input '{min(twice)}' is given twice")
        return {**given, **named}

    def _function(self, name: str) -> Function:
        if name not in self._functions:
            self._functions[name] = Function(self._library, name)
        return self._functions[name]

    def _release(self, frame: Frame, _tape: object) -> None:
        frame.context.tape = None
        self._idle_frames.append(frame)

    def _execute(
        self, plan: Plan, arrays: list[Array], out: Mapping[str, Array], held: Frame | None = None
    ) -> list[Array]:
        inputs = list(map(Layout.placed, plan.inputs, arrays))
        outputs = self._given_outputs(plan, inputs, out) if out else list(map(Layout.empty, plan.outputs))
        frame = held or self._take_frame(plan.workspace_size)
        setattr(frame.context, "input_shapes" if self._takes_shapes else "dims", ctypes.addressof(plan.sizes))
        frame.inputs[:] = list(map(Layout.address, plan.inputs, inputs))
        frame.outputs[:] = list(map(Layout.address, plan.outputs, outputs))
        with self._turn:
            status = self._library.functions["run_tensors"](frame.context, frame.inputs, frame.outputs)
        shapes = frame.shapes[:]
        if held is None:
            self._idle_frames.append(frame)
        self._library.check(status)
        for index, array in enumerate(outputs):
            shape = tuple(shapes[index * self._max_rank : index * self._max_rank + array.ndim])
            if shape != array.shape:
                outputs[index] = array.reshape(-1)[: math.prod(shape)].reshape(shape)
        return outputs

    def _take_frame(self, size: int) -> Frame:
        try:
            frame = self._idle_frames.pop()
            if frame.workspace.size >= size:
                return frame
        except IndexError:
            pass
        workspace, shapes = allocate(size), (c_int64 * (self._max_rank * len(self.outputs)))()
        context = self._library.context(workspace)
        context.output_shapes = ctypes.addressof(shapes)
        return Frame(workspace, context, (c_void_p * len(self.inputs))(), (c_void_p * len(self.outputs))(), shapes)

    def _bind(self, given: Inputs) -> tuple[Plan, list[Array]]:
        """Fails unless the inputs fit."""
        if unknown := given.keys() - self._names:
            known = ", ".join(f"'{name}'" for name in sorted(self._names)) or "none"
            raise self._library.error(f"the model has no input '{min(unknown)}'; it has {known}")
        arrays = []
        for tensor in self.inputs:
            if tensor.name not in given:
                raise self._library.error(f"missing input '{tensor.name}' {type_text(tensor.dtype, tensor.shape)}")
            arrays.append(convert(tensor.name, given[tensor.name], tensor.dtype))
            if arrays[-1].dtype != tensor.dtype or arrays[-1].ndim != len(tensor.shape):
                raise self._mismatch(tensor, arrays[-1], {})
        shapes = tuple(array.shape for array in arrays)
        if (plan := self._plans.get(shapes)) is None:
            if len(self._plans) >= MAX_PLANS:
                self._plans.clear()
            plan = self._plans[shapes] = self._plan(arrays)
        return plan, arrays

    def _mismatch(self, tensor: Tensor, array: Array, sizes: Mapping[int | str, int]) -> Exception:
        known = ", ".join(f"{size} = {sizes[size]}" for size in tensor.shape if isinstance(size, str) and size in sizes)
        return self._library.error(
            f"input '{tensor.name}' is {type_text(array.dtype, array.shape)}, "
            f"but the model takes {type_text(tensor.dtype, tensor.shape)}{known and ' with '}{known}"
            + (
                RENAMING_HINT
                if any(sizes.get(a, b) != b for a, b in zip(tensor.shape, array.shape, strict=False))
                else ""
            )
        )

    def _plan(self, arrays: list[Array]) -> Plan:
        sizes: dict[int | str, int] = {}
        for tensor, array in zip(self.inputs, arrays, strict=True):
            sizes = dict(zip(tensor.shape[::-1], array.shape[::-1], strict=True)) | sizes
        for dim in self.manifest["dims"] + self.manifest.get("unlisted_dims", []):
            name, low, high = dim["name"], dim["min"], dim["max"]
            if not low <= sizes[name] <= high:
                raise self._library.error(f"dimension '{name}' is {sizes[name]}, but the model takes {low} to {high}")
        if self._takes_shapes:
            values = [size for array in arrays for size in array.shape + (0,) * (self._max_rank - array.ndim)]
        else:
            values = [sizes[dim["name"]] for dim in self.manifest["dims"]]
        given = (c_int64 * len(values))(*values)
        layouts = [self._layout(index, tensor, given) for index, tensor in enumerate(self.inputs + self.outputs)]
        for tensor, array, layout in zip(self.inputs, arrays, layouts, strict=False):
            if array.shape != layout.shape:
                raise self._mismatch(tensor, array, sizes)
        size = self._query("workspace_size")(given, self._library.threads)
        return Plan(given, size, layouts[: len(arrays)], layouts[len(arrays) :])

    def _query(self, name: str) -> Any:
        return self._library.functions[f"{name}_for" if self._takes_shapes else name]

    def _layout(self, index: int, tensor: Tensor, sizes: ctypes.Array[c_int64]) -> Layout:
        numbers = c_int64 * len(tensor.shape)
        shape, strides, offset, step = numbers(), numbers(), c_int64(), tensor.dtype.itemsize
        self._library.check(self._query("shape")(index, sizes, shape))
        self._library.check(self._query("strides")(index, sizes, strides, offset))
        return Layout(tensor.dtype, tuple(shape), tuple(step * stride for stride in strides), step * offset.value)

    def _given_outputs(self, plan: Plan, inputs: list[Array], out: Mapping[str, Array]) -> list[Array]:
        if unknown := out.keys() - {tensor.name for tensor in self.outputs}:
            raise self._library.error(f"the model has no output '{min(unknown)}'")
        read = dict(zip(self._names, inputs, strict=True))
        outputs: list[Array] = []
        for tensor, layout, entry in zip(self.outputs, plan.outputs, self.manifest["outputs"], strict=True):
            array = out[tensor.name] if tensor.name in out else layout.empty()
            outputs.append(array)
            # The run itself refuses one buffer for two shapes.
            if array is read.get(entry.get("updates")) and array.flags.writeable:
                del read[entry["updates"]]
            elif (array.dtype, array.shape) != (layout.dtype, layout.shape):
                wanted, found = type_text(layout.dtype, layout.shape), type_text(array.dtype, array.shape)
                raise self._library.error(f"output '{tensor.name}' is {wanted}, but its array is {found}")
            elif not (array.flags.writeable and layout.holds(array)):
                raise self._library.error(f"the array for output '{tensor.name}' is read-only, or has other strides")
        if (index := overlapping(outputs, read.values())) is not None:
            raise self._library.error(f"the array for output '{self.outputs[index].name}' overlaps another tensor")
        return outputs


def compile(model: Source, *, threads: int = 1, **options: Unpack[Options]) -> Model:
    """Compiles an ONNX, .tflite or .air model, builds it with $CC unless the cache has it, and loads it.

    It also takes a folder that `airc compile` has written.
    """
    return Model(Library.build(model, threads, options))

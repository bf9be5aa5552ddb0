"""Gradients from `airc run --grad`, and their check against finite differences in float64."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from driver import airc, input_options, run_model, save_inputs

STEP = 1e-6
TOLERANCE = 1e-6


def in_float64(graph):
    """Changes the graph, and those inside it."""
    tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute if a.HasField("t"))]
    for tensor in tensors:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f8"), tensor.name))
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.DOUBLE
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
            if attribute.HasField("g"):
                in_float64(attribute.g)


def run_gradients(model, inputs, names, cotangents, *options, env=None):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "cotangents").mkdir()
        files = save_inputs(cotangents, Path(scratch, "cotangents"))
        seeds = [f"--cotangent={name}={file}" for name, file in files.items()]
        given = input_options(save_inputs(inputs, scratch))
        airc(
            "run",
            model,
            *given,
            *seeds,
            *(f"--grad={name}" for name in names),
            "--output-dir",
            scratch,
            *options,
            env=env,
        )
        return [np.load(Path(scratch, f"grad_{index}.npy")) for index in range(len(names))]


class Differences:
    """A model in float64, with a random cotangent for each output of floats. `names` are its inputs and weights."""

    def __init__(self, model, inputs, folder, seed=0, options=()):
        self.options = options
        self.random = np.random.default_rng(seed)
        self.model = copy.deepcopy(model)
        in_float64(self.model.graph)
        self.file = folder / "wide.onnx"
        self.inputs = {name: array.astype("f8") if array.dtype == "f4" else array for name, array in inputs.items()}
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.names = [name for name, array in (self.inputs | self.weights).items() if array.dtype == "f8"]
        self.outputs = self._outputs({})
        self.cotangents = {
            name: self.random.standard_normal(array.shape)
            for name, array in self.outputs.items()
            if array.dtype == "f8"
        }

    def _outputs(self, changes):
        model = copy.deepcopy(self.model)
        for tensor in model.graph.initializer:
            if tensor.name in changes:
                tensor.CopyFrom(
                    numpy_helper.from_array(np.asarray(self.weights[tensor.name] + changes[tensor.name]), tensor.name)
                )
        file = self.file.with_name("changed.onnx") if changes else self.file
        onnx.save(model, file)
        inputs = {name: array + changes[name] if name in changes else array for name, array in self.inputs.items()}
        return dict(
            zip(
                (output.name for output in model.graph.output),
                run_model(file, inputs, "--reference", *self.options),
                strict=True,
            )
        )

    def gradients(self, *options, env=None):
        return run_gradients(self.file, self.inputs, self.names, self.cotangents, *self.options, *options, env=env)

    def _slope(self, direction, step):
        moved = self._outputs({name: step * change for name, change in direction.items()})
        return sum(np.sum((moved[name] - self.outputs[name]) * seed) for name, seed in self.cotangents.items()) / step

    def check(self, gradients, groups=None):
        """Along a random direction for each group of tensors. Returns how many directions met no kink."""
        assert [g.shape for g in gradients] == [(self.inputs | self.weights)[name].shape for name in self.names]
        pairs = list(zip(self.names, gradients, strict=True))
        groups = min(groups or len(pairs), len(pairs))
        noise = 1e-15 / STEP * sum(np.abs(self.outputs[name] * seed).sum() for name, seed in self.cotangents.items())
        smooth = 0
        for group in (pairs[first::groups] for first in range(groups)):
            direction = {name: self.random.standard_normal(gradient.shape) for name, gradient in group}
            terms = np.concatenate([np.ravel(gradient * direction[name]) for name, gradient in group])
            after, before = self._slope(direction, STEP), self._slope(direction, -STEP)
            bound = TOLERANCE * (np.linalg.norm(terms) + abs(after)) + 10 * noise + 1e-8
            if abs(terms.sum() - (after + before) / 2) <= bound:
                smooth += 1
                continue
            # At a kink the two sides differ, and by at least as much as any of its slopes does from their mean.
            assert abs(terms.sum() - (after + before) / 2) <= 2 * abs(after - before), (
                f"{list(direction)}: {terms.sum()} is not {before} or {after}"
            )
        return smooth

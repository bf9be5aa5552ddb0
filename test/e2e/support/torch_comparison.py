"""Compares the programs that airc generates for exported calls with PyTorch and ONNX Runtime."""

import copy
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper

import oracle
from driver import airc, execute, load_outputs, save_inputs
from torch_calls import CALLS, SIZES
from torch_exports import VARIANTS, export, rename


@dataclass
class Run:
    sizes: dict
    inputs: dict
    pytorch: list
    runtime: list | None  # None where ONNX Runtime cannot run the model.
    program: list | None = None

    def matches(self, *references):
        """Whether each element of the program's outputs is close to that of one of the references."""
        given = [outputs for outputs in references if outputs is not None]
        return all(is_close(actual, *[outputs[i] for outputs in given]) for i, actual in enumerate(self.program))


@dataclass
class Case:
    """One graph of a call, and the variants that export it."""

    name: str
    model: onnx.ModelProto
    variants: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    refusal: str = ""


def is_close(actual, *choices):
    """Element by element, so that a large value hides no error in the others."""
    rtol, atol = (2e-3, 2e-3) if actual.dtype == np.float16 else (1e-4, 2e-5)
    close = [
        np.isclose(actual, choice, rtol, atol, equal_nan=True) if actual.dtype.kind == "f" else actual == choice
        for choice in choices
        if (choice.dtype, choice.shape) == (actual.dtype, actual.shape)
    ]
    return np.any(close, axis=0).all()


def fits(value, array):
    dims = value.type.tensor_type.shape.dim
    return all(dim.dim_value in (0, size) for dim, size in zip(dims, array.shape, strict=True))


def runs_of(call, model):
    """One for each of the sizes that the exporter has kept the graph valid for."""
    try:
        session = oracle.session(model.SerializeToString())
    except Exception:  # Its exceptions have no base of their own.
        session = None
    runs = []
    for sizes in SIZES if any(given.named_axes() for given in call.inputs) else SIZES[:1]:
        arrays = {f"x{position}": array for position, array in enumerate(call.arrays(sizes))}
        inputs = {value.name: arrays[value.name] for value in model.graph.input}
        if not all(fits(value, inputs[value.name]) for value in model.graph.input):
            continue
        try:
            runtime = session and session.run(None, inputs)
        except Exception:
            if runs and runs[0].runtime is not None:
                continue  # The graph holds constants that suit only the first sizes.
            runtime = None
        runs.append(Run(sizes, inputs, [y.numpy() for y in call(*call.tensors(sizes))], runtime))
    return runs


def side_by_side(cases):
    graph = onnx.GraphProto()
    for position, case in enumerate(cases):
        part = copy.deepcopy(case.model.graph)
        rename(part, f"case{position}_{{}}".format)
        graph.MergeFrom(part)
    return helper.make_model(graph, opset_imports=cases[0].model.opset_import, ir_version=10)


def error_in(result):
    """A refusal has the status 1. Any other failure is a crash."""
    assert result.returncode in (0, 1), result.stderr
    return " ".join(result.stderr.split()) if result.returncode else None


def run_together(cases, folder):
    """Builds one program for all of them and runs it at each size. Returns the error, if there is one."""
    onnx.save(side_by_side(cases), folder / "model.onnx")
    if error := error_in(airc("compile", "model.onnx", "-o", ".", "--name", "net", cwd=folder, status=None)):
        return error
    built = execute("make", "net", cwd=folder, status=None)
    assert built.returncode == 0, built.stderr
    for index in range(max(len(case.runs) for case in cases)):
        runs = [case.runs[min(index, len(case.runs) - 1)] for case in cases]
        files = save_inputs(dict(enumerate(array for run in runs for array in run.inputs.values())), folder)
        options = ["--weights", "net.weights", "--threads", 1 + index % 2, "--output-dir", "."]
        if error := error_in(execute(folder / "net", *options, *files.values(), cwd=folder, status=None)):
            return error
        outputs = iter(load_outputs(folder))
        for run in runs:
            run.program = [next(outputs) for _ in run.pytorch]
    return None


def run_cases(cases):
    """A batch that is refused is halved."""
    with tempfile.TemporaryDirectory() as folder:
        error = run_together(cases, Path(folder))
    if error and len(cases) == 1:
        cases[0].refusal = error
    elif error:
        run_cases(cases[: len(cases) // 2])
        run_cases(cases[len(cases) // 2 :])


def compare(names, doomed=frozenset()):
    """Returns the cases of these calls, and the (name, variant) pairs that cannot be exported.

    The `doomed` pairs are expected among those, and are tried alone so that they spoil no batch.
    """
    torch.set_num_threads(1)
    cases, unexported = {}, set()
    for variant in VARIANTS:
        batches = [[CALLS[name]] for name in names if (name, variant) in doomed]
        batches.append([CALLS[name] for name in names if (name, variant) not in doomed])
        for name, model in (item for batch in batches if batch for item in export(batch, variant).items()):
            if model is None:
                unexported.add((name, variant))
            else:
                cases.setdefault((name, model.graph.SerializeToString()), Case(name, model)).variants.append(variant)
    by_opset = {}
    for case in cases.values():
        case.runs = runs_of(CALLS[case.name], case.model)
        by_opset.setdefault(next(o.version for o in case.model.opset_import if not o.domain), []).append(case)
    for batch in by_opset.values():
        run_cases(batch)
    return [*cases.values()], unexported

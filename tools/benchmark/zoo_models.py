"""Exports the zoo's architectures, and converts them to f16 and int8 with ONNX Runtime's own tools."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import models
from benchmark.zoo_architectures import ARCHITECTURES, VOCABULARY, Architecture

FORMS = ["f32", "f16", "int8"]


def sample(architecture: Architecture, batch: int = 1) -> NDArray[Any]:
    random, shape = np.random.default_rng(0), (batch, *architecture.shape[1:])
    return (
        random.integers(5, VOCABULARY, shape) if architecture.has_tokens else random.standard_normal(shape, np.float32)
    )


def export(name: str, path: Path) -> None:
    import torch

    from benchmark import architectures

    architecture = ARCHITECTURES[name]
    torch.manual_seed(0)
    module = architectures.FirstOutput(architecture.make())
    module = architectures.calibrated(module, torch.from_numpy(sample(architecture, 4)))
    axes = {axis: letter for axis, letter in enumerate(architecture.symbols) if letter != "-"}
    example = torch.from_numpy(sample(architecture, 2))
    example[1, -1] = 0  # A mask of all ones would be traced as no mask.
    models.export(module, {"x": example}, axes, path, dynamo=False)


def to_f16(name: str, path: Path) -> None:
    import onnx
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(fetch(name, "f32")))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def to_int8(name: str, path: Path) -> None:
    from onnxruntime import quantization

    architecture = ARCHITECTURES[name]

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = iter([{"x": sample(architecture, 2)}])

        def get_next(self) -> Any:
            return next(self.left, None)

    # Seven bits keep ONNX Runtime's own sums from saturating on processors without VNNI.
    options = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
    if architecture.is_convolutional:
        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(fetch(name, "f32"), path, Samples(), **options)
    else:
        quantization.quantize_dynamic(fetch(name, "f32"), path, op_types_to_quantize=["MatMul", "Gemm"], **options)


def file_name(name: str, form: str) -> str:
    return f"zoo/{name}_{form}.onnx"


def fetch(name: str, form: str) -> Path:
    maker = {"f32": export, "f16": to_f16, "int8": to_int8}[form]
    return models.ensure(models.location(file_name(name, form)), partial(maker, name))

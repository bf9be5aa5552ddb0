"""ONNX's sequences, optionals, maps and small types, to and from the plain tensors that generated code has."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from airc._arrays import Array, convert, ml_dtype, numpy_dtype

Entry: TypeAlias = Mapping[str, Any]  # A value as the model declares it, or a tensor of the manifest.
# ONNX's names, where NumPy's or ml_dtypes' differ.
ELEMENT_NAMES = {"float32": "float", "float64": "double"}


def type_name(declared: Entry) -> str:
    """As ONNX Runtime writes it."""
    name = declared.get("small_type") or (numpy_dtype(declared["dtype"]).name if declared["dtype"] else "undefined")
    text = f"tensor({ELEMENT_NAMES.get(name, name)})"
    for flag, form in (("is_map", "map(int64,{})"), ("is_sequence", "seq({})"), ("is_optional", "optional({})")):
        text = form.format(text) if declared.get(flag) else text
    return text


def small_dtype(name: str) -> np.dtype[Any]:
    return ml_dtype(
        "float4_e2m1fn" if name == "float4e2m1" else name.replace("float8", "float8_").replace("m0", "m0fnu")
    )


def as_tensor(name: str, value: Any, declared: Entry) -> Array:
    if not declared["dtype"]:
        return np.asarray(value)
    dtype, small = numpy_dtype(declared["dtype"]), declared.get("small_type")
    if small and getattr(value, "dtype", dtype) != dtype and value.dtype == small_dtype(small):
        return np.asarray(value.view(dtype) if small.startswith("float") else value.astype(dtype))
    return convert(name, value, dtype)


def flatten(feeds: Mapping[str, Any], inputs: Mapping[str, Entry]) -> dict[str, Array]:
    """An optional that is left out, or None, is absent."""
    tensors = {
        f"{name}.present": np.array(feeds.get(name) is not None) for name in inputs if inputs[name].get("is_optional")
    }
    for name, value in feeds.items():
        declared = inputs.get(name, {"dtype": None})
        if value is None and declared.get("is_optional"):
            continue
        if declared.get("is_sequence"):
            tensors[f"{name}.length"] = np.array(len(value), np.int64)
            tensors |= {f"{name}.{index}": as_tensor(name, item, declared) for index, item in enumerate(value)}
        else:
            tensors[name] = as_tensor(name, value, declared)
    return tensors


def whole_value(parts: Mapping[str, list[Array]], attributes: Entry) -> Any:
    if "present" in parts and not parts["present"][0]:
        return None
    if "map" in parts:
        return [dict(zip(attributes["labels"], row, strict=True)) for row in np.atleast_2d(parts["map"][0]).tolist()]
    if "shapes" in parts:
        rows = zip(parts["rows"][0], parts["shapes"][0], strict=True)
        return [row[tuple(map(slice, shape))].copy() for row, shape in rows]
    if "rows" in parts:
        return [parts["rows"][0][index, ...] for index in range(len(parts["rows"][0]))]
    if "item" in parts:
        return parts["item"]
    if small := attributes.get("onnx_type"):
        return parts[""][0].view(small_dtype(small)) if "float" in small else parts[""][0].astype(small_dtype(small))
    return parts[""][0]


def gather(arrays: Sequence[Array], outputs: Sequence[Entry]) -> dict[str, Any]:
    """The model's values by name, from the arrays for a manifest's outputs."""
    parts: dict[str, dict[str, list[Array]]] = {}
    attributes: dict[str, dict[str, Any]] = {}
    for output, array in {
        output["name"]: (output, array) for output, array in zip(outputs, arrays, strict=True)
    }.values():
        own = output.get("attributes", {})
        name = own.get("onnx_value", output["name"])
        parts.setdefault(name, {}).setdefault(own.get("onnx_part", ""), []).append(array)
        attributes.setdefault(name, {}).update(own)
    return {name: whole_value(parts[name], attributes[name]) for name in parts}

"""The part of ONNX Runtime's Python interface that scripts commonly use."""

import contextlib
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias, Unpack

import numpy as np

from airc._arrays import Array
from airc._command import Error, Options, PathLike, Proto, Source, call, name_of, usable_cores
from airc._containers import flatten, gather, type_name
from airc._fork import Lock
from airc._library import Library
from airc._model import Model, Plan

PROVIDER = "CPUExecutionProvider"
MAX_VARIANTS = 8
Bound: TypeAlias = tuple[Model, Plan, list[Array]]


class HasThreads(Protocol):
    intra_op_num_threads: int


@dataclass
class SessionOptions:
    """0 threads is one for each core. Any other attribute may be set, and is ignored."""

    intra_op_num_threads: int = 0


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Variant:
    """The model, compiled with these inputs as constants."""

    model: Model
    constants: dict[str, Array]

    def bind(self, feeds: dict[str, Array]) -> Bound:
        return self.model, *self.model._bind({name: feeds[name] for name in feeds if name not in self.constants})

    def has_constants_of(self, feeds: dict[str, Array]) -> bool:
        return all(
            name in feeds and feeds[name].dtype == value.dtype and np.array_equal(feeds[name], value)
            for name, value in self.constants.items()
        )


def get_available_providers() -> list[str]:
    return [PROVIDER]


def absolute(path: PathLike) -> str:
    return str(Path(path).absolute())


def node_arg(declared: dict[str, Any]) -> NodeArg:
    is_container = declared.get("is_sequence") or declared.get("is_optional")
    return NodeArg(declared["name"], type_name(declared), [] if is_container else declared["shape"] or [])


class InferenceSession:
    """Stands in for onnxruntime.InferenceSession. It runs on the CPU, whatever the providers.

    A model whose shapes depend on an input's value is compiled at its first run, and again when that value changes.
    So is one that takes a sequence, for each length.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: HasThreads | None = None,
        providers: object = None,
        provider_options: object = None,
        **options: Unpack[Options],
    ) -> None:
        # A ModelProto might be changed before the next compile.
        self._source = path_or_bytes.SerializeToString() if isinstance(path_or_bytes, Proto) else path_or_bytes
        self._options = options
        self._threads = (sess_options.intra_op_num_threads if sess_options else 0) or usable_cores()
        with call(self._source) as airc:
            self._declared = json.loads(airc.run("declare", {}))
        # A pickle may be loaded in another working directory.
        self._portable_source = self._source if isinstance(self._source, bytes) else absolute(self._source)
        self._portable_options = options | ({"tags": absolute(options["tags"])} if options.get("tags") else {})
        self._variants: list[Variant] = []
        self._compiling = Lock()
        # Should it fail for any other reason than the lack of inputs, the first run will say so.
        with contextlib.suppress(Error):
            if not any(item.get("is_sequence") for item in self._declared["inputs"]):
                self._compile({})

    @functools.cached_property
    def _inputs(self) -> dict[str, dict[str, Any]]:
        return {item["name"]: item for item in self._declared["inputs"] + self._declared["defaults"]}

    @functools.cached_property
    def _gives_plain_tensors(self) -> bool:
        return all(item["dtype"] and item.keys() == {"name", "dtype", "shape"} for item in self._declared["outputs"])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": self._portable_source, "_options": self._portable_options, "_compiling": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _compiling=Lock())

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """A sequence is a list of arrays, an absent optional is None, and a ZipMap gives a dict for each row."""
        feeds = flatten(input_feed, self._inputs)
        model, plan, arrays = self._find(feeds) or self._find_or_compile(feeds)
        outputs = model._execute(plan, arrays, {})
        if not output_names and self._gives_plain_tensors:
            return outputs
        named = gather(outputs, model.manifest["outputs"])
        output_names = output_names or list(named)
        if unknown := set(output_names) - named.keys():
            raise Error(f"{name_of(self._source)}: the model has no output '{min(unknown)}'")
        return [named[name] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(item) for item in self._declared["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(item) for item in self._declared["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [node_arg(item) for item in self._declared["defaults"]]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self._declared["metadata"]))

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def _find(self, feeds: dict[str, Array]) -> Bound | None:
        for variant in self._variants:
            try:
                if variant.has_constants_of(feeds):
                    return variant.bind(feeds)
            except Error:
                continue
        return None

    def _find_or_compile(self, feeds: dict[str, Array]) -> Bound:
        with self._compiling:
            return self._find(feeds) or self._compile(feeds).bind(feeds)

    def _compile(self, feeds: dict[str, Array]) -> Variant:
        model = Model(Library.build(self._source, self._threads, {**self._options, "inputs": feeds}))
        taken = {tensor.name for tensor in model.inputs}
        variant = Variant(model, {name: feeds[name].copy() for name in feeds.keys() - taken})
        # A new list, since other threads may be going through the old one.
        self._variants = [variant, *self._variants][:MAX_VARIANTS]
        return variant

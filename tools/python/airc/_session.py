"""The part of ONNX Runtime's Python interface that scripts commonly use."""

import contextlib
import functools
import json
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np

from airc._arrays import Array
from airc._command import Error, Options, PathLike, Proto, Source, UsageError, call, name_of, usable_cores
from airc._containers import flatten, gather, type_name
from airc._fork import Lock
from airc._library import Library
from airc._model import Model, Plan
from airc._session_options import (
    PROVIDER,
    WARNING,
    HasThreads,
    RunOptions,
    SessionOptions,
    defaults,
    ignored_providers,
    ignored_settings,
    settings_of,
)
from airc._session_values import IOBinding, OrtValue, unwrapped

MAX_VARIANTS = 8
NO_VERSION = 2**63 - 1  # As in ONNX Runtime.
Bound: TypeAlias = tuple[Model, Plan, list[Array]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = NO_VERSION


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


def absolute(path: PathLike) -> str:
    return str(Path(path).absolute())


def node_arg(declared: dict[str, Any], fixed: Mapping[str, int]) -> NodeArg:
    is_container = declared.get("is_sequence") or declared.get("is_optional")
    shape = [] if is_container else declared["shape"] or []
    return NodeArg(declared["name"], type_name(declared), [fixed.get(size, size) for size in shape])


def warn_of(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


def can_write_into(out: Mapping[str, Array], model: Model, plan: Plan, inputs: list[Array]) -> bool:
    """ONNX Runtime also takes an output in an input's memory, or one that is smaller than its bound."""
    try:
        model._given_outputs(plan, inputs, out)
    except Error:
        return False
    return True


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
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = True,
        read_config_from_model: object = False,
        **options: Unpack[Options],
    ) -> None:
        warn_of([*ignored_settings(sess_options), *ignored_providers(providers)])
        self._settings = settings_of(sess_options)
        severity = self._settings.log_severity_level
        self._warns = (defaults.severity if severity < 0 else severity) <= WARNING
        # A ModelProto might be changed before the next compile.
        self._source = path_or_bytes.SerializeToString() if isinstance(path_or_bytes, Proto) else path_or_bytes
        self._threads = self._settings.intra_op_num_threads or usable_cores()
        with call(self._source, self._warns) as airc:
            self._declared = json.loads(airc.run("declare", {}))
        # ONNX Runtime lets a script override a dimension that the model lacks.
        named = {size for item in self._declared["inputs"] for size in item["shape"] or []}
        self._fixed = {name: size for name, size in self._settings._dims.items() if name in named}
        if self._fixed:
            options["dims"] = {**self._fixed, **(options.get("dims") or {})}
        if defaults.seed is not None:
            options.setdefault("random_seed", defaults.seed)
        self._options = options
        self._is_profiling = self._settings.enable_profiling
        self._profiled_feeds: dict[str, Array] = {}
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
        return self._run(output_names, input_feed, {}, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs the model, and calls `callback` with the outputs, `user_data` and any error's text."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:  # The caller may be waiting for the callback, whatever went wrong.
                outputs, failure = [], str(error) or repr(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work, name="airc-run").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self, self._inputs.keys())

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise UsageError("the binding is that of another session")
        iobinding._run(functools.partial(self._run, run_options=run_options))

    def end_profiling(self) -> str:
        """With `enable_profiling`, profiles the latest run's inputs, and returns the name of the trace's file."""
        if not self._is_profiling:
            return ""
        trace = f"{self._settings.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        own = {"inputs": self._profiled_feeds, "threads": self._threads, "trace": trace}
        with call(self._source, self._warns) as airc:
            airc.run("profile", {**self._options, **own})
        self._is_profiling, self._profiled_feeds = False, {}
        return trace

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(item, self._fixed) for item in self._declared["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(item, self._fixed) for item in self._declared["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [node_arg(item, self._fixed) for item in self._declared["defaults"]]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self._declared["metadata"]), **self._declared.get("about", {}))

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        warn_of(ignored_providers(providers))

    def get_session_options(self) -> SessionOptions:
        return self._settings

    def disable_fallback(self) -> None:
        """Has no effect, since there is only one provider."""

    def enable_fallback(self) -> None:
        """Has no effect, since there is only one provider."""

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        out: Mapping[str, Array],
        run_options: object,
    ) -> list[Any]:
        """Outputs go into the arrays of `out` if the code can write them there."""
        self._check_not_terminated(run_options)
        feeds = flatten({name: unwrapped(value) for name, value in input_feed.items()}, self._inputs)
        model, plan, arrays = self._find(feeds) or self._find_or_compile(feeds)
        if self._is_profiling:
            self._profiled_feeds = {name: array.copy() for name, array in feeds.items()}
        is_direct = out and self._gives_plain_tensors and can_write_into(out, model, plan, arrays)
        outputs = model._execute(plan, arrays, out if is_direct else {})
        self._check_not_terminated(run_options)
        if not output_names and self._gives_plain_tensors:
            return outputs
        named = gather(outputs, model.manifest["outputs"])
        output_names = output_names or list(named)
        if unknown := set(output_names) - named.keys():
            raise Error(f"{name_of(self._source)}: the model has no output '{min(unknown)}'")
        return [named[name] for name in output_names]

    def _check_not_terminated(self, run_options: object) -> None:
        if getattr(run_options, "terminate", False):
            raise Error(f"{name_of(self._source)}: the run has ended, since its options say `terminate`")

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
        options = {**self._options, "inputs": feeds}
        model = Model(Library.build(self._source, self._threads, options, warns=self._warns))
        taken = {tensor.name for tensor in model.inputs}
        variant = Variant(model, {name: feeds[name].copy() for name in feeds.keys() - taken})
        # A new list, since other threads may be going through the old one.
        self._variants = [variant, *self._variants][:MAX_VARIANTS]
        return variant

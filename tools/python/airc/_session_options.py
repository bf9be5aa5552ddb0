"""ONNX Runtime's options and global settings.

One that only tunes ONNX Runtime's speed, memory or logs is accepted. One that airc cannot honour, and that could change
a result or a file, gives a warning. One that would replace weights is an error.
"""

import enum
import fnmatch
import operator
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import NoReturn, Protocol

from airc._command import UsageError

PROVIDER = "CPUExecutionProvider"
WARNING, FATAL = 2, 4  # Severities.
HARMLESS_ENTRIES = (
    "disable_synchronize_execution_providers",
    "ep.cuda.*",
    "gpu_graph_id",
    "memory.*",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.enable_cpu_mem_arena",
    "session.enable_mem_pattern",
    "session.external_data_loader.*",
    "session.force_spinning_stop",
    "session.int??_op.*",
    "session.intra_op_thread_affinities",
    "session.load_model_format",
    "session.log_*",
    "session.prepack.*",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_ort_model_bytes_*",
)
# With the value "0", these ask for what airc does anyway.
SWITCHES = (
    "ep.context_enable",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.enable_gelu_approximation",
    "session.disable_cpu_ep_fallback",
    "session.disable_quant_qdq",
    "session.set_denormal_as_zero",
    "session.strict_shape_type_inference",
)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class Defaults:
    """For the sessions that are made from now on."""

    severity: int = WARNING
    seed: int | None = None


defaults = Defaults()


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """From 3 on, sessions do not pass on the compiler's notes and warnings."""
    if not 0 <= severity <= FATAL:
        raise UsageError(f"a severity is from 0 to {FATAL}, not {severity}")
    defaults.severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, since airc has no verbose log."""


def set_seed(seed: int) -> None:
    """Sets the default of `random_seed` for sessions."""
    defaults.seed = operator.index(seed) % 2**64


def disable_telemetry_events() -> None:
    """Has no effect, since airc has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect, since a session needs none of those libraries."""


def check_entry(key: str, value: str) -> None:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise TypeError("the key and the value of a config entry are strings")
    is_harmless = any(fnmatch.fnmatchcase(key, pattern) for pattern in HARMLESS_ENTRIES)
    if not (is_harmless or (key in SWITCHES and value == "0")):
        warnings.warn(f"airc ignores the config entry {key}={value}, so results may differ", stacklevel=3)


def entry_of(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise UsageError(f"the options have no config entry {key!r}")
    return entries[key]


def refuse_weights(method: str) -> NoReturn:
    raise UsageError(f"airc compiles the file's weights in, so it has no {method}; put the weights into the model")


class HasThreads(Protocol):
    intra_op_num_threads: int


@dataclass
class SessionOptions:
    """Stands in for onnxruntime.SessionOptions. 0 threads is one for each core."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return entry_of(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        warnings.warn(f"airc reads no denotations, so {denotation} stays free; override it by name", stacklevel=2)

    def register_custom_ops_library(self, path: str) -> None:
        warnings.warn(f"airc does not load {path}, and has only its own operators", stacklevel=2)

    def add_initializer(self, name: str, value: object) -> NoReturn:
        refuse_weights("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        refuse_weights("add_external_initializers")


@dataclass
class RunOptions:
    """Stands in for onnxruntime.RunOptions. `terminate` fails a run, but does not cut one short."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return entry_of(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse_weights("add_active_adapter")


def settings_of(given: HasThreads | None) -> SessionOptions:
    """A copy that can be pickled, also of ONNX Runtime's own options."""
    settings = SessionOptions()
    for option in fields(settings):
        default = getattr(settings, option.name)
        value = getattr(given, option.name, default)
        if isinstance(default, enum.Enum) and type(value).__name__ == type(default).__name__:
            value = type(default)(int(value))
        setattr(settings, option.name, dict(value) if isinstance(value, dict) else value)
    return settings


def ignored_settings(given: HasThreads | None) -> Iterator[str]:
    if type(given).__module__.startswith("onnxruntime"):
        yield (
            "airc cannot see the initializers, dimensions or config entries in ONNX Runtime's own SessionOptions; "
            "use airc.SessionOptions"
        )
    settings = settings_of(given)
    if settings.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
        yield "airc optimises in spite of ORT_DISABLE_ALL, so results may round differently from the graph as written"
    if settings.optimized_model_filepath:
        yield f"airc does not write {settings.optimized_model_filepath}; it keeps compiled code in its cache instead"


def ignored_providers(providers: object) -> Iterator[str]:
    for provider in providers if isinstance(providers, list | tuple) else []:
        if (name := provider[0] if isinstance(provider, tuple) else provider) != PROVIDER:
            yield f"the provider {name!r} is not available, so the session runs on the CPU"

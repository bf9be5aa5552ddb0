"""Compiles ONNX models and Hugging Face decoders to C, and runs them in this process."""

from airc._command import Error, UsageError, version
from airc._decoder import Decoder, load_decoder
from airc._generation import Generation, Logprob
from airc._model import Model, Tensor, compile
from airc._reports import deps, extract, info, lineage, profile, tags
from airc._session import InferenceSession, ModelMetadata, NodeArg
from airc._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from airc._session_values import IOBinding, OrtValue
from airc._tool_formats import ToolCall

__all__ = [
    "Decoder",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Generation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Logprob",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Tensor",
    "ToolCall",
    "UsageError",
    "compile",
    "deps",
    "disable_telemetry_events",
    "extract",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "info",
    "lineage",
    "load_decoder",
    "preload_dlls",
    "profile",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tags",
]


def __getattr__(name: str) -> str:
    # Asking the program takes a moment, so it waits until someone wants to know.
    if name == "__version__":
        return version()
    raise AttributeError(f"module 'airc' has no attribute {name!r}")

"""Compiles ONNX models and Hugging Face decoders to C, and runs them in this process."""

from airc._command import Error, UsageError, version
from airc._decoder import Decoder, load_decoder
from airc._generation import Generation, Logprob
from airc._model import Model, Tensor, compile
from airc._reports import deps, extract, info, lineage, profile, tags
from airc._session import InferenceSession, NodeArg, SessionOptions, get_available_providers
from airc._tool_formats import ToolCall

__all__ = [
    "Decoder",
    "Error",
    "Generation",
    "InferenceSession",
    "Logprob",
    "Model",
    "NodeArg",
    "SessionOptions",
    "Tensor",
    "ToolCall",
    "UsageError",
    "compile",
    "deps",
    "extract",
    "get_available_providers",
    "info",
    "lineage",
    "load_decoder",
    "profile",
    "tags",
]


def __getattr__(name: str) -> str:
    # Asking the program takes a moment, so it waits until someone wants to know.
    if name == "__version__":
        return version()
    raise AttributeError(f"module 'airc' has no attribute {name!r}")

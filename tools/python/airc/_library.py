"""A generated library with its weights, through ctypes."""

import contextlib
import functools
import json
import mmap
import os
import sys
from collections.abc import Callable, Mapping
from concurrent import futures
from ctypes import POINTER, Structure, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from io import BufferedReader
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from airc._command import Error, Source, call, name_of
from airc._fork import call_with_openmp
from airc._loader import load

Bytes: TypeAlias = NDArray[np.uint8]
ALIGNMENT = 64
ERROR_PROCESSOR, ERROR_REWIND, ERROR_POOL = 13, 15, 16
MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class Context(Structure):
    _fields_ = (
        ("weights", c_void_p),
        ("weights_size", c_size_t),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("dims", c_void_p),
        ("threads", c_int),
        ("stream", c_void_p),
        ("on_launch", c_void_p),
        ("user", c_void_p),
        ("cache", c_void_p),
        ("cache_size", c_size_t),
        ("links", c_void_p),
        ("queues", c_void_p),
        ("output_shapes", c_void_p),
        ("input_shapes", c_void_p),
        ("tape", c_void_p),
        ("run_team", c_void_p),
    )


class DecoderState(Structure):
    """The start of the struct, which is longer for more sequences and for other caches."""

    _fields_ = (
        ("context", Context),
        ("graph", c_void_p),
        ("graph_rows", c_int64),
        ("lengths", c_int32 * 1),
    )


class Sampler(Structure):
    _fields_ = (("temperature", c_float), ("top_k", c_int32), ("top_p", c_float), ("seed", c_uint64))


class Controls(Structure):
    _fields_ = (
        ("tokens", c_void_p),
        ("token_count", c_int32),
        ("prompt_count", c_int32),
        ("repetition_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("bias", c_void_p),
        ("mask", c_void_p),
        ("min_p", c_float),
    )


# The result, then the arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "run_tensors": (c_int, POINTER(Context), c_void_p, c_void_p),
    "call": (c_int, POINTER(Context), c_int, c_void_p),
    "workspace_size": (c_size_t, c_void_p, c_int),
    "shape": (c_int, c_int, c_void_p, c_void_p),
    "strides": (c_int, c_int, c_void_p, c_void_p, POINTER(c_int64)),
    "workspace_size_for": (c_size_t, c_void_p, c_int),
    "shape_for": (c_int, c_int, c_void_p, c_void_p),
    "strides_for": (c_int, c_int, c_void_p, c_void_p, POINTER(c_int64)),
    "verify_weights": (c_int, c_void_p, c_size_t),
    "status_message": (c_char_p, c_int),
    "decoder_size": (c_size_t,),
    "decoder_workspace_size": (c_size_t, c_int),
    "prefill": (c_int, POINTER(DecoderState), c_int32, c_void_p, c_int32, c_void_p),
    "prefill_batch": (c_int, POINTER(DecoderState), c_void_p, c_void_p, c_void_p, c_int32, c_void_p),
    "decode": (c_int, POINTER(DecoderState), c_void_p, c_void_p, c_int32, c_void_p),
    "decode_many": (c_int, POINTER(DecoderState), c_void_p, c_void_p, c_void_p, c_int32, c_void_p),
    "reset": (c_int, POINTER(DecoderState), c_int32),
    "reuse": (c_int32, POINTER(DecoderState), c_int32, c_void_p, c_int32),
    "free_tokens": (c_int32, POINTER(DecoderState)),
    "sample": (c_int32, POINTER(Sampler), c_void_p),
    "sample_with": (c_int32, POINTER(Sampler), POINTER(Controls), c_void_p),
    "log_probabilities": (c_int, c_void_p, c_void_p),
}
THREADED = {"run_tensors", "call", "prefill", "prefill_batch", "decode", "decode_many"}


def allocate(size: int) -> Bytes:
    """NumPy asks for huge pages when the size is large."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def reserve(size: int) -> Bytes:
    """Zeroed, and in small pages, so that only the part in use takes memory."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def aligned(data: Bytes) -> Bytes:
    if data.ctypes.data % ALIGNMENT == 0:
        return data
    copy = allocate(data.size)
    copy[:] = data
    return copy


def read_beside(file: BufferedReader, into: Bytes, work: Callable[[], object] | None) -> int:
    if work is None:
        return file.readinto(into.data)
    with futures.ThreadPoolExecutor(1) as pool:
        try:
            reading = pool.submit(file.readinto, into.data)
        except RuntimeError:  # Python starts no thread once it has begun to exit.
            work()
            return file.readinto(into.data)
        work()
        return reading.result()


class Library:
    """Its pickle needs no file. A copy shares the code and the weights, and has a zeroed cache of its own."""

    def __init__(self, name: str, threads: int, manifest: dict[str, Any], code: bytes, weights: Bytes) -> None:
        self.name = name
        self.threads = threads
        self.manifest = manifest
        self._code = code
        self._weights = aligned(weights)
        try:
            self._library = load(code)
        except OSError as error:
            raise self.error(f"cannot load the compiled model: {error}") from error
        self.cache_size: int = manifest.get("cache", {}).get("bytes", 0)
        try:
            self.cache = reserve(max(self.cache_size, 1))
        except OSError as error:
            raise self.error(f"cannot reserve {self.cache_size} bytes for the cache: {error.strerror}") from error
        self._prefix = manifest["name"] + "_"
        self.functions = {
            name: self._function(name) for name in SIGNATURES if hasattr(self._library, self._prefix + name)
        }
        # A pickle may come from another machine.
        if self.functions["run_tensors"](None, None, None) == ERROR_PROCESSOR:
            self.check(ERROR_PROCESSOR)

    @classmethod
    def build(
        cls,
        model: Source,
        threads: int,
        options: Mapping[str, object],
        meanwhile: Callable[[], object] | None = None,
        warns: bool = True,
    ) -> Self:
        """`meanwhile` runs while another thread reads the weights."""
        with call(model, warns) as airc:
            answer = airc.run("load", {**options, "threads": threads, "output_dir": airc.folder / "built"})
            code_file, weights_file, text, _ = answer.split("\0")
            code, manifest = Path(code_file).read_bytes(), json.loads(os.fsencode(text))
            weights = allocate(manifest["weights"]["bytes"])
            with Path(weights_file).open("rb") as file, airc.progress.showing(lambda: ("loading the weights", None)):
                size = read_beside(file, weights, meanwhile)
        library = cls(name_of(model), threads, manifest, code, weights)
        if library.is_users_folder:
            library.check(library.functions["verify_weights"](weights.ctypes.data, size))
        return library

    @property
    def is_users_folder(self) -> bool:
        return hasattr(self._library, "airc_context_size")

    @property
    def context_size(self) -> int:
        """A folder that an earlier release has compiled lacks the later members."""
        return self._library.airc_context_size() if self.is_users_folder else sizeof(Context)

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.name, self.threads, self.manifest, self._code, self._weights)

    def context(self, workspace: Bytes) -> Context:
        return Context(
            weights=self._weights.ctypes.data,
            weights_size=self._weights.size,
            workspace=workspace.ctypes.data,
            workspace_size=workspace.size,
            threads=self.threads,
            cache=self.cache.ctypes.data,
            cache_size=self.cache_size,
        )

    def error(self, message: str) -> Error:
        return Error(f"{self.name}: {message}")

    def check(self, status: int) -> None:
        if status != 0:
            raise self.error(self.functions["status_message"](status).decode())

    def _function(self, name: str) -> Any:
        function = self._library[self._prefix + name]
        function.restype, *function.argtypes = SIGNATURES[name]
        return functools.partial(call_with_openmp, function) if name in THREADED and self.threads > 1 else function

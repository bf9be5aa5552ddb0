"""Loads a shared library from its bytes, so that nothing that happens to the cache can harm a process that runs."""

import contextlib
import ctypes
import ctypes.util
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from airc._command import scratch_folder
from airc._fork import Lock

# A library is never unloaded, so each is loaded once however often it is unpickled.
_loaded: dict[str, ctypes.CDLL] = {}
_loading = Lock()


@contextlib.contextmanager
def keeping_float_environment() -> Iterator[None]:
    """A library that was linked with fast-math turns on flush-to-zero as it loads, also for NumPy."""
    system = ctypes.CDLL(None)
    if not hasattr(system, "fegetenv"):
        system = ctypes.CDLL(ctypes.util.find_library("m"))
    environment = (ctypes.c_uint64 * 32)()  # More than any fenv_t.
    system.fegetenv(environment)
    try:
        yield
    finally:
        system.fesetenv(environment)


def load_from_memory(code: bytes, link: Path) -> ctypes.CDLL:
    """The loader knows a library by its path, and descriptors' numbers are reused. So it goes through a link."""
    with os.fdopen(os.memfd_create("airc-model"), "wb") as file:
        file.write(code)
        file.flush()
        link.symlink_to(f"/proc/self/fd/{file.fileno()}")
        return ctypes.CDLL(str(link))


def load_in(folder: Path, name: str, code: bytes) -> ctypes.CDLL:
    # Memory comes first, since temporary folders are often mounted noexec.
    if hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            return load_from_memory(code, folder / f"{name}.link")
    file = folder / f"{name}.so"
    file.write_bytes(code)
    return ctypes.CDLL(str(file))


def load(code: bytes) -> ctypes.CDLL:
    name = hashlib.sha256(code).hexdigest()
    with _loading:
        if name not in _loaded:
            with scratch_folder() as folder, keeping_float_environment():
                _loaded[name] = load_in(folder, name, code)
        return _loaded[name]

"""Lets a process fork at any moment, from any thread.

The child has only the thread that forked. It must not inherit a lock that another thread holds, nor gcc's OpenMP's
record of that thread's workers, for which it would wait for ever.
"""

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path

OMP_PAUSE_SOFT = 1
PF_FORKNOEXEC = 0x40

# No fork happens while a thread holds this.
no_fork = threading.RLock()
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_descriptors: set[int] = set()
_taken_for_fork = contextlib.ExitStack()


class Lock:
    """A lock that is free in a forked child. If what it guards is of no use half written, the fork must wait for it."""

    def __init__(self, fork_waits: bool = False) -> None:
        self.fork_waits = fork_waits
        self._lock = threading.RLock()
        with no_fork:
            _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def free(self) -> None:
        """Forgets another thread's hold."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


class Descriptor:
    """An open file that a forked child does not keep. Make it under `no_fork`."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._owner: int | None = os.getpid()
        _descriptors.add(number)

    def close(self) -> None:
        if self._owner == os.getpid():
            with no_fork:
                self._owner = None
                _descriptors.remove(self.number)
                os.close(self.number)


def _gnu_runtimes() -> Iterator[ctypes.CDLL]:
    """Those that a model uses, or would use. PyTorch's is among the global symbols. LLVM's survives a fork."""
    for name in (None, "libgomp.so.1"):
        with contextlib.suppress(OSError):
            runtime = ctypes.CDLL(name, os.RTLD_NOLOAD)
            if hasattr(runtime, "GOMP_parallel") and not hasattr(runtime, "kmp_get_blocktime"):
                yield runtime


def end_workers() -> bool:
    """Ends the calling thread's workers, if it can. Its next run starts new ones."""
    return not _needs_substitute() and all(
        hasattr(runtime, "omp_pause_resource_all") and runtime.omp_pause_resource_all(OMP_PAUSE_SOFT) == 0
        for runtime in _gnu_runtimes()
    )


def _is_fork() -> bool:
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & PF_FORKNOEXEC)


# Whether this process's first thread may have workers that stayed in its parent. A fork may have come before this
# import, after another package had used OpenMP.
_has_lost_workers = _is_fork() and any(_gnu_runtimes())
_child_loses_workers = False
_substitute: futures.ThreadPoolExecutor | None = None


def _needs_substitute() -> bool:
    return _has_lost_workers and threading.get_native_id() == os.getpid()


def call_with_openmp(function: Callable[..., int], *arguments: object) -> int:
    """Calls the function on a thread that can start workers, which is nearly always this one."""
    global _substitute
    if not _needs_substitute():
        return function(*arguments)
    _substitute = _substitute or futures.ThreadPoolExecutor(1)
    future = _substitute.submit(function, *arguments)
    try:
        return future.result()
    finally:
        # Also after Ctrl-C, since the function writes to the caller's arrays.
        futures.wait([future])


def _before_fork() -> None:
    global _child_loses_workers
    no_fork.acquire()
    _taken_for_fork.callback(no_fork.release)
    _child_loses_workers = not end_workers()
    for lock in _locks:
        if lock.fork_waits:
            _taken_for_fork.enter_context(lock)


def _after_fork() -> None:
    _taken_for_fork.pop_all().close()


def _after_fork_in_child() -> None:
    global _has_lost_workers, _substitute
    _has_lost_workers, _substitute = _child_loses_workers, None
    while _descriptors:
        os.close(_descriptors.pop())
    _after_fork()
    for lock in _locks:
        lock.free()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)

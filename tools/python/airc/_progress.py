"""Shows what a long call is doing, on a terminal or in a notebook."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from airc._fork import no_fork

Step: TypeAlias = tuple[str, float | None]  # What is being done, and the share of it that is done, if that is known.
DELAY, INTERVAL = 2.0, 0.2  # Seconds.
USUAL_COLUMNS, USUAL_ROWS = 80, 24
PLAIN, WITH_SHARE = "[{elapsed}] {desc}", "[{elapsed}] {desc} {percentage:3.0f}%|{bar:20}|"


def is_watched() -> bool:
    """A notebook's stream is no terminal, but it too takes a carriage return."""
    if any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # It may be None, or closed.
        return False


def columns() -> int:
    """tqdm would show nothing on a terminal that reports no size."""
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or USUAL_COLUMNS
    return USUAL_COLUMNS


def step_in(file: Path) -> Step:
    """As codegen/run/progress.h has the program write it."""
    try:
        share, text = file.read_text(errors="replace").partition("\n")[0].split(" ", 1)
        return text, min(float(share), 1) if float(share) >= 0 else None
    except (OSError, ValueError):
        return "working", None


@functools.cache
def bar_class() -> Any:
    from tqdm import tqdm

    # tqdm's own would start a thread and make a semaphore, and a forked child could inherit its lock held.
    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": no_fork})


class Progress:
    """One line for a call of several steps. It appears once the call has taken two seconds, and is erased after."""

    def __init__(self, subject: str) -> None:
        self.is_shown = is_watched()
        self._subject = subject
        self._start = time.monotonic()

    @contextlib.contextmanager
    def showing(self, step: Callable[[], Step]) -> Iterator[None]:
        """Another thread asks `step` what is going on."""
        if not self.is_shown:
            yield
            return
        is_over = threading.Event()
        drawer = threading.Thread(target=self._draw, args=(step, is_over), name="airc-progress", daemon=True)
        with contextlib.suppress(RuntimeError):  # Python starts no thread once it has begun to exit.
            drawer.start()
        try:
            yield
        finally:
            is_over.set()
            if drawer.is_alive():
                drawer.join()

    def _draw(self, step: Callable[[], Step], is_over: threading.Event) -> None:
        if is_over.wait(max(self._start + DELAY - time.monotonic(), INTERVAL)):
            return
        try:
            with no_fork:  # A child would wait for ever for an import that was under way.
                bar = bar_class()(total=1, file=sys.stderr, leave=False, bar_format="{desc}", ncols=1, nrows=USUAL_ROWS)
        except ImportError:  # The package runs from a checkout too.
            return
        with bar:
            while not bar.disable:
                text, share = step()
                bar.ncols = columns() - 1
                bar.start_t = time.time() - (time.monotonic() - self._start)
                bar.n, bar.bar_format = share or 0, PLAIN if share is None else WITH_SHARE
                bar.set_description_str(f"{self._subject}: {text}")
                if is_over.wait(INTERVAL):
                    break
        with no_fork:
            sys.stderr.flush()  # A notebook would otherwise get the end of the erasure after the next output.

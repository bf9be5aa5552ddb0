"""Continuous batching: the loop that steps a decoder for all of its readers.

A reader that is alone steps for itself, on its own thread. So it pays for no other thread, it computes nothing ahead,
and Ctrl-C in a step can harm only its own request. Once a second reader waits, a thread of the scheduler's steps for
all, until no request is left that can run. The server's readers, which cannot block, always have that thread.
"""

import contextlib
import os
import threading
import weakref

from airc._batcher import Batcher
from airc._command import Error
from airc._fork import Lock, end_workers, no_fork
from airc._request import Request

# A request with this many unread tokens is paused, and gives up its sequence if another needs it.
LOOKAHEAD = 16

_schedulers: "weakref.WeakSet[Scheduler]" = weakref.WeakSet()


class SteppingThread(threading.Thread):
    """It is no daemon, since Python must not exit in the middle of a step."""


def has_users() -> bool:
    """Whether Python waits for a thread that is not ours. If not, any readers are daemons, and step for themselves."""
    others = (thread for thread in threading.enumerate() if not isinstance(thread, SteppingThread))
    return any(not thread.daemon and thread.is_alive() for thread in others)


class Scheduler:
    def __init__(self, batcher: Batcher) -> None:
        self.batcher = batcher
        # A forked child must not find a request half advanced.
        self.stepping = Lock(fork_waits=True)
        # It guards the next two. The requests come oldest first.
        self._changed = threading.Condition()
        self._requests: dict[Request, None] = {}
        self._stepper: threading.Thread | None = None
        with no_fork:
            _schedulers.add(self)

    def wait(self, request: Request) -> None:
        """Returns when the request has news."""
        this = threading.current_thread()
        while not request.has_news:
            try:
                with self._changed:
                    self._enter(request)
                    while self._stepper and not request.has_news:
                        self._changed.wait()
                    if request.has_news:
                        return
                    self._stepper = this
                self._step([request])
            finally:
                if self._stepper is this:
                    self._hand_over(request)

    def ask(self, request: Request) -> None:
        """The same without waiting, for a request that has a listener."""
        with self._changed:
            self._enter(request)
            if not self._stepper:
                self._start_thread()

    def counts(self) -> tuple[int, int]:
        """The requests that have a sequence, and those that wait for one."""
        with self._changed:
            has_sequence = [request in self.batcher.held for request in self._requests if not request.is_over]
        return sum(has_sequence), len(has_sequence) - sum(has_sequence)

    def _enter(self, request: Request) -> None:
        request.is_awaited = True
        self._requests[request] = None

    def _forget_finished(self) -> None:
        self._requests = {request: None for request in self._requests if not request.is_over}

    def _step(self, active: list[Request]) -> None:
        with no_fork:
            pass  # Locks are not fair, and a fork that waits for `stepping` holds this one.
        with self.stepping:
            self.batcher.step(active)

    def _hand_over(self, own: Request) -> None:
        with self._changed:
            self._stepper = None
            self._changed.notify_all()
            self._forget_finished()
            if any(request.is_awaited and request is not own for request in self._requests):
                # Idle workers of a second team would take the cores from the first.
                end_workers()
                with contextlib.suppress(RuntimeError):  # Without a thread, readers take turns.
                    self._start_thread()

    def _start_thread(self) -> None:
        if has_users():
            thread = SteppingThread(target=self._step_for_all, name="airc-scheduler", daemon=False)
            thread.start()
            self._stepper = thread

    def _can_run(self, request: Request) -> bool:
        if request in self.batcher.held:
            return len(request.unread) < LOOKAHEAD
        return request.is_awaited and not request.unread

    def _step_for_all(self) -> None:
        this = threading.current_thread()
        while True:
            with self._changed:
                if self._stepper is not this:
                    return  # Ctrl-C struck the thread that started this one.
                self._changed.notify_all()
                self._forget_finished()
                active = list(filter(self._can_run, self._requests))
                if not active or not has_users():
                    self._stepper = None
                    return
            try:
                self._step(active)
            except Exception as error:  # Nobody else would hear of it, and the readers would wait for ever.
                for request in active:
                    request.ending = Error(f"a step of the decoder failed: {error!r}")
            for request in active:
                if request.listener and request.has_news:
                    request.listener()

    def _after_fork_in_child(self) -> None:
        self._changed, self._stepper = threading.Condition(), None
        for request in self._requests:
            request.is_awaited = False


def _after_fork_in_child() -> None:
    for scheduler in _schedulers:
        scheduler._after_fork_in_child()


os.register_at_fork(after_in_child=_after_fork_in_child)

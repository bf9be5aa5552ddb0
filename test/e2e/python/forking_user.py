"""Scripts that use the Python package beside other processes. Each runs in an interpreter of its own.

python forking_user.py FUNCTION ARGUMENT...
"""

import ctypes
import functools
import multiprocessing
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

IDS = np.array([3, 1, 4])
shared = {}


def load(kind, path):
    import airc

    if kind == "session":
        return airc.InferenceSession(path, airc.SessionOptions(2))
    return airc.compile(path, threads=2) if kind == "model" else airc.load_decoder(path, threads=2, max_context=64)


def use(thing):
    if hasattr(thing, "generate_tokens"):
        return list(thing.generate_tokens(IDS, max_new_tokens=5))
    return (thing.run(None, {"ids": IDS})[0] if hasattr(thing, "get_inputs") else thing(IDS)).tolist()


def use_with_threads(thing):
    result = use(thing)
    assert len(list(Path("/proc/self/task").iterdir())) > 1
    return result


def use_shared(_):
    return use_with_threads(shared["thing"])


def in_child(function):
    if (child := os.fork()) == 0:
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def expect(wanted, thing):
    assert use_with_threads(thing) == wanted


def forked_pools(kind, path):
    thing = shared["thing"] = load(kind, path)
    wanted = use(thing)
    context = multiprocessing.get_context("fork")
    for make_pool in (context.Pool, functools.partial(ProcessPoolExecutor, mp_context=context)):
        with make_pool(2) as pool:
            assert list(pool.map(use_shared, range(3))) == [wanted] * 3
        expect(wanted, thing)


def pickled_for_pools(path, checkpoint):
    things = [load("session", path), load("model", path), load("decoder", checkpoint)]
    wanted = list(map(use, things))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map(use_with_threads, things) == wanted


def generations(kind, path):
    thing = load(kind, path)
    wanted = use(thing)

    def descend(depth):
        expect(wanted, thing)
        expect(wanted, load(kind, path))
        if depth > 0:
            in_child(lambda: descend(depth - 1))

    descend(2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(descend, 1).result()


def while_others_run(kind, path):
    thing = load(kind, path)
    wanted, done = use(thing), threading.Event()

    def keep_running():
        while not done.is_set():
            expect(wanted, thing)

    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(keep_running) for _ in range(2)]
        try:
            for _ in range(10):
                time.sleep(0.002)
                in_child(lambda: expect(wanted, thing))
        finally:
            done.set()
    for other in others:
        other.result()


def exits_beside_readers(path):
    """Daemons that read for ever must neither keep Python from exiting nor crash it."""
    decoder = load("decoder", path)
    wanted, is_busy = use(decoder), threading.Semaphore(0)

    def keep_reading():
        while use(decoder) == wanted:
            is_busy.release()
        os._exit(1)

    for _ in range(3):
        threading.Thread(target=keep_reading, daemon=True).start()
    for _ in range(10):
        is_busy.acquire()


def while_a_session_compiles(path, gate):
    """$CC removes the gate's first file, and then waits until the second is gone."""
    session, feeds = load("session", path), {"x": np.ones(6, "f4"), "shape": np.array([2, 3])}
    first, second = Path(gate, "first"), Path(gate, "second")
    first.touch()
    second.touch()
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(session.run, None, feeds)
        while first.exists():
            time.sleep(0.01)
        in_child(lambda: np.testing.assert_equal(session.run(None, feeds), [np.ones((2, 3))]))
        second.unlink()
        assert held.result()[0].shape == (2, 3)


def after_another_library(path, library, imports_first):
    """The library stands for any package that has used OpenMP."""
    if imports_first == "True":
        import airc  # noqa: F401
    assert ctypes.CDLL(library).team_size() == 2

    def child():
        model = load("model", path)
        wanted = use_with_threads(model)
        in_child(lambda: expect(wanted, model))

    in_child(child)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

"""The generated library, called from C++ and through ctypes."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_size_t
from enum import IntEnum

import numpy as np
import pytest

import networks
from airc._library import Context
from driver import compile_model, execute
from networks import LOOKUP_INPUTS
from oracle import assert_close, outputs_of

Status = IntEnum("Status", "OK ARGUMENT WEIGHTS CHECKSUM DIMENSION WORKSPACE INDEX DEVICE", start=0)
SIZE_MAX = c_size_t(-1).value
IDS = LOOKUP_INPUTS["ids"]


def test_the_python_structure_has_the_size_of_the_headers(lookup_folder, tmp_path):
    (tmp_path / "size.c").write_text(
        f'#include "net.h"\n_Static_assert(sizeof(net_context) == {ctypes.sizeof(Context)}, "");'
    )
    execute("cc", "-fsyntax-only", f"-I{lookup_folder}", tmp_path / "size.c")


class Call:
    """A valid call of the lookup model, for a test to spoil."""

    GUARD = 256

    def __init__(self, folder, ids=IDS, threads=2):
        self.library = ctypes.CDLL(str(folder / "libnet.so"))
        self.library.net_workspace_size.restype = c_size_t
        self.library.net_status_message.restype = c_char_p
        self.ids = np.array(ids, np.int64)
        self.scores = np.zeros((len(ids), 5), np.float32)
        self.dims = np.array([len(ids)], np.int64)
        self.weights = np.fromfile(folder / "net.weights", np.uint8)
        size = self.workspace_size(threads)
        # All ones is a NaN, so reading what was never written shows in the outputs.
        self.workspace = np.full(size + self.GUARD, 0xFF, np.uint8)
        self.context = Context(
            self.weights.ctypes.data,
            self.weights.size,
            self.workspace.ctypes.data,
            size,
            self.dims.ctypes.data,
            threads,
        )

    def workspace_size(self, threads):
        return self.library.net_workspace_size(self.dims.ctypes, threads)

    def run(self):
        return Status(self.library.net_run(ctypes.byref(self.context), self.ids.ctypes, self.scores.ctypes))

    def check(self, weights):
        """The statuses of the quick check and of the full one."""
        functions = (self.library.net_check_weights, self.library.net_verify_weights)
        return [Status(function(weights.ctypes, c_size_t(weights.size))) for function in functions]


@pytest.fixture
def call(lookup_folder):
    return Call(lookup_folder)


@pytest.fixture(scope="module")
def wider_model(tmp_path_factory):
    return networks.lookup(width=40).save(tmp_path_factory.mktemp("wider") / "wider.onnx")


def test_a_valid_call_matches_and_keeps_to_its_workspace(call, lookup_model):
    assert call.check(call.weights) == [Status.OK, Status.OK]
    assert call.run() == Status.OK
    assert_close([call.scores], outputs_of(lookup_model, LOOKUP_INPUTS))
    assert (call.workspace[-Call.GUARD :] == 0xFF).all()


def test_calls_from_several_threads_do_not_disturb_each_other(lookup_folder, lookup_model):
    calls = [Call(lookup_folder, range(rows, 2 * rows), threads=1) for rows in range(1, 5)]
    with ThreadPoolExecutor(len(calls)) as pool:
        assert list(pool.map(lambda call: {call.run() for _ in range(500)}, calls)) == [{Status.OK}] * len(calls)
    for call in calls:
        assert_close([call.scores], outputs_of(lookup_model, {"ids": call.ids}))


@pytest.mark.parametrize(
    ("member", "spoil", "status"),
    [
        pytest.param("weights", lambda _: None, Status.ARGUMENT, id="null-weights"),
        pytest.param("workspace", lambda _: None, Status.ARGUMENT, id="null-workspace"),
        pytest.param("dims", lambda _: None, Status.ARGUMENT, id="null-dims"),
        pytest.param("workspace", lambda address: address + 1, Status.ARGUMENT, id="misaligned-workspace"),
        pytest.param("threads", lambda _: 0, Status.ARGUMENT, id="no-threads"),
        pytest.param("threads", lambda _: 1025, Status.ARGUMENT, id="too-many-threads"),
        pytest.param("weights_size", lambda size: size - 1, Status.WEIGHTS, id="short-weights"),
        pytest.param("workspace_size", lambda size: size - 1, Status.WORKSPACE, id="short-workspace"),
    ],
)
def test_a_bad_context_is_refused(call, member, spoil, status):
    setattr(call.context, member, spoil(getattr(call.context, member)))
    assert call.run() == status
    assert not call.scores.any()


def test_null_arguments_are_refused(call):
    context = ctypes.byref(call.context)
    assert call.library.net_run(None, call.ids.ctypes, call.scores.ctypes) == Status.ARGUMENT
    assert call.library.net_run(context, None, call.scores.ctypes) == Status.ARGUMENT
    assert call.library.net_run(context, call.ids.ctypes, None) == Status.ARGUMENT


def test_other_weights_are_refused(call, wider_model, tmp_path):
    other = np.fromfile(compile_model(wider_model, tmp_path / "out") / "net.weights", np.uint8)
    for weights in (other, other[: call.weights.size], call.weights[:4], np.zeros_like(call.weights)):
        assert call.check(weights) == [Status.WEIGHTS, Status.WEIGHTS]


def test_only_the_checksum_finds_damaged_weights(call):
    call.weights[call.weights.size // 2] ^= 1
    assert call.check(call.weights) == [Status.OK, Status.CHECKSUM]


@pytest.mark.parametrize("rows", [-1, 0, 9, 2**62])
def test_a_dimension_out_of_range_is_refused(call, rows):
    call.dims[0] = rows
    assert call.workspace_size(threads=1) == SIZE_MAX
    assert call.run() == Status.DIMENSION


@pytest.mark.parametrize(
    ("index", "status"), [(-10, Status.OK), (-11, Status.INDEX), (10, Status.INDEX), (2**40, Status.INDEX)]
)
def test_an_index_out_of_range_is_reported_and_forgotten(call, index, status):
    call.ids[-1] = index
    assert call.run() == status
    call.ids[-1] = 0
    assert call.run() == Status.OK


def test_each_status_has_its_own_message(call):
    messages = {call.library.net_status_message(status) for status in Status}
    assert len(messages) == len(Status)
    assert all(messages)
    assert call.library.net_status_message(99)

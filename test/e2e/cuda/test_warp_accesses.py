"""The addresses that warps touch in the kernels of real models. test/support/warp_accesses.h has the method."""

import pytest

from benchmark import models
from driver import AIRC, compile_model, execute, manifest
from gpu import CUDA

pytestmark = pytest.mark.full
# Every token and position that a kernel reads.
DATA = 200
GOAL = 0.9


def least_use(launch):
    """Three kinds of kernel cannot reach the goal, given the layouts that they must read or write."""
    if launch["kind"] == "Embedding" and launch["modules"] == ["/model/embed_tokens"]:
        return 1 / 8  # A tied table is packed for the output's product, so a token's elements lie apart.
    if launch["kind"] == "KVWrite" and len(launch["shape"]) == 5:
        return 1 / 4  # The cache holds keys transposed, for attention.
    if launch["kind"] == "Conv" and launch["shape"][1:3] == [112, 112]:
        return 3 / 4  # The first convolution reads every other pixel of a plane for each tap.
    return GOAL


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("minilm.onnx", [], [[1, 128], [32, 128]]),
        ("minilm.onnx", ["--precision", "bf16", "--arch", "sm_90"], [[32, 128]]),
        ("resnet_ts.onnx", [], [[1], [32]]),
        (models.SMOLLM2, [], [[128, 1, 1]]),
        (models.SMOLLM2, ["--weights", "q4", "--kv", "f16"], [[128, 1, 1]]),
    ],
)
def test_loops_have_no_bank_conflict_and_kernels_use_their_sectors(tmp_path, name, options, sizes):
    folder = compile_model(models.fetch(name), tmp_path / "loop", *CUDA, *options, "--emit", "loop")
    launches = manifest(compile_model(folder / "net.air", tmp_path / "out"))["launches"]
    faults = []
    for dims in sizes:
        lines = execute(AIRC.with_name("airc_warp_report"), folder / "net.air", DATA, *dims).stdout.splitlines()
        assert len(lines) == len({launch["kernel"] for launch in launches})
        for number, schedule, conflict, use in map(str.split, lines):
            if int(conflict) > 1 or float(use) < least_use(launches[int(number)]):
                faults.append(f"{launches[int(number)]['kernel']} ({schedule}) at {dims}: {conflict} ways, {use}")
    assert not faults, "\n".join(faults)

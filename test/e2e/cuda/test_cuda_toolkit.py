"""What the real nvcc makes of the generated source. None of this needs a GPU."""

import re
import shutil
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import networks
from benchmark import models
from checkpoints import DECODERS
from driver import compile_model, execute, manifest, require, save_inputs
from gpu import CUDA
from graph import Graph
from ranks import flags

STRICT = "NVCCFLAGS=-O2 -DAIRC_NVTX -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror -Xptxas -v"


@pytest.fixture(scope="module", autouse=True)
def toolkit():
    require("nvcc")


def require_library(header):
    if not any(Path(shutil.which("nvcc")).resolve().parents[1].glob(f"**/include/{header}")):
        pytest.skip(f"the CUDA toolkit has no {header}")


def build_cleanly(folder, arch="sm_80", target="net"):
    log = execute("make", "-C", folder, target, f"ARCH={arch}", STRICT).stderr
    assert "warning" not in log.lower()
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", log)
    assert spills
    assert set(spills) == {("0", "0")}
    return folder


def instructions(folder):
    """Maps the schedule of each kernel to its machine code."""
    wheels = Path(sysconfig.get_paths()["purelib"], "nvidia/cu13/bin")
    if not (wheels / "cuobjdump").exists():
        pytest.skip("the disassembler in tools/requirements/disassembler.txt is not installed")
    text = execute(wheels / "cuobjdump", "-sass", folder / "net.o", env={"NVDISASM_PATH": str(wheels)}).stdout
    functions = text.split("Function : ")[1:]
    return {
        launch["schedule"]: next(code for code in functions if launch["kernel"] in code.split()[0])
        for launch in manifest(folder)["launches"]
    }


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_products_of_halves_use_tensor_cores_and_maps_move_16_bytes_at_once(tmp_path, dtype):
    graph = Graph()
    left, right = graph.input("left", [512, 256], dtype), graph.input("right", [256, 512], dtype)
    graph.output(graph.MatMul(left, right), dtype=dtype)
    graph.output(graph.Add(graph.input("x", ["n"], dtype), graph.input("y", ["n"], dtype)), dtype=dtype)
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out", *CUDA)
    code = instructions(build_cleanly(folder, "sm_90" if dtype == np.float32 else "sm_80", "net.o"))
    assert ("HMMA" in code["gemm"]) == (dtype == np.float16)
    assert len(re.findall(r"LDG\.E\.128", code["pointwise"])) == 2
    assert "STG.E.128" in code["pointwise"]


def test_all_three_artefacts_link_and_the_program_runs_or_says_that_there_is_no_gpu(lookup_model, tmp_path):
    folder = build_cleanly(compile_model(lookup_model, tmp_path / "out", *CUDA), target="all")
    assert {"libnet.a", "libnet.so", "net"} <= {path.name for path in folder.iterdir()}
    result = execute(folder / "net", *save_inputs(networks.LOOKUP_INPUTS, tmp_path).values(), status=None)
    assert result.stdout.startswith("scores") if result.returncode == 0 else "has no CUDA GPU" in result.stderr


def test_a_decoder_on_several_ranks_links_with_nccl(tmp_path):
    require("mpicxx")
    require_library("nccl.h")
    build_cleanly(compile_model(DECODERS / "llama_tied", tmp_path, *CUDA, *flags("tp2 pp2"), "--weights", "q4"))


def test_a_product_links_with_cublas(tmp_path):
    require_library("cublas_v2.h")
    graph = Graph()
    graph.output(graph.Relu(graph.MatMul(graph.input("x", [512, 256]), graph.input("y", [256, 512]))))
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out", *CUDA, "--blas", "cublas")
    assert manifest(build_cleanly(folder))["launches"][0]["schedule"] == "blas"


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("minilm.onnx", []), ("resnet_ts.onnx", []), (models.SMOLLM2, []), (models.SMOLLM2, ["--weights", "q4"])],
)
def test_a_real_model_builds_with_no_warning_and_no_spill(tmp_path, name, options, arch):
    build_cleanly(compile_model(models.fetch(name), tmp_path, *CUDA, *options), arch)

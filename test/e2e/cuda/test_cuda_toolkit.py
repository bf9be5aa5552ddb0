"""What the real nvcc makes of the generated source. None of this needs a GPU."""

import os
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
from gpu_check.cases import all_cases
from gpu_check.export import write_onnx
from graph import Graph
from ranks import flags

STRICT = "NVCCFLAGS=-O2 -DAIRC_NVTX -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror -Xptxas -v"


@pytest.fixture(scope="module", autouse=True)
def toolkit():
    require("nvcc")


def require_library(header):
    if not any(Path(shutil.which("nvcc")).resolve().parents[1].glob(f"**/include/{header}")):
        pytest.skip(f"the CUDA toolkit has no {header}")


def build_cleanly(folder, arch="sm_80", target="net", settings=()):
    log = execute("make", "-C", folder, target, f"ARCH={arch}", STRICT, *settings).stderr
    assert "warning" not in log.lower()
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", log)
    assert spills
    assert set(spills) == {("0", "0")}
    return folder


def instructions(folder):
    """The schedule and the machine code of each launch."""
    wheels = Path(sysconfig.get_paths()["purelib"], "nvidia/cu13/bin")
    if not (wheels / "cuobjdump").exists():
        pytest.skip("the disassembler in tools/requirements/disassembler.txt is not installed")
    text = execute(wheels / "cuobjdump", "-sass", folder / "net.o", env={"NVDISASM_PATH": str(wheels)}).stdout
    functions = text.split("Function : ")[1:]
    return [
        (launch["schedule"], next(code for code in functions if launch["kernel"] in code.split()[0]))
        for launch in manifest(folder)["launches"]
    ]


def tensor_core_instructions(code):
    return set(re.findall(r"\b[HI]MMA[.\w]*", code))


@pytest.mark.parametrize(
    ("arch", "precision", "rounded"),
    [
        ("sm_80", "tf32", {"HMMA.1688.F32.TF32"}),
        ("sm_90", "bf16x3", {"HMMA.16816.F32.BF16"}),
        pytest.param("sm_80", "bf16", {"HMMA.16816.F32.BF16"}, marks=pytest.mark.full),
        pytest.param("sm_90", "f32", set(), marks=pytest.mark.full),
    ],
)
def test_products_and_attention_use_tensor_cores_and_asynchronous_copies(tmp_path, arch, precision, rounded):
    model = networks.tensor_core_products().save(tmp_path / "model.onnx")
    folder = compile_model(model, tmp_path / "out", *CUDA, "--arch", arch, "--precision", precision)
    launches = instructions(build_cleanly(folder, arch, "net.o"))
    assert [(schedule, tensor_core_instructions(code)) for schedule, code in launches] == [
        ("gemm", rounded),
        ("gemm", {"HMMA.16816.F32"}),
        ("gemm", {"IMMA.16832.U8.S8"}),
        ("matrix_attention", {"HMMA.16816.F32"}),
    ]
    assert all(re.search(r"LDGSTS\.E\.BYPASS\S*\.128", code) for _, code in launches)
    assert all("LDSM" in code for _, code in launches[1:])


def test_maps_move_16_bytes_at_once(tmp_path):
    graph = Graph()
    graph.output(graph.Add(*(graph.input(name, ["n"], np.float16) for name in "xy")), dtype=np.float16)
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out", *CUDA)
    [(_, code)] = instructions(build_cleanly(folder, target="net.o"))
    assert len(re.findall(r"LDG\.E\.128", code)) == 2
    assert "STG.E.128" in code


@pytest.mark.full
def test_the_oldest_gpu_that_nvcc_knows_builds_too(tmp_path):
    oldest = min(execute("nvcc", "--list-gpu-code").stdout.split(), key=lambda name: abs(int(name[3:]) - 70))
    model = networks.tensor_core_products().save(tmp_path / "model.onnx")
    build_cleanly(compile_model(model, tmp_path / "out", *CUDA, "--precision", "tf32"), oldest)


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_oldest_cuda_builds_products_and_a_decoder(tmp_path, arch):
    if not (nvcc := os.environ.get("AIRC_OLDEST_NVCC")):
        pytest.skip("set AIRC_OLDEST_NVCC to the nvcc of CUDA 12.0")
    assert "release 12.0" in execute(nvcc, "--version").stdout
    settings = [f"NVCC={nvcc}", STRICT.replace("-DAIRC_NVTX", "")]
    model = networks.tensor_core_products().save(tmp_path / "model.onnx")
    build_cleanly(compile_model(model, tmp_path / "products", *CUDA, "--precision", "tf32"), arch, "all", settings)
    decoder = compile_model(DECODERS / "qwen3_moe_fused_dense_odd", tmp_path / "decoder", *CUDA, "--weights", "q4")
    build_cleanly(decoder, arch, "all", settings)


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "name",
    [
        "window",
        "row-long",
        "sort",
        "scan",
        "scatter",
        "gemm-int8",
        "gemm-deep",
        "gemm-f16",
        "gemm-f32-as-bf16",
        "attention-bf16",
    ],
)
def test_each_family_builds_with_no_warning_and_no_spill(tmp_path, name, arch):
    case = all_cases()[f"{name}.full"]
    model = write_onnx(case, case.dtype, tmp_path / "model.onnx")
    build_cleanly(compile_model(model, tmp_path / "out", *CUDA, "--arch", arch, *case.options), arch, "net.o")


def test_all_three_artefacts_link_and_the_program_runs_or_says_that_there_is_no_gpu(lookup_model, tmp_path):
    folder = build_cleanly(compile_model(lookup_model, tmp_path / "out", *CUDA), target="all")
    assert {"libnet.a", "libnet.so", "net"} <= {path.name for path in folder.iterdir()}
    result = execute(folder / "net", *save_inputs(networks.LOOKUP_INPUTS, tmp_path).values(), status=None)
    assert result.stdout.startswith("scores") if result.returncode == 0 else "has no CUDA GPU" in result.stderr


@pytest.mark.full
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
    build_cleanly(compile_model(models.fetch(name), tmp_path, *CUDA, "--arch", arch, *options), arch)

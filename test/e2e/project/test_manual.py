"""Runs the examples of the README and of doc/, with small models under the names that they use.

A comment on the line before a block says why it is not run here, or is `full`.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import checkpoints
import gpu
import networks
import tflite_cases
from driver import DIGIT_SAMPLE, DIGITS, ROOT, airc, compile_model, execute, manifest, require
from oracle import values_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "doc").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LLAMA_70B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "torch_dtype": "bfloat16",
}


def examples(language):
    for page in PAGES:
        blocks = [(remark, text) for remark, kind, text in BLOCK.findall(page.read_text()) if kind == language]
        for index, (remark, text) in enumerate(blocks):
            marks = [pytest.mark.full if remark == "full" else pytest.mark.skip(reason=remark)] if remark else []
            yield pytest.param(text, id=f"{page.stem}-{index}", marks=marks)


@pytest.fixture
def run(installed, tmp_path):
    for name in ("doc", "tools"):
        (tmp_path / name).symlink_to(ROOT / name)
    shutil.copy(DIGITS, tmp_path / "model.onnx")
    shutil.copy(DIGIT_SAMPLE, tmp_path / "image.npy")
    for name, tensor in {"pool": "/features/pool/MaxPool_output_0", "probabilities": "probabilities"}.items():
        np.save(tmp_path / name, values_in(DIGITS, {"image": np.load(DIGIT_SAMPLE)}, [tensor])[tensor])
    networks.Bert(20).save(tmp_path / "bert.onnx")
    tflite_cases.built(tflite_cases.residual_network).save(tmp_path / "model.tflite")
    decoder = checkpoints.with_tokenizer(tmp_path)
    (tmp_path / "SmolLM2-135M").symlink_to(decoder)
    shutil.copytree(decoder, tmp_path / "HuggingFaceTB/SmolLM2-135M-Instruct")
    (tmp_path / "Llama-70B").mkdir()
    (tmp_path / "Llama-70B/config.json").write_text(json.dumps(LLAMA_70B))
    env = gpu.stand_in() | checkpoints.QUICK
    env["PATH"] = f"{installed / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env["PYTHONPATH"] = str(ROOT / "tools/python")
    for setting in ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"):
        env[f"OMPI_{setting}"] = "1"
    return lambda *command: execute(*command, env=env, cwd=tmp_path)


@pytest.mark.parametrize("text", list(examples("sh")))
def test_the_commands_succeed(run, text):
    for program in {"dot", "mpirun", "qemu-system-arm"}.intersection(text.replace("--tp", "mpirun").split()):
        require(program)
    assert "error:" not in run("bash", "-e", "-o", "pipefail", "-c", text).stderr


@pytest.mark.parametrize("text", list(examples("python")))
def test_the_python_runs(run, text):
    assert run(sys.executable, "-c", text).stdout


def test_the_programs_compile(tmp_path):
    programs = [text for page in PAGES for _, _, text in BLOCK.findall(page.read_text()) if text.startswith("air 2\n")]
    assert programs
    for index, text in enumerate(programs):
        (tmp_path / f"{index}.air").write_text(text)
        assert manifest(compile_model(tmp_path / f"{index}.air", tmp_path / str(index)))["launches"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_page_and_every_option_is_in_the_manual():
    assert [page.name for page in PAGES[1:] if f"(doc/{page.name})" not in PAGES[0].read_text()] == []
    text = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^  (\w+)  ", airc("--help").stdout, re.MULTILINE)
    options = {flag for command in commands for flag in re.findall(r"--[a-z-]+", airc(command, "--help").stdout)}
    assert len(commands) > 10
    assert [word for word in sorted(options) + [f"airc {name}" for name in commands] if word not in text] == []

"""The check that includes point only at lower layers."""

import shutil
import sys

import pytest

from driver import ROOT, execute

CHECK = [sys.executable, ROOT / "tools/layers.py"]


def test_the_source_keeps_its_layers():
    assert execute(*CHECK).stderr == ""


@pytest.mark.parametrize(
    ("file", "header", "complaint"),
    [
        ("air/ir/node.cpp", "air/tensor/builder.h", "is in no layer below air/ir"),
        ("air/opt/fuse.cpp", "air/decoder/decoder_info.h", "is in no layer below air/opt"),
        ("air/dag/cost.cpp", "codegen/target.h", "is in no layer below air/dag"),
        ("codegen/cpu/row.cpp", "codegen/gpu/run.h", "is in no layer below codegen/cpu"),
        ("include/air/ir/node.h", "air/base/text.h", "is not public"),
    ],
)
def test_an_include_that_points_up_or_sideways_is_named(file, header, complaint, tmp_path):
    for folder in ("air", "codegen", "include"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with (tmp_path / file).open("a") as source:
        source.write(f'#include "{header}"\n')
    assert execute(*CHECK, tmp_path, status=1).stderr == f"{file}: {header} {complaint}\n"

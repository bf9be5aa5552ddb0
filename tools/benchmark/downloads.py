"""Makes models of the kinds that people download: optimised, with fused operators, merged, or from other libraries."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

OPTIMUM = Path(__file__).resolve().parents[1] / "requirements/optimum.txt"
EXPORT_T5 = """
import functools, sys, torch
from optimum.exporters.onnx import main_export
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
main_export("google-t5/t5-small", sys.argv[1], "text2text-generation-with-past", do_validation=False)
"""
TREES = 500
FEATURES = 28

# The libraries are imported late: they need not be installed once the models exist.


def optimise_bert(source: Path, path: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(path))


def build_grouped_decoder(checkpoint: Path, path: Path) -> None:
    """A folder with model.onnx, as onnxruntime-genai makes it for a CPU, and exact.onnx, which rounds no activation."""
    import onnx

    options: list[str | Path] = ["-i", checkpoint, "-o", path, "-p", "int4", "-e", "cpu", "-c", path / "cache"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True, stdout=sys.stderr)
    model = onnx.load(path / "model.onnx", load_external_data=False)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    onnx.save(model, path / "exact.onnx")


def export_merged_t5(path: Path) -> None:
    """A folder, as Optimum makes it. That needs an older transformers, so it is installed apart."""
    packages = path.with_name("packages")
    install: list[str | Path] = ["install", "--quiet", "--no-deps", "--target", packages, "--requirement", OPTIMUM]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    environment = os.environ | {"PYTHONPATH": str(packages)}
    subprocess.run([sys.executable, "-c", EXPORT_T5, path], check=True, env=environment, stdout=sys.stderr)
    shutil.rmtree(packages)
    for unmerged in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
        (path / unmerged).unlink()


def export_swin(path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    model, axes = torchvision.models.swin_t().eval(), {"x": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(model, torch.zeros(2, 3, 240, 272), path, dynamo=False, input_names=["x"], dynamic_axes=axes)


def export_mask_rcnn(path: Path) -> None:
    """With seeded weights. The thresholds let some tens of boxes through, as a trained model's do."""
    import torch
    import torchvision

    torch.manual_seed(0)
    limits = {"min_size": 320, "max_size": 512, "rpn_post_nms_top_n_test": 200, "box_detections_per_img": 20}
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights_backbone=None, box_score_thresh=0.0, **limits)
    image = torch.rand(3, 300, 400)
    # Seeded weights keep their activations in range only with true statistics.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.eval().backbone.train()(model.transform([image])[0].tensors)
    names = ["boxes", "labels", "scores", "masks"]
    options = {"input_names": ["x"], "output_names": names, "dynamic_axes": {"x": {1: "height", 2: "width"}}}
    torch.onnx.export(model.eval(), ([image],), path, dynamo=False, **options)


def train_boosted_trees(path: Path) -> None:
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.datasets import make_classification

    data = make_classification(20_000, FEATURES, n_informative=20, n_clusters_per_class=8, random_state=0)
    model = xgboost.XGBClassifier(n_estimators=TREES, max_depth=6, learning_rate=0.05, random_state=0).fit(*data)
    converted = onnxmltools.convert_xgboost(model, initial_types=[("x", FloatTensorType(["batch", FEATURES]))])
    path.write_bytes(converted.SerializeToString())

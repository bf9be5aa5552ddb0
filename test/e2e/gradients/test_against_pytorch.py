"""Gradients and training steps of whole networks, against PyTorch's."""

import numpy as np
import onnx
import pytest

import airc
from driver import DIGITS
from driver import airc as command
from oracle import assert_close, outputs_of

pytestmark = pytest.mark.full

CASES = {"resnet18": (1, 64), "minilm": (2, 24), "unet": (2, 32), "lstm": (3, 9), "mlp": ()}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def make_case(name):
    from benchmark import training_cases

    return getattr(training_cases, name)(*CASES[name])


def arrays(tensors):
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def stay_off_kinks(torch, module, x):
    """Draws an input for which no ReLU is within rounding of 0, where two right programs may take different sides."""
    nearest = []
    for layer in module.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.register_forward_pre_hook(lambda _, given: nearest.append(float(given[0].detach().abs().min())))
    with torch.no_grad():
        while module(x) is not None and min(nearest) < 1e-5:
            nearest.clear()
            x.normal_()


@pytest.mark.parametrize("name", CASES)
def test_gradients_of_inputs_and_weights_are_pytorchs(torch, name, tmp_path):
    case = make_case(name)
    with torch.no_grad():
        for weight in case.module.parameters():
            weight += 0.01 * torch.randn_like(weight)  # The exporter would store equal weights once.
    model = case.export(tmp_path / "model.onnx")
    if name == "resnet18":
        stay_off_kinks(torch, case.module, case.inputs["x"])
    wide = {key: x.double().requires_grad_() if x.is_floating_point() else x for key, x in case.inputs.items()}
    output = case.module.double()(*wide.values())
    cotangent = torch.randn_like(output)
    sources = {key: x for key, x in wide.items() if x.requires_grad} | dict(case.module.named_parameters())
    expected = arrays(dict(zip(sources, torch.autograd.grad(output, [*sources.values()], cotangent), strict=True)))

    _, backward = airc.compile(model, grad=list(sources), threads=2).vjp(**arrays(case.inputs))
    gradients = backward(cotangent.float().numpy())
    # A key's bias has a gradient of 0, of which only the rounding errors are left.
    floor = 1e-3 * np.median([np.abs(wanted).max() for wanted in expected.values()])
    for key, wanted in expected.items():
        bound = 1e-4 * max(np.abs(wanted).max(), 100 * floor if "key.bias" in key else floor)
        np.testing.assert_allclose(gradients[key], wanted, rtol=0, atol=bound, err_msg=key)


OPTIMIZERS = {
    "adam": ("Adam", {}),
    "adam with decay": ("Adam", {"weight_decay": 0.1}),
    "sgd": ("SGD", {"momentum": 0.9, "weight_decay": 0.01}),
}


@pytest.mark.parametrize(
    ("name", "optimizer", "rate"),
    [*((name, "adam", 1e-5) for name in CASES), *(("mlp", optimizer, 1e-3) for optimizer in OPTIMIZERS)],
)
def test_twenty_steps_follow_pytorchs_losses(torch, name, optimizer, rate, tmp_path):
    case, (kind, options) = make_case(name), OPTIMIZERS[optimizer]
    model = airc.compile(
        case.export(tmp_path / "model.onnx"), train="/", loss=case.loss, optimizer=kind.lower(), **options
    )
    if name == "resnet18":
        stay_off_kinks(torch, case.module, case.inputs["x"])  # Or PyTorch's own f32 and f64 differ by 3e-3.
    step = case.stepper(getattr(torch.optim, kind)(case.module.parameters(), rate, **options))
    expected = [step() for _ in range(20)]
    losses = [model.train_step(arrays(case.inputs), case.labels.numpy(), rate) for _ in expected]
    assert expected[-1] < expected[0]
    np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-3 * min(1, expected[0]))


def test_a_hessian_vector_product_is_pytorchs(torch, tmp_path):
    from benchmark.training_cases import Case

    torch.manual_seed(0)
    nn = torch.nn
    module = nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 3), nn.Softmax(1))
    x, u, v = torch.randn(5, 6), torch.randn(5, 3), torch.randn(5, 6)
    model = Case(module, {"x": x}, None).export(tmp_path / "model.onnx")
    command("compile", model, "--grad", "x", "--emit", "tensor", "-o", tmp_path, "--name", "first")
    _, backward = airc.compile(tmp_path / "first.air", grad="x").vjp(x.numpy(), u.numpy())
    expected = torch.autograd.functional.hvp(lambda given: (module(given) * u).sum(), x, v)[1]
    assert_close([backward({"grad:x": v.numpy()})["x"]], [expected.numpy()])


def test_the_digit_classifier_trains_from_random_weights(tmp_path):
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    x, held_out, y, truth = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    proto, draw = onnx.load(DIGITS), np.random.default_rng(0)
    for tensor in proto.graph.initializer:
        reach = np.prod(tensor.dims[1:]) ** -0.5 if tensor.dims[1:] else 0.05
        tensor.raw_data = draw.uniform(-reach, reach, tensor.dims).astype("f4").tobytes()
    onnx.save(proto, tmp_path / "random.onnx")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    data = ["--input", "image=x.npy", "--labels", "y.npy"]
    command("train", "random.onnx", "--train", "/", *data, "--loss", "cross-entropy", "-o", "tuned.onnx", cwd=tmp_path)

    def accuracy(model):
        return np.mean(outputs_of(model, {"image": held_out})[0].argmax(1) == truth)

    print(f"accuracy {accuracy(tmp_path / 'tuned.onnx'):.4f}, bundled {accuracy(DIGITS):.4f}")
    assert accuracy(tmp_path / "random.onnx") < 0.3
    assert accuracy(tmp_path / "tuned.onnx") >= accuracy(DIGITS) - 0.01

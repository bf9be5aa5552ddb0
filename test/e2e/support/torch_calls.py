"""PyTorch calls with awkward arguments, and their seeded inputs, for test_torch_calls.py."""

import math
import zlib
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import _pytree

# A call is exported at the first sizes. A dynamic export runs at all of them.
SIZES = [
    {"n": 2, "d": 5, "h": 7, "w": 10, "t": 11, "s": 6},
    {"n": 3, "d": 6, "h": 15, "w": 9, "t": 20, "s": 9},
    {"n": 1, "d": 7, "h": 10, "w": 21, "t": 6, "s": 17},
]
INF, NAN = math.inf, math.nan


@dataclass(frozen=True)
class Input:
    axes: str  # Such as "n 3 h w".
    draw: object  # Takes a generator and a shape.

    def value(self, random, sizes):
        shape = [sizes.get(axis) or int(axis) for axis in self.axes.split()]
        values = np.asarray(self.draw(random, shape))
        return values.astype(np.float32) if values.dtype == np.float64 else values

    def named_axes(self):
        return {position: axis for position, axis in enumerate(self.axes.split()) if axis.isalpha()}


def normal(axes, scale=1.0, mean=0.0):
    return Input(axes, lambda random, shape: random.normal(mean, scale, shape))


def uniform(axes, low, high):
    return Input(axes, lambda random, shape: random.uniform(low, high, shape))


def integers(axes, low, high, dtype=np.int64):
    return Input(axes, lambda random, shape: random.integers(low, high, shape).astype(dtype))


def among(axes, values):
    """Has every one of the values, if there is room."""
    return Input(axes, lambda random, shape: random.permutation(np.resize(values, math.prod(shape))).reshape(shape))


def sprinkled(axes, *values):
    """Normal numbers, of which one in eight is replaced."""

    def draw(random, shape):
        return np.where(random.random(shape) < 1 / 8, random.choice(values, shape), random.normal(size=shape))

    return Input(axes, draw)


def mask(axes, empty_row=None):
    """The last column is always true, but in the empty row."""

    def draw(random, shape):
        values = random.random(shape) < 0.6
        values[..., -1] = True
        if empty_row is not None:
            values[..., empty_row, :] = False
        return values

    return Input(axes, draw)


class Call(nn.Module):
    """`function` takes the `layer`, if there is one, and then the inputs."""

    def __init__(self, name, function, inputs, layer):
        super().__init__()
        self.name, self.function, self.inputs, self.layer = name, function, inputs, layer
        self.seed = zlib.crc32(name.encode())
        random = np.random.default_rng(self.seed)
        for key, tensor in self.state_dict().items():
            if tensor.is_floating_point():
                values = torch.from_numpy(np.asarray(random.normal(0, 0.4, tensor.shape)))
                tensor.copy_(values.abs() if key.endswith("running_var") else values)
        self.eval().requires_grad_(False)

    def forward(self, *tensors):
        arguments = tensors if self.layer is None else (self.layer, *tensors)
        return tuple(leaf for leaf in _pytree.tree_leaves(self.function(*arguments)) if leaf is not None)

    def arrays(self, sizes):
        random = np.random.default_rng([self.seed, *sizes.values()])
        return [given.value(random, sizes) for given in self.inputs]

    def tensors(self, sizes):
        return tuple(torch.from_numpy(array) for array in self.arrays(sizes))


CALLS = {}


def add(name, function, *inputs, layer=None):
    assert name not in CALLS
    CALLS[name] = Call(name, function, inputs, layer)


LINE, IMAGE, VOLUME = normal("n 3 t"), normal("n 4 h w"), normal("n 2 d h w")
ROWS, SEQUENCE = normal("n t"), normal("n t 8")
TIES = integers("n t", -2, 3, np.float32)
TIED_IMAGE = integers("n 2 h w", -2, 2, np.float32)
EXTREMES = among(
    "n t 4", [s * x for x in (0, 1e-30, 1e-6, 0.5, 1, 3, 6, 17, 21, 50, 88, 90, 200, 1e30) for s in (1, -1)]
)
SPECIALS = among("n t", [NAN, INF, -INF, 0, -0.0, 1, -1, 0.5, -2.5])
SIGNED, DIVISORS = integers("n t", -20, 20), among("n t", [-7, -3, -1, 1, 2, 5])


def pools():
    add("max_pool1d_ceil", nn.MaxPool1d(3, 2, 1, ceil_mode=True), LINE)
    add("max_pool1d_ceil_starts_in_padding", nn.MaxPool1d(2, 2, 1, ceil_mode=True), LINE)
    add("max_pool1d_stride_past_kernel", nn.MaxPool1d(1, 3, ceil_mode=True), LINE)
    add("max_pool1d_indices", nn.MaxPool1d(3, 2, 1, return_indices=True), LINE)
    add("max_pool2d_dilated_ceil", nn.MaxPool2d((2, 3), (3, 2), 1, (3, 2), ceil_mode=True), IMAGE)
    add("max_pool2d_negative", nn.MaxPool2d(3, 2, 1), normal("n 20 h w", mean=-9))
    add("max_pool2d_tied_indices", nn.MaxPool2d(3, 2, 1, return_indices=True, ceil_mode=True), TIED_IMAGE)
    add("max_pool2d_unbatched", nn.MaxPool2d(2, ceil_mode=True), normal("3 h w"))
    add("max_pool2d_infinite", nn.MaxPool2d(2, 1, 1, return_indices=True), among("n 1 h w", [-INF, -INF, -INF, 1, INF]))
    add("max_pool2d_nan", nn.MaxPool2d(2, return_indices=True), sprinkled("n 2 h w", NAN))
    add("max_pool3d_indices", nn.MaxPool3d((2, 3, 2), 2, (1, 1, 0), (2, 1, 1), True, True), VOLUME)
    add("avg_pool1d_ceil", nn.AvgPool1d(4, 3, 1, ceil_mode=True), LINE)
    add("avg_pool1d_ceil_starts_in_padding", nn.AvgPool1d(2, 2, 1, ceil_mode=True), LINE)
    add("avg_pool2d_ceil", nn.AvgPool2d(3, 2, ceil_mode=True), normal("n 20 h w"))
    add("avg_pool2d_ceil_with_padding", nn.AvgPool2d((4, 3), 3, (2, 1), ceil_mode=True), IMAGE)
    add("avg_pool2d_ceil_without_padding", nn.AvgPool2d((4, 3), 3, (2, 1), True, count_include_pad=False), IMAGE)
    add("avg_pool2d_divisor", nn.AvgPool2d(3, 2, 1, divisor_override=5), IMAGE)
    add("avg_pool3d_ceil", nn.AvgPool3d((2, 3, 4), (2, 2, 3), 1, True, count_include_pad=False), VOLUME)
    add("adaptive_avg_pool1d_uneven", nn.AdaptiveAvgPool1d(4), LINE)
    add("adaptive_avg_pool2d_one", nn.AdaptiveAvgPool2d(1), IMAGE)
    add("adaptive_avg_pool2d_even", nn.AdaptiveAvgPool2d((2, 3)), normal("n 2 8 9"))
    add("adaptive_avg_pool2d_uneven", nn.AdaptiveAvgPool2d((3, None)), IMAGE)
    add("adaptive_max_pool1d_one", nn.AdaptiveMaxPool1d(1), LINE)
    add("adaptive_max_pool2d_even", nn.AdaptiveMaxPool2d((2, 3), return_indices=True), normal("n 2 8 9"))
    add("lp_pool1d_ceil", nn.LPPool1d(2, 3, 2, ceil_mode=True), LINE)
    add("lp_pool2d_fractional", nn.LPPool2d(1.5, (2, 3), 2), uniform("n 2 h w", 0, 2))
    add("lp_pool2d_odd_power", nn.LPPool2d(3, 2), IMAGE)
    add("max_unpool1d", lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2), normal("n 3 8"))
    add(
        "max_unpool2d_sized",
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, None, 0, x.shape),
        IMAGE,
    )


def convolutions():
    add("conv1d_same_even_kernel", nn.Conv1d(3, 5, 4, padding="same", dilation=3), LINE)
    add("conv1d_circular", nn.Conv1d(3, 6, 5, 2, 3, groups=3, padding_mode="circular"), LINE)
    add("conv1d_padding_past_kernel", nn.Conv1d(3, 2, 2, 3, 5), LINE)
    add("conv1d_unbatched", nn.Conv1d(3, 2, 3, padding="valid"), normal("3 t"))
    add("conv2d_same_reflect", nn.Conv2d(4, 3, (2, 4), padding="same", padding_mode="reflect"), IMAGE)
    add("conv2d_replicate_groups", nn.Conv2d(4, 6, 3, (2, 1), (1, 2), (1, 2), 2, padding_mode="replicate"), IMAGE)
    add("conv2d_depthwise_multiplier", nn.Conv2d(4, 12, (3, 2), 2, 1, groups=4, bias=False), IMAGE)
    add("conv2d_depthwise_dilated", nn.Conv2d(19, 19, 3, (1, 3), (3, 1), 2, groups=19), normal("n 19 h w"))
    add("conv2d_pointwise_padded", nn.Conv2d(4, 17, 1, 3, 2), IMAGE)
    add(
        "conv2d_given_filter", lambda x, w, b: F.conv2d(x, w, b, 2, (0, 1), 1, 2), IMAGE, normal("6 2 3 2"), normal("6")
    )
    add("conv3d_groups", nn.Conv3d(2, 4, (2, 3, 1), (2, 1, 3), (1, 0, 1), (2, 1, 1), 2), VOLUME)
    add("conv_transpose1d_output_padding", nn.ConvTranspose1d(3, 2, 3, 3, 2, 2), LINE)
    add("conv_transpose1d_stride_past_kernel", nn.ConvTranspose1d(3, 6, 2, 5, 0, 4, groups=3), LINE)
    add("conv_transpose1d_dilated", nn.ConvTranspose1d(3, 2, 3, 1, 1, 2, dilation=3), LINE)
    add("conv_transpose2d_groups", nn.ConvTranspose2d(4, 6, (3, 4), (2, 3), (2, 1), (1, 2), 2, dilation=(2, 1)), IMAGE)
    add(
        "conv_transpose2d_sized",
        lambda m, x: m(x, (14, 19)),
        normal("n 2 7 10"),
        layer=nn.ConvTranspose2d(2, 3, 3, 2, 1),
    )
    add("conv_transpose3d", nn.ConvTranspose3d(2, 1, (1, 2, 3), (2, 1, 2), (0, 1, 1), (1, 0, 0), bias=False), VOLUME)
    add("conv_then_norm", nn.Sequential(nn.Conv2d(4, 5, 2, padding=1), nn.BatchNorm2d(5, 0.1), nn.ReLU6()), IMAGE)
    add("linear_vector", nn.Linear(7, 1), normal("7"))
    add("linear_rank_4", nn.Linear(5, 33, bias=False), normal("n h 2 5"))
    add("bilinear", nn.Bilinear(3, 4, 5), normal("n t 3"), normal("n t 4"))


def resizing():
    def resize(name, mode, given=IMAGE, **options):
        add(f"{mode}_{name}", lambda x: F.interpolate(x, mode=mode, **options), given)

    for mode in ("nearest", "nearest-exact", "bilinear", "bicubic"):
        resize("third", mode, scale_factor=(1 / 3, 0.4))
        resize("odd_scales", mode, scale_factor=(1.2, 0.7))
        resize("recomputed", mode, scale_factor=(1.7, 0.7), recompute_scale_factor=True)
        resize("sized", mode, size=(14, 6))
        resize("to_length_one", mode, size=(1, 13))
    for mode in ("bilinear", "bicubic"):
        resize("corners_scaled", mode, scale_factor=(0.5, 1.3), align_corners=True)
        resize("corners_to_length_one", mode, size=(9, 1), align_corners=True)
        resize("from_length_one", mode, normal("n 2 1 w"), scale_factor=2.5, align_corners=True)
        resize("antialias_sized", mode, size=(3, 13), antialias=True)
        resize("antialias_scaled", mode, scale_factor=(0.4, 0.7), antialias=True)
    resize("antialias_corners", "bilinear", size=(4, 3), antialias=True, align_corners=True)
    resize("scale_that_keeps_the_size", "bilinear", scale_factor=1.04)
    resize("scale_that_keeps_the_size", "nearest", scale_factor=(1.04, 2.04))
    resize("line", "nearest", LINE, scale_factor=2.3)
    resize("line_rounded", "nearest", LINE, scale_factor=1.2)
    resize("line_sized", "nearest", LINE, size=82)
    resize("line_sized", "nearest-exact", LINE, size=41)
    resize("volume", "nearest", VOLUME, scale_factor=(0.6, 1.1, 3))
    resize("bytes", "nearest", integers("n 3 h w", 0, 256, np.uint8), scale_factor=1.5)
    resize("line", "linear", LINE, scale_factor=0.35)
    resize("line_rounded_length", "linear", normal("n 1 90"), scale_factor=0.7)
    resize("line_corners", "linear", LINE, size=17, align_corners=True)
    resize("volume", "trilinear", VOLUME, scale_factor=(1.5, 0.6, 1))
    resize("volume_corners", "trilinear", VOLUME, size=(2, 9, 4), align_corners=True)
    resize("even", "area", normal("n 2 8 9"), size=(4, 3))
    add("bilinear_like_another", lambda x, y: F.interpolate(x, y.shape[1:], mode="bilinear"), IMAGE, normal("n t s"))
    add("nearest_like_another", lambda x, y: F.interpolate(x, y.shape[1:]), IMAGE, normal("n t s"))


def sampling():
    usual = (IMAGE, uniform("n s 3 2", -2.6, 2.6))

    def sample(name, *arguments, inputs=usual):
        add(f"grid_sample_{name}", lambda x, grid: F.grid_sample(x, grid, *arguments), *inputs)

    for mode in ("bilinear", "nearest", "bicubic"):
        for padding in ("zeros", "border", "reflection"):
            sample(f"{mode}_{padding}", mode, padding, False)
        sample(f"{mode}_reflection_corners", mode, "reflection", True)
    halves = (normal("n 1 5 9"), among("n s 8 2", np.arange(-12, 13) / 8))
    sample("nearest_halves", "nearest", "zeros", True, inputs=halves)
    sample("nearest_reflected_halves", "nearest", "reflection", True, inputs=halves)
    sample("length_one", "bilinear", "reflection", True, inputs=(normal("n 2 1 w"), uniform("n s 3 2", -2, 2)))
    sample("far_outside", "bilinear", "border", False, inputs=(IMAGE, among("n s 3 2", [1e9, -1e20, 0.3, 1, -1])))
    sample("volume", "bilinear", "border", True, inputs=(VOLUME, uniform("n s 2 2 3", -1.5, 1.5)))
    add("affine_grid", lambda theta, x: F.affine_grid(theta, x.shape, False), normal("n 2 3"), IMAGE)
    add("affine_grid_length_one", lambda theta: F.affine_grid(theta, (2, 1, 1, 4), True), normal("2 2 3"))
    add("affine_grid_volume", lambda theta: F.affine_grid(theta, (2, 1, 2, 3, 4), True), normal("2 3 4"))


def rearranging():
    add("pad_negative", lambda x: F.pad(x, (-2, 3, 1, -4), value=-1.5), IMAGE)
    add("pad_every_axis", lambda x: F.pad(x, (0, 1, 2, 0, 1, 1), value=-INF), LINE)
    add("pad_integers", lambda x: F.pad(x, (2, -1), value=-7), SIGNED)
    add("pad_booleans", lambda x: F.pad(x, (1, 2), value=True), mask("n t"))
    for mode in ("reflect", "replicate", "circular"):
        add(f"pad_{mode}", lambda x, mode=mode: F.pad(x, (5, 0, 2, 6), mode), IMAGE)
        add(f"pad_{mode}_negative", lambda x, mode=mode: F.pad(x, (-2, 3, 2, -1), mode), IMAGE)
    add("pad_reflect_volume", nn.ReflectionPad3d((1, 2, 0, 3, 4, 1)), VOLUME)
    add("pad_reflect_into_the_cropped", lambda x: F.pad(x, (-3, 4), "reflect"), normal("n 2 6"))
    add("unfold", nn.Unfold((2, 3), (2, 1), (1, 2), (1, 3)), IMAGE)
    add("fold", nn.Fold((5, 7), (2, 3), (2, 1), (1, 2), (1, 3)), normal("n 12 15"))
    add("tensor_unfold", lambda x: x.unfold(1, 3, 2), normal("n 10 2"))
    add("pixel_shuffle", nn.PixelShuffle(2), normal("n 12 h w"))
    add("pixel_shuffle_rank_5", nn.PixelShuffle(3), normal("n 2 9 2 w"))
    add("pixel_unshuffle", nn.PixelUnshuffle(3), normal("n 2 6 9"))
    add("channel_shuffle", nn.ChannelShuffle(2), normal("n 6 h w"))
    add("unflatten", nn.Sequential(nn.Unflatten(1, (2, -1)), nn.Flatten(-3, -2)), IMAGE)
    add("roll", lambda x: torch.roll(x, (-3, 2), (2, 3)), IMAGE)
    add("roll_past_the_length", lambda x: torch.roll(x, 25, 1), ROWS)
    add("flip_and_rotate", lambda x: (x.flip(0, -1), torch.rot90(x, 3, (2, 3))), IMAGE)
    add("slices", lambda x: (x[:, -100:100:3], x[:, -4:-1], x[:, 4:2], x[-1, 1::7]), ROWS)
    add("split_uneven", lambda x: (x.split(4, 1), x.tensor_split(3, 1)), normal("n 10"))
    add("chunk_dynamic", lambda x: x.chunk(2, 1), ROWS)
    add("repeat", lambda x: (x.repeat(2, 1, 3), x.repeat_interleave(3, 1)), ROWS)
    add("triangles", lambda x: (x.triu(-2), x.tril(3), x.tril(-30)), sprinkled("n h w", INF, NAN))
    add("diagonal", lambda x: (x.diagonal(2, 1, 2), x.diagonal(-1, 2, 1)), normal("n h w"))


def norms():
    add("batch_norm_rows", nn.BatchNorm1d(5, affine=False), normal("n 5"))
    add("batch_norm_volume", nn.BatchNorm3d(2, 0.3), VOLUME)
    add("batch_norm_without_statistics", nn.BatchNorm2d(4, track_running_stats=False), IMAGE)
    add("instance_norm", nn.InstanceNorm1d(3, 1e-2, affine=True), LINE)
    add("instance_norm_with_statistics", nn.InstanceNorm2d(4, track_running_stats=True), IMAGE)
    add("instance_norm_far_from_zero", nn.InstanceNorm2d(2), normal("n 2 h w", mean=30))
    add("group_norm", nn.GroupNorm(2, 4, 1e-2), IMAGE)
    add("group_norm_rows", nn.GroupNorm(2, 10, affine=False), normal("n 10"))
    add("layer_norm_two_axes", nn.LayerNorm((3, 5), bias=False), normal("n t 3 5"))
    add("layer_norm_tiny", nn.LayerNorm(8, 1e-12), normal("n t 8", 1e-6))
    add("layer_norm_length_one", nn.LayerNorm(1), normal("n t 1"))
    add("rms_norm_default_epsilon", nn.RMSNorm(8), normal("n t 8", 1e-4))
    add("rms_norm_two_axes", nn.RMSNorm((3, 5), 0.1, elementwise_affine=False), normal("n 3 5"))
    add("local_response_norm_even", nn.LocalResponseNorm(2, 0.5, 0.6, 2), IMAGE)
    add("normalize_zero_rows", lambda x: F.normalize(x, dim=2), integers("n t 2", 0, 2, np.float32))
    add("normalize_orders", lambda x: [F.normalize(x, p, 1) for p in (1, 3, 0.5, INF)], LINE)
    add("vector_norms", lambda x: [torch.linalg.vector_norm(x, p, -1) for p in (0, -1, -INF, 2)], TIES)
    add(
        "variance",
        lambda x: (x.var((0, 2), correction=2), torch.std_mean(x, -1, keepdim=True)),
        normal("n 3 t", mean=9),
    )


def activations():
    functions = {
        "celu": nn.CELU(0.3),
        "celu_negative_alpha": nn.CELU(-2.0),
        "elu": nn.ELU(1.7),
        "gelu_tanh": nn.GELU("tanh"),
        "hardshrink": nn.Hardshrink(1.0),
        "hardsigmoid": nn.Hardsigmoid(),
        "hardswish": nn.Hardswish(),
        "hardtanh": nn.Hardtanh(-3, 0.5),
        "leaky_relu": nn.LeakyReLU(-1.5),
        "logsigmoid": nn.LogSigmoid(),
        "mish": nn.Mish(),
        "relu": nn.ReLU(),
        "relu6": nn.ReLU6(),
        "selu": nn.SELU(),
        "sigmoid": nn.Sigmoid(),
        "silu": nn.SiLU(),
        "softplus": nn.Softplus(2.5, 4),
        "softshrink": nn.Softshrink(0.5),
        "softsign": nn.Softsign(),
        "tanh": nn.Tanh(),
        "tanhshrink": nn.Tanhshrink(),
        "threshold": nn.Threshold(1.0, -4.0),
    }
    for name, function in functions.items():
        add(name, lambda x, y, function=function: (function(x), function(y)), EXTREMES, SPECIALS)
    add("gelu", lambda x, y: (F.gelu(x), F.gelu(y)), EXTREMES, among("n t", [NAN, INF, 0, -2.5]))
    add("gelu_of_minus_infinity", F.gelu, among("t", [-INF]))
    add("prelu_channels", nn.PReLU(3), LINE)
    add("rrelu", nn.RReLU(0.1, 0.5), ROWS)
    add("glu", nn.GLU(1), normal("n 6 t", 30))
    add("softmax_extremes", lambda x: (F.softmax(x, 1), F.softmin(x, -1), F.log_softmax(x, 0)), EXTREMES)
    add("softmax_masked", lambda x: (F.softmax(x, -1), F.log_softmax(x, -1)), among("n t 2", [-INF, -INF, 1, 2, 0]))
    add("softmax_nan", lambda x: (F.softmax(x, -1), F.log_softmax(x, -1)), sprinkled("n t 3", NAN, INF))
    add("log_of_sigmoid", lambda x: torch.log(torch.sigmoid(x)), uniform("n t", -80, 10))
    add("log_of_softmax", lambda x: torch.log(F.softmax(x, -1)), uniform("n t", -40, 40))
    add("dropouts", nn.Sequential(nn.Dropout(0.9), nn.Dropout2d(), nn.AlphaDropout(), nn.ReLU()), IMAGE)


def losses():
    scores, labels, weights = normal("t 5", 4), integers("t", 0, 5), uniform("5", 0.1, 2)
    pair, signs = (ROWS, ROWS), among("n t", [-1.0, 1.0])
    add("cross_entropy_ignored", lambda x, y, w: F.cross_entropy(x, y, w, ignore_index=2), scores, labels, weights)
    add("cross_entropy_default_ignored", F.cross_entropy, scores, among("t", [-100, 0, 4]))
    add("cross_entropy_all_ignored", F.cross_entropy, scores, among("t", [-100]))
    add("cross_entropy_smoothed", nn.CrossEntropyLoss(ignore_index=1, label_smoothing=0.2), scores, labels)
    add("cross_entropy_image", nn.CrossEntropyLoss(torch.ones(4), reduction="none"), IMAGE, integers("n h w", 0, 4))
    add("cross_entropy_probabilities", F.cross_entropy, scores, uniform("t 5", 0, 0.4))
    add("cross_entropy_masked", nn.CrossEntropyLoss(reduction="none"), sprinkled("t 5", -INF), labels)
    add("nll_loss_sum", lambda x, y, w: F.nll_loss(x, y, w, ignore_index=0, reduction="sum"), scores, labels, weights)
    add("nll_loss_unbatched", F.nll_loss, normal("5"), integers("", 0, 5))
    add("binary_cross_entropy", nn.BCELoss(reduction="none"), among("n t", [0, 1, 0.3, 1e-9]), uniform("n t", 0, 1))
    add("binary_cross_entropy_logits", nn.BCEWithLogitsLoss(pos_weight=torch.ones(5)), scores, uniform("t 5", 0, 1))
    add("kl_div_zero_targets", nn.KLDivLoss(reduction="batchmean"), ROWS, among("n t", [0, 0.2, 0.7]))
    add("kl_div_log_targets", nn.KLDivLoss(reduction="none", log_target=True), *pair)
    add("mse_and_l1", lambda x, y: (F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum")), *pair)
    add("huber", lambda x, y: (F.huber_loss(x, y, "none", 0.4), F.smooth_l1_loss(x, y, beta=2.0)), *pair)
    add("poisson_nll", nn.PoissonNLLLoss(full=True, reduction="none"), ROWS, integers("n t", 0, 5, np.float32))
    add("soft_margin", nn.SoftMarginLoss(reduction="none"), normal("n t", 9), signs)
    add("hinge_embedding", nn.HingeEmbeddingLoss(0.3), ROWS, signs)
    add("margin_ranking", nn.MarginRankingLoss(0.3), *pair, signs)
    add("multi_margin", nn.MultiMarginLoss(2, 0.7), scores, labels)
    add("triplet_margin", nn.TripletMarginLoss(p=3, swap=True), *pair, ROWS)
    add("cosine_similarity_zero_rows", nn.CosineSimilarity(2), integers("n t 2", 0, 2, np.float32), normal("n 1 2"))
    add("pairwise_distance", nn.PairwiseDistance(1.5, keepdim=True), *pair)
    add("cdist", lambda x, y: torch.cdist(x, y), normal("n t 3"), normal("n s 3"))


def attention():
    attend = F.scaled_dot_product_attention
    q, k, v = normal("n 4 t 8"), normal("n 4 s 8"), normal("n 4 s 5")
    add("attention_scaled", lambda q, k, v: attend(q, k, v, scale=1.3), q, k, v)
    add("attention_negative_scale", lambda q, k, v: attend(q, k, v, scale=-0.5), q, k, v)
    add("attention_causal_oblong", lambda q, k, v: attend(q, k, v, is_causal=True), q, k, v)
    add("attention_boolean_mask", attend, q, k, v, mask("n 1 t s"))
    add("attention_key_mask", attend, q, k, v, mask("n 1 1 s"))
    add("attention_masked_row", attend, q, k, v, mask("t s", empty_row=1))
    add("attention_float_mask", attend, q, k, v, sprinkled("4 t s", -INF))
    for name, value in [("infinite", -INF), ("lowest", torch.finfo().min)]:
        add(
            f"attention_{name}_row",
            lambda q, k, v, m, value=value: attend(q, k, v, torch.where(m, 0.0, value)),
            q,
            k,
            v,
            mask("t s", empty_row=0),
        )
    add("attention_grouped", lambda q, k: attend(q, k, k, is_causal=True, enable_gqa=True), q, normal("n 2 s 8"))
    add("attention_shared_head", lambda q, k: attend(q, k, k), q, normal("n 1 s 8"))
    add("attention_rank_3", lambda x: attend(x, x, x), normal("n t 8", 5))

    def heads(**options):
        return nn.MultiheadAttention(8, 2, batch_first=True, **options)

    memory = normal("n s 8")
    add("multihead_padded", lambda m, x, y, kept: m(x, y, y, ~kept), SEQUENCE, memory, mask("n s"), layer=heads())
    add(
        "multihead_extra_keys",
        lambda m, x, y: m(x, y, y, average_attn_weights=False),
        SEQUENCE,
        normal("n s 3"),
        layer=heads(kdim=3, vdim=3, add_bias_kv=True, add_zero_attn=True),
    )
    add(
        "multihead_masked_row",
        lambda m, x, y, kept: m(x, y, y, None, False, ~kept),
        SEQUENCE,
        memory,
        mask("t s", empty_row=2),
        layer=heads(),
    )
    add("encoder_layer", nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", norm_first=True), normal("t n 8"))
    add("decoder_layer", nn.TransformerDecoderLayer(8, 4, 12, batch_first=True, bias=False), SEQUENCE, memory)


def recurrent():
    steps, state = normal("t n 3"), normal("2 n 4")
    add("lstm_two_ways", nn.LSTM(8, 5, 2, batch_first=True, bidirectional=True), SEQUENCE)
    add("lstm_given_state", lambda m, x, h, c: m(x, (h, c)), steps, state, state, layer=nn.LSTM(3, 4, 2, bias=False))
    add("lstm_projected", nn.LSTM(3, 5, proj_size=2), normal("3 n 3"))
    add("lstm_saturated", nn.LSTM(3, 4), normal("t n 3", 200))
    add("gru_two_ways", nn.GRU(3, 4, bidirectional=True), steps, state)
    add("gru_unbatched", nn.GRU(3, 4, bias=False), normal("t 3"))
    add("rnn_relu", nn.RNN(3, 4, nonlinearity="relu", bidirectional=True), normal("4 n 3"))
    add("lstm_cell", nn.LSTMCell(3, 4), normal("n 3"))
    add("gru_cell", nn.GRUCell(3, 4), normal("n 3"), normal("n 4"))

    def packed(layer, x, lengths):
        y, last = layer(nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return nn.utils.rnn.pad_packed_sequence(y, total_length=5)[0], last

    add("gru_packed", packed, normal("5 3 3"), among("3", [2, 5, 1]), layer=nn.GRU(3, 4, bidirectional=True))


def lookups():
    tokens, flat = integers("n t", 0, 9), integers("8", 0, 9)
    offsets = Input("4", lambda random, shape: [0, 3, 3, 7])
    add("embedding_padding", nn.Embedding(9, 5, padding_idx=-2), integers("n t", 0, 9, np.int32))
    add("embedding_bag_mean", nn.EmbeddingBag(9, 5), tokens)
    add("embedding_bag_max", nn.EmbeddingBag(9, 5, mode="max"), tokens)
    add("embedding_bag_empty_bag", nn.EmbeddingBag(9, 5, mode="sum"), flat, offsets, normal("8"))
    add("one_hot", lambda x: F.one_hot(x, 11), tokens)
    add("gather", lambda x, i: x.gather(1, i), normal("n 9"), tokens)
    add(
        "index_negative",
        lambda x, i, j: (x[:, i], x[:, j, :, j]),
        normal("n 5 2 w"),
        integers("s", -5, 5),
        integers("s", 0, 5),
    )
    add("scatter_add", lambda x, i, y: x.scatter_add(1, i, y), normal("n 9"), tokens, ROWS)
    add(
        "scatter_reduce",
        lambda x, i, y: [x.scatter_reduce(1, i, y, how) for how in ("amax", "amin", "prod")],
        normal("n 9"),
        tokens,
        ROWS,
    )
    add(
        "scatter_max_nan",
        lambda x, i, y: x.scatter_reduce(1, i, y, "amax"),
        normal("n 9"),
        tokens,
        sprinkled("n t", NAN),
    )
    add(
        "index_put_accumulates",
        lambda x, i, y: x.index_put((i,), y, True),
        normal("5 3"),
        integers("t", -5, 5),
        normal("t 3"),
    )
    add("slice_assignment", lambda x: x.slice_scatter(-x[:, 1::3], 1, 1, None, 3), ROWS)
    add("masked_fill", lambda x, m: x.masked_fill(m, -INF), LINE, mask("n 1 t"))
    add("masked_select", lambda x: (x[x > 0], x.nonzero()), TIES)
    add("unique", lambda x: torch.unique(x, return_inverse=True, return_counts=True), SIGNED)


def arithmetic():
    fractions, nan_rows = among("n t", [-2.5, -0.75, 0.5, 3]), sprinkled("n t 4", NAN)
    add("argmax_ties", lambda x: (x.argmax(1), x.argmin(), x.max(0), x.min(-1, keepdim=True)), TIES)
    add("argmax_nan", lambda x: (x.argmax(-1), x.argmin(-1)), nan_rows)
    add("amax_nan", lambda x: (x.amax(-1), x.amin(1)), nan_rows)
    add("amax_infinite", lambda x: (x.amax(-1), x.amin(-1), x.logsumexp(-1)), among("n t 2", [-INF, -INF, INF, 1]))
    add("sort_ties", lambda x: (x.sort(dim=1, descending=True)[0], x.topk(3, largest=False)[0]), TIES)
    add("sort_indices", lambda x: (x.argsort(0), x.topk(4)), normal("s t"))
    add("sort_nan", lambda x: (x.sort()[0], x.topk(2)[0]), nan_rows)
    add("cumsum", lambda x, m: (x.cumsum(0), m.int().cumsum(-1)), ROWS, mask("n t"))
    add("products", lambda x, i: (x.prod(1), i.prod(0)), uniform("n t", -2, 2), SIGNED)
    add("any_and_all", lambda x: (x.any(0), x.all(-1, keepdim=True), x[:, :2].all()), mask("n t"))
    add("empty_reductions", lambda x: (x[:, :0].sum(1), x[:, :0].prod(1)), ROWS)
    add("integer_division", lambda x, y: (x // y, x.div(y, rounding_mode="trunc"), x / y), SIGNED, DIVISORS)
    add("integer_remainder", lambda x, y: (x % y, x.fmod(y), x % -4), SIGNED, DIVISORS)
    add("float_remainder", lambda x, y: (x % y, x.fmod(y), x // y), TIES, fractions)
    add("size_arithmetic", lambda x: x + (3 - x.shape[1]) // 4 + (3 - x.shape[1]) % 4 + x.shape[1] / 3, ROWS)
    add("integer_power", lambda x, y: (x**y, x**3, 2**y, x**2.0), SIGNED, integers("n t", 0, 5))
    add("float_power", lambda x, y: (x**y, x**0.5, x**-1, x**0), SPECIALS, TIES)
    add("small_integers", lambda x, y: (x + y, x * y, x - y, x.sum(1)), *[integers("n t", 0, 256, np.uint8)] * 2)
    add("large_integers", lambda x: (x + 1, x.clamp(max=2**60 + 1), x.abs().amax(1)), integers("n t", -(2**62), 2**62))
    add("bitwise", lambda x, y: (x & y, x | y, x ^ y, ~x), SIGNED, SIGNED)
    add("shifts", lambda x, y: (x << y, x >> y), SIGNED, integers("n t", 0, 5))
    add("rounding", lambda x: (x.round(), x.floor(), x.ceil(), x.trunc(), x.frac()), among("n t", np.arange(-7, 8) / 2))
    add("casts", lambda x: (x.long(), x.to(torch.int8), x.bool(), x.half(), x.double()), normal("n t", 30))
    add("sign_and_tests", lambda x: (x.sign(), x.isnan(), x.isinf(), x.isfinite(), x.bool(), x.nan_to_num()), SPECIALS)
    add("comparisons", lambda x, y: (x < y, x >= y, x != y, x.maximum(y), x.minimum(y)), SPECIALS, SPECIALS)
    add("clamp_crossed", lambda x, y: (x.clamp(1, -1), x.clamp(y, y.abs() - 1), x.clamp(min=0)), SPECIALS, ROWS)
    add("times_zero", lambda x: (x * 0, x - x, x / x, 1 / (x + 0.0)), SPECIALS)
    add("logarithms", lambda x: (x.log(), x.log1p(), x.log2(), x.sqrt(), x.rsqrt(), x.reciprocal()), SPECIALS)
    add("exponentials", lambda x: (x.exp(), x.expm1(), x.erf(), x.sinh(), x.cosh()), EXTREMES)
    add("trigonometry", lambda x: (x.sin(), x.cos(), x.atan(), x.asin(), x.asinh()), EXTREMES)
    add("atan2", torch.atan2, TIES, TIES)
    add("arange", lambda x: x[0, 0] + torch.arange(x.shape[1], -3, -4), ROWS)
    add("arange_step_is_a_size", lambda x: x.flatten()[torch.arange(0, x.numel(), x.shape[1])], ROWS)
    add("arange_fractional", lambda x: x[0, 0] + torch.arange(0.1, 1.0, 0.3), ROWS)
    add("linspace", lambda x: x + torch.linspace(-1, 2, x.shape[1]), ROWS)
    add(
        "einsum",
        lambda x, y: (torch.einsum("...ii->...i", x), torch.einsum("bij,bkj", x, y)),
        normal("n 3 3"),
        normal("n t 3"),
    )
    add("matmul_broadcast", lambda x, y, z: (x @ y, x @ z, z @ y), normal("n 1 t 3"), normal("2 3 s"), normal("3"))
    add(
        "addmm_without_addend",
        lambda c, x, y: torch.addmm(c, x, y, beta=0, alpha=-2),
        among("4", [NAN, 1]),
        normal("t 3"),
        normal("3 4"),
    )
    add("determinant", torch.linalg.det, integers("t 3 3", -1, 2, np.float32))
    add("stft", lambda x: torch.stft(x, 8, 3, window=torch.hann_window(8), return_complex=False), normal("n 20"))
    add("rfft", lambda x: torch.view_as_real(torch.fft.rfft(x, 7)), ROWS)
    add("irfft", lambda x: torch.fft.irfft(torch.view_as_complex(x)), normal("n 5 2"))


def other_types():
    def typed(name, layer, given, dtype):
        add(f"{name}_{dtype}".replace("torch.", ""), lambda m, x: m(x.to(dtype)), given, layer=layer.to(dtype))

    for dtype in (torch.float16, torch.float64):
        typed("avg_pool", nn.AvgPool2d(5, 2, 2), normal("n 2 h w", 100, 9000), dtype)
        typed("conv", nn.Conv2d(4, 3, 3, padding=1), IMAGE, dtype)
        typed("layer_norm", nn.LayerNorm(8), normal("n t 8", 400), dtype)
        typed("softmax", nn.Sequential(nn.GELU(), nn.Softmax(1)), normal("n t", 9), dtype)
        typed("bilinear", nn.Upsample(scale_factor=1.2, mode="bilinear"), IMAGE, dtype)
    add("mean_float16", lambda x: x.half().mean((2, 3)), normal("n 2 h w", 100, 9000))
    add(
        "int32_arithmetic",
        lambda x: (x * x, x.sum(1), x.abs().max(), x // 7, -x),
        integers("n t", -(2**31), 2**31, np.int32),
    )
    add(
        "int8_arithmetic",
        lambda x: (x.abs(), x.clamp(-5, 99), x.float() / 3, x.argmin(1)),
        integers("n t", -128, 128, np.int8),
    )
    add("integer_matmul", torch.matmul, integers("n t 4", -(2**28), 2**28), integers("4 3", -(2**28), 2**28))
    add(
        "bytes_round_trip", lambda x: ((x / 255) * 255).to(torch.uint8), among("n t 16", np.arange(256, dtype=np.uint8))
    )
    add(
        "floor_of_quotient",
        lambda x: ((x / 0.1).floor(), (x * 10 / 3).long()),
        among("n t 4", np.arange(-40, 40) * 0.1),
    )
    ties = among("n t 4", np.arange(-300, 300, 7) * 0.05)
    add("fake_quantize", lambda x: torch.fake_quantize_per_tensor_affine(x, 0.125, 3, -128, 127), ties)


def size_arithmetic():
    add("crop_centre", lambda x: x[:, (x.shape[1] - 3) // 2 :][:, :3], ROWS)
    add("crop_to_multiple", lambda x: x[:, : x.shape[1] // 4 * 4].reshape(x.shape[0], -1, 4), ROWS)
    add("pad_to_multiple", lambda x: F.pad(x, (0, -x.shape[1] % 4)), ROWS)
    add("pad_to_length", lambda x: F.pad(x, (0, 12 - x.shape[1])), ROWS)
    add("slice_from_the_end", lambda x, y: (x[:, -y.shape[1] :], x[:, : 8 - y.shape[1]]), ROWS, normal("n s"))
    add("slice_of_slices", lambda x: x[:, 1::2].flip(1)[:, -4:][:, ::3], ROWS)
    add("empty_slice", lambda x: torch.cat([x[:, 30:] * 2, x, x[:, 9:].exp()], 1), ROWS)
    add("scale_by_size", lambda x: (x * x.shape[1] ** -0.5, x / x.numel(), x * (x.shape[1] * 0.7 // 1)), ROWS)
    add("causal_mask", lambda x: x @ torch.ones(x.shape[1], x.shape[1]).tril(-1) + x @ torch.eye(x.shape[1]), ROWS)
    add("expand_and_stack", lambda x: torch.stack([x[:, :1].expand_as(x), x[:1].expand_as(x)], -2), ROWS)
    add(
        "relative_shift",
        lambda x: F.pad(x, (1, 0)).reshape(x.shape[0], -1, x.shape[1])[:, 1:].reshape(x.shape),
        normal("n t s"),
    )
    add(
        "meshgrid",
        lambda x: x + torch.stack(torch.meshgrid(torch.arange(x.shape[2]), torch.arange(x.shape[3]), indexing="ij")),
        normal("n 2 h w"),
    )


def look_alikes():
    """What differs in one detail from a pattern that airc rewrites."""

    def norm(x, mean_axis, variance_axis, keepdim=True):
        centred = x - x.mean(mean_axis, keepdim)
        return centred / (centred.pow(2).mean(variance_axis, keepdim) + 0.1).sqrt()

    def scores(x, y):
        return x @ y.transpose(1, 2) / 3

    def softmax_of_other_axes(x):
        powers = (x - x.amax(1, True)).exp()
        return x.exp() / x.exp().sum(2), powers / powers.sum(2, True)

    def biased_by_distance(x, biases):
        positions = torch.arange(x.shape[1])
        return (scores(x, x) + biases[(positions[:, None] - positions).clamp(-2, 2)]).softmax(-1) @ x

    def not_in_place(x):
        y = x.exp()
        return (y + y.transpose(1, 2)).cumsum(1) * y.flip(2) - y[:, :1]

    square, memory = normal("6 6 6"), normal("n s 8")
    add("norm_of_channels", lambda x: norm(x, 1, 1), IMAGE)
    add("norm_of_other_axes", lambda x: (norm(x, 1, 2), norm(x, 2, 2, False), norm(x, (0, 2), 2)), square)
    add("norm_by_deviation", lambda x: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 0.1), SEQUENCE)
    add("softmax_of_other_axes", softmax_of_other_axes, square)
    add(
        "gelu_of_other_constants",
        lambda x: (0.5 * x * (1 + (x / 1.41).erf()), 0.5 * x * (1 + (x.transpose(1, 2) / 2**0.5).erf())),
        square,
    )
    add("attention_along_queries", lambda x, y: scores(x, y).softmax(1) @ y, SEQUENCE, memory)
    add("attention_transposed", lambda x, y: scores(x, y).softmax(-1).transpose(1, 2) @ x, SEQUENCE, memory)
    add(
        "attention_transposed_scores",
        lambda x: (scores(x, x.flip(0)).transpose(1, 2).tril() * 2).softmax(-1) @ x,
        square,
    )
    add(
        "attention_capped",
        lambda x, y, m: (scores(x, y).tanh() * 50).masked_fill(~m, -1e9).softmax(-1) @ y,
        SEQUENCE,
        memory,
        mask("t s", 1),
    )
    add("attention_gated", lambda x, y, m: (scores(x, y).softmax(-1) * m) @ y, SEQUENCE, memory, mask("t s"))
    add("attention_biased_by_distance", biased_by_distance, SEQUENCE, normal("5"))
    add("updates_that_cannot_be_in_place", not_in_place, square)


def blocks():
    """Several layers together, wide enough for the fast kernels and for channels-last layouts."""

    def after(name, function, *layers):
        add(f"conv_then_{name}", lambda m, x: function(m(x)), normal("n 16 h w", 0.2), layer=nn.Sequential(*layers))

    def wide(features=20, **options):
        return nn.Conv2d(16, features, 1, **options)

    # Its rounding error goes by the largest output, which the division brings near 1, as the tolerance assumes.
    after("winograd", lambda y: y.relu() / 16, wide(48), nn.Conv2d(48, 33, 3, padding=(0, 2)))
    after("depthwise", F.hardswish, wide(), nn.Conv2d(20, 20, (7, 5), (2, 3), (3, 4), groups=20))
    after("negative_pad", torch.tanh, wide(), nn.ZeroPad2d((-1, 2, 1, -2)), nn.Conv2d(20, 3, 2, padding=1))
    after("pad_and_pool", lambda y: F.max_pool2d(F.pad(y - 9, (1, 1, 0, 1)), 3, 2), wide())
    after("valued_pad", torch.tanh, wide(), nn.ConstantPad2d(1, 0.7), nn.Conv2d(20, 20, 3, groups=20))
    after("norm_then_padded_conv", torch.tanh, nn.BatchNorm2d(16), nn.Sigmoid(), wide(padding=1))
    after("average", lambda y: F.avg_pool2d(y, 3, 2, 1, True, False), wide(), nn.PReLU(20))
    after("softmax", lambda y: (y.log_softmax(1), y.argmax(1), y.flatten(2).softmax(-1)), wide())
    after("shuffle", lambda y: y.flatten(1), wide(), nn.PixelShuffle(2), nn.Conv2d(5, 2, 2))
    after("concat", lambda y: torch.cat([y[:, 3:], y.flip(1)[:, :5]], 1).amax(2), wide())
    after("excitation", lambda y: y * y.mean((2, 3), True).sigmoid() + y.mean(1, True), wide())
    after("group_norm", F.silu, wide(), nn.GroupNorm(5, 20), nn.Upsample(scale_factor=2), nn.Conv2d(20, 2, 1))
    after("transposed", torch.relu, wide(), nn.ConvTranspose2d(20, 20, 4, 2, 1, groups=20))


for family in (
    pools,
    convolutions,
    resizing,
    sampling,
    rearranging,
    norms,
    activations,
    losses,
    attention,
    recurrent,
    lookups,
    arithmetic,
    other_types,
    size_arithmetic,
    look_alikes,
    blocks,
):
    family()

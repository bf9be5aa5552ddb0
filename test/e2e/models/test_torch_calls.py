"""Exports PyTorch calls in every way, and compares airc's programs with PyTorch and ONNX Runtime.

The tables name calls of torch_calls.py. Words such as "script dynamic 17" select the variants that have them all.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.full

CALLS_IN_A_BATCH = 24

UNEXPORTABLE = {
    "script": """
        adaptive_avg_pool1d_uneven adaptive_avg_pool2d_uneven attention_grouped bicubic_antialias_scaled
        bicubic_antialias_sized bilinear bilinear_antialias_corners bilinear_antialias_scaled bilinear_antialias_sized
        binary_cross_entropy bitwise channel_shuffle cross_entropy_smoothed exponentials flip_and_rotate hinge_embedding
        huber irfft lstm_projected margin_ranking max_unpool1d max_unpool2d_sized mse_and_l1 multi_margin
        nearest-exact_line_sized nearest-exact_odd_scales nearest-exact_recomputed nearest-exact_sized
        nearest-exact_third nearest-exact_to_length_one pixel_shuffle_rank_5 poisson_nll rfft rms_norm_default_epsilon
        rms_norm_two_axes rounding slice_assignment soft_margin threshold trigonometry triplet_margin""",
    "script 17": "affine_grid affine_grid_length_one affine_grid_volume fold grid_sample_volume",
    "script dynamic": "batch_norm_without_statistics instance_norm_with_statistics",
    "dynamo": "affine_grid_length_one attention_rank_3 cdist gru_packed rrelu shifts",
    "dynamo 23": "attention_shared_head",
    "dynamo dynamic": "chunk_dynamic fake_quantize",
}

# By a part of airc's message.
REFUSED = {
    "a size that is antialiased": {
        "dynamo dynamic": """
            bicubic_antialias_scaled bicubic_antialias_sized bilinear_antialias_corners bilinear_antialias_scaled
            bilinear_antialias_sized"""
    },
    "the number of ends is": {"dynamo dynamic": "embedding_bag_max embedding_bag_mean"},
    "training mode is not supported": {"script fixed": "batch_norm_without_statistics"},
    # From here on the export is invalid, and ONNX Runtime refuses it too.
    "does not fit the input": {"script": "max_pool2d_unbatched"},
    "its columns must have the shape": {"script 20": "fold", "script 23": "fold"},
    "its labels must have the shape": {"": "cross_entropy_probabilities"},
    "axis 1 is out of range": {"script": "nll_loss_unbatched"},
    "its initial state must have the shape": {"dynamo": "lstm_projected"},
}

# Where some export does not compute what PyTorch does, and airc gives ONNX Runtime's result. doc/operators.md explains.
LIKE_RUNTIME_ONLY = {
    "an argument is dropped": "avg_pool2d_divisor cross_entropy_smoothed",
    "the formula is wrong for some inputs": """
        atan2 attention_negative_scale float_remainder index_put_accumulates integer_division pad_circular_negative
        pairwise_distance roll_past_the_length size_arithmetic""",
    "another type or shape": "cumsum int32_arithmetic unique",
    "the example's size is built in": "adaptive_avg_pool1d_uneven",
    "a fully masked row": "attention_infinite_row attention_masked_row multihead_masked_row",
    "NaN, infinity or -0": "float_power hardshrink logsigmoid sign_and_tests softshrink times_zero",
    "Resize rounds otherwise": """
        linear_line_rounded_length nearest_line_rounded nearest_scale_that_keeps_the_size""",
    "antialiasing differs": "bicubic_antialias_scaled bilinear_antialias_corners bilinear_antialias_scaled",
}

# airc gives the limit, 0, where the others give NaN.
LIKE_NEITHER = {"gelu_of_minus_infinity"}


def pairs_in(table):
    from torch_exports import VARIANTS

    return {
        (name, variant)
        for words, names in table.items()
        for variant in VARIANTS
        if set(words.split()) <= set(map(str, variant))
        for name in names.split()
    }


@pytest.fixture(scope="module")
def found():
    # PyTorch is imported late, so that the quick tests do not need it.
    from torch_calls import CALLS
    from torch_comparison import compare

    names = list(CALLS)
    batches = [names[first : first + CALLS_IN_A_BATCH] for first in range(0, len(names), CALLS_IN_A_BATCH)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(partial(compare, doomed=pairs_in(UNEXPORTABLE)), batches))
    cases = [case for some, _ in results for case in some]
    return SimpleNamespace(
        unexported=set().union(*(pairs for _, pairs in results)),
        refused=[case for case in cases if case.refusal],
        compared=[case for case in cases if not case.refusal],
    )


def test_every_element_is_pytorchs_or_onnx_runtimes(found):
    wrong = {
        case.name: (case.variants, run.sizes)
        for case in found.compared
        for run in case.runs
        if not run.matches(run.pytorch, run.runtime)
    }
    assert wrong.keys() == LIKE_NEITHER, wrong


def test_only_the_listed_calls_differ_from_pytorch(found):
    differing = {case.name for case in found.compared for run in case.runs if not run.matches(run.pytorch)}
    assert differing - LIKE_NEITHER == set(" ".join(LIKE_RUNTIME_ONLY.values()).split())


def test_only_the_listed_exports_are_refused(found):
    actual = {
        (next((cause for cause in REFUSED if cause in case.refusal), case.refusal), case.name, variant)
        for case in found.refused
        for variant in case.variants
    }
    assert actual == {(cause, *pair) for cause, table in REFUSED.items() for pair in pairs_in(table)}


def test_only_the_listed_exports_fail(found):
    assert found.unexported == pairs_in(UNEXPORTABLE)


def test_each_variant_is_compared_with_both_on_many_calls(found):
    from torch_exports import VARIANTS

    for variant in VARIANTS:
        sizes = 2 if variant.sizes == "dynamic" else 1
        cases = [case for case in found.compared if variant in case.variants]
        assert sum(sum(run.runtime is not None for run in case.runs) >= sizes for case in cases) > 250, variant

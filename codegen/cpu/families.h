#pragma once

#include "air/ir/precision.h"
#include "codegen/loop/attention_parts.h"
#include "codegen/loop/family.h"
#include "codegen/product/matrix_form.h"

namespace air::codegen::cpu {

// Products of a matrix and packed panels, with any epilogue. Convolutions are these too: their rows are output
// positions, and their depth runs over the window and the channels.
FAMILY Gemm_family();
// Products of any rows and an encoded matrix, or of each row and the matrix of a stack that its data picks.
FAMILY Panel_family();
// Softmax-weighted sums that hold only a few rows of scores at a time.
FAMILY Attention_family();
// Products and attention on instructions whose operands are staged, such as those of a matrix unit.
FAMILY Matrix_family();
FAMILY Matrix_attention_family();
std::optional<MATRIX_FORM> Attention_form(const BODY& body, const ATTENTION& parts, const TARGET& target, int64_t bits);
// Pooling and depthwise convolution over an image of a fixed size.
FAMILY Window_family();
// For a core without vectors of floats: products of bytes and convolutions, and depthwise convolutions of bytes.
FAMILY Byte_product_family();
FAMILY Byte_window_family();
// Maps that read along one axis and write along another.
FAMILY Transpose_family();
// Vectors along the result's innermost axes: maps, other windows, column reductions.
FAMILY Pointwise_family();
// Vectors along the folded axes, then along the row that shares the folds: softmax, norms, row reductions.
FAMILY Row_family();

// Gives `bits` to each dot whose precision allows a faster instruction than f32's.
FUNC_SCOPE Round_products(const FUNC_SCOPE& func, const TARGET& target);
// The share of a function's arithmetic that it would round at this precision, and does not round now. Only products
// whose right operand has at least `least_weights` elements count.
double Share_that_gains(const FUNC_SCOPE& func, const TARGET& target, const PRECISION& precision,
                        int64_t least_weights = 0);

// Rewrites each 3 x 3 convolution that gains from it as Winograd's: two transforms, and a batch of products between
// them.
FUNC_SCOPE Use_winograd(const FUNC_SCOPE& func, const TARGET& target);

// The same for the gradient of each such convolution's filter.
FUNC_SCOPE Use_winograd_for_filters(const FUNC_SCOPE& func, const TARGET& target);

// Cuts each deep dot of a backward pass into a batch of shallower ones, and their sum.
FUNC_SCOPE Split_batches(const FUNC_SCOPE& func);

// Cuts a product whose panels would not stay in the cache into several along its depth, each adding to the one before.
FUNC_SCOPE Split_depth(const FUNC_SCOPE& func, const TARGET& target);

// Leaves out the padding of a convolution that would mostly multiply that.
FUNC_SCOPE Split_taps(const FUNC_SCOPE& func);

// Makes one product of those that share their rows and differ only in their weights.
FUNC_SCOPE Merge_products(const FUNC_SCOPE& apart);

// Replaces each costly function of one byte by a lookup in a table.
FUNC_SCOPE Tabulate(const FUNC_SCOPE& func);

// Rewrites each product that Gemm_family can then take: the right operand as panels, the left as a plain load.
// For a constant operand that is done at compile time; otherwise it becomes a launch.
FUNC_SCOPE Pack_operands(const FUNC_SCOPE& padded, const TARGET& target);

// Stores in bf16 the tensors that such dots would round anyway, and the large ones between them.
FUNC_SCOPE Narrow_activations(const FUNC_SCOPE& func, const TARGET& target);

// Runs chains whose inner tensors are large strip by strip.
FUNC_SCOPE Tile_chains(const FUNC_SCOPE& func, const TARGET& target);

// Whether the result and the folds have types that vectors hold, and whether those are all f32.
bool Suits_vectors(const BODY& body);
bool Is_all_f32(const BODY& body);

}  // namespace air::codegen::cpu

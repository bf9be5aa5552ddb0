#pragma once

#include "air/tensor/evaluate.h"

namespace air {

// An attribute of weights that must not be put into blocks, whatever format is chosen for their module.
constexpr std::string_view KEEPS_FLOATS_KEY = "airc_keeps_floats";

struct MATRIX_PART {
  size_t first_column, first_step, columns, depth;
};

// Streams a matrix, or a part of it, as panels. It is [columns, depth], or the reverse if transposed.
void Encode_matrix(const HOST_TENSOR& matrix, bool is_transposed, ENCODING encoding, const BYTE_SINK& sink,
                   std::optional<MATRIX_PART> part = {});

// A matrix that is already quantised.
struct QUANTISED_MATRIX {
  BLOB levels;         // Column by column, in the low bits of a byte first.
  HOST_TENSOR scales;  // [columns, blocks]
  std::optional<HOST_TENSOR> zeros;
};
// Streams it as panels, without loss.
void Repack_matrix(const QUANTISED_MATRIX& matrix, ENCODING encoding, const BYTE_SINK& sink);

// The same for bytes [columns, ...] that hold ggml's blocks of this encoding. The part starts at a block.
void Repack_blocks(const HOST_TENSOR& rows, ENCODING encoding, MATRIX_PART part, const BYTE_SINK& sink);

// The f32 [columns, depth] that panels stand for.
HOST_TENSOR Decoded_matrix(const BLOB& panels, ENCODING encoding, int64_t columns, int64_t depth);

// `offset` is from Encoded_offset.
float Decode_element(ENCODING encoding, std::span<const std::byte> bytes, int64_t offset, int64_t column, int64_t step);

}  // namespace air

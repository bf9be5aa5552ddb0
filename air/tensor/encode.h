#pragma once

#include "air/tensor/evaluate.h"

namespace air {

struct MATRIX_PART {
  size_t first_column, first_step, columns, depth;
};

// Streams a matrix, or a part of it, as panels. It is [columns, depth], or the reverse if transposed.
void Encode_matrix(const HOST_TENSOR& matrix, bool is_transposed, ENCODING encoding, const BYTE_SINK& sink,
                   std::optional<MATRIX_PART> part = {});

// `offset` is from Encoded_offset.
float Decode_element(ENCODING encoding, std::span<const std::byte> bytes, int64_t offset, int64_t column, int64_t step);

}  // namespace air

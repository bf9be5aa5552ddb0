#pragma once

#include "air/tensor/evaluate.h"

namespace air {

// Streams one matrix as its panels. It is [columns, depth], or the reverse if transposed.
void Encode_matrix(const HOST_TENSOR& matrix, bool is_transposed, ENCODING encoding, const BYTE_SINK& sink);

// `offset` is from Encoded_offset.
float Decode_element(ENCODING encoding, std::span<const std::byte> bytes, int64_t offset, int64_t column, int64_t step);

}  // namespace air

#pragma once

#include "air/format/block.h"

namespace air {

// A type of block as ggml lays it out along a column, in a GGUF file. A format of the same block size holds it.
struct GGML_BLOCK {
  uint32_t number;  // In a file.
  std::string_view name;
  std::string_view format;
  int64_t bytes;
  void (*unpack)(const uint8_t* from, size_t column, UNPACKED_BLOCK& to);
};

std::span<const GGML_BLOCK> Ggml_blocks();
// Or null.
const GGML_BLOCK* Ggml_block_of(const FORMAT& format);

}  // namespace air

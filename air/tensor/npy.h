#pragma once

#include "air/tensor/host_tensor.h"

namespace air {

bool Is_npy(const BLOB& file);
// Format versions 1 to 3, in either byte order and either axis order.
HOST_TENSOR Parse_npy(const BLOB& file);
// bf16, which NumPy lacks, is written as f32.
void Write_npy(const HOST_TENSOR& tensor, const std::string& path);

}  // namespace air

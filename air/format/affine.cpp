// Unsigned levels with a scale, and perhaps a zero point, for each block, as ONNX Runtime's MatMulNBits has them.
#include <fmt/core.h>

#include "air/format/format.h"

namespace air {

// "u4x128_f16_zu8_a8": the levels and the block, the scales, the zero points, and 8-bit activations.
std::vector<FORMAT> Affine_formats() {
  std::vector<FORMAT> formats;
  for (const int64_t bits : {2, 4, 8}) {
    for (const int64_t block : {16, 32, 64, 128, 256}) {
      for (const DTYPE real : {DTYPE::F16, DTYPE::F32}) {
        for (const auto zero : {std::optional<DTYPE>(), std::optional(DTYPE::U8), std::optional(real)}) {
          const std::string name =
              fmt::format("u{}x{}_{}{}{}", bits, block, Name_of(real), zero ? "_z" : "", zero ? Name_of(*zero) : "");
          formats.push_back({name, real, block, bits, false, zero, false});
          if (block >= FORMAT::MAX_GROUP) formats.push_back({name + "_a8", real, block, bits, false, zero, true});
        }
      }
    }
  }
  return formats;
}

}  // namespace air

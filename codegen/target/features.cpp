#include "codegen/target/features.h"

namespace air::codegen::feature {
namespace {

uint64_t Ask_processor() {
  uint64_t features = 0;
  for (int bit = 1; bit <= AIRC_SSE2; bit *= 2)
    features |= airc_has_features(bit) != 0 ? static_cast<uint64_t>(bit) : 0;
  return features;
}

}  // namespace

uint64_t Host_features() {
  static const uint64_t features = Ask_processor();
  return features;
}

}  // namespace air::codegen::feature

#pragma once

#include <cstdint>

#include "codegen/target.h"

// The bits of TARGET::features.
namespace air::codegen::feature {

constexpr uint64_t VECTORS = 1U << 0U;
constexpr uint64_t AVX2 = 1U << 1U;  // With FMA and F16C.
constexpr uint64_t AVX512BW = 1U << 2U;
constexpr uint64_t AVX512VNNI = 1U << 3U;
constexpr uint64_t NEON = 1U << 4U;
constexpr uint64_t NEON_DOT = 1U << 5U;
constexpr uint64_t CUDA = 1U << 6U;
constexpr uint64_t SM_80 = 1U << 7U;  // Tensor cores for f16, bf16, tf32 and bytes.
constexpr uint64_t AVXVNNI = 1U << 8U;
constexpr uint64_t AVX512BF16 = 1U << 9U;
constexpr uint64_t AMX = 1U << 10U;     // For bf16 and for bytes.
constexpr uint64_t I8MM = 1U << 11U;    // With bfmmla.
constexpr uint64_t DSP = 1U << 12U;     // Arm's M-profile extension, with sums of pairs of 16-bit products.
constexpr uint64_t HELIUM = 1U << 13U;  // Its vectors, of which the kernels for bytes use the integer ones.

constexpr bool Has_all(uint64_t features, uint64_t needed) { return (features & needed) == needed; }

// Those of the processor that airc runs on.
uint64_t Host_features();

}  // namespace air::codegen::feature

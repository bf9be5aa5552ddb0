#pragma once

#include <cstdint>

#include "codegen/prelude/isa/cpu_features.h"
#include "codegen/target.h"

// The bits of TARGET::features. Generated code can ask a processor for those that the prelude numbers.
namespace air::codegen::feature {

constexpr uint64_t VECTORS = AIRC_VECTORS;
constexpr uint64_t AVX2 = AIRC_AVX2;  // With FMA and F16C.
constexpr uint64_t AVX512BW = AIRC_AVX512BW;
constexpr uint64_t AVX512VNNI = AIRC_AVX512VNNI;
constexpr uint64_t NEON = AIRC_NEON;
constexpr uint64_t NEON_DOT = AIRC_NEON_DOT;
constexpr uint64_t CUDA = 1U << 6U;
constexpr uint64_t SM_80 = 1U << 7U;  // Tensor cores for f16, bf16, tf32 and bytes.
constexpr uint64_t AVXVNNI = AIRC_AVXVNNI;
constexpr uint64_t AVX512BF16 = AIRC_AVX512BF16;
constexpr uint64_t AMX = AIRC_AMX;      // For bf16 and for bytes.
constexpr uint64_t I8MM = AIRC_I8MM;    // With bfmmla.
constexpr uint64_t DSP = 1U << 12U;     // Arm's M-profile extension, with sums of pairs of 16-bit products.
constexpr uint64_t HELIUM = 1U << 13U;  // Its vectors, of which the kernels for bytes use the integer ones.
constexpr uint64_t SSE2 = AIRC_SSE2;
constexpr uint64_t WASM = 1U << 15U;  // With SIMD.

constexpr bool Has_all(uint64_t features, uint64_t needed) { return (features & needed) == needed; }

// Those of the processor that airc runs on.
uint64_t Host_features();

}  // namespace air::codegen::feature

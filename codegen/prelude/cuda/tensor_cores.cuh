/* A warp's products of 16 x 16 matrices, in the register layouts that PTX gives for mma.m16n8. With g = lane / 4 and
 * t = lane % 4, and a depth of eight 32-bit words:
 *
 *   word i of the left operand      row g + 8 * (i % 2), word t + 4 * (i / 2)
 *   word i of the right operand     column g + 8 * (i / 2), word t + 4 * (i % 2)
 *   sum i                           row g + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * t + i % 2 */
typedef airc_pack<uint32_t, 4> airc_words;
typedef airc_pack<uint16_t, 8> airc_halves;
typedef airc_pack<float, 8> airc_sums;
typedef airc_pack<int32_t, 8> airc_integer_sums;

template <typename to, typename from>
AIRC_DEVICE_FN to airc_bits_as(const from& value) {
  to result;
  memcpy(&result, &value, sizeof result);
  return result;
}

/* Four matrices of 8 rows of 16 bytes, from shared memory. Lane i points at row i % 8 of matrix i / 8, and gets word t
 * of row g of each. If `is_transposed`, their 16-bit elements are transposed first. */
template <bool is_transposed, typename T>
AIRC_DEVICE_FN airc_pack<T, 16 / sizeof(T)> airc_load_matrices(const T* row) {
  airc_words words;
  uint32_t* const w = words.elements;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
  const int offset = (int)((const unsigned char*)row - airc_shared), g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int start = __shfl_sync(0xffffffffu, offset, i / 2 * 8 + (is_transposed ? 2 * t + i % 2 : g));
    const uint32_t element = ((const uint16_t*)(airc_shared + start))[is_transposed ? g : 2 * t + i % 2];
    w[i / 2] = i % 2 == 0 ? element : w[i / 2] | element << 16;
  }
#else
  const uint32_t address = (uint32_t)__cvta_generic_to_shared(row);
  if (is_transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(address)
                 : "memory");
  }
#endif
  return airc_bits_as<airc_pack<T, 16 / sizeof(T)> >(words);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
/* Older GPUs lack the instructions. Each thread collects its rows and columns by shuffles, which is right but slow. */
template <typename sum, typename L, typename R, int count, typename product>
AIRC_DEVICE_FN airc_pack<sum, 8> airc_mma_by_shuffles(airc_pack<sum, 8> sums, airc_pack<L, count> left,
                                                      airc_pack<R, count> right, product multiply) {
  const airc_words a = airc_bits_as<airc_words>(left), b = airc_bits_as<airc_words>(right);
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      const auto row = airc_bits_as<airc_pack<L, count / 4> >(
          __shfl_sync(0xffffffffu, a[word / 4 * 2 + i / 2 % 2], 4 * g + word % 4));
      const auto column = airc_bits_as<airc_pack<R, count / 4> >(
          __shfl_sync(0xffffffffu, b[i / 4 * 2 + word / 4], 4 * (2 * t + i % 2) + word % 4));
      for (int k = 0; k < count / 4; ++k) sums.elements[i] += multiply(row[k], column[k]);
    }
  }
  return sums;
}

AIRC_DEVICE_FN airc_sums airc_mma_f16(airc_sums sums, airc_halves left, airc_halves right) {
#if __CUDA_ARCH__ >= 750
  const airc_words a = airc_bits_as<airc_words>(left), b = airc_bits_as<airc_words>(right);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float* const c = sums.elements + i / 2 * 4;
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[i % 2 * 2]), "r"(a[i % 2 * 2 + 1]), "r"(b[i]));
  }
  return sums;
#else
  return airc_mma_by_shuffles(sums, left, right,
                              [](uint16_t a, uint16_t b) { return airc_f16_to_f32(a) * airc_f16_to_f32(b); });
#endif
}

AIRC_DEVICE_FN airc_sums airc_mma_bf16(airc_sums sums, airc_halves left, airc_halves right) {
  return airc_mma_by_shuffles(sums, left, right,
                              [](uint16_t a, uint16_t b) { return airc_bf16_to_f32(a) * airc_bf16_to_f32(b); });
}

AIRC_DEVICE_FN airc_sums airc_mma_tf32(airc_sums sums, airc_pack<float, 4> left, airc_pack<float, 4> right) {
  return airc_mma_by_shuffles(sums, left, right, [](float a, float b) { return a * b; });
}

template <typename byte>
AIRC_DEVICE_FN airc_integer_sums airc_mma_bytes(airc_integer_sums sums, airc_pack<byte, 16> left,
                                                airc_pack<int8_t, 16> right) {
  return airc_mma_by_shuffles(sums, left, right, [](byte a, int8_t b) { return a * b; });
}
#else
/* One instruction for each eight columns. */
#define AIRC_MMA(shape_and_types, sum_operand)                                                    \
  const airc_words a = airc_bits_as<airc_words>(left), b = airc_bits_as<airc_words>(right);       \
  _Pragma("unroll") for (int i = 0; i < 2; ++i) {                                                 \
    auto* const c = sums.elements + 4 * i;                                                        \
    asm volatile("mma.sync.aligned." shape_and_types                                              \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"               \
                 : sum_operand(c[0]), sum_operand(c[1]), sum_operand(c[2]), sum_operand(c[3])     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * i]), "r"(b[2 * i + 1])); \
  }                                                                                               \
  return sums

AIRC_DEVICE_FN airc_sums airc_mma_f16(airc_sums sums, airc_halves left, airc_halves right) {
  AIRC_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

AIRC_DEVICE_FN airc_sums airc_mma_bf16(airc_sums sums, airc_halves left, airc_halves right) {
  AIRC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}

/* The instruction itself would truncate. */
AIRC_DEVICE_FN airc_words airc_round_to_tf32(airc_pack<float, 4> values) {
  airc_words words;
#pragma unroll
  for (int i = 0; i < 4; ++i) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(words.elements[i]) : "f"(values[i]));
  return words;
}

AIRC_DEVICE_FN airc_sums airc_mma_tf32(airc_sums sums, airc_pack<float, 4> rows, airc_pack<float, 4> columns) {
  const airc_words left = airc_round_to_tf32(rows), right = airc_round_to_tf32(columns);
  AIRC_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}

AIRC_DEVICE_FN airc_integer_sums airc_mma_bytes(airc_integer_sums sums, airc_pack<uint8_t, 16> left,
                                                airc_pack<int8_t, 16> right) {
  AIRC_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
}

AIRC_DEVICE_FN airc_integer_sums airc_mma_bytes(airc_integer_sums sums, airc_pack<int8_t, 16> left,
                                                airc_pack<int8_t, 16> right) {
  AIRC_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}
#endif

/* The opcodes on fragments, which loop-level files of release 0.1 hold. Their matrices are row-major. */
struct airc_f16 {};
struct airc_bf16 {};
template <typename T>
struct airc_left : airc_halves {};
template <typename T>
struct airc_right : airc_halves {};

AIRC_DEVICE_FN void airc_clear(airc_sums& sums) { sums = airc_sums(); }

AIRC_DEVICE_FN unsigned airc_fragment_row(unsigned stride) {
  return threadIdx.x % 16 * stride + threadIdx.x % 32 / 16 * 8;
}

template <typename T>
AIRC_DEVICE_FN void airc_read_fragment(airc_left<T>& fragment, const uint16_t* from, unsigned stride) {
  (airc_halves&)fragment = airc_load_matrices<false>(from + airc_fragment_row(stride));
}

template <typename T>
AIRC_DEVICE_FN void airc_read_fragment(airc_right<T>& fragment, const uint16_t* from, unsigned stride) {
  (airc_halves&)fragment = airc_load_matrices<true>(from + airc_fragment_row(stride));
}

AIRC_DEVICE_FN void airc_multiply_fragments(airc_sums& sums, airc_left<airc_f16> left, airc_right<airc_f16> right) {
  sums = airc_mma_f16(sums, left, right);
}

AIRC_DEVICE_FN void airc_multiply_fragments(airc_sums& sums, airc_left<airc_bf16> left, airc_right<airc_bf16> right) {
  sums = airc_mma_bf16(sums, left, right);
}

AIRC_DEVICE_FN void airc_write_fragment(float* to, unsigned stride, const airc_sums& sums) {
#pragma unroll
  for (int i = 0; i < 8; ++i)
    to[(threadIdx.x % 32 / 4 + i / 2 % 2 * 8) * stride + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = sums[i];
}

/* Tensor cores: a warp multiplies 16 x 16 matrices of 16-bit floats, and adds to sums in f32. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

typedef __half airc_f16;
typedef __nv_bfloat16 airc_bf16; /* needs sm_80 */
typedef nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> airc_sums;
template <typename T>
using airc_left = nvcuda::wmma::fragment<nvcuda::wmma::matrix_a, 16, 16, 16, T, nvcuda::wmma::row_major>;
template <typename T>
using airc_right = nvcuda::wmma::fragment<nvcuda::wmma::matrix_b, 16, 16, 16, T, nvcuda::wmma::row_major>;

AIRC_DEVICE_FN void airc_clear(airc_sums& sums) { nvcuda::wmma::fill_fragment(sums, 0.0f); }

template <typename use, typename T>
AIRC_DEVICE_FN void airc_read_fragment(nvcuda::wmma::fragment<use, 16, 16, 16, T, nvcuda::wmma::row_major>& fragment,
                                       const uint16_t* from, unsigned stride) {
  nvcuda::wmma::load_matrix_sync(fragment, (const T*)from, stride);
}

template <typename T>
AIRC_DEVICE_FN void airc_multiply_fragments(airc_sums& sums, const airc_left<T>& left, const airc_right<T>& right) {
  nvcuda::wmma::mma_sync(sums, left, right, sums);
}

AIRC_DEVICE_FN void airc_write_fragment(float* to, unsigned stride, const airc_sums& sums) {
  nvcuda::wmma::store_matrix_sync(to, sums, stride, nvcuda::wmma::mem_row_major);
}

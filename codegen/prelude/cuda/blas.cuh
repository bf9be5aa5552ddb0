/* Products that cuBLAS computes. Sums are in f32. */
#include <cublas_v2.h>

#define AIRC_F32 CUDA_R_32F
#define AIRC_F16 CUDA_R_16F
#define AIRC_BF16 CUDA_R_16BF

/* What cuBLAS's manual recommends for the largest GPUs. Without a workspace it allocates, even during a capture. */
#define AIRC_BLAS_WORKSPACE_BYTES ((size_t)32 << 20)

struct airc_sizes {
  int64_t batch, rows, columns, depth;
};

/* One of the last two is 1, and the other at least the length of that axis. */
struct airc_strides {
  int64_t batch, row, column;
};

/* The result is row-major. cuBLAS takes columns first, so it is asked for the transpose: right' times left'. */
AIRC_HOST_FN bool airc_blas_product(const airc_queues& queues, cudaDataType result_type, cudaDataType type,
                                    void* result, const void* left, const void* right, airc_sizes sizes,
                                    airc_strides of_left, airc_strides of_right) {
  const cublasHandle_t handle = (cublasHandle_t)queues.given->blas;
  const float one = 1, zero = 0;
  const bool left_has_rows = of_left.column == 1 && of_left.row >= sizes.depth;
  const bool right_has_rows = of_right.column == 1 && of_right.row >= sizes.columns;
  const int64_t left_pitch = airc_max_i64(left_has_rows ? of_left.row : of_left.column, 1);
  const int64_t right_pitch = airc_max_i64(right_has_rows ? of_right.row : of_right.column, 1);
  cublasStatus_t status =
      (sizes.batch | sizes.rows | sizes.columns | sizes.depth | left_pitch | right_pitch) > INT32_MAX
          ? CUBLAS_STATUS_NOT_SUPPORTED
          : cublasSetStream(handle, queues.streams[0]);
  /* Setting the stream has reset the workspace. */
  if (status == CUBLAS_STATUS_SUCCESS && queues.given->blas_workspace != NULL)
    status = cublasSetWorkspace(handle, queues.given->blas_workspace, AIRC_BLAS_WORKSPACE_BYTES);
  if (status == CUBLAS_STATUS_SUCCESS) {
    status = cublasGemmStridedBatchedEx(
        handle, right_has_rows ? CUBLAS_OP_N : CUBLAS_OP_T, left_has_rows ? CUBLAS_OP_N : CUBLAS_OP_T,
        (int)sizes.columns, (int)sizes.rows, (int)sizes.depth, &one, right, type, (int)right_pitch, of_right.batch,
        left, type, (int)left_pitch, of_left.batch, &zero, result, result_type, (int)sizes.columns,
        sizes.rows * sizes.columns, (int)sizes.batch, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }
  if (status != CUBLAS_STATUS_SUCCESS) queues.failure = cublasGetStatusString(status);
  return status == CUBLAS_STATUS_SUCCESS;
}

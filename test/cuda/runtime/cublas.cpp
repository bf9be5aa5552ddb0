// cuBLAS's batched product of column-major matrices, summed in float.
#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>

#include "memory.h"
#include "stream.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace stand_in {
namespace {

auto& live_contexts = Immortal<HANDLES<cublasContext>>();

// The rows and columns are those after any transposition.
struct MATRICES {
  const void* start;
  cudaDataType type;
  bool is_transposed;
  int64_t rows, columns, leading, stride;

  int64_t Index(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (is_transposed ? row * leading + column : column * leading + row);
  }

  bool Has_valid_shape() const {
    return rows >= 0 && columns >= 0 && leading >= std::max<int64_t>(1, is_transposed ? columns : rows);
  }

  bool Is_on_device(int64_t batches) const {
    if (rows == 0 || columns == 0) return true;
    const int64_t size = type == CUDA_R_32F ? 4 : 2;
    const auto holds = [&](int64_t batch) {
      return Is_device(static_cast<const char*>(start) + batch * stride * size,
                       (Index(0, rows - 1, columns - 1) + 1) * size);
    };
    return reinterpret_cast<uintptr_t>(start) % size == 0 && holds(0) && holds(batches - 1);
  }

  float Get(int64_t batch, int64_t row, int64_t column) const {
    const int64_t i = Index(batch, row, column);
    if (type == CUDA_R_16F) return static_cast<const __half*>(start)[i];
    if (type == CUDA_R_16BF) return static_cast<const __nv_bfloat16*>(start)[i];
    return static_cast<const float*>(start)[i];
  }

  void Set(int64_t batch, int64_t row, int64_t column, float value) const {
    const int64_t i = Index(batch, row, column);
    void* elements = const_cast<void*>(start);
    switch (type) {
      case CUDA_R_16F: static_cast<__half*>(elements)[i] = value; break;
      case CUDA_R_16BF: static_cast<__nv_bfloat16*>(elements)[i] = value; break;
      case CUDA_R_32F: static_cast<float*>(elements)[i] = value; break;
    }
  }
};

void Gemm(float alpha, const MATRICES& a, const MATRICES& b, float beta, const MATRICES& c, int64_t batch) {
  const int64_t rows = a.rows;
  std::vector<float> packed(rows * a.columns);
  for (int64_t depth = 0; depth < a.columns; depth++) {
    for (int64_t row = 0; row < rows; row++) packed[depth * rows + row] = a.Get(batch, row, depth);
  }
  for (int64_t column = 0; column < c.columns; column++) {
    std::vector<float> sums(rows);
    for (int64_t depth = 0; depth < a.columns; depth++) {
      const float factor = b.Get(batch, depth, column);
      for (int64_t row = 0; row < rows; row++) sums[row] += packed[depth * rows + row] * factor;
    }
    for (int64_t row = 0; row < rows; row++) {
      c.Set(batch, row, column, alpha * sums[row] + (beta == 0 ? 0 : beta * c.Get(batch, row, column)));
    }
  }
}

template <class BODY>
cublasStatus_t Cublas_call(const char* name, cublasHandle_t handle, BODY body) {
  CALL call(name);
  if (call.Forced_error()) return call.Finish(CUBLAS_STATUS_EXECUTION_FAILED);
  return call.Finish(live_contexts.Has(handle) ? body(call) : CUBLAS_STATUS_NOT_INITIALIZED);
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  CALL call(__func__);
  if (call.Forced_error() || Refuse_during_capture()) return call.Finish(CUBLAS_STATUS_NOT_INITIALIZED);
  *handle = live_contexts.Create();
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return Cublas_call(__func__, handle, [&](CALL&) {
    if (Refuse_during_capture()) return CUBLAS_STATUS_EXECUTION_FAILED;
    Run_everything();
    live_contexts.Destroy(handle);
    return CUBLAS_STATUS_SUCCESS;
  });
}

// Sums here are always in f32.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t /*mode*/) {
  return Cublas_call(__func__, handle, [](CALL&) { return CUBLAS_STATUS_SUCCESS; });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return Cublas_call(__func__, handle, [&](CALL& call) {
    if (!Find_stream(call, stream)) return CUBLAS_STATUS_INVALID_VALUE;
    *handle = {stream, false};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return Cublas_call(__func__, handle, [&](CALL&) {
    if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0 || !Is_device(workspace, bytes))
      return CUBLAS_STATUS_INVALID_VALUE;
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
  });
}

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE: return "an unsupported value or parameter was passed to the function";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "the function failed to launch on the GPU";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the requested functionality is not supported";
  }
  return "unknown status";
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches, cublasComputeType_t, cublasGemmAlgo_t) {
  return Cublas_call(__func__, handle, [&](CALL& call) {
    STREAM* stream = Find_stream(call, handle->stream);
    if (!stream || (stream->capture && stream->capture->is_invalid)) return CUBLAS_STATUS_EXECUTION_FAILED;
    // It would allocate one.
    if (!handle->has_workspace && Refuse_during_capture()) return CUBLAS_STATUS_EXECUTION_FAILED;
    const MATRICES lhs = {a, a_type, a_op == CUBLAS_OP_T, m, k, lda, a_stride};
    const MATRICES rhs = {b, b_type, b_op == CUBLAS_OP_T, k, n, ldb, b_stride};
    const MATRICES out = {c, c_type, false, m, n, ldc, c_stride};
    if (!lhs.Has_valid_shape() || !rhs.Has_valid_shape() || !out.Has_valid_shape() || batches < 0 || !alpha || !beta) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (a_type != b_type || (c_type != a_type && c_type != CUDA_R_32F)) return CUBLAS_STATUS_NOT_SUPPORTED;
    if (m == 0 || n == 0 || batches == 0) return CUBLAS_STATUS_SUCCESS;
    if (!lhs.Is_on_device(batches) || !rhs.Is_on_device(batches) || !out.Is_on_device(batches)) {
      return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    const float scale = *static_cast<const float*>(alpha);
    const float kept = *static_cast<const float*>(beta);
    stream->Append(At_once([=] {
      for (int batch = 0; batch < batches; batch++) Gemm(scale, lhs, rhs, kept, out, batch);
    }));
    return CUBLAS_STATUS_SUCCESS;
  });
}

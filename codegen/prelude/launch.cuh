/* What kernels on a GPU need beside arithmetic. */
#ifndef AIRC_LAUNCH_CUH_
#define AIRC_LAUNCH_CUH_

#include <cuda_runtime.h>
#include <stdint.h>

#define AIRC_KERNEL static __global__

template <typename T>
struct airc_exactly {
  typedef T type;
};

/* Starts a thread for each task, up to a limit past which threads take several. Returns whether that worked. */
template <typename... parameters>
static bool airc_launch(void (*kernel)(parameters...), int64_t tasks, cudaStream_t stream,
                        typename airc_exactly<parameters>::type... arguments) {
  const int64_t block = 128;
  const int64_t max_blocks = 65535;
  const int64_t blocks = (tasks + block - 1) / block;
  void* addresses[] = {(void*)&arguments...};
  const dim3 grid((unsigned)(blocks < max_blocks ? blocks : max_blocks));
  return cudaLaunchKernel(kernel, grid, dim3((unsigned)block), addresses, 0, stream) == cudaSuccess;
}

#endif

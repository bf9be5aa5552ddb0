// Cases with known answers for the CUDA stand-in: `one_device CASE [FLAW]`. A flaw is a mistake that must be noticed.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <nvtx3/nvToolsExt.h>
#include <string.h>

#include "expect.h"

extern __shared__ __align__(128) unsigned char airc_shared[];

static const char* flaw = "";
static bool Has(const char* name) { return strcmp(flaw, name) == 0; }

template <class... P, class... A>
static cudaError_t Launch(void (*kernel)(P...), int blocks, int threads, size_t shared, cudaStream_t stream, A... a) {
  void* arguments[] = {&a...};
  return cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), arguments, shared, stream);
}

template <class T>
static T* Device(size_t count) {
  T* pointer = nullptr;
  EXPECT_OK(cudaMalloc(&pointer, count * sizeof(T)));
  return pointer;
}

template <class T>
static T Fetch(const T* pointer, cudaStream_t stream = nullptr) {
  T value;
  EXPECT_OK(cudaMemcpyAsync(&value, pointer, sizeof value, cudaMemcpyDeviceToHost, stream));
  EXPECT_OK(cudaStreamSynchronize(stream));
  return value;
}

static cudaStream_t New_stream() {
  cudaStream_t stream;
  EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

static __global__ void Set(float* out, float value) { out[threadIdx.x] = value; }
static __global__ void Add(float* out, const float* in) { *out += *in; }
static __global__ void Set_shared(int index) { airc_shared[index] = 1; }
// Clang's sanitizer checks the alignment of a member's access, but not of a whole struct's assignment.
static __global__ void Copy_vector(uint4* out, const uint4* in) { out->x = in->x; }

template <class T>
static __device__ __forceinline__ T Warp_sum(T value) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) value += __shfl_xor_sync(0xffffffff, value, mask);
  return value;
}

// Each block adds up its threads' numbers, and the last block to finish adds up the blocks.
static __global__ __launch_bounds__(128) void Sum(float* sums, unsigned* finished, bool waits, unsigned quitter) {
  float* warps = reinterpret_cast<float*>(airc_shared);
  if (threadIdx.x >= quitter) return;
  const float sum = Warp_sum(float(threadIdx.x)) + Warp_sum(1LL << 40) / (1LL << 40) - Warp_sum(1.0);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
  if (waits) __syncthreads();
  if (threadIdx.x == 0) sums[blockIdx.x] = warps[0] + warps[1] + warps[2] + warps[3];
  __threadfence();
  const bool is_last = __syncthreads_or(threadIdx.x == 0 && atomicInc(finished, gridDim.x - 1) == gridDim.x - 1);
  if (!is_last || threadIdx.x != blockDim.x - 1) return;
  for (unsigned block = 1; block < gridDim.x; block++) sums[0] += sums[block];
}

static void Barriers() {
  float* sums = Device<float>(2000);
  unsigned* finished = Device<unsigned>(1);
  EXPECT_OK(cudaMemset(finished, 0, sizeof *finished));
  const unsigned quitter = Has("lane_quits") ? 127 : Has("warp_quits") ? 96 : 128;
  EXPECT_OK(Launch(Sum, 2000, 128, 16, nullptr, sums, finished, !Has("no_barrier"), quitter));
  EXPECT(Fetch(sums) == 2000 * 8128);
  EXPECT(Fetch(finished) == 0);
}

// `in` holds a[16][16] by rows and b[16][8] by rows, in f16.
static __global__ void Multiply_tiles(float* out, const __half* in, bool waits, bool meets, int offset) {
  const unsigned lane = threadIdx.x;
  const unsigned tiles = unsigned(__cvta_generic_to_shared(airc_shared));
  for (unsigned piece = lane; piece < 48; piece += 32) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tiles + 16 * piece), "l"(in + 8 * piece),
                 "r"(16));
  }
  asm volatile("cp.async.commit_group;");
  if (waits) asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (meets) __syncwarp();
  unsigned a[4], b[4];
  float c[4] = {1, 1, 1, 1};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
               : "r"(tiles + lane % 16 * 32 + lane / 16 * 16 + offset));
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
               : "r"(tiles + 512 + lane % 16 * 16));
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  for (int i = 0; i < 4; i++) out[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = c[i];
}

// With a[i][k] = 2i + k and b[k][j] = k - j.
static void Tiles() {
  __half host[384];
  for (int i = 0; i < 256; i++) host[i] = float(i / 16 * 2 + i % 16);
  for (int i = 0; i < 128; i++) host[256 + i] = float(i / 8 - i % 8);
  __half* in = Device<__half>(384);
  float* out = Device<float>(128);
  EXPECT_OK(cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice));
  EXPECT_OK(Launch(Multiply_tiles, 1, 32, 1024, nullptr, out, in, !Has("no_wait"), !Has("no_barrier"),
                   Has("misaligned") ? 8 : 0));
  for (int i = 0; i < 16; i++) {
    for (int j = 0; j < 8; j++) EXPECT(Fetch(out + i * 8 + j) == 1 + 1240 + 120 * (2 * i - j) - 32 * i * j);
  }
  EXPECT(__half2float(__float2half(2049)) == 2048 && __half2float(__float2half(-2051)) == -2052);
  EXPECT(__half2float(__float2half(0x1.8p-24f)) == 0x1p-23f && __half_as_ushort(__float2half(65520)) == 0x7C00);
  EXPECT(__bfloat162float(__float2bfloat16(257)) == 256 && __bfloat162float(__float2bfloat16(259)) == 260);
}

static void Memory() {
  float* device = Device<float>(64);
  float host[4] = {1, 2, 3, 4};
  if (Has("host_touch")) *static_cast<volatile float*>(device) = 0;
  if (Has("past_end")) Launch(Set, 1, 65, 0, nullptr, device, 0.0f);
  if (Has("just_past_end")) Launch(Set, 1, 4, 0, nullptr, Device<float>(3), 0.0f);
  if (Has("past_shared")) Launch(Set_shared, 1, 1, 12, nullptr, 12);
  if (Has("misaligned")) Launch(Copy_vector, 1, 1, 0, nullptr, (uint4*)device, (uint4*)(device + 6));
  EXPECT(Fetch(reinterpret_cast<int*>(device)) == -1);

  EXPECT(Launch(Set, 1, 1, 0, nullptr, &host[0], 0.0f) == cudaErrorIllegalAddress);
  EXPECT(Launch(Set, 0, 1, 0, nullptr, device, 0.0f) == cudaErrorInvalidConfiguration);
  EXPECT(Launch(Set, 1, 1025, 0, nullptr, device, 0.0f) == cudaErrorInvalidConfiguration);
  EXPECT(Launch(Set, 1, 1, 49153, nullptr, device, 0.0f) == cudaErrorInvalidValue);
  EXPECT_OK(cudaFuncSetAttribute(Set, cudaFuncAttributeMaxDynamicSharedMemorySize, 49153));
  EXPECT_OK(Launch(Set, 1, 1, 49153, nullptr, device, 0.0f));
  EXPECT(cudaMemcpy(device + 61, host, 16, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(device, host, 16, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue && cudaPeekAtLastError() == cudaSuccess);

  // Host memory of either kind is read only when the copy runs.
  float* pinned = nullptr;
  EXPECT_OK(cudaMallocHost(&pinned, 4));
  *pinned = 5;
  EXPECT_OK(cudaMemcpy2DAsync(device, 32, host, 8, 8, 2, cudaMemcpyDefault));
  EXPECT_OK(cudaMemcpyAsync(device + 2, pinned, 4, cudaMemcpyHostToDevice));
  host[3] = *pinned = 6;
  EXPECT(Fetch(device + 9) == 6 && Fetch(device + 2) == 6);
  EXPECT(cudaFree(pinned) == cudaErrorInvalidValue);
  EXPECT_OK(cudaFreeHost(pinned));
  EXPECT_OK(cudaFree(device));
}

// Leaves 3 in values[0]. One event serves both waits.
static void Fork_and_join(float* values, cudaStream_t first, cudaStream_t side) {
  cudaEvent_t event;
  EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  if (Has("late_write")) EXPECT_OK(cudaEventRecord(event, first));
  EXPECT_OK(Launch(Set, 1, 2, 0, first, values, 1.0f));
  if (!Has("late_write")) EXPECT_OK(cudaEventRecord(event, first));
  EXPECT_OK(cudaStreamWaitEvent(side, event, 0));
  EXPECT_OK(Launch(Add, 1, 1, 0, side, values + 1, values));
  EXPECT_OK(cudaEventRecord(event, side));
  if (!Has("no_join")) EXPECT_OK(cudaStreamWaitEvent(first, event, 0));
  EXPECT_OK(Launch(Add, 1, 1, 0, first, values, values + 1));
  EXPECT_OK(cudaEventDestroy(event));
}

static void Streams() {
  float* values = Device<float>(2);
  const cudaStream_t first = New_stream();
  cudaEvent_t start, end;
  EXPECT_OK(cudaEventCreate(&start));
  EXPECT_OK(cudaEventCreate(&end));
  EXPECT_OK(cudaEventRecord(start, first));
  Fork_and_join(values, first, New_stream());
  EXPECT_OK(cudaEventRecord(end, first));
  float milliseconds = 0;
  EXPECT(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorNotReady);
  EXPECT_OK(cudaEventSynchronize(end));
  EXPECT(cudaEventElapsedTime(&milliseconds, start, end) == cudaSuccess && milliseconds > 0);
  EXPECT(Fetch(values, first) == 3);
}

static void Graphs() {
  float* values = Device<float>(2);
  const cudaStream_t first = New_stream();
  const cudaStream_t side = New_stream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamCaptureStatus status;
  EXPECT_OK(cudaStreamBeginCapture(Has("null_stream") ? nullptr : first, cudaStreamCaptureModeThreadLocal));
  Fork_and_join(values, first, side);
  EXPECT_OK(cudaStreamIsCapturing(side, &status));
  EXPECT(status == cudaStreamCaptureStatusActive);
  if (Has("synchronize")) cudaDeviceSynchronize();
  if (Has("pageable")) Fetch(values, first);
  EXPECT_OK(cudaStreamEndCapture(first, &graph));
  EXPECT_OK(cudaGraphInstantiate(&exec, graph, 0));
  EXPECT_OK(cudaGraphDestroy(graph));
  for (int run = 0; run < 2; run++) {
    nvtxRangePushA("a run");
    EXPECT_OK(cudaMemsetAsync(values, 0, 8, first));
    EXPECT_OK(cudaGraphLaunch(exec, first));
    EXPECT(Fetch(values, first) == 3);
    nvtxRangePop();
  }
  EXPECT_OK(cudaGraphExecDestroy(exec));
  EXPECT_OK(cudaStreamDestroy(side));
}

// By rows, the transposed a is [1 2 3; 4 5 6], and the two batches of b are columns.
static void Cublas() {
  const __half host[12] = {1.f, 2.f, 3.f, 4.f, 5.f, 6.f, 1.f, 0.f, 1.f, 0.f, 1.f, 0.f};
  __half* in = Device<__half>(12);
  float* out = Device<float>(4);
  const cudaStream_t stream = New_stream();
  EXPECT_OK(cudaMemcpyAsync(in, host, sizeof host, cudaMemcpyHostToDevice, stream));
  cublasHandle_t handle;
  EXPECT_OK(cublasCreate(&handle));
  EXPECT_OK(cublasSetStream(handle, stream));
  const auto multiply = [&](int lda, float beta, int batches) {
    const float alpha = 2;
    return cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 3, &alpha, in, CUDA_R_16F, lda, 0, in + 6,
                                      CUDA_R_16F, 3, 3, &beta, out, CUDA_R_32F, 2, 2, batches, CUBLAS_COMPUTE_32F,
                                      CUBLAS_GEMM_DEFAULT);
  };
  EXPECT(multiply(2, 0, 2) == CUBLAS_STATUS_INVALID_VALUE);
  EXPECT(multiply(3, 0, 3) == CUBLAS_STATUS_EXECUTION_FAILED);
  EXPECT_OK(multiply(3, 0, 2));
  EXPECT_OK(multiply(3, 1, 1));
  const float expected[4] = {16, 40, 4, 10};
  for (int i = 0; i < 4; i++) EXPECT(Fetch(out + i, stream) == expected[i]);
  EXPECT_OK(cublasDestroy(handle));
}

static __global__ void Square_minus_one(float* out, float x) { *out = x * x - 1; }

// The square's last term is lost unless the two operations are fused.
static void Contraction() {
  float* out = Device<float>(1);
  EXPECT_OK(Launch(Square_minus_one, 1, 1, 0, nullptr, out, 1 + 0x1p-13f));
  EXPECT(Fetch(out) == 0x1p-12f + 0x1p-26f);
}

extern "C" int run_case(const char* name) {
  const struct {
    const char* name;
    void (*run)();
  } cases[] = {{"barriers", Barriers}, {"tiles", Tiles},   {"memory", Memory},          {"streams", Streams},
               {"graphs", Graphs},     {"cublas", Cublas}, {"contraction", Contraction}};
  for (const auto& one : cases) {
    if (strcmp(name, one.name) != 0) continue;
    one.run();
    return 0;
  }
  return 2;
}

int main(int argc, char** argv) {
  if (argc > 2) flaw = argv[2];
  return argc > 1 ? run_case(argv[1]) : 2;
}

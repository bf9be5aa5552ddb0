// Stands in for what nvcc gives every .cu file. It includes nothing of the C++ library, which is slow to parse.
#pragma once

#include "cuda_runtime_api.h"

#ifdef __cplusplus

#define __global__
#define __device__
#define __host__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct alignas(8) uint2 {
  unsigned x, y;
};
struct uint3 {
  unsigned x, y, z;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
};

inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

namespace stand_in {

struct PARAMETER {
  size_t bytes;
  bool is_pointer;
};

// A kernel without its type. `call` puts the type back.
struct KERNEL {
  void (*function)();
  void (*call)(void (*function)(), void** arguments);
  const PARAMETER* parameters;
  size_t parameter_count;
};

cudaError_t Launch(const KERNEL& kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                   cudaStream_t stream);
int Sync_block(int vote, int line);
void Sync_warp(unsigned mask);
void Shuffle(unsigned mask, void* value, size_t bytes, unsigned source);
cudaError_t Allow_shared(void (*function)(), int bytes);
size_t Shared_address(const void* pointer);

// Of an asm statement.
struct OPERAND {
  void* output;
  unsigned long long bits;
};
void Run_ptx(const char* text, const OPERAND* operands);

template <class T>
OPERAND Operand(const char* constraint, T&& value) {
  static_assert(sizeof value == 4 || sizeof value == 8);
  OPERAND operand = {constraint[0] == '=' || constraint[0] == '+' ? (void*)&value : nullptr, 0};
  if (constraint[0] != '=') __builtin_memcpy(&operand.bits, &value, sizeof value);
  return operand;
}

template <class... OPERANDS>
void Ptx(const char* text, OPERANDS... operands) {
  const OPERAND list[] = {operands..., {}};
  Run_ptx(text, list);
}

template <class T>
inline constexpr bool IS_POINTER = false;
template <class T>
inline constexpr bool IS_POINTER<T*> = true;

template <size_t... I>
struct INDICES {};
template <size_t N, size_t... I>
struct COUNT_TO : COUNT_TO<N - 1, N - 1, I...> {};
template <size_t... I>
struct COUNT_TO<0, I...> {
  using TYPE = INDICES<I...>;
};

template <class ORDER, class... P>
struct CALLER;
template <size_t... I, class... P>
struct CALLER<INDICES<I...>, P...> {
  static void Call(void (*function)(), [[maybe_unused]] void** arguments) {
    reinterpret_cast<void (*)(P...)>(function)(*static_cast<P*>(arguments[I])...);
  }
};

template <class... P>
cudaError_t Launch_typed(void (*kernel)(P...), dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                         cudaStream_t stream) {
  using OWN_CALLER = CALLER<typename COUNT_TO<sizeof...(P)>::TYPE, P...>;
  const PARAMETER parameters[sizeof...(P) + 1] = {{sizeof(P), IS_POINTER<P>}...};
  const KERNEL erased = {reinterpret_cast<void (*)()>(kernel), OWN_CALLER::Call, parameters, sizeof...(P)};
  return Launch(erased, grid, block, arguments, shared_bytes, stream);
}

}  // namespace stand_in

template <class FUNCTION>
cudaError_t cudaLaunchKernel(FUNCTION* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes = 0,
                             cudaStream_t stream = nullptr) {
  return stand_in::Launch_typed(kernel, grid, block, arguments, shared_bytes, stream);
}

template <class... P>
cudaError_t cudaFuncSetAttribute(void (*kernel)(P...), cudaFuncAttribute /*attribute*/, int value) {
  return stand_in::Allow_shared(reinterpret_cast<void (*)()>(kernel), value);
}

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t bytes) {
  return cudaMalloc(static_cast<void**>(static_cast<void*>(pointer)), bytes);
}

template <class T>
cudaError_t cudaMallocHost(T** pointer, size_t bytes) {
  return cudaMallocHost(static_cast<void**>(static_cast<void*>(pointer)), bytes);
}

#ifdef __CUDACC__

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

// A barrier is known by its line: an optimiser may copy a call, so its address will not do.
inline void __syncthreads(int line = __builtin_LINE()) { stand_in::Sync_block(0, line); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return stand_in::Sync_block(vote, line); }
inline void __syncwarp(unsigned mask = 0xffffffff) { stand_in::Sync_warp(mask); }

// Overloads and not a template, so that narrower types are promoted as they are in CUDA.
#define STAND_IN_SHUFFLE(T)                                         \
  inline T __shfl_sync(unsigned mask, T value, int source) {        \
    stand_in::Shuffle(mask, &value, sizeof value, source);          \
    return value;                                                   \
  }                                                                 \
  inline T __shfl_xor_sync(unsigned mask, T value, int lane_mask) { \
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ lane_mask);  \
  }
STAND_IN_SHUFFLE(float)
STAND_IN_SHUFFLE(double)
STAND_IN_SHUFFLE(int)
STAND_IN_SHUFFLE(unsigned)
STAND_IN_SHUFFLE(long)
STAND_IN_SHUFFLE(unsigned long)
STAND_IN_SHUFFLE(long long)
STAND_IN_SHUFFLE(unsigned long long)
#undef STAND_IN_SHUFFLE

inline size_t __cvta_generic_to_shared(const void* pointer) { return stand_in::Shared_address(pointer); }

// Only one thread runs at a time, so these need no more than their arithmetic.
inline void __threadfence() { __asm__ volatile("" ::: "memory"); }
inline unsigned atomicInc(unsigned* counter, unsigned limit) {
  const unsigned old = *counter;
  *counter = old >= limit ? 0 : old + 1;
  return old;
}

#endif  // __CUDACC__
#endif  // __cplusplus

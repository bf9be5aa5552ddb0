/* What kernels on a GPU need beside arithmetic. */
#include <cuda_runtime.h>

/* Without the 1, ptxas spills a register or two to fit one more block. */
#define AIRC_KERNEL(threads) AIRC_LINKAGE __global__ __launch_bounds__(threads, 1)
#define AIRC_DEVICE_FN static __device__ __forceinline__ __attribute__((unused))

/* Each launch says how much of this its blocks have. */
extern __shared__ __align__(128) unsigned char airc_shared[];

/* Elements that are read or written in one access, at an address that is a multiple of their size. */
template <typename T, int count>
struct airc_pack {
  T elements[count];
  __device__ __forceinline__ T operator[](int i) const { return elements[i]; }
};

/* Left to itself, nvcc would move a pack of small elements in pieces. */
template <int bytes>
struct airc_word {
  typedef uint4 type;
};
template <>
struct airc_word<8> {
  typedef uint2 type;
};
template <>
struct airc_word<4> {
  typedef uint32_t type;
};
template <>
struct airc_word<2> {
  typedef uint16_t type;
};

template <typename T, typename... values>
AIRC_DEVICE_FN airc_pack<T, sizeof...(values)> airc_pack_of(values... elements) {
  return {{(T)elements...}};
}

template <int count, typename T>
AIRC_DEVICE_FN airc_pack<T, count> airc_load(const T* from) {
  typedef typename airc_word<count * sizeof(T)>::type word;
  const word bits = *(const word*)from;
  airc_pack<T, count> pack;
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}

template <int count, typename T>
AIRC_DEVICE_FN void airc_store(T* to, airc_pack<T, count> pack) {
  typedef typename airc_word<count * sizeof(T)>::type word;
  word bits;
  memcpy(&bits, &pack, sizeof pack);
  *(word*)to = bits;
}

/* The value of the thread whose place in the warp differs by these bits. The sign widens a small integer. */
template <typename T>
AIRC_DEVICE_FN T airc_shuffle(T value, int mask) {
  return (T)__shfl_xor_sync(0xffffffffu, +value, mask);
}

/* True in the last of `blocks` blocks to get here, which then sees all that the others wrote. The counter ends at 0, as
 * it started. */
AIRC_DEVICE_FN bool airc_arrive(unsigned* counter, int64_t blocks) {
  const unsigned last = (unsigned)blocks - 1;
  __threadfence();
  __syncthreads();
  const bool is_last = __syncthreads_or(threadIdx.x == 0 && atomicInc(counter, last) == last) != 0;
  __threadfence();
  return is_last;
}

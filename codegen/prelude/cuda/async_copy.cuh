/* Copies from global to shared memory that go on while the thread computes. Before sm_80 they are plain copies. */

/* 4, 8 or 16 bytes from `from[at]`. Unless `is_inside`, it reads nothing and writes zeros. */
template <int count, typename T>
AIRC_DEVICE_FN void airc_copy_async(T* to, const T* from, int64_t at, bool is_inside) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  airc_store(to, is_inside ? airc_load<count>(from + at) : airc_pack<T, count>());
#else
  constexpr int bytes = count * sizeof(T);
  const uint32_t address = (uint32_t)__cvta_generic_to_shared(to), bytes_read = is_inside ? bytes : 0;
  const T* const source = from + (is_inside ? at : 0);
  /* Only copies of 16 bytes can bypass the first cache. */
  if (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(source), "r"(bytes_read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(source), "n"(bytes),
                 "r"(bytes_read)
                 : "memory");
  }
#endif
}

/* Makes a group of the thread's copies since the last. */
AIRC_DEVICE_FN void airc_commit_copies() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Until all but the latest `pending` of the thread's groups have arrived. */
template <int pending>
AIRC_DEVICE_FN void airc_wait_copies() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

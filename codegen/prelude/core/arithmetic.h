/* The kernels need IEEE arithmetic: they round by adding a constant, order their sums for accuracy, and pass on NaN and
 * infinity. Only contracting a multiply and an add is allowed. */
#ifndef AIRC_ARITHMETIC_H_
#define AIRC_ARITHMETIC_H_

#if defined(__FAST_MATH__) || defined(_M_FP_FAST)
#error \
    "Fast-math makes this model's results wrong. Build this file without -ffast-math or -Ofast, or add -fno-fast-math after them."
#elif defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffinite-math-only, a part of -ffast-math, makes this model's results wrong. Add -fno-fast-math after it."
#elif defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error \
    "-funsafe-math-optimizations, -fassociative-math, -freciprocal-math and -fno-signed-zeros, parts of -ffast-math, make this model's results wrong. Add -fno-fast-math after them."
/* gcc before 12 has only this macro for those. It is also 0 with soft floats, and for contraction in strict ISO C. */
#elif defined(__GCC_IEC_559) && !defined(__STRICT_ANSI__) && (defined(__x86_64__) || defined(__aarch64__))
#if __GCC_IEC_559 == 0
#error \
    "A part of -ffast-math, or -fsingle-precision-constant, makes this model's results wrong. Build this file without it."
#endif
#endif

/* clang has no macro for most parts of -ffast-math, but these turn them off. It ignores float_control on some
 * processors, such as ARM in clang 14. */
#if defined(__clang__) && __clang_major__ >= (defined(__apple_build_version__) ? 13 : 11) && !defined(__NVCC__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(precise, on)
#pragma clang fp reassociate(off) contract(fast)
#pragma clang diagnostic pop
#endif

/* nvcc has no macro for --use_fast_math, but its optimiser knows. Unless that drops the call, ptxas fails with the
 * function's name. With -G it drops nothing. */
#if defined(__NVCC__) && defined(__GNUC__) && !defined(__CUDACC_DEBUG__)
extern "C" __device__ int __nvvm_reflect(const char*);
extern "C" __device__ void airc_error_build_this_file_without_use_fast_math_or_its_parts(void);

static __global__ __attribute__((used)) void airc_check_arithmetic(void) {
#ifdef __CUDA_ARCH__
  if (__nvvm_reflect("__CUDA_FTZ")) airc_error_build_this_file_without_use_fast_math_or_its_parts();
#if __CUDACC_VER_MAJOR__ >= 13 /* A name that the optimiser does not know gives 0. */
  if (!__nvvm_reflect("__CUDA_PREC_DIV") || !__nvvm_reflect("__CUDA_PREC_SQRT"))
    airc_error_build_this_file_without_use_fast_math_or_its_parts();
#endif
#endif
}
#endif

#endif

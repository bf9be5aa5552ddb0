/* Four lanes of integers on Helium. A narrow vector is held widened, as its loads and stores have it. Without Helium
 * the same functions are portable. */
#ifndef AIRC_HELIUM_H_
#define AIRC_HELIUM_H_

#include <stdint.h>

#define AIRC_HELIUM_FN static inline __attribute__((always_inline, unused))

#ifdef __ARM_FEATURE_MVE
#include <arm_mve.h>
/* gcc 12 misjudges the length of a constant vector's load, and then emits short branches that the assembler refuses.
 * So it must not make vectors of its own, and constants go through a register. */
#ifndef __clang__
#pragma GCC optimize("no-tree-vectorize")
#endif
typedef int32x4_t airc_ints;
#define AIRC_EACH_LANE(instruction, lane) return instruction
#define AIRC_STORE_LANES(instruction, count) instruction
#else
typedef int32_t airc_ints __attribute__((vector_size(16)));
#define AIRC_EACH_LANE(instruction, lane)                  \
  airc_ints result = {0};                                  \
  for (int i = 0; i < 4; ++i) result[i] = (int32_t)(lane); \
  return result
#define AIRC_STORE_LANES(instruction, count) \
  for (int i = 0; i < (count); ++i) to[i] = (__typeof__(*to))x[i]
#endif

#define AIRC_BINARY(name, instruction, lane) \
  AIRC_HELIUM_FN airc_ints airc_ints_##name(airc_ints a, airc_ints b) { AIRC_EACH_LANE(instruction, lane); }

#define AIRC_IS_SPLAT(x) \
  (__builtin_constant_p(x[0] == x[1] && x[0] == x[2] && x[0] == x[3]) && x[0] == x[1] && x[0] == x[2] && x[0] == x[3])
#define AIRC_WITH_SCALAR(name) AIRC_IS_SPLAT(b) ? name##_n_s32(a, b[0]) : name##_s32(AIRC_DUP(a), b)
#define AIRC_DUP(x) (AIRC_IS_SPLAT(x) ? vdupq_n_s32(x[0]) : x)
#define AIRC_WITH_DUP(name) name##_s32(AIRC_DUP(a), AIRC_DUP(b))

AIRC_BINARY(add, AIRC_WITH_SCALAR(vaddq), (uint32_t)a[i] + (uint32_t)b[i])
AIRC_BINARY(sub, AIRC_WITH_SCALAR(vsubq), (uint32_t)a[i] - (uint32_t)b[i])
AIRC_BINARY(mul, AIRC_WITH_SCALAR(vmulq), (uint32_t)a[i] * (uint32_t)b[i])
AIRC_BINARY(and, AIRC_WITH_DUP(vandq), a[i] & b[i])
AIRC_BINARY(or, AIRC_WITH_DUP(vorrq), a[i] | b[i])
AIRC_BINARY(min, AIRC_WITH_DUP(vminq), a[i] < b[i] ? a[i] : b[i])
AIRC_BINARY(max, AIRC_WITH_DUP(vmaxq), a[i] > b[i] ? a[i] : b[i])
AIRC_BINARY(shr, a >> b, a[i] >> b[i])
AIRC_BINARY(mul_high, AIRC_WITH_DUP(vrmulhq), ((int64_t)a[i] * b[i] + 0x80000000) >> 32)

/* `word` is the type that the instructions widen to, and `size` their letter for the type in memory. */
#define AIRC_DEFINE_ACCESS(name, type, word, size, suffix)                                                           \
  AIRC_HELIUM_FN name name##_splat(type x) { return (airc_ints){x, x, x, x}; }                                       \
  AIRC_HELIUM_FN name name##_load(const type* from) { AIRC_EACH_LANE((name)vldr##size##q_##suffix(from), from[i]); } \
  AIRC_HELIUM_FN void name##_store(type* to, name x) {                                                               \
    AIRC_STORE_LANES(vstr##size##q_##suffix(to, (word)AIRC_DUP(x)), 4);                                              \
  }                                                                                                                  \
  AIRC_HELIUM_FN name name##_load_first(const type* from, int count) {                                               \
    AIRC_EACH_LANE((name)vldr##size##q_z_##suffix(from, vctp32q((uint32_t)count)), i < count ? from[i] : 0);         \
  }                                                                                                                  \
  AIRC_HELIUM_FN void name##_store_first(type* to, name x, int count) {                                              \
    AIRC_STORE_LANES(vstr##size##q_p_##suffix(to, (word)AIRC_DUP(x), vctp32q((uint32_t)count)), count);              \
  }

#define airc_masked_load(type, from, count) type##_load_first(from, (int)(count))
#define airc_masked_store(type, to, x, count) type##_store_first(to, x, (int)(count))

#define AIRC_DEFINE_NARROW(dtype, type, word, size, suffix, wrap)          \
  typedef airc_ints airc_##dtype##x4;                                      \
  AIRC_DEFINE_ACCESS(airc_##dtype##x4, type, word, size, suffix)           \
  AIRC_HELIUM_FN airc_ints airc_ints_of_##dtype(airc_ints x) { return x; } \
  AIRC_HELIUM_FN airc_ints airc_ints_to_##dtype(airc_ints x) { AIRC_EACH_LANE(wrap, (type)x[i]); }

AIRC_DEFINE_ACCESS(airc_ints, int32_t, int32x4_t, w, s32)
AIRC_DEFINE_NARROW(i8, int8_t, int32x4_t, b, s32, vshrq_n_s32(vshlq_n_s32(x, 24), 24))
AIRC_DEFINE_NARROW(u8, uint8_t, uint32x4_t, b, u32, x & 0xff)
AIRC_DEFINE_NARROW(i16, int16_t, int32x4_t, h, s32, vmovlbq_s16((int16x8_t)x))
AIRC_DEFINE_NARROW(u16, uint16_t, uint32x4_t, h, u32, x & 0xffff)

#endif

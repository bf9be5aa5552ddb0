/* The weights. Compilers read strings many times faster than lists of numbers, but C99 promises only short ones. */
#if defined(__has_warning)
#if __has_warning("-Wunterminated-string-initialization")
#pragma clang diagnostic ignored "-Wunterminated-string-initialization"
#endif
#elif defined(__GNUC__) && __GNUC__ >= 15
#pragma GCC diagnostic ignored "-Wunterminated-string-initialization"
#endif

#ifdef __GNUC__
#define AIRC_CACHE_LINE __attribute__((aligned(64)))
#else
#define AIRC_CACHE_LINE
#endif

static const union {
  unsigned char rows[MODEL_WEIGHTS_SIZE / 64][64];
  uint64_t aligned;
} embedded_weights AIRC_CACHE_LINE = {{
    /* @rows */
}};

const void* model_weights(void) { return &embedded_weights; }

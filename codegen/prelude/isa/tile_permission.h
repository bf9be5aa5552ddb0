/* Linux lets a process use AMX only once it has asked. The answer holds for all its threads. */
#ifndef AIRC_TILE_PERMISSION_H_
#define AIRC_TILE_PERMISSION_H_

/* It is refused without AMX, and while some thread has a signal stack that is too small for the tiles. */
#ifdef __GNUC__
__attribute__((unused))
#endif
static inline int
airc_request_tiles(void) {
#if defined(__x86_64__) && defined(__linux__)
  /* arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA). Strict C declares no function that could make the call. */
  long result = 158;
  __asm__ volatile("syscall" : "+a"(result) : "D"(0x1023L), "S"(18L) : "rcx", "r11", "memory");
  return result == 0;
#else
  return 0;
#endif
}

#endif

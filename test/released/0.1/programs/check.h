#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (void)(fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

/* Does not compile unless the function has exactly this type. */
#define SIGNATURE(function, result, ...)             \
  do {                                               \
    result (*volatile used)(__VA_ARGS__) = function; \
    (void)used;                                      \
  } while (0)

static inline void* read_file(const char* path, size_t size) {
  void* bytes = malloc(size);
  FILE* file = fopen(path, "rb");
  CHECK(file && fread(bytes, 1, size, file) == size);
  fclose(file);
  return bytes;
}

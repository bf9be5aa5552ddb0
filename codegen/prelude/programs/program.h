/* What the programs around a model share. airc writes this into main.c, in place of its #include. */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE /* for ru_maxrss */
#define _DEFAULT_SOURCE  /* for madvise */

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "model.h"
/* @device */

enum { exit_error = 1, exit_usage = 2 };
enum { alignment = 64, huge_page = 1 << 21, path_capacity = 4096 };

#define PROGRAM_FN static __attribute__((unused))

/* Linking with fast-math turns on flush-to-zero before main. */
PROGRAM_FN void reset_arithmetic(void) { fesetenv(FE_DFL_ENV); }

PROGRAM_FN __attribute__((noreturn, format(printf, 2, 3))) void fail(int code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs(code == exit_usage ? " (try --help)\n" : "\n", stderr);
  va_end(arguments);
  exit(code);
}

PROGRAM_FN __attribute__((noreturn)) void fail_on_file(const char* path) {
  fail(exit_error, "%s: %s", path, strerror(errno));
}

PROGRAM_FN void check(model_status status, const char* subject) {
#ifdef MODEL_TARGET_CUDA
  const char* const reason =
      status == MODEL_ERROR_DEVICE || status == MODEL_ERROR_COMMUNICATION ? model_device_error() : NULL;
  if (reason != NULL) fail(exit_error, "%s: %s: %s", subject, model_status_message(status), reason);
#endif
  if (status != MODEL_OK) fail(exit_error, "%s: %s", subject, model_status_message(status));
}

/* Streaming through small pages spends much of its time on translating addresses. */
PROGRAM_FN void* allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, bytes < huge_page ? alignment : huge_page, bytes ? bytes : 1))
    fail(exit_error, "cannot allocate %zu bytes", bytes);
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

/* The device is where the model runs. Without CUDA that is the host, and nothing is copied. */
#ifdef MODEL_TARGET_CUDA
static airc_device* device;

PROGRAM_FN void check_device(const char* reason, const char* subject) {
  if (reason != NULL) fail(exit_error, "%s: %s", subject, reason);
}

PROGRAM_FN void open_device(model_context* context, int place) {
  check_device(airc_open_device(&device, context, place), "cannot start");
}

PROGRAM_FN void* allocate_in(model_memory kind, size_t bytes) {
  void* memory = NULL;
  if (kind == MODEL_MEMORY_HOST) return allocate(bytes);
  check_device(airc_allocate(&memory, bytes, kind), "cannot allocate memory for the GPU");
  return memory;
}

PROGRAM_FN void* copy_in(model_memory kind, void* host, size_t bytes) {
  if (kind == MODEL_MEMORY_HOST) return host;
  void* const memory = allocate_in(kind, bytes);
  check_device(airc_transfer(device, memory, host, bytes), "cannot copy to the GPU");
  return memory;
}

PROGRAM_FN void copy_out(void* host, const void* memory, size_t bytes) {
  if (host != memory) check_device(airc_transfer(device, host, memory, bytes), "cannot copy from the GPU");
}

PROGRAM_FN model_status finish_run(const model_context* context) { return model_wait(context); }
#else
PROGRAM_FN void open_device(model_context* context, int place) { (void)context, (void)place; }
PROGRAM_FN void* allocate_in(model_memory kind, size_t bytes) { return (void)kind, allocate(bytes); }
PROGRAM_FN void* copy_in(model_memory kind, void* host, size_t bytes) { return (void)kind, (void)bytes, host; }
PROGRAM_FN void copy_out(void* host, const void* memory, size_t bytes) { (void)host, (void)memory, (void)bytes; }
PROGRAM_FN model_status finish_run(const model_context* context) { return (void)context, MODEL_OK; }
#endif

PROGRAM_FN const char* option_value(char** option) {
  if (option[1] == NULL || option[1][0] == '\0') fail(exit_usage, "%s needs a value", option[0]);
  return option[1];
}

PROGRAM_FN int option_number(char** option, int max) {
  char* end;
  const long number = strtol(option_value(option), &end, 10);
  if (*end || number < 1 || number > max) fail(exit_usage, "%s takes 1 to %d, not '%s'", option[0], max, option[1]);
  return (int)number;
}

/* What every program takes. */
typedef struct run_options {
  const char* weights;
  int threads, verify, json;
} run_options;

/* For an option that is not the program's own. Returns the last word that it has used. */
PROGRAM_FN char** parse_run_option(char** word, run_options* given) {
  if (!strcmp(*word, "--weights")) {
    given->weights = option_value(word++);
  } else if (!strcmp(*word, "--threads")) {
    given->threads = option_number(word++, MODEL_MAX_THREADS);
  } else if (!strcmp(*word, "--verify")) {
    given->verify = 1;
  } else if (!strcmp(*word, "--json")) {
    given->json = 1;
  } else {
    fail(exit_usage, "unknown option '%s'", *word);
  }
  return word;
}

/* The result lasts until the next call. */
PROGRAM_FN const char* beside_program(const char* program, const char* file) {
  static char path[2 * path_capacity];
  memset(path, 0, sizeof path);
  if (readlink("/proc/self/exe", path, path_capacity - 1) < 0) snprintf(path, path_capacity, "%s", program);
  char* slash = strrchr(path, '/');
  snprintf(slash ? slash + 1 : path, path_capacity, "%s", file);
  return path;
}

PROGRAM_FN void* map_file(const char* path, size_t size) {
  struct stat status;
  const int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status)) fail_on_file(path);
  if (!S_ISREG(status.st_mode)) fail(exit_error, "%s: not a regular file", path);
  if ((uintmax_t)status.st_size != size) {
    fail(exit_error, "%s: has %jd bytes, but this model's weights have %zu", path, (intmax_t)status.st_size, size);
  }
  void* weights = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (weights == MAP_FAILED) fail_on_file(path);
  close(file);
  return weights;
}

PROGRAM_FN void* map_weights(const char* path, size_t size, int verify) {
  void* const weights = map_file(path, size);
  check(verify ? model_verify_weights(weights, size) : model_check_weights(weights, size), path);
  return weights;
}

/* Whether to run on the embedded weights, which a file of the user's would replace. */
PROGRAM_FN int uses_embedded_weights(const char* path, int verify) {
#ifdef MODEL_EMBEDS_WEIGHTS
  if (path == NULL && verify) check(model_verify_weights(model_weights(), MODEL_WEIGHTS_SIZE), "the embedded weights");
  return path == NULL;
#else
  return (void)path, (void)verify, 0;
#endif
}

PROGRAM_FN double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#ifdef MODEL_LAUNCH_COUNT
static double launch_total_ms[MODEL_LAUNCH_COUNT + 1];

#ifdef MODEL_TARGET_CUDA
PROGRAM_FN void start_profile(model_context* context) {
  context->on_launch = airc_time_launch;
  context->user = device;
}
#else
PROGRAM_FN void on_launch(void* user, int launch) {
  static double start_ms;
  static int running = MODEL_LAUNCH_COUNT;
  const double now = now_ms();
  (void)user;
  launch_total_ms[running] += now - start_ms;
  running = launch;
  start_ms = now;
}

PROGRAM_FN void start_profile(model_context* context) { context->on_launch = on_launch; }
#endif

PROGRAM_FN void print_profile(int runs) {
#ifdef MODEL_TARGET_CUDA
  check_device(airc_add_times(device, launch_total_ms), "cannot time the launches");
#endif
  for (int i = 0; i < MODEL_LAUNCH_COUNT; ++i)
    printf("launch %-4d %10.4f ms  %s\n", i, launch_total_ms[i] / runs, model_launch_label(i));
}
#else
PROGRAM_FN void start_profile(model_context* context) { (void)context; }
PROGRAM_FN void print_profile(int runs) { (void)runs; }
#endif

PROGRAM_FN long long peak_rss_bytes(void) {
  /* Linux carries ru_maxrss across exec, so it may be the parent's. */
  long long kib = -1;
  char line[256];
  struct rusage usage;
  FILE* file = fopen("/proc/self/status", "r");
  while (file && kib < 0 && fgets(line, sizeof line, file)) {
    if (!strncmp(line, "VmHWM:", 6)) kib = strtoll(line + 6, NULL, 10);
  }
  if (file) fclose(file);
  if (kib >= 0) return kib * 1024;
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024LL;
#endif
}

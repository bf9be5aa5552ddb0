/* Runs the model on .npy files, and times it. Try --help. */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE /* for ru_maxrss */

#include <errno.h>
#include <fcntl.h>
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

#ifdef MODEL_TARGET_CUDA
#include <cuda_runtime_api.h>
#ifndef MODEL_CUDA_DEVICE
#define MODEL_CUDA_DEVICE 0
#endif
#endif

/* Arrays sized by a count have a spare element, because the count may be 0. */
enum { input_count = MODEL_INPUT_COUNT, tensor_count = MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT };
enum { exit_error = 1, exit_usage = 2 };
enum { alignment = 64, path_capacity = 4096, tuple_capacity = 22 * MODEL_MAX_RANK + 4, values_shown = 8 };

typedef struct options {
  const char* weights;
  const char* output_dir;
  const char* inputs[input_count + 1];
  int threads, iterations, verify, json;
} options;

typedef struct tensor {
  const model_tensor_info* info;
  int64_t shape[MODEL_MAX_RANK];
  size_t bytes;
  void* host; /* row-major, as in a .npy file */
  int64_t strides[MODEL_MAX_RANK], offset;
  size_t storage_bytes;
  void* storage; /* as the model wants it; the same memory if that is row-major too */
} tensor;

static __attribute__((noreturn, format(printf, 2, 3))) void fail(int code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("error: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs(code == exit_usage ? " (try --help)\n" : "\n", stderr);
  va_end(arguments);
  exit(code);
}

static __attribute__((noreturn)) void fail_on_file(const char* path) {
  fail(exit_error, "%s: %s", path, strerror(errno));
}

static void check(model_status status, const char* subject) {
  if (status != MODEL_OK) fail(exit_error, "%s: %s", subject, model_status_message(status));
}

static void* allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, alignment, bytes ? bytes : 1)) fail(exit_error, "cannot allocate %zu bytes", bytes);
  return memory;
}

/* The device is where the model runs. Without CUDA that is the host, and nothing is copied. */
#ifdef MODEL_TARGET_CUDA
static void check_cuda(cudaError_t error, const char* what) {
  if (error != cudaSuccess) fail(exit_error, "%s: %s", what, cudaGetErrorString(error));
}

static void* device_allocate(size_t bytes) {
  void* memory = NULL;
  check_cuda(cudaSetDevice(MODEL_CUDA_DEVICE), "no usable CUDA GPU");
  check_cuda(cudaMalloc(&memory, bytes ? bytes : 1), "cannot allocate GPU memory");
  return memory;
}

static void* to_device(void* host, size_t bytes) {
  void* device = device_allocate(bytes);
  check_cuda(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice), "cannot copy to the GPU");
  return device;
}

static void from_device(void* host, void* device, size_t bytes) {
  check_cuda(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost), "cannot copy from the GPU");
}

static void device_wait(void) { check_cuda(cudaDeviceSynchronize(), "the run failed on the GPU"); }
#else
static void* device_allocate(size_t bytes) { return allocate(bytes); }
static void* to_device(void* host, size_t bytes) { return (void)bytes, host; }
static void from_device(void* host, void* device, size_t bytes) { (void)host, (void)device, (void)bytes; }
static void device_wait(void) {}
#endif

static void print_help(const char* program) {
  printf(
      "usage: %s [OPTION]... INPUT.npy...\n\n"
      "  --weights FILE    default: model.weights beside this program\n"
      "  --threads N       default: 1\n"
      "  --iterations N    warm up, then time N runs\n"
      "  --output-dir DIR  write DIR/output_<index>.npy\n"
      "  --verify          check the weights' checksum first\n"
      "  --json            print only times and sizes, as JSON\n\n"
      "inputs, in order:%s\n",
      program, input_count == 0 ? " none" : "");
  for (int i = 0; i < input_count; ++i) {
    printf("  %s: %s, rank %d\n", model_tensor(i)->name, model_tensor(i)->dtype, model_tensor(i)->rank);
  }
}

static const char* option_value(char** option) {
  if (option[1] == NULL || option[1][0] == '\0') fail(exit_usage, "%s needs a value", option[0]);
  return option[1];
}

static int option_number(char** option, int max) {
  char* end;
  const long number = strtol(option_value(option), &end, 10);
  if (*end || number < 1 || number > max) fail(exit_usage, "%s takes 1 to %d, not '%s'", option[0], max, option[1]);
  return (int)number;
}

static void parse_options(char** argv, options* given) {
  int count = 0;
  given->threads = 1;
  for (char** word = argv + 1; *word; ++word) {
    if (!strcmp(*word, "--help") || !strcmp(*word, "-h")) {
      print_help(argv[0]);
      exit(0);
    } else if (!strcmp(*word, "--weights")) {
      given->weights = option_value(word++);
    } else if (!strcmp(*word, "--output-dir")) {
      given->output_dir = option_value(word++);
    } else if (!strcmp(*word, "--threads")) {
      given->threads = option_number(word++, MODEL_MAX_THREADS);
    } else if (!strcmp(*word, "--iterations")) {
      given->iterations = option_number(word++, 100000000);
    } else if (!strcmp(*word, "--verify")) {
      given->verify = 1;
    } else if (!strcmp(*word, "--json")) {
      given->json = 1;
    } else if (**word == '-') {
      fail(exit_usage, "unknown option '%s'", *word);
    } else if (count++ < input_count) {
      given->inputs[count - 1] = *word;
    }
  }
  if (count != input_count) fail(exit_usage, "expected %d input file(s), got %d", input_count, count);
}

static const char* default_weights_path(const char* program) {
  static char path[path_capacity + sizeof "model.weights"];
  if (readlink("/proc/self/exe", path, path_capacity - 1) < 0) snprintf(path, path_capacity, "%s", program);
  char* slash = strrchr(path, '/');
  strcpy(slash ? slash + 1 : path, "model.weights");
  return path;
}

static void* map_weights(const char* path, int verify) {
  const size_t size = MODEL_WEIGHTS_SIZE;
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
  check(verify ? model_verify_weights(weights, size) : model_check_weights(weights, size), path);
  return weights;
}

/* Spells a shape as Python does, which .npy needs. `text` holds tuple_capacity bytes. */
static const char* as_tuple(char* text, const int64_t* shape, int rank) {
  int length = snprintf(text, tuple_capacity, "(");
  for (int i = 0; i < rank; ++i) {
    length += snprintf(text + length, (size_t)(tuple_capacity - length), "%s%" PRId64, i ? ", " : "", shape[i]);
  }
  strcpy(text + length, rank == 1 ? ",)" : ")");
  return text;
}

static int has_dtype(const tensor* t, const char* dtype) { return !strcmp(t->info->dtype, dtype); }

/* NumPy has no bf16, so its bits travel as u16. `text` holds 4 bytes. */
static const char* npy_descr(char* text, const tensor* t) {
  text[0] = t->info->element_size == 1 ? '|' : '<';
  text[1] = has_dtype(t, "bf16") ? 'u' : t->info->dtype[0];
  text[2] = (char)('0' + t->info->element_size);
  text[3] = '\0';
  return text;
}

/* Returns what follows `key` and its colon in a .npy header. */
static char* npy_field(char* header, const char* key, const char* path) {
  char* field = strstr(header, key);
  if (field == NULL || (field = strchr(field, ':')) == NULL) fail(exit_error, "%s: the header has no %s", path, key);
  return field + 1 + strspn(field + 1, " ");
}

static void check_npy_layout(char* header, const tensor* t, const char* path) {
  char found[16], expected[4];
  if (sscanf(npy_field(header, "descr", path), "%*1['\"]%15[^'\"\n]", found) != 1) strcpy(found, "structured");
  const int same = !strcmp(found + 1, npy_descr(expected, t) + 1) || (has_dtype(t, "bf16") && !strcmp(found + 1, "V2"));
  if (!same) {
    fail(exit_error, "%s: has dtype '%s', but input '%s' is %s ('%s')", path, found, t->info->name, t->info->dtype,
         expected);
  }
  if (found[0] == '>' && t->info->element_size > 1)
    fail(exit_error, "%s: is big-endian; save it as '%s'", path, expected);
  if (strncmp(npy_field(header, "fortran_order", path), "False", 5)) {
    fail(exit_error, "%s: is in Fortran order; save numpy.ascontiguousarray of it", path);
  }
}

static void parse_npy_sizes(char* header, tensor* t, const char* path) {
  char* cursor = npy_field(header, "shape", path);
  int rank = 0;
  if (*cursor != '(') fail(exit_error, "%s: the header's shape is malformed", path);
  for (++cursor; *(cursor += strspn(cursor, ", L")) != ')'; ++rank) {
    if (*cursor < '0' || *cursor > '9') fail(exit_error, "%s: the header's shape is malformed", path);
    const int64_t size = strtoll(cursor, &cursor, 10);
    if (rank < t->info->rank) t->shape[rank] = size;
  }
  if (rank != t->info->rank) {
    fail(exit_error, "%s: has rank %d, but input '%s' has rank %d", path, rank, t->info->name, t->info->rank);
  }
}

/* Sets the tensor's shape from a .npy file, and leaves the file at its data. */
static FILE* open_npy(const char* path, tensor* t) {
  static char header[65536];
  unsigned char magic[8], length[4] = {0};
  FILE* file = fopen(path, "rb");
  if (file == NULL) fail_on_file(path);
  if (!fread(magic, 8, 1, file) || memcmp(magic, "\x93NUMPY", 6)) fail(exit_error, "%s: not a .npy file", path);
  if (magic[6] < 1 || magic[6] > 3) fail(exit_error, "%s: .npy version %d is not supported", path, magic[6]);
  const int complete = fread(length, magic[6] == 1 ? 2 : 4, 1, file) == 1;
  const size_t size = length[0] + 256u * length[1];
  if (length[2] || length[3]) fail(exit_error, "%s: the header is too long", path);
  if (!complete || fread(header, 1, size, file) != size) fail(exit_error, "%s: the header is cut short", path);
  header[size] = '\0';
  check_npy_layout(header, t, path);
  parse_npy_sizes(header, t, path);
  return file;
}

static void read_npy_data(FILE* file, const char* path, tensor* t) {
  const size_t got = fread(t->host, 1, t->bytes, file);
  if (ferror(file)) fail_on_file(path);
  if (got != t->bytes) fail(exit_error, "%s: has %zu bytes of data, but its shape needs %zu", path, got, t->bytes);
  if (fgetc(file) != EOF) fail(exit_error, "%s: has more than the %zu bytes that its shape needs", path, t->bytes);
  fclose(file);
}

static void write_npy(const char* directory, int index, const tensor* t) {
  char path[path_capacity + 32], header[tuple_capacity + 64], descr[4], tuple[tuple_capacity];
  const int length = snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': False, 'shape': %s}",
                              npy_descr(descr, t), as_tuple(tuple, t->shape, t->info->rank));
  const int padded = (10 + length + 1 + 63) / 64 * 64 - 10; /* the data starts at a multiple of 64 */
  snprintf(path, sizeof path, "%s/output_%d.npy", directory, index);
  FILE* file = fopen(path, "wb");
  if (file == NULL) fail_on_file(path);
  fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded % 256, padded / 256, padded - 1, header);
  if (fwrite(t->host, 1, t->bytes, file) != t->bytes || ferror(file) || fclose(file)) fail_on_file(path);
}

static void make_directories(const char* directory) {
  char path[path_capacity];
  if (snprintf(path, sizeof path, "%s/", directory) >= path_capacity) fail(exit_error, "%s: too long", directory);
  for (char* slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    if (mkdir(path, 0777) && errno != EEXIST) fail_on_file(path);
    *slash = '/';
  }
}

static void take_dims(const options* given, const tensor* tensors, int64_t* dims) {
  const model_dim_info* dim;
  for (int i = 0; (dim = model_dim(i)) != NULL; ++i) {
    dims[i] = tensors[dim->input].shape[dim->axis];
    if (dims[i] < dim->min || dims[i] > dim->max) {
      fail(exit_error, "%s: dimension '%s' (axis %d) is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
           given->inputs[dim->input], dim->name, dim->axis, dims[i], dim->min, dim->max);
    }
  }
}

static size_t byte_count(const tensor* t) {
  size_t bytes = (size_t)t->info->element_size;
  for (int i = 0; i < t->info->rank; ++i) {
    if (__builtin_mul_overflow(bytes, t->shape[i], &bytes)) fail(exit_error, "'%s' is too large", t->info->name);
  }
  return bytes;
}

static void make_storage(tensor* t) {
  int64_t last = t->offset, step = 1;
  int is_row_major = t->offset == 0;
  for (int axis = t->info->rank; axis-- > 0; step *= t->shape[axis]) {
    if (t->strides[axis] > 0) last += t->strides[axis] * (t->shape[axis] - 1);
    if (t->strides[axis] != step) is_row_major = 0;
  }
  t->storage_bytes = t->bytes ? (size_t)(last + 1) * (size_t)t->info->element_size : 0;
  t->storage = is_row_major ? t->host : memset(allocate(t->storage_bytes), 0, t->storage_bytes);
}

static void copy_elements(const tensor* t, int to_storage) {
  const size_t size = (size_t)t->info->element_size;
  for (size_t flat = 0; t->storage != t->host && flat < t->bytes / size; ++flat) {
    int64_t position = t->offset, rest = (int64_t)flat;
    for (int axis = t->info->rank; axis-- > 0; rest /= t->shape[axis])
      position += rest % t->shape[axis] * t->strides[axis];
    char* const plain = (char*)t->host + flat * size;
    char* const stored = (char*)t->storage + (size_t)position * size;
    memcpy(to_storage ? stored : plain, to_storage ? plain : stored, size);
  }
}

/* Reads the inputs, finds the dimensions, and makes room for the outputs. */
static void load_tensors(const options* given, tensor* tensors, int64_t* dims) {
  FILE* files[input_count + 1];
  for (int i = 0; i < tensor_count; ++i) tensors[i].info = model_tensor(i);
  for (int i = 0; i < input_count; ++i) files[i] = open_npy(given->inputs[i], &tensors[i]);
  take_dims(given, tensors, dims);
  for (int i = 0; i < tensor_count; ++i) {
    tensor* t = &tensors[i];
    int64_t shape[MODEL_MAX_RANK] = {0};
    char found[tuple_capacity], expected[tuple_capacity];
    check(model_shape(i, dims, shape), "the inputs' shapes");
    if (i < input_count && memcmp(t->shape, shape, (size_t)t->info->rank * sizeof *shape)) {
      fail(exit_error, "%s: has shape %s, but input '%s' must be %s", given->inputs[i],
           as_tuple(found, t->shape, t->info->rank), t->info->name, as_tuple(expected, shape, t->info->rank));
    }
    memcpy(t->shape, shape, sizeof shape);
    t->bytes = byte_count(t);
    t->host = allocate(t->bytes);
    check(model_strides(i, dims, t->strides, &t->offset), "the inputs' shapes");
    make_storage(t);
    if (i >= input_count) continue;
    read_npy_data(files[i], given->inputs[i], t);
    copy_elements(t, 1);
  }
}

static double half_value(uint64_t bits) {
  const unsigned exponent = (bits >> 10) & 31, mantissa = bits & 1023;
  const double finite = exponent ? (1024.0 + mantissa) * (1u << exponent) / 0x1p25 : mantissa / 0x1p24;
  return (bits & 0x8000 ? -1 : 1) * (exponent < 31 ? finite : mantissa ? NAN : INFINITY);
}

static void print_element(const tensor* t, size_t index) {
  const size_t size = (size_t)t->info->element_size;
  const uint64_t sign = UINT64_C(1) << (8 * size - 1);
  union {
    uint64_t bits;
    float f32;
    double f64;
  } value = {0};
  memcpy(&value, (const char*)t->host + index * size, size);
  if (has_dtype(t, "bf16")) value.bits <<= 16;
  if (t->info->dtype[0] == 'i') {
    printf(" %" PRId64, (int64_t)((value.bits ^ sign) - sign));
  } else if (t->info->dtype[0] == 'u' || has_dtype(t, "bool")) {
    printf(" %" PRIu64, value.bits);
  } else {
    printf(" %g", size == 8 ? value.f64 : has_dtype(t, "f16") ? half_value(value.bits) : value.f32);
  }
}

static void print_output(const tensor* t) {
  const size_t count = t->bytes / (size_t)t->info->element_size;
  char tuple[tuple_capacity];
  printf("%s: %s %s:", t->info->name, t->info->dtype, as_tuple(tuple, t->shape, t->info->rank));
  for (size_t i = 0; i < count && i < values_shown; ++i) print_element(t, i);
  puts(count > values_shown ? " ..." : "");
}

static double run_ms(const model_context* context, void* const* data) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  const model_status status = model_run_tensors(context, (const void* const*)data, data + input_count);
  device_wait();
  clock_gettime(CLOCK_MONOTONIC, &end);
  check(status, "the run failed");
  return (double)(end.tv_sec - start.tv_sec) * 1e3 + (double)(end.tv_nsec - start.tv_nsec) / 1e6;
}

static int compare_times(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static long long peak_rss_bytes(void) {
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

int main(int argc, char** argv) {
  /* Static, so that they start zeroed and leak checkers see that their memory is in use until exit. */
  static options given;
  static tensor tensors[tensor_count + 1];
  static int64_t dims[MODEL_DIM_COUNT + 1];
  static void* data[tensor_count + 1];
  static model_context context;

  if (argc < 1) return exit_usage;
  parse_options(argv, &given);
  void* weights = map_weights(given.weights ? given.weights : default_weights_path(argv[0]), given.verify);
  load_tensors(&given, tensors, dims);
  if (given.output_dir) make_directories(given.output_dir);

  context.dims = dims;
  context.threads = given.threads;
  context.weights_size = MODEL_WEIGHTS_SIZE;
  context.weights = to_device(weights, context.weights_size);
  context.workspace_size = model_workspace_size(dims, given.threads);
  if (context.workspace_size == SIZE_MAX) check(MODEL_ERROR_DIMENSION, "the inputs' shapes");
  context.workspace = device_allocate(context.workspace_size);
  for (int i = 0; i < tensor_count; ++i) data[i] = to_device(tensors[i].storage, tensors[i].storage_bytes);

  const int warm_ups = (given.iterations + 9) / 10, runs = given.iterations ? given.iterations : 1;
  double* times = (double*)allocate((size_t)runs * sizeof *times);
  for (int i = 0; i < warm_ups; ++i) run_ms(&context, data);
  for (int i = 0; i < runs; ++i) times[i] = run_ms(&context, data);
  qsort(times, (size_t)runs, sizeof *times, compare_times);
  const double median_ms = (times[(runs - 1) / 2] + times[runs / 2]) / 2, min_ms = times[0];
  free(times);

  for (int i = input_count; i < tensor_count; ++i) {
    from_device(tensors[i].storage, data[i], tensors[i].storage_bytes);
    copy_elements(&tensors[i], 0);
    if (given.output_dir) write_npy(given.output_dir, i - input_count, &tensors[i]);
    if (!given.json) print_output(&tensors[i]);
  }
  if (given.json) {
    printf(
        "{\"median_ms\": %.6f, \"min_ms\": %.6f, \"iterations\": %d, \"weights_bytes\": %zu, "
        "\"workspace_bytes\": %zu, \"peak_rss_bytes\": %lld}\n",
        median_ms, min_ms, runs, context.weights_size, context.workspace_size, peak_rss_bytes());
  } else if (given.iterations) {
    printf("median %.6g ms, min %.6g ms over %d run(s)\n", median_ms, min_ms, runs);
  }
  if (fflush(stdout)) fail_on_file("standard output");
  return 0;
}

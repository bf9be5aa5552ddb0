/* Tensors in .npy files. */
enum { tuple_capacity = 22 * MODEL_MAX_RANK + 4 };

typedef struct tensor {
  const model_tensor_info* info;
  int64_t shape[MODEL_MAX_RANK];
  size_t bytes;
  void* host; /* row-major, as in a .npy file */
  int64_t strides[MODEL_MAX_RANK], offset;
  size_t storage_bytes;
  void* storage;            /* as the model wants it; the same memory if that is row-major too */
  size_t file_element_size; /* these three say how an input's file holds it */
  int is_big_endian, is_fortran;
} tensor;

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

static void parse_npy_layout(char* header, tensor* t, const char* path) {
  char found[16], expected[4];
  if (sscanf(npy_field(header, "descr", path), "%*1['\"]%15[^'\"\n]", found) != 1) strcpy(found, "structured");
  const int same = !strcmp(found + 1, npy_descr(expected, t) + 1) || (has_dtype(t, "bf16") && !strcmp(found + 1, "V2"));
  const int sibling =
      (has_dtype(t, "f32") && !strcmp(found + 1, "f8")) || (has_dtype(t, "i64") && !strcmp(found + 1, "i4"));
  if (!same && !sibling) {
    fail(exit_error, "%s: has dtype '%s', but input '%s' is %s ('%s')", path, found, t->info->name, t->info->dtype,
         expected);
  }
  if (sibling) fprintf(stderr, "note: %s has dtype '%s'; taking it as %s\n", path, found, t->info->dtype);
  t->file_element_size = (size_t)(found[2] - '0');
  t->is_big_endian = found[0] == '>';
  t->is_fortran = strncmp(npy_field(header, "fortran_order", path), "False", 5) != 0;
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
  parse_npy_layout(header, t, path);
  parse_npy_sizes(header, t, path);
  return file;
}

/* The row-major place of the element that is at `position` in the file. */
static size_t npy_place(const tensor* t, size_t position) {
  size_t place = 0;
  for (int axis = 0; t->is_fortran && axis < t->info->rank; position /= (size_t)t->shape[axis++])
    place = place * (size_t)t->shape[axis] + position % (size_t)t->shape[axis];
  return t->is_fortran ? place : position;
}

/* Returns how many elements it has read. */
static size_t read_npy_elements(FILE* file, const tensor* t, size_t count) {
  const size_t size = (size_t)t->info->element_size, stored = t->file_element_size;
  if (stored == size && !t->is_big_endian && !t->is_fortran) return fread(t->host, size, count, file);
  for (size_t position = 0; position < count; ++position) {
    unsigned char read[8];
    union {
      unsigned char bytes[8];
      int32_t i32;
      int64_t i64;
      float f32;
      double f64;
    } value;
    if (!fread(read, stored, 1, file)) return position;
    for (size_t i = 0; i < stored; ++i) value.bytes[i] = read[t->is_big_endian ? stored - 1 - i : i];
    if (stored > size) value.f32 = (float)value.f64;
    if (stored < size) value.i64 = value.i32;
    memcpy((char*)t->host + npy_place(t, position) * size, &value, size);
  }
  return count;
}

static void read_npy_data(FILE* file, const char* path, tensor* t) {
  const size_t count = t->bytes / (size_t)t->info->element_size, needed = count * t->file_element_size;
  const long start = ftell(file);
  const size_t got = read_npy_elements(file, t, count);
  if (ferror(file)) fail_on_file(path);
  if (got != count) {
    const size_t bytes = start < 0 ? got * t->file_element_size : (size_t)(ftell(file) - start);
    fail(exit_error, "%s: has %zu bytes of data, but its shape needs %zu", path, bytes, needed);
  }
  if (fgetc(file) != EOF) fail(exit_error, "%s: has more than the %zu bytes that its shape needs", path, needed);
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

/* The interface of a model compiled by airc. The caller owns all memory, and every function is reentrant. */
#ifndef MODEL_H_
#define MODEL_H_

#include <stddef.h>
#include <stdint.h>
/* @includes */

#ifdef __cplusplus
extern "C" {
#endif

typedef enum model_status {
  MODEL_OK = 0,
  MODEL_ERROR_ARGUMENT = 1,       /* a null or misaligned pointer, or a thread count out of range */
  MODEL_ERROR_WEIGHTS = 2,        /* not this model's weights file */
  MODEL_ERROR_CHECKSUM = 3,       /* this model's weights file, but damaged */
  MODEL_ERROR_DIMENSION = 4,      /* a dimension out of range, or dimensions that do not fit together */
  MODEL_ERROR_WORKSPACE = 5,      /* the workspace is too small */
  MODEL_ERROR_INDEX = 6,          /* an index in the data was out of range; the outputs mean nothing */
  MODEL_ERROR_DEVICE = 7,         /* a CUDA call failed */
  MODEL_ERROR_STALE = 8,          /* a --checked build or a backward pass needs a value that has been overwritten */
  MODEL_ERROR_CACHE = 9,          /* the cache is missing or too small, or holds another model's training state */
  MODEL_ERROR_CONTEXT = 10,       /* a sequence would grow past MODEL_MAX_CONTEXT */
  MODEL_ERROR_COMMUNICATION = 11, /* the ranks are not connected, are too few or too many, or cannot talk */
  MODEL_ERROR_NO_GPU = 12,        /* a CUDA build found no GPU, or no driver */
  MODEL_ERROR_PROCESSOR = 13,     /* the processor lacks instructions that the model was built with */
  MODEL_ERROR_BOUND = 14,         /* a size that depends on data is past its bound, or does not fit the others */
  MODEL_ERROR_REWIND = 15,        /* a decoder's cache no longer holds what a sequence of this length needs */
  MODEL_ERROR_POOL = 16           /* a paged cache has too few free pages */
} model_status;

/* What a run needs beside its tensors. Zero it first: later releases may add members. */
typedef struct model_context {
  const void* weights; /* the whole weights file; aligned to 8 bytes, and fastest at 64; null for embedded ones */
  size_t weights_size;
  void* workspace; /* aligned like the weights; one run at a time may use it, and it keeps only what a tape needs */
  size_t workspace_size;
  const int64_t* dims; /* MODEL_DIM_COUNT sizes; may be null if there are none, or with input_shapes */
  int threads;         /* 1 to MODEL_MAX_THREADS */
  void* stream;        /* the cudaStream_t of a CUDA build */
  /* Only a --profile build calls this, if it is set: on the run's first thread, before each launch, and with
   * MODEL_LAUNCH_COUNT after the last. On a CPU the launches before have finished by then; on a GPU they are in
   * `stream`, so the hook can record an event there. */
  void (*on_launch)(void* user, int launch);
  void* user;
  void* cache; /* MODEL_CACHE_SIZE bytes that last from run to run, aligned like the weights; a decoder's KV cache */
  size_t cache_size;
  void* links;        /* a decoder sets this itself */
  const void* queues; /* a CUDA build's model_queues; without them, all runs on `stream` */
  /* If it is set, a run writes the shape of each output here, MODEL_MAX_RANK sizes apart. An output whose size depends
   * on data is row-major in that shape, at the start of its storage. */
  int64_t* output_shapes;
  /* If it is set, it stands in for `dims`: the shape of each input, MODEL_MAX_RANK sizes apart. Only so can sizes
   * differ that `dims` takes to be one, such as a batch and that of a mask which broadcasts over it. */
  const int64_t* input_shapes;
  void* tape; /* in a --grad build, a model_tape in which a run notes what model_backward needs; or null */
  /* If it is set, a run on a CPU uses the caller's threads, and needs no OpenMP. It must call work(shared, i) for each
   * i below `threads`, all at the same time since they wait for each other, and return once all have returned. */
  void (*run_team)(void* user, int threads, void (*work)(void* shared, int thread), void* shared);
} model_context;

/* Where a tensor must be. Pinned memory is the host's, from cudaMallocHost, so that a copy need not hold the caller up.
 */
typedef enum model_memory { MODEL_MEMORY_HOST = 0, MODEL_MEMORY_PINNED = 1, MODEL_MEMORY_DEVICE = 2 } model_memory;

typedef struct model_tensor_info {
  const char* name;
  const char* dtype; /* "f32", "f64", "f16", "bf16", "i8" to "i64", "u8" to "u64", or "bool" (a byte, 0 or 1) */
  int element_size;
  int rank;
  model_memory memory;
  /* Of an output, such as a KV cache: the input that it updates, or -1. If their shapes are equal they may be one
   * buffer, and the run then copies nothing. */
  int updates;
} model_tensor_info;

typedef struct model_dim_info {
  const char* name;
  int64_t min, max;
  int input, axis; /* the first place where an input has this size */
} model_dim_info;

#define MODEL_MAX_THREADS 1024

/* @declarations */

/* Runs the model on arrays of pointers, in the order of model_run's arguments. */
model_status model_run_tensors(const model_context* context, const void* const* inputs, void* const* outputs);

/* The exact number of bytes that a run needs, or SIZE_MAX if the dimensions or the thread count are out of range, or
 * the processor does not fit. */
size_t model_workspace_size(const int64_t* dims, int threads);

/* Checks the header and the size of a weights file in host memory, without reading the rest. */
model_status model_check_weights(const void* weights, size_t size);

/* Checks the header, the size and the checksum. */
model_status model_verify_weights(const void* weights, size_t size);

#ifdef MODEL_EMBEDS_WEIGHTS
/* The MODEL_WEIGHTS_SIZE constant bytes that a run uses if its context has no weights. */
const void* model_weights(void);
#endif

/* Tensors are numbered with the inputs first, then the outputs. Both functions return null past the end. */
const model_tensor_info* model_tensor(int index);
const model_dim_info* model_dim(int index);

/* Writes the sizes of a tensor, one for each axis. A size that depends on data is given as its bound. */
model_status model_shape(int tensor, const int64_t* dims, int64_t* shape);

/* Writes where a tensor's elements lie: element i is at storage_offset + the sum of i[axis] * strides[axis]. */
model_status model_strides(int tensor, const int64_t* dims, int64_t* strides, int64_t* storage_offset);

/* The same three from the inputs' shapes, as a context has them. Sizes that must agree are taken from the first. */
size_t model_workspace_size_for(const int64_t* input_shapes, int threads);
model_status model_shape_for(int tensor, const int64_t* input_shapes, int64_t* shape);
model_status model_strides_for(int tensor, const int64_t* input_shapes, int64_t* strides, int64_t* storage_offset);

#ifdef MODEL_LAUNCH_COUNT
/* The kind of a launch and its modules, or null past the end. */
const char* model_launch_label(int launch);
#endif

const char* model_status_message(model_status status);
/* @more */

#ifdef __cplusplus
}
#endif

#endif

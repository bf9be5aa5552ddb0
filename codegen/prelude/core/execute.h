#ifdef _OPENMP
#include <omp.h>

/* A run with less work, about two million operations, is over before a second thread would pay for its start. */
#ifndef AIRC_MIN_TASKS
#define AIRC_MIN_TASKS 64
#endif
#endif

static model_status check_loaded_weights(const model_context* context, int shard) {
  return has_weights_of(weights_of(context), (size_t)shards[shard].weights_size, shard) ? MODEL_OK
                                                                                        : MODEL_ERROR_WEIGHTS;
}

/* One parallel region runs the whole model. Without OpenMP, the calling thread does. */
static model_status execute(const model_context* context, const void* const* inputs, void* const* outputs) {
  int failed = 0;
  if (check_loaded_weights(context, shard_of(context)) != MODEL_OK) return MODEL_ERROR_WEIGHTS;
#if defined(AIRC_USES_AMX) && defined(__linux__)
  if (!airc_request_tiles()) return MODEL_ERROR_PROCESSOR;
#endif
#ifdef _OPENMP
  int64_t spare_tasks = 0;
  if (context->threads > 1) add_spare_tasks(context->dims, &spare_tasks);
  if (context->threads > 1 && spare_tasks >= AIRC_MIN_TASKS) {
    int worst = MODEL_OK;
    airc_barrier barrier = {0, 0};
    /* For two reductions gcc takes a global lock, which a fork in another thread could inherit while it is held. */
    enum { bad_index = 1 << 16 };
#pragma omp parallel num_threads(context->threads) firstprivate(failed) reduction(max : worst)
    {
      worst =
          (int)run_launches(context, inputs, outputs, &failed, &barrier, omp_get_thread_num(), omp_get_num_threads());
      if (failed) worst = bad_index;
    }
    return worst == bad_index ? MODEL_ERROR_INDEX : (model_status)worst;
  }
#endif
  const model_status status = run_launches(context, inputs, outputs, &failed, NULL, 0, 1);
  return failed ? MODEL_ERROR_INDEX : status;
}

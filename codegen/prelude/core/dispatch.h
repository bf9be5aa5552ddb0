/* Each call takes the fastest kernels that the processor can run. */
typedef struct airc_variant {
  const char* name;
  int features;
  int64_t (*workspace_bytes)(const int64_t* dims, int64_t threads);
  model_status (*run_launches)(const model_context* context, const void* const* inputs, void* const* outputs,
                               int* failed, airc_barrier* barrier, int64_t thread, int64_t threads);
  model_status (*add_spare_tasks)(const int64_t* dims, int64_t* tasks);
} airc_variant;

#ifdef AIRC_THREADS
#define AIRC_VARIANT(cpu, features) \
  { #cpu, features, cpu##_workspace_bytes, cpu##_run_launches, cpu##_add_spare_tasks }
#else
#define AIRC_VARIANT(cpu, features) \
  { #cpu, features, cpu##_workspace_bytes, cpu##_run_launches, NULL }
#endif

static const airc_variant variants[] = {
    /* @variants */
    {NULL, 0, NULL, NULL, NULL},
};

static const airc_variant* own_variant(void) {
  const airc_variant* variant = variants;
  while (!airc_has_features(variant->features)) ++variant;
  return variant;
}

const char* model_cpu(void) { return own_variant()->name; }

#define AIRC_GATE
#define airc_processor_fits() (own_variant()->name != NULL)
#define workspace_bytes(...) own_variant()->workspace_bytes(__VA_ARGS__)
#define run_launches(...) own_variant()->run_launches(__VA_ARGS__)
#define add_spare_tasks(...) own_variant()->add_spare_tasks(__VA_ARGS__)

/* What a program needs to run a CUDA build. A function returns null, or else the reason that it failed. */
typedef struct airc_device airc_device;

/* Gives the context a stream and queues. Unless the model names its GPU, `place` picks one of those that there are. */
const char* airc_open_device(airc_device** device, model_context* context, int place);
const char* airc_close_device(airc_device* device);
const char* airc_allocate(void** memory, size_t bytes, model_memory kind);
const char* airc_release(void* memory, model_memory kind);
/* Between any kinds of memory. It has finished when it returns. */
const char* airc_transfer(airc_device* device, void* to, const void* from, size_t bytes);

/* A hook for a --profile build, which times launches by events. Its user is the device. */
void airc_time_launch(void* user, int launch);
/* Adds each launch's milliseconds since the last call to `ms`. */
const char* airc_add_times(airc_device* device, double* ms);

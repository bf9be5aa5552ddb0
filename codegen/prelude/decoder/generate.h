/* The loop that continues a batch of prompts, for the generated program and for airc's own commands. */
#ifndef AIRC_GENERATE_H_
#define AIRC_GENERATE_H_

typedef struct airc_generation {
  int32_t batch, max_new_tokens;
  int ignores_end;
  model_sampler sampler;
  /* These report their own failures, and then do not return. */
  int32_t (*choose)(void* user, int32_t sequence, int32_t row, model_sampler* sampler); /* from that row of logits */
  int (*is_end)(void* user, int32_t token);
  void (*decode)(void* user, const int32_t* sequences, const int32_t* tokens, int32_t count);
  void* user;
} airc_generation;

/* Starts from a row of logits for each prompt. All sequences step together, and each leaves the batch when it ends.
 * Returns how many tokens were decoded. */
static inline int64_t airc_generate(const airc_generation* job) {
  model_sampler samplers[MODEL_MAX_BATCH];
  int32_t running[MODEL_MAX_BATCH], latest[MODEL_MAX_BATCH], count = job->batch;
  int64_t decoded = 0;
  for (int32_t i = 0; i < count; ++i) {
    running[i] = i;
    /* Each has its own stream of draws, so that the first does not depend on how many others there are. */
    samplers[i] = job->sampler;
    samplers[i].seed += (uint64_t)i << 32U;
  }
  for (int32_t length = 1;; ++length, decoded += count) {
    const int32_t rows = count;
    count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      const int32_t sequence = running[row], token = job->choose(job->user, sequence, row, &samplers[sequence]);
      if (length == job->max_new_tokens || (!job->ignores_end && job->is_end(job->user, token))) continue;
      running[count] = sequence;
      latest[count++] = token;
    }
    if (count == 0) return decoded;
    job->decode(job->user, running, latest, count);
  }
}

#endif

/* The loop that continues a batch of prompts, for the generated program and for airc's own commands.
 *
 * A step may check a draft of the next few tokens. Each token is still drawn from the model's own logits, with the draw
 * that it would have had, and a drafted one only saves a step if it is the same. So drafts never change the result. */
#ifndef AIRC_GENERATE_H_
#define AIRC_GENERATE_H_

/* A sequence's prompt and then its new tokens, with room for all of those. */
typedef struct airc_text {
  int32_t* tokens;
  int32_t count;
} airc_text;

typedef struct airc_generation {
  int32_t batch, max_new_tokens;
  int ignores_end;
  model_sampler sampler;
  model_controls controls; /* without tokens */
  airc_text* texts;
  int32_t* lengths;               /* the decoder's */
  int32_t most_drafted, max_step; /* of a sequence, and the most tokens of a step with drafts */
  /* These report their own failures, and then do not return. `choose` draws from that row of logits. */
  int32_t (*choose)(void* user, int32_t sequence, int32_t row, model_sampler* sampler, const model_controls* controls);
  int (*is_end)(void* user, int32_t token);
  void (*decode)(void* user, const int32_t* sequences, const int32_t* const* tokens, const int32_t* counts,
                 int32_t count);
  /* A smaller model's token after `count`, of which its cache has `known`, or -1. If null, drafts come from n-grams. */
  int32_t (*draft)(void* user, int32_t sequence, const int32_t* tokens, int32_t known, int32_t count,
                   model_sampler* sampler);
  void* user;
} airc_generation;

typedef struct airc_progress {
  model_sampler sampler;
  int32_t prompt_count;
  int32_t drafted;        /* in the latest step */
  int32_t known;          /* the tokens in the smaller model's cache */
  int32_t hits;           /* drafted tokens in a row that were right */
  int32_t patience, wait; /* steps without a draft after the next that fails, and now */
} airc_progress;

/* Continues the text as it went on after the latest of the longest earlier matches of its end. A longer match earns a
 * longer draft. */
static inline int32_t airc_draft_from_ngrams(const airc_text* text, int32_t most) {
  const int32_t shortest = 2, longest = 12;
  int32_t best = 0, from = 0;
  for (int32_t end = text->count - 1; end > best && best < longest; --end) {
    int32_t length = 0;
    while (length < end && length < longest && text->tokens[end - 1 - length] == text->tokens[text->count - 1 - length])
      ++length;
    if (length > best) best = length, from = end;
  }
  const int32_t earned = best < shortest ? 0 : best == longest ? most : 2 * best - 3;
  const int32_t count = earned < most ? earned : most;
  for (int32_t i = 0; i < count; ++i) text->tokens[text->count + i] = text->tokens[from + i];
  return count;
}

/* The smaller model gets the draws that the larger will have, so that the two agree more often. */
static inline int32_t airc_draft_from_model(const airc_generation* job, int32_t sequence, airc_progress* own,
                                            int32_t most) {
  const airc_text* const text = &job->texts[sequence];
  model_sampler sampler = own->sampler;
  int32_t count = 0;
  for (; count < most && count < own->hits + 2; ++count) {
    const int32_t token = job->draft(job->user, sequence, text->tokens, own->known, text->count + count, &sampler);
    if (token < 0) break;
    own->known = text->count + count;
    text->tokens[text->count + count] = token;
  }
  return count;
}

/* Writes a draft after the text. After each that was of no use it waits twice as long, so that those cost little. */
static inline int32_t airc_draft(const airc_generation* job, int32_t sequence, airc_progress* own, int32_t running) {
  const airc_text* const text = &job->texts[sequence];
  const int32_t left = own->prompt_count + job->max_new_tokens - text->count - 1, share = job->max_step / running - 1;
  int32_t most = job->most_drafted < left ? job->most_drafted : left;
  if (most > share) most = share;
  if (most < 1) return 0;
  if (own->wait > 0) return --own->wait, 0;
  return job->draft ? airc_draft_from_model(job, sequence, own, most) : airc_draft_from_ngrams(text, most);
}

/* Draws a sequence's tokens from its rows, for as long as they are the drafted ones. Gives whether it goes on. */
static inline int airc_draw_tokens(const airc_generation* job, int32_t sequence, airc_progress* own, int32_t row) {
  const int32_t longest_wait = 63;
  airc_text* const text = &job->texts[sequence];
  model_controls controls = job->controls;
  int32_t right = 0;
  int goes_on = 1;
  controls.tokens = text->tokens;
  controls.prompt_count = own->prompt_count;
  for (int is_drafted = 1; goes_on && is_drafted; right += is_drafted) {
    controls.token_count = text->count;
    const int32_t token = job->choose(job->user, sequence, row + right, &own->sampler, &controls);
    is_drafted = right < own->drafted && text->tokens[text->count] == token;
    text->tokens[text->count++] = token;
    goes_on =
        text->count - own->prompt_count < job->max_new_tokens && (job->ignores_end || !job->is_end(job->user, token));
  }
  job->lengths[sequence] = text->count - 1;
  if (own->known > text->count - 1) own->known = text->count - 1;
  if (own->drafted == 0) return goes_on;
  own->hits = right == own->drafted ? own->hits + right : 0;
  own->wait = right > 0 ? 0 : own->patience;
  own->patience = right > 0 ? 0 : own->patience < longest_wait ? 2 * own->patience + 1 : longest_wait;
  return goes_on;
}

/* Starts from a row of logits for each prompt. All sequences step together, and each leaves the batch when it ends.
 * Returns the number of steps. */
static inline int32_t airc_generate(const airc_generation* job) {
  airc_progress progress[MODEL_MAX_BATCH];
  const int32_t* tokens[MODEL_MAX_BATCH];
  int32_t running[MODEL_MAX_BATCH], counts[MODEL_MAX_BATCH], count = job->batch;
  for (int32_t i = 0; i < count; ++i) {
    const airc_progress start = {job->sampler, job->texts[i].count, 0, 0, 0, 0, 0};
    progress[i] = start;
    /* Each has its own stream of draws, so that the first does not depend on how many others there are. */
    progress[i].sampler.seed += (uint64_t)i << 32U;
    running[i] = i;
    counts[i] = 1;
  }
  for (int32_t steps = 0;; ++steps) {
    const int32_t stepped = count;
    count = 0;
    for (int32_t i = 0, row = 0; i < stepped; row += counts[i++]) {
      if (airc_draw_tokens(job, running[i], &progress[running[i]], row)) running[count++] = running[i];
    }
    if (count == 0) return steps;
    for (int32_t i = 0; i < count; ++i) {
      const int32_t sequence = running[i];
      progress[sequence].drafted = airc_draft(job, sequence, &progress[sequence], count);
      counts[i] = progress[sequence].drafted + 1;
      tokens[i] = job->texts[sequence].tokens + job->texts[sequence].count - 1;
    }
    job->decode(job->user, running, tokens, counts, count);
  }
}

#endif

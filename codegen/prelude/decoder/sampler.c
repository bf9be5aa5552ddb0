/* The sampler's interface. */
static int are_controls_valid(const model_controls* controls) {
  if (controls->prompt_count < 0 || controls->token_count < controls->prompt_count) return 0;
  if (controls->tokens == NULL && controls->token_count > 0) return 0;
  for (int32_t i = 0; i < controls->token_count; ++i) {
    if (controls->tokens[i] < 0 || controls->tokens[i] >= MODEL_VOCABULARY) return 0;
  }
  return controls->repetition_penalty >= 0 && isfinite(controls->repetition_penalty) &&
         isfinite(controls->presence_penalty) && isfinite(controls->frequency_penalty) && controls->min_p >= 0 &&
         controls->min_p <= 1;
}

/* Gives the bit's old value. */
static int set_bit(uint32_t* bits, int32_t position) {
  const uint32_t word = bits[position / 32];
  bits[position / 32] |= UINT32_C(1) << position % 32;
  return bits[position / 32] == word;
}

static void apply_penalties(const model_controls* controls, float* logits) {
  const float ratio = controls->repetition_penalty;
  uint32_t is_seen[(MODEL_VOCABULARY + 31) / 32] = {0};
  for (int32_t i = 0; ratio != 0 && i < controls->token_count; ++i) {
    const int32_t token = controls->tokens[i];
    if (!set_bit(is_seen, token)) logits[token] = logits[token] < 0 ? logits[token] * ratio : logits[token] / ratio;
  }
  memset(is_seen, 0, sizeof is_seen);
  for (int32_t i = controls->prompt_count; i < controls->token_count; ++i) {
    const int32_t token = controls->tokens[i];
    logits[token] -= controls->frequency_penalty + (set_bit(is_seen, token) ? 0 : controls->presence_penalty);
  }
}

static void apply_controls(const model_controls* controls, float* logits) {
  if (controls->token_count > 0) apply_penalties(controls, logits);
  for (int32_t i = 0; controls->bias != NULL && i < MODEL_VOCABULARY; ++i) logits[i] += controls->bias[i];
  for (int32_t i = 0; controls->mask != NULL && i < MODEL_VOCABULARY; ++i) {
    if (!(controls->mask[i / 32] >> i % 32 & 1)) logits[i] = -INFINITY;
  }
}

AIRC_GATE int32_t model_sample_with(model_sampler* sampler, const model_controls* controls, float* logits) {
  if (!airc_processor_fits() || sampler == NULL || logits == NULL) return -1;
  if (controls != NULL && !are_controls_valid(controls)) return -1;
  if (controls != NULL) apply_controls(controls, logits);
  return airc_sample(logits, MODEL_VOCABULARY, sampler->temperature, sampler->top_k, sampler->top_p,
                     controls != NULL ? controls->min_p : 0, &sampler->seed);
}

int32_t model_sample(model_sampler* sampler, float* logits) { return model_sample_with(sampler, NULL, logits); }

AIRC_GATE model_status model_log_probabilities(const float* logits, float* to) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  if (logits == NULL || to == NULL) return MODEL_ERROR_ARGUMENT;
  airc_log_softmax(logits, to, MODEL_VOCABULARY);
  return MODEL_OK;
}

int model_is_end_token(int32_t token) {
  for (const int32_t* end = end_tokens; *end >= 0; ++end) {
    if (*end == token) return 1;
  }
  return 0;
}

/* Picks a token from logits, in time linear in their number and with no memory beside them. */
#ifndef AIRC_SAMPLE_H_
#define AIRC_SAMPLE_H_

#ifndef AIRC_FN
#include "../core/scalar.h"
#endif

/* The finaliser of SplitMix64, on a counter. Uniform in [0, 1). */
AIRC_FN double airc_draw(uint64_t* seed) {
  uint64_t bits = *seed += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

/* Zeroes all but the heaviest weights that together reach `goal`, in number or else in mass. Those that tie with the
 * lightest stay. Positive floats sort as their bits do, so the lightest is found a byte at a time. */
AIRC_FN void airc_keep_heaviest(float* weights, int32_t count, double goal, int by_mass) {
  uint32_t cut = 0, known = 0;
  for (int shift = 24; shift >= 0; known |= 255u << shift, shift -= 8) {
    double bins[256] = {0};
    uint32_t bin = 255;
    for (int32_t i = 0; i < count; ++i) {
      const uint32_t bits = airc_f32_to_bits(weights[i]);
      if ((bits & known) == cut) bins[(bits >> shift) & 255] += by_mass ? weights[i] : 1;
    }
    for (; bin > 0 && bins[bin] < goal; --bin) goal -= bins[bin];
    cut |= bin << shift;
  }
  for (int32_t i = 0; i < count; ++i) {
    if (airc_f32_to_bits(weights[i]) < cut) weights[i] = 0;
  }
}

AIRC_FN double airc_mass(const float* weights, int32_t count) {
  double mass = 0;
  for (int32_t i = 0; i < count; ++i) mass += weights[i];
  return mass;
}

enum { airc_run_logits = 64 };

/* Whether a run of logits has neither a greater one nor a NaN. Compilers turn a fixed count into vectors. */
AIRC_FN int airc_is_run_below(const float* logits, float peak) {
  int32_t below = 0;
  for (int i = 0; i < airc_run_logits; ++i) below += logits[i] <= peak;
  return below == airc_run_logits;
}

/* The first of the greatest logits, or -1 if there is a NaN or the greatest is not finite. */
AIRC_FN int32_t airc_find_peak(const float* logits, int32_t count) {
  int32_t best = 0;
  float peak = -INFINITY;
  for (int32_t first = 0; first < count; first += airc_run_logits) {
    if (count - first >= airc_run_logits && airc_is_run_below(logits + first, peak)) continue;
    for (int32_t i = first; i < count && i - first < airc_run_logits; ++i) {
      if (logits[i] <= peak) continue;
      if (logits[i] != logits[i]) return -1;
      peak = logits[best = i];
    }
  }
  return isinf(peak) ? -1 : best;
}

AIRC_FN void airc_log_softmax(const float* logits, float* to, int32_t count) {
  const int32_t best = airc_find_peak(logits, count);
  const float peak = best < 0 ? NAN : logits[best];
  double mass = 0;
  for (int32_t i = 0; i < count; ++i) mass += expf(logits[i] - peak);
  const float log_mass = logf((float)mass);
  for (int32_t i = 0; i < count; ++i) to[i] = logits[i] - peak - log_mass;
}

/* The temperature comes first, then top-k, then top-p of what is left, then min-p. */
AIRC_FN int32_t airc_sample(float* logits, int32_t count, float temperature, int32_t top_k, float top_p, float min_p,
                            uint64_t* seed) {
  const int32_t best = airc_find_peak(logits, count);
  if (best < 0 || !(temperature >= 0 && temperature < INFINITY && top_k >= 0 && top_p >= 0 && top_p <= 1)) return -1;
  if (temperature == 0 || top_k == 1) return best;

  const float peak = logits[best];
  for (int32_t i = 0; i < count; ++i) logits[i] = expf((logits[i] - peak) / temperature);
  if (top_k > 0 && top_k < count) airc_keep_heaviest(logits, count, top_k, 0);
  if (top_p > 0 && top_p < 1) airc_keep_heaviest(logits, count, top_p * airc_mass(logits, count), 1);
  for (int32_t i = 0; min_p > 0 && i < count; ++i) logits[i] = logits[i] < min_p ? 0 : logits[i];
  double left = airc_draw(seed) * airc_mass(logits, count);
  for (int32_t i = 0; i < count; ++i) {
    left -= logits[i];
    if (left < 0) return i;
  }
  return best;
}

#endif

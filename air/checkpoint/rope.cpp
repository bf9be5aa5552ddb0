#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "air/base/text.h"
#include "air/checkpoint/description.h"

namespace air::checkpoint {
namespace {

constexpr double TURN = 2 * std::numbers::pi;

// Slows each frequency by `factor`, to the degree from 0 to 1 that `slowness` gives for its pair.
template <typename SLOWNESS>
void Stretch(ROPE& rope, double factor, const SLOWNESS& slowness) {
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double degree = std::clamp<double>(slowness(pair), 0, 1);
    rope.frequencies[pair] *= 1 - degree + degree / factor;
  }
}

void Apply_llama3(ROPE& rope, const CONFIG& parameters, double original) {
  const double low = parameters.Real("low_freq_factor");
  const double high = parameters.Real("high_freq_factor");
  Stretch(rope, parameters.Real("factor"), [&](size_t pair) {
    const double turns = original * rope.frequencies[pair] / TURN;
    return turns < low ? 1 : turns >= high ? 0 : (high - turns) / (high - low);
  });
}

void Apply_yarn(ROPE& rope, const CONFIG& parameters, double original, double factor, double theta, bool truncates) {
  const auto pairs = static_cast<double>(rope.Pairs());
  // The pair that makes this many turns over the original context.
  const auto pair_with = [&](const char* key, double absent) {
    const double turns = parameters.Real(key, 0, true);
    return pairs * std::log(original / (TURN * (turns == 0 ? absent : turns))) / std::log(theta);
  };
  double first = pair_with("beta_fast", 32);
  double last = pair_with("beta_slow", 1);
  if (parameters.Flag("truncate", truncates && !parameters.Is_null("truncate")))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double span = last == first ? 0.001 : last - first;
  Stretch(rope, factor, [&](size_t pair) { return (static_cast<double>(pair) - first) / span; });

  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double above = parameters.Real("mscale", 0, true);
  const double below = parameters.Real("mscale_all_dim", 0, true);
  rope.gain = parameters.Real("attention_factor", above != 0 && below != 0 ? gain(above) / gain(below) : gain(1));
}

void Apply_longrope(ROPE& rope, const CONFIG& parameters, double original, double factor) {
  rope.threshold = static_cast<int64_t>(original);
  rope.long_frequencies = rope.frequencies;
  for (const auto& [key, frequencies] :
       {std::pair{"short_factor", &rope.frequencies}, {"long_factor", &rope.long_frequencies}}) {
    const std::vector<double> factors = parameters.Reals(key);
    if (factors.size() != frequencies->size())
      Fail("longrope needs {} numbers in {}, not {}", rope.Pairs(), key, factors.size());
    for (size_t pair = 0; pair < factors.size(); ++pair) (*frequencies)[pair] /= factors[pair];
  }
  rope.gain =
      parameters.Real("attention_factor", factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original)));
}

}  // namespace

ROPE Read_rope(const CONFIG& parameters, const ROPE_DEFAULTS& defaults) {
  std::string type = parameters.Text("rope_type", parameters.Text("type", defaults.type));
  if (defaults.is_phi3 && (type == "su" || type == "yarn")) type = "longrope";
  const double theta = parameters.Real("rope_theta", defaults.theta);
  const double part = parameters.Real("partial_rotary_factor", defaults.rotated_part);
  // It pairs up the whole head, and leaves the slowest pairs still.
  const bool is_proportional = type == "proportional";
  if (part > 1 || (part != 1 && !defaults.is_phi3 && !defaults.may_rotate_part && !is_proportional))
    Fail("this family cannot have a partial_rotary_factor of {}", part);
  const auto turning = static_cast<int64_t>(static_cast<double>(defaults.head_size) * part);
  const int64_t rotated = is_proportional ? defaults.head_size : turning;
  if (rotated == 0 || rotated % 2 != 0) Fail("RoPE cannot pair up {} elements of a head", rotated);

  ROPE rope;
  for (int64_t at = 0; at < rotated; at += 2)
    rope.frequencies.push_back(std::pow(theta, -static_cast<double>(at) / static_cast<double>(rotated)));
  const auto original = static_cast<double>(
      defaults.original_positions != 0 ? defaults.original_positions
                                       : parameters.Size("original_max_position_embeddings", defaults.max_positions));
  const double growth = static_cast<double>(defaults.max_positions) / original;
  if (type == "linear") {
    Stretch(rope, parameters.Real("factor"), [](size_t) { return 1; });
  } else if (type == "llama3") {
    Apply_llama3(rope, parameters, original);
  } else if (type == "yarn") {
    const double factor = parameters.Real("factor", defaults.yarn_factor != 0 ? defaults.yarn_factor : growth);
    Apply_yarn(rope, parameters, original, factor, theta, defaults.truncates_yarn);
  } else if (is_proportional) {
    Stretch(rope, parameters.Real("factor", 1), [](size_t) { return 1; });
    std::fill(rope.frequencies.begin() + turning / 2, rope.frequencies.end(), 0);
  } else if (type == "longrope") {
    Apply_longrope(rope, parameters, original, parameters.Real("factor", growth));
  } else if (type == "dynamic") {
    rope.threshold = defaults.max_positions;
    rope.dynamic_factor = parameters.Real("factor");
  } else if (type != "default") {
    Fail("the RoPE type {} is unknown; airc knows default, linear, llama3, yarn, dynamic, longrope and proportional",
         Quote(type));
  }
  const auto are_finite = [](const std::vector<double>& values) {
    return std::ranges::all_of(values, [](double value) { return value <= std::numeric_limits<float>::max(); });
  };
  if (!are_finite(rope.frequencies) || !are_finite(rope.long_frequencies) || !are_finite({rope.gain}))
    Fail("a rope_theta of {} with the RoPE type {} and its parameters gives NaN or infinity", theta, Quote(type));
  return rope;
}

SCALAR Frequency(BODY_BUILDER& body, const ROPE& rope, NODE_PTR table, EXPR pair, SCALAR sequence_length) {
  const SCALAR usual = body.Load(table, {pair});
  const auto threshold = static_cast<double>(rope.threshold);
  if (!rope.long_frequencies.empty())
    return Select(threshold < sequence_length, body.Load(table, {pair + rope.Pairs()}), usual);
  if (rope.dynamic_factor == 0 || rope.Pairs() == 1) return usual;
  // The base grows by growth^(pairs / (pairs - 1)).
  const SCALAR growth = 1 + Max(Cast(sequence_length, DTYPE::F32) / threshold - 1, 0) * rope.dynamic_factor;
  const SCALAR exponent = Cast(Value_of(body, pair), DTYPE::F32) / static_cast<double>(1 - rope.Pairs());
  return usual * Apply(OPCODE::POW, {growth, exponent});
}

}  // namespace air::checkpoint

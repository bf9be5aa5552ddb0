#pragma once

#include "air/checkpoint/config.h"
#include "air/tensor/body_builder.h"

namespace air::checkpoint {

// Rotary position embedding. Pair i of a head, its elements i and i + pairs, turns by the position times a frequency.
struct ROPE {
  int64_t Pairs() const { return std::ssize(frequencies); }

  std::vector<double> frequencies;
  double gain = 1;  // Of the cosines and sines.
  // Once a sequence is longer than `threshold`, longrope takes these, and dynamic raises its base by this factor.
  int64_t threshold = 0;
  std::vector<double> long_frequencies = {};
  double dynamic_factor = 0;
};

// What the model's configuration supplies where `parameters` is silent.
struct ROPE_DEFAULTS {
  double theta;
  int64_t head_size;
  int64_t max_positions;
  int64_t original_positions = 0;  // This one wins over `parameters`, if it is set.
  double rotated_part = 1;
  bool is_phi3 = false;  // It rotates part of a head, and has older names for longrope.
};

ROPE Read_rope(const CONFIG& parameters, const ROPE_DEFAULTS& defaults);

// `table` holds the frequencies as f32, followed by any long ones.
SCALAR Frequency(BODY_BUILDER& body, const ROPE& rope, NODE_PTR table, EXPR pair, SCALAR sequence_length);

}  // namespace air::checkpoint

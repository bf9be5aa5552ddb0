#pragma once

#include "air/tflite/call.h"

// From one scale to another, as TFLite Micro does it.
namespace air::tflite {

// A real number as fraction * 2^(exponent - 31).
struct MULTIPLIER {
  // Fails unless it is finite and below 2^30.
  static MULTIPLIER Of(double real);
  int64_t Times(int64_t x) const;
  // Of an i64.
  SCALAR Times(SCALAR x) const;

  int64_t fraction = 0;
  int exponent = 0;
};

// The levels that a result may have.
struct OUTPUT_RANGE {
  static OUTPUT_RANGE Of(const LEVELS& levels, ACTIVATION activation = ACTIVATION::NONE);
  static OUTPUT_RANGE Of(const LEVELS& levels, float least, float most);
  // Of any integer.
  SCALAR Saturated(SCALAR level) const;

  DTYPE dtype = DTYPE::I32;
  int64_t zero = 0;
  int64_t low = INT32_MIN, high = INT32_MAX;
};

// clamp((x + bias) * multiplier + zero) for each channel. It stays in 32 bits where the range of x allows.
class REQUANTISER {
 public:
  struct CHANNEL {
    // Its one result, if all of x's values give the same.
    std::optional<int64_t> Constant(const OUTPUT_RANGE& output) const;

    MULTIPLIER multiplier;
    RANGE values;  // Of x.
    int64_t bias = 0;
  };

  REQUANTISER(TENSOR_BUILDER& build, std::vector<CHANNEL> channels, OUTPUT_RANGE output);
  // `x` is an i32.
  SCALAR operator()(BODY_BUILDER& body, SCALAR x, EXPR channel) const;

 private:
  // A constant with an entry for each channel, or one for all.
  NODE_PTR Table(TENSOR_BUILDER& build, DTYPE dtype, const std::function<int64_t(const CHANNEL&)>& entry) const;

  std::vector<CHANNEL> _channels;
  OUTPUT_RANGE _output;
  bool _is_narrow;
  NODE_PTR _biases, _fractions, _factors, _shifts, _doublings;
};

// The same with one multiplier, for an i32 whose magnitude is at most `bound`.
SCALAR Requantised(SCALAR x, int64_t bound, MULTIPLIER multiplier, const OUTPUT_RANGE& output = {});

// A level less its zero point, as an i32.
SCALAR Centred(SCALAR level, const LEVELS& levels);
// The most that its magnitude can be.
int64_t Centred_bound(const LEVELS& levels);
SCALAR Activated(SCALAR real, ACTIVATION activation);

// A function of a byte, as a look-up in a table of its results. The function gets the level as an i64.
NODE_PTR Tabulated(TENSOR_BUILDER& build, NODE_PTR x, const std::function<SCALAR(SCALAR)>& function);
SCALAR Looked_up(BODY_BUILDER& body, NODE_PTR table, SCALAR position);

}  // namespace air::tflite

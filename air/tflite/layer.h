#pragma once

#include "air/tflite/requantise.h"

namespace air::tflite {

// The weights of a convolution or a fully connected layer, and all that follows their dot product with its input.
class LAYER {
 public:
  struct WEIGHTS {
    NODE_PTR filter;
    size_t channel_axis;
    NODE_PTR bias = {};  // It may be null, and may repeat along the channels.
  };

  LAYER(WEIGHTS weights, ACTIVATION activation) : _weights(weights), _activation(activation) {}
  // On bytes. The multipliers repeat like the bias. The input's zero point is folded into that, and the filter of a
  // channel whose result cannot vary becomes zeros.
  LAYER(TENSOR_BUILDER& build, WEIGHTS weights, const LEVELS& input, const std::vector<MULTIPLIER>& multipliers,
        const OUTPUT_RANGE& output);

  // `at` is the filter's index, and `depth` has the axes that are summed over.
  SCALAR Element(BODY_BUILDER& body, SCALAR input, const EXPRS& at, const NODES& depth) const;

 private:
  WEIGHTS _weights;
  ACTIVATION _activation = ACTIVATION::NONE;
  std::optional<REQUANTISER> _requantiser;
};

// One for each of the filter's scales.
std::vector<MULTIPLIER> Multipliers(const LEVELS& input, const TENSOR_RECORD& filter, size_t channel_axis,
                                    float output);

}  // namespace air::tflite

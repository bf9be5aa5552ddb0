#pragma once

#include <optional>
#include <string>
#include <vector>

#include "air/ir/scope.h"

// Reverse-mode differentiation of a tensor-level function. doc/gradients.md describes what it builds.
namespace air::grad {

enum class LOSS : uint8_t { MSE, CROSS_ENTROPY };
enum class OPTIMIZER : uint8_t { SGD, ADAM };

// A step computes what PyTorch's does with the same settings. The loss is that of the first output of floats.
struct TRAINING {
  LOSS loss = LOSS::MSE;
  OPTIMIZER optimizer = OPTIMIZER::ADAM;
  // For Adam, the decay of the first moment. By default 0 for SGD and 0.9 for Adam.
  std::optional<double> momentum = {};
  double weight_decay = 0;
  // For cross-entropy. By default the axis of the output's softmax if it has one; else 1 for an image, or the last.
  std::optional<int64_t> class_axis = {};
  // The labels of cross-entropy are probabilities in the output's shape, and not class numbers.
  bool has_soft_labels = false;
};

struct GRADIENT_OPTIONS {
  bool Is_empty() const { return gradients.empty() && jacobians.empty() && !training; }

  // Inputs, and weights that the reader has kept as variables.
  std::vector<std::string> gradients = {};
  std::vector<std::string> jacobians = {};
  // Of the variables that the reader has marked as trained.
  std::optional<TRAINING> training = {};
};

// The function as a section `run`, followed by a section for each thing that is asked for. The sections that it already
// has become part of the run, so that a gradient can be differentiated again.
FUNC_SCOPE Add_gradients(const FUNC_SCOPE& func, const GRADIENT_OPTIONS& options);

}  // namespace air::grad

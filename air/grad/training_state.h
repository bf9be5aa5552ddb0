#pragma once

#include "air/grad/forward.h"
#include "air/grad/gradients.h"

namespace air::grad {

// What lasts from step to step, in the cache: a header, the model's own states, the trained weights,
// and then the optimiser's moments. doc/formats.md gives the layout.
class TRAINING_STATE {
 public:
  // Builds the section `start`, and has `forward` read the states.
  TRAINING_STATE(TENSOR_BUILDER& build, FORWARD& forward, const FUNC_SCOPE& source, const TRAINING& training,
                 ORIGIN_ID origin);

  // Once the run has begun.
  void Replace_weights(FORWARD& forward) const;
  // Counts the step, and adds the input "learning_rate".
  void Begin_step(NODE_PTR loss);
  void Update(NODE_PTR variable, NODE_PTR gradient);

 private:
  struct WEIGHT {
    NODE_PTR variable, value;
    NODES moments;
    NODE_PTR user;  // The first node that reads it.
  };

  // In the order of the state's axes.
  NODE_PTR Stored(const WEIGHT& weight, NODE_PTR tensor) const;
  NODE_PTR Declare(const std::string& name, TYPE_PTR type);
  NODE_PTR Overwritten(NODE_PTR state, const TENSOR_BUILDER::ELEMENT& element) const;
  double Momentum() const;

  TENSOR_BUILDER& _build;
  TRAINING _training;
  ORIGIN_ID _origin;
  int64_t _bytes = 0;
  std::string _layout;
  NODE_PTR _header;
  NODE_PTR _factors;  // Of this step: its size, and for Adam the correction of the second moment's root.
  std::map<NODE_ID, WEIGHT> _weights;
};

}  // namespace air::grad

#pragma once

#include <map>

#include "air/tensor/builder.h"

namespace air::tflite {

// The values that last from run to run. Each is a state that holds its difference from its initial value, so a cache
// of zeros starts the model afresh.
class VARIABLES {
 public:
  explicit VARIABLES(TENSOR_BUILDER& build) : _build(build) {}

  // It counts only before the first use. Without this, it starts as zeros.
  void Initialise(const std::string& name, NODE_PTR constant);
  bool Is_unused() const { return _bytes == 0; }
  NODE_PTR Read(const std::string& name, TYPE_PTR type);
  void Assign(const std::string& name, NODE_PTR value);

 private:
  struct VARIABLE {
    NODE_PTR initial;
    NODE_PTR state;  // As last written.
    NODE_PTR value;  // If this run has read or written it.
  };

  VARIABLE& Declared(const std::string& name, TYPE_PTR type);
  // Its own inverse.
  NODE_PTR Toggled(const VARIABLE& variable, NODE_PTR value);

  TENSOR_BUILDER& _build;
  std::map<std::string, VARIABLE> _variables;
  int64_t _bytes = 0;
};

}  // namespace air::tflite

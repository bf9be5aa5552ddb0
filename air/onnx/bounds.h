#pragma once

#include "air/ir/scope.h"

// Memory is planned for the bounds of measured sizes, so each size that a buffer has needs one.
namespace air::onnx {

// The model needs `--dim name=0:N`.
class UNBOUNDED : public std::exception {
 public:
  UNBOUNDED(std::string size_name, std::string size) : name(std::move(size_name)), description(std::move(size)) {}

  std::string name;
  std::string description;  // In the user's terms.
};

// Bounds the measured dimensions that have no bound by the sizes that they must match or fit into.
void Infer_bounds(GLOB_SCOPE& glob);

// Inlines each map that has an unbounded size into the maps that read only a bounded part of it.
FUNC_SCOPE Inline_unbounded(const FUNC_SCOPE& func);

// The measure or the repeat that is to blame if a tensor has an unbounded size, or null.
NODE_PTR Unbounded_control(const FUNC_SCOPE& func);

}  // namespace air::onnx

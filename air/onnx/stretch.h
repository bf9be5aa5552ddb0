#pragma once

#include "air/onnx/graph_importer.h"

namespace air::onnx {

// The builder broadcasts only sizes that are 1 at compile time. This prepares operands for it in which a dimension
// meets another size, and may be 1 at run time.
class STRETCH {
 public:
  // The shapes line up at their ends.
  STRETCH(GRAPH_IMPORTER& context, const std::vector<EXPRS>& shapes);

  // Both leave the last `kept` axes out of the shape.
  EXPRS Of(EXPRS shape, size_t kept = 0) const;
  NODE_PTR Of(NODE_PTR tensor, size_t kept = 0) const;

 private:
  void Plan_axis(EXPRS sizes, size_t from_end, const std::function<std::string()>& complaint);

  GRAPH_IMPORTER& _context;
  std::map<std::pair<size_t, EXPR_ID>, EXPR> _targets;  // For a size at a distance from the end.
};

// For an elementwise operator.
NODES Stretched(GRAPH_IMPORTER& context, const NODES& inputs);

}  // namespace air::onnx

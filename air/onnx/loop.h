#pragma once

#include "air/onnx/graph_importer.h"
#include "air/tensor/control.h"

namespace air::onnx {

// What one round gives.
struct ROUND {
  VALUES next;
  NODES rows = {};
  NODE_PTR goes_on = {};
};
using STEP = std::function<ROUND(EXPR counter, const VALUES& carried)>;

struct LOOP_RESULTS {
  VALUES carried;
  NODES stacked;
};

// Builds a loop whose carried values may change their sizes and lengths. To learn how they do, it calls `step` several
// times, and takes back all that the earlier calls built.
LOOP_RESULTS Run_loop(GRAPH_IMPORTER& context, REPEAT_BUILDER::LIMITS limits, const VALUES& initial, const STEP& step);

}  // namespace air::onnx

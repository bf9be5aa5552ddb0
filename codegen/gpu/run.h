#pragma once

#include "codegen/gpu/block_builder.h"

namespace air::codegen::gpu {

// A few neighbouring elements that one thread computes. A GPU has no vector arithmetic, so each element has its own;
// but loads and stores whose elements are provably side by side, and aligned, become one access.
class RUN {
 public:
  // Elements `index * width` and on, in row-major order of the axes. All of them must exist.
  RUN(const BLOCK_BUILDER& gpu, const LOWERING& outer, const NODES& axes, EXPR index, int64_t width);

  RUN& With(NODE_PTR node, const SCALARS& values);
  SCALARS Values(NODE_PTR node);
  void Store();

  struct ACCESS {
    NODE_PTR pointer;
    EXPR at;
    EXPRS guard;
  };
  // Where the elements of a load lie, if one access reads them all.
  std::optional<ACCESS> Access(NODE_PTR load);

 private:
  bool Varies(NODE_PTR node) const { return (_gpu.body.Free(node) & _axes) != 0; }
  bool Has_data_index(NODE_PTR load) const;
  bool Is_one_access(EXPR offset, DTYPE dtype) const;
  void Prepare(NODE_PTR root);
  void Read_at_once(NODE_PTR load);

  const BLOCK_BUILDER& _gpu;
  AXIS_SET _axes;
  int64_t _width;
  LOWERING _any;  // At an element that is left open, to see how indices move along the run.
  std::vector<LOWERING> _elements;
};

// The loads that computing these nodes makes outside any fold.
NODES Direct_loads(const NODES& roots);
// Whether the elements of a load lie side by side as the axis advances.
bool Is_along(NODE_PTR load, NODE_PTR axis);
// How many elements along the axes suit one thread, given the loads of `roots` and an element size of at least `bytes`.
// It divides their number, and leaves a run for each of `threads`.
int64_t Run_width(const BODY& body, const NODES& roots, const NODES& axes, int64_t threads = 1, int64_t bytes = 0);

}  // namespace air::codegen::gpu

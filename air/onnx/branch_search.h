#pragma once

#include "air/onnx/proto.h"

namespace air::onnx {

// A rank is fixed at compile time, so an If whose branches differ in one takes just one of them. This searches, depth
// first, for the branches that the rest of the graph allows.
class BRANCH_SEARCH {
 public:
  // `operation` is the node of the model that is the If, or holds it.
  bool Takes_then(const NODE_PROTO* operation, const GRAPH_PROTO& then_branch);
  // Whether the outputs must have the ranks that the file declares. They decide only while some choice gives those.
  bool Heeds_declared_ranks() const { return _heeds_ranks && !_choices.empty(); }
  // After an import has failed. Says whether there is anything left to try.
  bool Try_another();

 private:
  struct CHOICE {
    const NODE_PROTO* operation;
    const char* branch;
    bool takes_then;
  };

  std::vector<CHOICE> _choices;
  size_t _tries = 0;
  bool _heeds_ranks = true;
};

}  // namespace air::onnx

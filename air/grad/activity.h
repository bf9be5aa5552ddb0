#pragma once

#include "air/ir/scope.h"

namespace air::grad {

// Which tensors of a function change smoothly with some of them, the sources. Only those have cotangents.
class ACTIVITY {
 public:
  ACTIVITY(const FUNC_SCOPE& func, const NODES& sources);

  bool Is_active(NODE_PTR node) const { return _reach[node.Id()].is_smooth; }
  // Fails, and names the module, if the sources reach the value through quantised levels or through a float's bits. A
  // gradient of 0 would be true of those, and of no use.
  void Check_differentiable(NODE_PTR value) const;

 private:
  // The ways in which the sources reach a value, other than through a comparison.
  struct REACH {
    bool operator==(const REACH&) const = default;
    void Add(const REACH& other);

    bool is_smooth = false;
    bool is_rounded = false;
    NODE_ID lost_in = {};  // The tensor in which a gradient would be lost.
  };

  REACH Through_body(NODE_PTR node) const;

  ID_MAP<NODE_ID, REACH> _reach;
};

// "Relu 'name' in /module", for errors.
std::string Describe_origin(NODE_PTR node);

}  // namespace air::grad

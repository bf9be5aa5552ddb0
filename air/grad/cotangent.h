#pragma once

#include "air/grad/forward.h"
#include "air/grad/inverse.h"
#include "air/tensor/sequence.h"

namespace air::grad {

// The sum of what a tensor's users have passed back to it so far, in f32 or f64.
class COTANGENT {
 public:
  explicit operator bool() const { return static_cast<bool>(_sum); }
  NODE_PTR Sum() const { return _sum; }
  bool Is_in_place() const { return _is_in_place; }

  // `term` has the tensor's shape.
  void Add(TENSOR_BUILDER& build, NODE_PTR term);
  // From here on, the sum is a mutable and terms are scattered into it. So it can outlast the rounds of a repeat.
  void Keep_in_place(TENSOR_BUILDER& build, TYPE_PTR tensor);
  // Puts a value at an index for each of the points, the last `serial` of them in order. `sum` is what is there now.
  void Update(TENSOR_BUILDER& build, const EXPRS& points, size_t serial, const PLACER& update);

 private:
  NODE_PTR _sum;
  bool _is_in_place = false;
};

// One load in an image's body.
struct LOAD_SITE {
  LOAD_SITE(NODE_PTR node, NODE_PTR access);

  std::optional<INVERSE> Inverse() const;

  NODE_PTR image;
  NODES axes;  // The result's, and then those of the reduction around the load.
  size_t reduced = 0;
  TYPE_PTR tensor;
  INVERSE::POINT at;
};

// What one point of a site's axes passes back. The splice is bound to it, and may lie outside where `guard` fails.
using POINT_ADJOINT = std::function<SCALAR(BODY_BUILDER& body, SPLICE& splice, const EXPRS& guard)>;

// Adds to each element of `to` the adjoints of the points that load it.
void Add_transposed(TENSOR_BUILDER& build, const FORWARD& forward, const LOAD_SITE& site, const POINT_ADJOINT& adjoint,
                    COTANGENT& to);

// The same where they have been summed already. Axis i of `sums` is the inverse's kept variable order[i].
void Add_summed(TENSOR_BUILDER& build, const LOAD_SITE& site, const INVERSE& inverse, NODE_PTR sums,
                const std::vector<size_t>& order, COTANGENT& to);

EXPRS Vars_of(const NODES& axes);
// The value where the guard holds, and otherwise 0.
SCALAR Zero_unless(const EXPRS& guard, SCALAR value);
// The nearest index inside the shape.
EXPRS Clamped(EXPRS index, const EXPRS& shape);

}  // namespace air::grad

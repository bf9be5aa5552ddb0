#pragma once

#include "air/tensor/body.h"

namespace air::grad {

// A load's index, solved for the axes that move it.
//
// The points of those axes are described anew by kept and summed variables. The index depends on the kept ones alone,
// and tells their values. So the load's transpose is a sum over the summed variables, and then a view.
class INVERSE {
 public:
  // The values of some variables or axes, which exist only where the guard holds.
  struct POINT {
    EXPRS index, guard;
  };

  // Nothing if the index depends on data, or is not linear once divisions are split up. The last `reduced` axes are a
  // reduction's. The index is in `shape` wherever the guard holds.
  static std::optional<INVERSE> Of(const NODES& axes, size_t reduced, const POINT& load, const EXPRS& shape,
                                   GLOB_SCOPE& glob);

  // The extents. Kept variables are in the order of the tensor's own axes.
  EXPRS Kept() const { return Extents_of(_kept); }
  EXPRS Summed() const { return Extents_of(_summed); }
  // Whether each value of the variables is a point of the axes that passes the load's guard.
  bool Is_exact() const { return _is_exact; }

  // The axes, for values of the variables.
  POINT Axes_at(const EXPRS& kept, const EXPRS& summed) const;
  // The kept variables, for an element of the tensor.
  POINT Kept_at(const EXPRS& element) const;

 private:
  friend class INDEX_SOLVER;
  using VARS = std::vector<NODE_ID>;

  EXPRS Extents_of(const VARS& vars) const;

  EXPRS _extents;  // Of every variable, by its ID.
  VARS _kept, _summed;
  VARS _element;  // A variable for each axis of the tensor.
  POINT _axes;    // In kept and summed variables.
  POINT _source;  // In the element's.
  bool _is_exact = false;
};

}  // namespace air::grad

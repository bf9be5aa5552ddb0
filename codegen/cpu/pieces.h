#pragma once

#include "air/tensor/region.h"

namespace air::codegen::cpu {

// A part of an axis in which no guard on that axis changes, such as one input of a concatenation.
struct PIECE {
  SPAN span;
  std::vector<std::pair<EXPR, bool>> guards;  // Whether each holds.
};

// In order. They cover the axis, which is one piece if nothing divides it.
std::vector<PIECE> Pieces_of(const BODY& body, NODE_PTR axis);

}  // namespace air::codegen::cpu

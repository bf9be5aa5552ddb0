#include "air/onnx/stretch.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/expr_facts.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

bool May_stretch(EXPR size) { return !Maximised_dims(size).empty() && size.Range().min <= 1; }

bool Share_a_dim(EXPR a, EXPR b) { return std::ranges::find_first_of(a.Dims(), b.Dims()) != a.Dims().end(); }

}  // namespace

STRETCH::STRETCH(GRAPH_IMPORTER& context, const std::vector<EXPRS>& shapes) : _context(context) {
  const auto complaint = [&] {
    return "cannot broadcast " + Join(shapes, " with ", [](const EXPRS& shape) { return Shape_text(shape); });
  };
  for (size_t from_end = 1; from_end <= TYPE_PTR::MAX_RANK; ++from_end) {
    EXPRS sizes;
    for (const EXPRS& shape : shapes) {
      if (from_end > shape.size()) continue;
      const EXPR size = shape[shape.size() - from_end];
      if (std::ranges::count(sizes, size) == 0 && (size == 0 || size.Range().max > 1)) sizes.push_back(size);
    }
    if (sizes.size() > 1) Plan_axis(sizes, from_end, complaint);
  }
}

// Sizes that are computed, such as h and 2 * (h / 2), or that are both measured, are meant to be equal. Keeping them so
// keeps the shapes simple.
void STRETCH::Plan_axis(EXPRS sizes, size_t from_end, const std::function<std::string()>& complaint) {
  const auto rigid = std::ranges::find_if_not(sizes, May_stretch);
  EXPR target = rigid == sizes.end() ? EXPR() : *rigid;
  if (target) std::erase_if(sizes, [&](EXPR size) { return !May_stretch(size) || Share_a_dim(size, target); });
  const EXPRS given = Filtered(sizes, [](EXPR size) { return !size.Is_measured(); });
  if (sizes.empty() || (target ? target.Is_measured() : given.empty()) || !_context.May_relax()) return;
  if (!target) target = _context.Interface().Broadcast_size(_context.Builder().Glob(), given);
  for (const EXPR size : sizes) {
    if (size == target) continue;
    _targets[{from_end, size.Id()}] = target;
    _context.Builder().Glob().Require(Max(target, 1) - size, complaint());
    _context.Builder().Glob().Require(Max(size - target, Min(size - 1, -size + 1)), complaint());
  }
}

EXPRS STRETCH::Of(EXPRS shape, size_t kept) const {
  for (size_t from_end = 1; from_end + kept <= shape.size(); ++from_end) {
    EXPR& size = shape[shape.size() - kept - from_end];
    if (const auto found = _targets.find({from_end, size.Id()}); found != _targets.end()) size = found->second;
  }
  return shape;
}

NODE_PTR STRETCH::Of(NODE_PTR tensor, size_t kept) const {
  const EXPRS from = tensor.Shape();
  const EXPRS shape = Of(from, kept);
  if (shape == from) return tensor;
  return _context.Builder().Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    const size_t last = shape.size() - 1;
    for (size_t axis = 0; axis < last; ++axis) {
      if (shape[axis] != from[axis]) index[axis] = index[axis] * (from[axis] > 1).Value();
    }
    if (shape[last] == from[last]) return body.Load(tensor, index);
    // A stride of 0 or 1 would keep the vectors from being loaded whole.
    const CONDITION is_whole = from[last] > 1;
    return Select(Within_guard(body, is_whole), body.Load(tensor, index, is_whole),
                  body.Load(tensor, With(index, last, from[last].Lift(0)), from[last] > 0));
  });
}

NODES Stretched(GRAPH_IMPORTER& context, const NODES& inputs) {
  const STRETCH stretch(context, Mapped(inputs, &NODE_PTR::Shape));
  return Mapped(inputs, [&](NODE_PTR input) { return stretch.Of(input); });
}

}  // namespace air::onnx

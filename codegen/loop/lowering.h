#pragma once

#include "air/tensor/body.h"
#include "codegen/loop/shuffled_load.h"
#include "codegen/loop/summation.h"

namespace air::codegen {

// Whether vectors of its type have the node's opcode.
bool Has_vector_arithmetic(NODE_PTR node);

// The lanes of a kernel's vectors: as many as a register has floats, or elements if all its values are of one narrower
// type.
int Lanes_for(const BODY& body, const TARGET& target);

// Turns values of a body into loop IR, at one place in a loop nest. A schedule decides the loops, binds the axes, and
// asks for values; that is how any prologue and any epilogue work with every schedule.
//
// A value that depends on the lane comes as a vector. What has no vector form is computed lane by lane.
class LOWERING {
 public:
  LOWERING(LOOP_BUILDER& loop, const BODY& body);

  // The lowering for an inner block, where the axes are at row-major position `flat`. What it computes is forgotten
  // with it, as it must be when the block ends.
  [[nodiscard]] LOWERING At(const NODES& axes, EXPR flat) const;
  // Gives a value that the schedule has computed in its own way. An index from data then holds for all lanes.
  LOWERING& With(NODE_PTR node, SCALAR value);
  // Says that a part of the body's guards holds, or that it fails.
  void Assume(EXPR part, bool holds) { _assumed.emplace_back(part, holds); }
  // Computes, ahead of inner loops, all that `root` needs and the bound axes already decide.
  LOWERING& Hoist(NODE_PTR root);

  bool Has_value(NODE_PTR node) const { return static_cast<bool>(_values[node.Id()]); }
  // Whether all the axes that it depends on are bound.
  bool Can_compute(NODE_PTR node) const { return (_body->Free(node) & ~_bound) == 0; }
  SCALAR Value(NODE_PTR node);
  // What one step of a fold adds to it.
  SCALAR Term(NODE_PTR fold);
  // Where a load reads: its operand's pointer, and the element.
  NODE_PTR Pointer(NODE_PTR load) const;
  EXPR Offset(NODE_PTR load) { return Index(load.As<LOAD>().Offset()); }
  EXPR Index(EXPR expr) { return Index(expr, ALL_LANES); }
  // The keys that an `attend` runs over: [from, to), within its axis.
  std::pair<EXPR, EXPR> Key_range(NODE_PTR attend);
  // Where the element of the result goes, and the node that gives it.
  EXPR Result_offset();
  NODE_PTR Result() const {
    return _body->Value().Is(OPCODE::PLACE) ? _body->Value().As<PLACE>().value : _body->Value();
  }
  // Writes it.
  void Store();

 private:
  static constexpr int ALL_LANES = -1;

  bool Varies(NODE_PTR node) const { return (_body->Free(node) & _varying) != 0; }
  // Other integers are often indices, which are needed lane by lane.
  static bool Prefers_vector(NODE_PTR node) {
    return node.Dtype() == DTYPE::F32 || node.Meta().Has(PROP_FOLD) ||
           (node.Is(OPCODE::CAST) && node.Operand(0).Dtype() == DTYPE::F32 && Is_byte(node.Dtype()));
  }
  bool Has_vector_form(NODE_PTR node);
  bool Is_vector_load(NODE_PTR node);
  bool Has_data_index(NODE_PTR node) const;
  bool Has_own_index(NODE_PTR load) const;
  std::optional<std::pair<SHUFFLED_LOAD, EXPRS>> Shuffled(NODE_PTR node);
  SCALAR Vector_cast(SCALAR value, DTYPE dtype);
  SCALAR Choose(NODE_PTR select, int lane);
  SCALAR Operand(NODE_PTR node, size_t position, int lane) {
    return lane == ALL_LANES ? Value(node.Operand(position)) : Lane_value(node.Operand(position), lane);
  }
  SCALAR Lane_value(NODE_PTR node, int lane);
  SCALAR Load(NODE_PTR node, int lane);
  SCALAR Compute(NODE_PTR node, int lane);
  EXPR Index(EXPR expr, int lane);
  // A guard, simplified.
  EXPRS Indices(const EXPRS& exprs, int lane);

  SCALAR Fold(NODE_PTR node);
  SCALAR Fold_across_lanes(NODE_PTR node, const NODES& outer, const NODES& inner);
  SCALAR Fold_in_turns(NODE_PTR node, const NODES& outer, const NODES& inner);
  SCALAR Attend(NODE_PTR node);
  // Loops over each axis in turn, or writes every step out. `block` adds at most `terms` to each accumulator.
  void Nest(const SUMMATION& summation, const NODES& axes, EXPR terms, const std::function<void(LOWERING&)>& block,
            bool is_unrolled = false);

  LOOP_BUILDER* _loop;
  const BODY* _body;
  AXIS_SET _bound = 0;
  AXIS_SET _varying = 0;
  std::vector<std::pair<EXPR, bool>> _assumed;
  ID_MAP<NODE_ID, EXPR> _bindings;
  ID_MAP<NODE_ID, SCALAR> _values;
  ID_MAP<NODE_ID, SCALARS> _lane_values;
};

}  // namespace air::codegen

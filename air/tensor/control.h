#pragma once

#include "air/tensor/builder.h"

// Sizes and control flow that depend on data. Each `name` is that of the dimension which the run finds, and gets a
// suffix if it is taken.
namespace air {

// A copy that scatters may write, and that may be used after the repeat in which it is made.
NODE_PTR Mutable(TENSOR_BUILDER& build, NODE_PTR initial);

// Writes `value` over the part of `base` that starts at `corner`. The first axes may be ones that `value` lacks.
NODE_PTR Assign(TENSOR_BUILDER& build, NODE_PTR base, const EXPRS& corner, NODE_PTR value);

// A dimension for a measure, a repeat or its end to give a value, which is at most `limit`.
EXPR New_measured_dim(GLOB_SCOPE& glob, const std::string& name, EXPR limit);

// The one integer in `value`, as a size. The run fails unless it is from 0 to `bound`.
EXPR Measure(TENSOR_BUILDER& build, NODE_PTR value, EXPR bound, const std::string& name);

// What is built between the constructor and Finish runs again and again.
class REPEAT_BUILDER {
 public:
  struct LIMITS {
    EXPR rounds;
    NODE_PTR condition = {};  // One bool. If there is one, the rounds also end once it is false.
    EXPR bound = {};          // If there is one, a run that needs more rounds fails.
  };
  struct RESULTS {
    NODES carried;
    NODES stacked;  // Each has a row for each round that ran.
    EXPR count;
  };

  // A carried value may change its size along each axis for which `capacities` has one. A run that passes it fails.
  REPEAT_BUILDER(TENSOR_BUILDER& build, std::string name, const LIMITS& limits, const NODES& carried,
                 const std::vector<EXPRS>& capacities = {});

  EXPR Counter() const { return _counter; }
  // As the last round left it.
  NODE_PTR Carried(size_t position) const { return _current.at(position); }
  // A carried value must keep its type and its other sizes, and a row must have the same shape in every round.
  RESULTS Finish(NODES next, const NODES& rows = {}, NODE_PTR condition = {});

 private:
  // An axis of a carried value whose size is itself carried.
  struct VARYING_AXIS {
    size_t value, axis, size;
  };
  // A complete copy of what a round changes in a carried value, and where that starts.
  struct CHANGE {
    NODE_PTR part;
    EXPRS corner;
  };

  NODE_PTR Stack(NODE_PTR row);
  CHANGE Change_of(size_t position, NODE_PTR value);
  // The parts in use of the values' buffers, which are followed by the sizes.
  NODES In_use(NODES buffers) const;

  TENSOR_BUILDER& _build;
  std::string _name;
  EXPR _bound;
  EXPR _counter;
  NODES _carried;  // The values' buffers, the varying sizes, and the condition.
  NODES _current;
  std::vector<VARYING_AXIS> _varying;
  bool _has_condition;
};

// Runs one of two branches. Each is a repeat of one round or none, whose count tells afterwards whether it ran.
class BRANCH_BUILDER {
 public:
  BRANCH_BUILDER(TENSOR_BUILDER& build, std::string name, NODE_PTR condition);

  // First for a true condition, and then for a false one. `branch` gets the repeat's counter.
  void Add(const std::function<NODES(EXPR counter)>& branch);
  // The branches' results must agree in dtype and rank.
  NODES Finish() const;

 private:
  TENSOR_BUILDER& _build;
  std::string _name;
  NODE_PTR _condition;
  std::vector<NODES> _results;
  EXPRS _counts;
};

}  // namespace air

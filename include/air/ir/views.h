#pragma once

#include "air/ir/mesh.h"
#include "air/ir/scope.h"

// Typed views of the opcodes that have more than one part: `node.As<LOAD>().guard`.
namespace air {

// Gives 0, and reads nothing, unless every guard is >= 0.
struct LOAD {
  static LOAD Of(NODE_PTR node) { return {node.Operand(0), node.Exprs(0), node.Exprs(1)}; }
  EXPR Offset() const { return tensor.Type().Offset(index); }

  NODE_PTR tensor;
  EXPRS index;
  EXPRS guard;
};

// Any opcode with PROP_FOLD: the values that it combines, and the axes over which it does.
struct FOLD {
  static size_t Value_count(OPCODE opcode) { return opcode == OPCODE::DOT || opcode == OPCODE::ATTEND ? 2 : 1; }
  static FOLD Of(NODE_PTR node) {
    NODES values = node.Operands();
    values.resize(Value_count(node.Opcode()));
    return {values, node.Operands(values.size())};
  }

  NODES values;
  NODES axes;
};

// The value of a scatter's body: `value` takes the place of the element that `target`, a load, would read.
struct PLACE {
  static PLACE Of(NODE_PTR node) { return {node.Operand(0), node.Operand(1), static_cast<size_t>(node.Int())}; }

  NODE_PTR target;
  NODE_PTR value;
  // Along this many of the body's last axes the points run in order, and each sees what the earlier ones have placed.
  size_t serial = 0;
};

// A tensor in the caller's memory that lasts from run to run.
struct STATE {
  static STATE Of(NODE_PTR node) { return {node.Str(0), node.Int(1)}; }

  std::string_view name;
  int64_t offset;
};

// The nodes between a begin_phase and its end_phase. They run only if `size` is positive.
struct PHASE {
  bool Runs_on(int64_t shard) const;
  bool Holds(NODE_PTR node) const { return begin < node.Id() && node.Id() < end; }

  std::string_view name;
  EXPR size;
  NODE_ID begin;
  NODE_ID end;
  std::vector<int64_t> shards = {};  // Those that run it. An unsharded program lists none.
};
std::vector<PHASE> Phases(const FUNC_SCOPE& func);

// How the repeats of a function nest. Fails unless each has its end.
class REPEATS {
 public:
  explicit REPEATS(const FUNC_SCOPE& func);

  // The innermost repeat that holds the node, if any. A repeat holds its end, but not itself.
  NODE_PTR Around(NODE_PTR node) const { return _around[node.Id()]; }
  NODE_PTR End(NODE_PTR repeat) const { return _ends[repeat.Id()]; }
  bool Holds(NODE_PTR repeat, NODE_PTR node) const { return repeat.Id() < node.Id() && node.Id() <= End(repeat).Id(); }

 private:
  ID_MAP<NODE_ID, NODE_PTR> _around;
  ID_MAP<NODE_ID, NODE_PTR> _ends;
};
// Whether it is a measure, a repeat or a repeat's end. Each gives a value to the dimension in its first field.
bool Is_control(NODE_PTR node);
bool Has_control(const FUNC_SCOPE& func);
// For each such node, the requirements whose dimensions all have values from there on.
ID_MAP<NODE_ID, std::vector<REQUIREMENT>> Measured_requirements(const FUNC_SCOPE& func);

struct NORMALISATION {
  static NORMALISATION Of(NODE_PTR node) {
    return {node.Operand(0), {node.Ints(0).begin(), node.Ints(0).end()}, node.Real(1)};
  }

  NODE_PTR input;
  std::vector<int64_t> axes;
  double epsilon;
};

// One rank's part in a communication among the ranks along an axis of the mesh: an `exchange`, or the launch that it
// becomes, whose schedule's tile is then the link.
//
//   AllReduce  each gets the sum                      Scatter  each gets the first one's tensor
//   AllGather  each gets the parts, joined            Gather   the first gets the sum
//   Send       to the next                            Recv     from the one before
//
// A Scatter or a Gather may be routed. Its last operand is then i32[rows, routes], the experts of each row, and another
// rank gets or brings only the rows that it has an expert for.
struct EXCHANGE {
  static constexpr std::string_view FAMILY = "exchange";
  // Nothing for any other node. Fails if the node is malformed.
  static std::optional<EXCHANGE> Of(NODE_PTR node);
  std::vector<int64_t> Link() const;
  bool Is_routed() const { return experts != 0; }

  std::string_view kind;
  STRATEGY strategy;
  int64_t id;           // The same on all the ranks that meet in it, and on no other exchange of theirs.
  int64_t axis = 0;     // Along which an AllGather's parts were cut,
  int64_t unit = 1;     // and at multiples of what.
  int64_t experts = 0;  // Of all the ranks, if it is routed.
};

// How a kernel is to be run.
struct SCHEDULE {
  // The family that hands the whole kernel to a library.
  static constexpr std::string_view BLAS_FAMILY = "blas";
  // How many counters a GPU kernel's blocks can `arrive` at.
  static constexpr int64_t MAX_COUNTERS = 240;

  std::string family;
  std::vector<int64_t> tile;  // Sizes whose meaning is the family's.
  EXPR scratch;               // Bytes for each thread of a CPU, or for a GPU's whole grid.
  // A GPU's blocks. On a CPU, how many threads it has enough arithmetic for; with 1, a single thread runs it.
  EXPR tasks;
  // If it is not 0, one more than the position of an input that the kernel copies to its scratch before it writes the
  // same part of its result. The two may then be one buffer.
  int64_t staged_input = 0;
};

// The node's value is what the destination holds afterwards.
struct LAUNCH {
  // The kind of a copy from one device to another.
  static constexpr std::string_view TRANSFER = "Transfer";
  // The kind of a scatter into a mutable.
  static constexpr std::string_view ASSIGN = "Assign";
  static constexpr int64_t MAX_STREAMS = 4;

  static LAUNCH Of(NODE_PTR node) {
    const auto tile = node.Ints(3);
    const auto waits = node.Ints(7);
    return {node.Operand(0),
            node.Operands(1),
            &node.Func(0),
            std::string(node.Str(1)),
            {std::string(node.Str(2)), {tile.begin(), tile.end()}, node.Expr(4), node.Expr(5), node.Int(11)},
            node.Int(6),
            {waits.begin(), waits.end()},
            node.Exprs(8),
            node.Exprs(9),
            node.Int(10) != 0};
  }

  NODE_PTR destination;
  NODES inputs;
  const FUNC_SCOPE* kernel;  // A body at the dag level, a loop function at the loop level.
  std::string kind;
  SCHEDULE schedule;
  // It starts once the earlier launches of its stream have finished, and those that it waits for. They are numbered
  // from 0 through the function, and lie earlier in its own phase.
  int64_t stream = 0;
  std::vector<int64_t> waits = {};
  // At the loop level: how many elements into its storage the pointer for the destination, and then for each input,
  // starts. Empty if all are 0.
  EXPRS offsets = {};
  // At the loop level: it is skipped unless every guard is >= 0, and a single one runs on a CPU's first thread alone.
  EXPRS guard = {};
  bool is_single = false;
};

// For each value of a dag, the param, weight, state, alloc, buffer or output that it lies in. A view lies in its
// operand's storage, and a launch in its destination's.
ID_MAP<NODE_ID, NODE_PTR> Storages(const FUNC_SCOPE& dag);
bool Is_exchange(NODE_PTR node);
// One result for each output, though several shards may write it.
NODES Outputs(const FUNC_SCOPE& func);
// Whether a node is a launch whose destination is a state or another launch's value, or a view of one.
bool Writes_in_place(NODE_PTR node);

// The buffers lie in the first `bytes`, after the `reserved` ones at their start; then each thread has `scratch` bytes.
struct WORKSPACE {
  static WORKSPACE Of(NODE_PTR node) { return {node.Expr(0), node.Expr(1), node.Int(2)}; }

  EXPR bytes;
  EXPR scratch;
  int64_t reserved;
};

}  // namespace air

#pragma once

#include "air/ir/scope.h"

namespace air {

enum class LEVEL : uint8_t { TENSOR, DAG, LOOP };

// How far a program has been lowered.
LEVEL Level_of(const FUNC_SCOPE& entry);

// Fails unless all of this holds for the entry function and every function that it names:
//   - each opcode is of a domain that may stand there, and has its number of operands;
//   - a node uses only earlier nodes, and in a loop function only those of an open block; blocks are closed;
//   - operand and result types fit the opcode, and expressions name only indices;
//   - a body ends in its one `yield`, binds every axis, and has the captures and the shape of the node that uses it;
//   - a tensor node's opcode is the one that its body calls for;
//   - values that meet are on one device, unless a transfer moves them;
//   - only inputs, outputs and views have strides; a view stays in its storage; a launch writes no element twice, and
//     never an input or a weight;
//   - a scatter writes a state or a mutable, and states do not overlap; only weights are encoded;
//   - phases do not nest, hold all the work if there are any, and share no value but inputs and constants;
//   - repeats nest, and only mutables and scatters leave them; a measured dimension gets one value, before its uses;
//   - only kernels have 32-bit indices, and those provably fit; only the loop level has guards, barriers and events;
//   - once a host is recorded, a launch that may be empty has a guard, no thread can overtake another for want of a
//     barrier, and events order the streams as the launches' waits say;
//   - every tensor and dag node has an origin;
//   - every source operation is in some node's origin, or is recorded as removed.
void Verify(const FUNC_SCOPE& entry);

// What Verify throws when one node is at fault. The entry function has no ID.
class INVALID_NODE : public DIAGNOSTIC {
 public:
  INVALID_NODE(const std::string& message, FUNC_ID in, NODE_ID at) : DIAGNOSTIC(message), func(in), node(at) {}

  FUNC_ID func;
  NODE_ID node;
};

// The dtype and shape of what a body computes, or scatters into.
TYPE_PTR Yielded_type(const FUNC_SCOPE& body);
// The operand that a body scatters into, if it does.
NODE_PTR Scatter_base(const FUNC_SCOPE& body, const NODES& operands);
// The tensor opcode for a body: `scatter`, `sort`, by its heaviest fold `attention`, `contract` or `reduce`, or else
// `map`.
OPCODE Opcode_for(const FUNC_SCOPE& body);

// Whether it is provable that a view stays within the storage of another type.
bool Fits_storage(TYPE_PTR view, TYPE_PTR storage);

// A body may have this many axes, folded ones included, and this many nodes.
constexpr size_t MAX_BODY_AXES = 64;
constexpr size_t MAX_BODY_NODES = 8192;

}  // namespace air

#pragma once

#include "air/ir/scope.h"

// The execution DAG. Its launches run in ID order, and each finishes before the next starts.
namespace air::dag {

// Buffers and weights start at multiples of this many bytes.
constexpr int64_t ALIGNMENT = 64;

// Makes each tensor node that is not constant a launch with the naive schedule, and gives each constant that a launch
// reads its place among the weights. Composites must have been decomposed.
FUNC_SCOPE Build_dag(const FUNC_SCOPE& func);

// Has a launch write over one of its inputs wherever nothing will read that again, and the kernel allows it.
FUNC_SCOPE Write_in_place(const FUNC_SCOPE& func);

// Places every `alloc` in one workspace. Buffers that are never live together share memory.
FUNC_SCOPE Plan_memory(const FUNC_SCOPE& func);

// Fails if a launch, an output or a backward pass would read a value after it has been overwritten, in place or by a
// buffer that shares its bytes. With symbolic dimensions the bytes are compared for several sizes, not for all.
void Check_versions(const FUNC_SCOPE& dag);

// The parts that have been fused into a node, as its KIND_KEY attributes name them.
std::vector<std::string> Roles(NODE_PTR node);

int64_t State_bytes(const FUNC_SCOPE& func);
// Without the weights file's header.
int64_t Weight_bytes(const FUNC_SCOPE& dag);
// Of a planned dag, for these sizes of the named dimensions.
int64_t Workspace_bytes(const FUNC_SCOPE& dag, std::span<const int64_t> dims, int threads);
// The most bytes that its buffers hold at any one launch: no plan for this order of launches can take fewer.
int64_t Live_bytes(const FUNC_SCOPE& dag, std::span<const int64_t> dims);

}  // namespace air::dag

#pragma once

#include "air/tensor/body.h"
#include "codegen/loop/loop_builder.h"
#include "codegen/target.h"

namespace air::codegen {

class LOWERING;

// One way to run kernels of some structure.
struct FAMILY {
  std::string_view name;
  // Nothing if the body does not have that structure. The schedule's name is filled in by the caller.
  std::optional<SCHEDULE> (*plan)(const BODY& body, const TARGET& target);
  void (*build)(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule);
  bool uses_vectors;
  bool needs_plain_result = false;  // Row-major, from the start of its storage.
  // Whether it can build a stored schedule whose tile or scratch is not what it plans now.
  bool (*can_build)(const SCHEDULE& stored, const SCHEDULE& planned) = nullptr;
  bool uses_helium = false;  // Four lanes of integers, where the target has those and no other vectors.
  bool takes_serial_axes = false;
};

// Takes any body: a task for each element, or for each row that shares its folds. It is the oracle for the others.
FAMILY Naive_family();
void Build_naive_task(LOOP_BUILDER& loop, const BODY& body, EXPR task);
// Sorts one row of a `ranked`. If there is `work`, with room for so many keys, a GPU's block does it together.
void Sort_row(LOOP_BUILDER& loop, const BODY& body, const LOWERING& row, NODE_PTR work = {}, EXPR room = {});

// The result's axes that are longer than 1, split into those on which some fold depends and the rest.
// Without folds, all are in the first part.
std::pair<NODES, NODES> Split_by_folds(const BODY& body);

}  // namespace air::codegen

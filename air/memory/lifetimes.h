#pragma once

#include "air/ir/views.h"
#include "air/tensor/body.h"

namespace air::dag {

struct LIFETIME {
  NODE_PTR storage;
  NODE_ID first;  // The launches between which it is live.
  NODE_ID last;
  bool is_kept = false;  // To the end, for a backward pass.
};

// Of each `alloc`, or each `buffer`, in order of their first launch. One lasts through every launch that may run beside
// any of its uses.
std::vector<LIFETIME> Lifetimes(const FUNC_SCOPE& dag, OPCODE storage_opcode);

// Whether a kernel can write `destination` over the storage of one of its operands: under its schedule, each element
// of that operand is then read for the last time before it is written, and by the thread that writes it.
bool Can_overwrite(const LAUNCH& launch, size_t operand, TYPE_PTR destination);

}  // namespace air::dag

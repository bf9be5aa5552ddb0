#pragma once

#include "air/ir/views.h"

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

}  // namespace air::dag

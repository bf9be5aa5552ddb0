#pragma once

#include "air/tensor/body.h"

namespace air::dag {

// Whether a kernel can write `destination` over the storage of one of its operands: under every schedule, each element
// of that operand is then read for the last time before it is written, and by the thread that writes it.
bool Can_overwrite(const BODY& body, size_t operand, TYPE_PTR destination);

}  // namespace air::dag

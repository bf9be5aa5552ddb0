#pragma once

#include "air/tensor/scalar.h"

namespace air {

// For a product that is added to another. A C compiler may fuse either into the addition, and can choose differently in
// two copies of one loop. Adding 0 takes this one out of the choice, and with multiply-add instructions costs nothing.
inline SCALAR Unfused(SCALAR product) { return product + 0; }

}  // namespace air

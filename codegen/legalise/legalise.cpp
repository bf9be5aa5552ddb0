#include "codegen/legalise/legalise.h"

namespace air::codegen {

FUNC_SCOPE Legalise(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed) {
  const FUNC_SCOPE guarded = Set_launch_conditions(Choose_index_widths(entry, target), target);
  return Place_events(Place_barriers(guarded, target, is_timed), target, is_timed);
}

}  // namespace air::codegen

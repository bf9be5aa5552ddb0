#include "air/opt/inline.h"
#include "air/opt/passes.h"

namespace air::opt {

// The builder folds as it goes, so building each node again is all that it takes.
FUNC_SCOPE Fold_constants(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    if (!match.Node().Meta().Has(PROP_BODY)) return std::nullopt;
    return Rebuild(match, build);
  });
}

}  // namespace air::opt

#include "air/ir/launch_kind.h"

#include <algorithm>

#include "air/ir/views.h"

namespace air {
namespace {

// In the order of the enumerators.
constexpr auto KIND_NAMES = std::to_array<std::string_view>(
    {"",        "Linear",    "Conv",      "LMHead",     "ExpertFFN",   "Attention",    "Softmax",
     "Norm",    "Reduce",    "Embedding", "Activation", "Elementwise", LAUNCH::ASSIGN, LAUNCH::TRANSFER,
     "KVWrite", "AllReduce", "AllGather", "Scatter",    "Gather",      "Send",         "Recv"});
static_assert(KIND_NAMES.size() == static_cast<size_t>(LAUNCH_KIND::RECV) + 1);

}  // namespace

std::string_view Name_of(LAUNCH_KIND kind) { return KIND_NAMES[static_cast<size_t>(kind)]; }

LAUNCH_KIND Kind_named(std::string_view name) {
  const auto* found = std::ranges::find(KIND_NAMES, name);
  return found == KIND_NAMES.end() ? LAUNCH_KIND::OTHER : static_cast<LAUNCH_KIND>(found - KIND_NAMES.begin());
}

LAUNCH_KIND Kind_of(NODE_PTR node) {
  if (node.Is(OPCODE::LAUNCH)) return Kind_named(node.Str(1));
  return node.Is(OPCODE::EXCHANGE) ? Kind_named(node.Str(0)) : LAUNCH_KIND::OTHER;
}

}  // namespace air

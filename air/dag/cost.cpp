#include "air/dag/cost.h"

#include <algorithm>
#include <cmath>

#include "air/ir/rewrite.h"
#include "air/tensor/composite.h"

namespace air::dag {

ID_MAP<SOURCE_ID, EXPR> Operation_flops(const FUNC_SCOPE& func) {
  const SOURCE_TAB& sources = func.Glob().Sources();
  ID_MAP<SOURCE_ID, EXPR> flops;
  for (size_t i = 0; i < sources.Size(); ++i) flops[SOURCE_ID(i)] = func.Glob().Int(0);
  const auto is_constant = Constant_nodes(func);
  for (const NODE_PTR node : func.Nodes()) {
    if (is_constant[node.Id()] || !(node.Meta().Has(PROP_BODY) || node.Is(OPCODE::LAUNCH) || Is_composite(node)))
      continue;
    const std::vector<SOURCE_ID> origins = sources.Flatten(node.Origin());
    const auto first = std::ranges::find_if(origins, [&](SOURCE_ID id) { return sources[id].Is_operation(); });
    if (first == origins.end()) continue;
    const FUNC_SCOPE& body = Is_composite(node) ? *Composite_body(node, node.Operand(0)).body : node.Func();
    flops[*first] = flops[*first] + BODY(body).Work();
  }
  return flops;
}

int64_t Launch_bytes(NODE_PTR launch, std::span<const int64_t> dims) {
  const BODY body(launch.Func());
  ID_MAP<NODE_ID, int64_t> loaded;
  for (const NODE_PTR load : body.Loads()) loaded[load.Operand(0).Id()] += body.Volume(body.Free(load)).Evaluate(dims);
  if (body.Value().Is(OPCODE::PLACE)) loaded[body.Value().As<PLACE>().target.Operand(0).Id()] = 0;
  int64_t bytes = body.Points().Evaluate(dims) * Size_of(launch.Dtype());
  for (const NODE_PTR capture : body.Captures()) {
    const auto elements = static_cast<double>(capture.Type().Elements().Evaluate(dims));
    const double part = std::min(1.0, static_cast<double>(loaded[capture.Id()]) / std::max(elements, 1.0));
    bytes += std::llround(part * static_cast<double>(capture.Type().Bytes().Evaluate(dims)));
  }
  return bytes;
}

}  // namespace air::dag

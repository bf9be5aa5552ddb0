#include "codegen/emit/exchange_text.h"

#include "air/base/text.h"
#include "air/ir/launch_kind.h"
#include "codegen/emit/c_text.h"

namespace air::codegen {

std::string Exchange_text(NODE_PTR launch, const MESH& mesh, const std::string& to, const std::string& from,
                          const std::function<std::string(EXPR)>& spell) {
  const EXCHANGE exchange = EXCHANGE::Of(launch).value();
  const auto call = [&](std::string_view function, const std::vector<std::string>& arguments) {
    return fmt::format("airc_{}(links, AIRC_{},\n    {})", function, Upper_case(Name_of(exchange.strategy)),
                       Join(arguments, ",\n    "));
  };
  const LAUNCH_KIND kind = Kind_of(launch);
  // MPI counts in ints.
  const bool is_joined = kind == LAUNCH_KIND::ALL_GATHER;
  EXPR rows = launch.Glob().Int(1);
  EXPR item_bytes = launch.Glob().Int(Size_of(launch.Dtype()));
  const EXPRS shape = launch.Shape();
  const auto cut = static_cast<size_t>(exchange.axis);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != cut) (axis < cut ? rows : item_bytes) = (axis < cut ? rows : item_bytes) * shape[axis];
  }
  if ((is_joined ? item_bytes * shape[cut] : launch.Type().Elements()).Range().max > INT32_MAX)
    Fail("{} of {} is too large for MPI", exchange.kind, launch.Type().Text());

  if (is_joined) {
    return call("all_gather", {to, from,
                               fmt::format("{}, {}, {}, {}, {}", mesh[exchange.strategy], spell(rows),
                                           spell(shape[cut]), exchange.unit, spell(item_bytes))});
  }
  if (launch.Dtype() != DTYPE::F32) Fail("{} takes f32, not {}", exchange.kind, launch.Type().Text());
  const std::string count = spell(launch.Type().Elements());
  if (kind == LAUNCH_KIND::SEND) return call("send", {from, count});
  if (kind == LAUNCH_KIND::RECV) return call("recv", {to, count});
  return call(kind == LAUNCH_KIND::ALL_REDUCE ? "all_reduce"
              : kind == LAUNCH_KIND::SCATTER  ? "scatter"
                                              : "gather",
              {to, from, count});
}

}  // namespace air::codegen

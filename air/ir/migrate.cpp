// All that airc knows of earlier versions of the .air format. An opcode that nothing makes any longer stays in
// opcode.def, so that it can be parsed, and is replaced here.
#include <algorithm>
#include <map>

#include "air/ir/legality.h"
#include "air/ir/parse.h"
#include "air/ir/rewrite.h"

namespace air {
namespace {

// `add_quads` left the instruction to the target, which was one of these.
std::string_view Instruction_for_quads(GLOB_SCOPE& glob) {
  const std::map<std::string_view, std::string_view> rows = {{"avx2", "pmaddwd_u8_i8"},
                                                             {"avx512bw", "pmaddwd_u8_i8"},
                                                             {"avx512", "pdpbusd_u8_i8"},
                                                             {"armv8", "saddlp_u8_i8"},
                                                             {"neon", "udot_u8_i8"}};
  const char* target = glob.Entry_sym().Attr("airc_target");
  const auto row = rows.find(target == nullptr ? "" : target);
  return row == rows.end() ? "dot_u8_i8" : row->second;
}

// Nodes keep their IDs.
const FUNC_SCOPE& With_multiply_adds(const FUNC_SCOPE& kernel) {
  GLOB_SCOPE& glob = kernel.Glob();
  FUNC_SCOPE copy(glob);
  for (const NODE_PTR node : kernel.Nodes()) {
    NODES operands = node.Operands();
    for (NODE_PTR& operand : operands) operand = copy.Node(operand.Id());
    if (node.Is(OPCODE::ADD_QUADS)) {
      copy.New_node(OPCODE::MULTIPLY_ADD, node.Type(), operands,
                    FIELDS(glob).Expr(node.Expr()).Str(Instruction_for_quads(glob)).Words());
    } else {
      copy.New_node(node.Opcode(), node.Type(), operands, node.Fields());
    }
  }
  return glob.Intern_func(std::move(copy));
}

void From_version_1(GLOB_SCOPE& glob) {
  // It left index widths, guards, barriers and events to the printer, so Lower and Emit have yet to legalise it.
  Record_host(glob, std::nullopt);

  const auto has_quads = [](NODE_PTR node) {
    return node.Is(OPCODE::LAUNCH) && !node.Func().Nodes(OPCODE::ADD_QUADS).empty();
  };
  if (std::ranges::none_of(glob.Entry().Nodes(), has_quads)) return;
  glob.Set_entry(Rewrite_with(glob.Entry(), [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
    if (!has_quads(match.Node())) return std::nullopt;
    LAUNCH launch = match.Node().As<LAUNCH>();
    launch.kernel = &With_multiply_adds(*launch.kernel);
    launch.destination = match.Image(launch.destination);
    launch.inputs = match.Images(launch.inputs);
    return build.Launch(launch);
  }));
}

}  // namespace

void Migrate(GLOB_SCOPE& glob, int64_t version) {
  if (version <= 1) From_version_1(glob);
}

}  // namespace air

#include "air/ir/section.h"

#include <algorithm>
#include <array>

#include "air/base/text.h"
#include "air/ir/rewrite.h"
#include "air/ir/verify.h"
#include "air/ir/verify_node.h"

namespace air {
namespace {

constexpr auto SECTION_NAMES =
    std::to_array<std::string_view>({"run", "backward", "jacobian", "loss", "update", "start"});

// Whether `earlier` has run, in the same call or for the saved values, whenever `later` does.
bool Runs_before(SECTION earlier, SECTION later) {
  return earlier == later || earlier == SECTION::START || earlier == SECTION::RUN ||
         (earlier == SECTION::LOSS && later == SECTION::UPDATE);
}

}  // namespace

std::vector<int64_t> Filter_order(size_t rank) {
  std::vector<int64_t> order;
  for (size_t axis = 2; axis < rank; ++axis) order.push_back(static_cast<int64_t>(axis));
  return Joined(order, {1, 0});
}

TYPE_PTR File_type(NODE_PTR state) {
  if (!state.Has_attr(FILTER_KEY) || state.Rank() < 2) return state.Type();
  EXPRS shape = state.Shape();
  EXPRS strides = shape;
  const std::vector<int64_t> order = Filter_order(state.Rank());
  for (size_t i = 0; i < order.size(); ++i) {
    shape[static_cast<size_t>(order[i])] = state.Shape()[i];
    strides[static_cast<size_t>(order[i])] = state.Type().Strides()[i];
  }
  return state.Glob().Tensor_type(state.Dtype(), shape).With({.strides = strides});
}

std::array<int64_t, 3> Training_header(GLOB_SCOPE& glob) {
  constexpr int64_t MAGIC = 0x4e525443524941;  // "AIRCTRN"
  constexpr int64_t VERSION = 1;
  return {MAGIC, VERSION, glob.Entry_sym().Attr<int64_t>(LAYOUT_KEY)};
}

std::string Free_name(const FUNC_SCOPE& func, std::string_view role, std::string_view tensor) {
  for (int order = 1;; ++order) {
    std::string name =
        fmt::format("{}{}{}{}", role, order == 1 ? "" : std::to_string(order), tensor.empty() ? "" : ":", tensor);
    bool is_taken = false;
    for (size_t i = 0; i < func.Sym_count(); ++i) is_taken = is_taken || func.Sym(SYM_ID(i)).Name() == name;
    if (!is_taken) return name;
  }
}

NODE_PTR Variable(BUILDER& build, NODE_PTR constant, std::string_view name, bool is_trained) {
  const TYPE_PTR type = constant.Type().With({.requires_grad = !is_trained && Is_float(constant.Dtype())});
  const NODE_PTR variable = build.Make(OPCODE::MUTABLE, type, {constant});
  variable.Set_attr(VARIABLE_KEY, name);
  if (is_trained) variable.Set_attr(TRAINED_KEY, true);
  return variable;
}

std::string_view Name_of(SECTION section) { return SECTION_NAMES[static_cast<size_t>(section)]; }

SECTION Section_begun_by(NODE_PTR marker) {
  const auto* found = std::ranges::find(SECTION_NAMES, marker.Str());
  if (found == SECTION_NAMES.end())
    Fail("there is no section {}; there are {}", Quote(marker.Str()), Join(SECTION_NAMES));
  return static_cast<SECTION>(found - SECTION_NAMES.begin());
}

void Begin_section(BUILDER& build, SECTION section) {
  build.Make(OPCODE::BEGIN_SECTION, build.Glob().None_type(), {}, build.Fields().Str(Name_of(section)));
}

ID_MAP<NODE_ID, SECTION> Sections(const FUNC_SCOPE& func) {
  ID_MAP<NODE_ID, SECTION> sections;
  SECTION open = SECTION::RUN;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_SECTION)) open = Section_begun_by(node);
    if (open != SECTION::RUN) sections[node.Id()] = open;
  }
  return sections;
}

bool Has_section(const FUNC_SCOPE& func, SECTION section) {
  return std::ranges::count(func.Nodes(OPCODE::BEGIN_SECTION), section, Section_begun_by) != 0;
}

NODES Nodes_in(const FUNC_SCOPE& func, SECTION section, OPCODE opcode) {
  const auto sections = Sections(func);
  return Filtered(func.Nodes(opcode), [&](NODE_PTR node) { return sections[node.Id()] == section; });
}

NODES Interface_tensors(const FUNC_SCOPE& func) {
  const auto sections = Sections(func);
  NODES tensors = Joined(func.Nodes(OPCODE::PARAM), Outputs(func));
  std::ranges::stable_sort(tensors, {}, [&](NODE_PTR tensor) { return sections[tensor.Id()]; });
  return tensors;
}

void Verify_sections(const FUNC_SCOPE& entry) {
  const NODES markers = entry.Nodes(OPCODE::BEGIN_SECTION);
  if (markers.empty()) return;
  const REPEATS repeats(entry);
  const auto rank = [](NODE_PTR marker) {
    return Section_begun_by(marker) == SECTION::START ? -1 : static_cast<int>(Section_begun_by(marker));
  };
  Expect(std::ranges::adjacent_find(markers, std::greater_equal(), rank) == markers.end() &&
             std::ranges::none_of(markers, [&](NODE_PTR marker) { return !!repeats.Around(marker); }) &&
             entry.Nodes(OPCODE::BEGIN_PHASE).empty(),
         "sections must be in order, each once, and outside every repeat and phase");
  const bool trains = Has_section(entry, SECTION::START);
  Expect(Has_section(entry, SECTION::RUN) && Has_section(entry, SECTION::LOSS) == trains &&
             Has_section(entry, SECTION::UPDATE) == trains,
         "a function with sections has a run, and either all or none of start, loss and update");

  const auto sections = Sections(entry);
  const auto is_constant = Constant_nodes(entry);
  const auto storages = Storages(entry);
  const bool is_dag = Level_of(entry) != LEVEL::TENSOR;
  for (const NODE_PTR node : entry.Nodes()) {
    const SECTION own = sections[node.Id()];
    const bool is_boundary = node.Is(OPCODE::PARAM) || node.Is(OPCODE::RESULT);
    Expect((!node.Is(OPCODE::LAUNCH) || markers[0].Id() < node.Id()) && (!is_boundary || own != SECTION::START),
           "no launch stands before the first section, and the start has neither params nor results");
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR storage = storages[operand.Id()];
      const bool is_callers = storage.Is(OPCODE::PARAM) || storage.Is(OPCODE::OUTPUT);
      const bool is_gone = is_dag && is_callers && own == SECTION::BACKWARD && sections[storage.Id()] != own;
      if (is_constant[operand.Id()] || (Runs_before(sections[operand.Id()], own) && !is_gone)) continue;
      throw INVALID_NODE(fmt::format("%{} ({}): the section {} does not have its operand %{}", node.Id().Value(),
                                     node.Meta().name, Name_of(own), operand.Id().Value()),
                         {}, node.Id());
    }
  }
}

}  // namespace air

#include "codegen/emit/version_text.h"

#include "air/ir/launch_kind.h"
#include "air/tensor/strided.h"

namespace air::codegen {

VERSION_TEXT::VERSION_TEXT(const UNIT& unit) : _unit(unit) {
  if (!unit.is_checked) return;
  for (const NODE_PTR node : unit.entry.Nodes()) {
    if (!node.Is(OPCODE::BUFFER) && !node.Is(OPCODE::OUTPUT) && !node.Is(OPCODE::STATE)) continue;
    _number[node.Id()] = _tracked.size();
    _tracked.push_back(node);
  }
  for (size_t i = 0; i < unit.launches.size(); ++i) _number[unit.launches[i].Id()] = i;
  const REPEATS repeats(unit.entry);
  for (const NODE_PTR node : unit.entry.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR repeat = repeats.Around(operand);
      const bool is_assigned =
          Kind_of(node) == LAUNCH_KIND::ASSIGN && repeats.Around(node) && operand == node.Operand(0);
      if (is_assigned || (repeat && !repeats.Holds(repeat, node))) _is_carried[unit.storages[operand.Id()].Id()] = true;
    }
  }
}

STEPS VERSION_TEXT::Start(const std::function<std::string(EXPR)>& spell) const {
  STEPS steps;
  for (const NODE_PTR storage : _tracked) {
    if (!storage.Is(OPCODE::BUFFER)) continue;
    steps.push_back({fmt::format("airc_track(&storages[{}], {}, {});", _number[storage.Id()], spell(storage.Expr()),
                                 spell(Largest_type(storage.Type()).Bytes()))});
  }
  return steps;
}

void VERSION_TEXT::Add_check(STEPS& steps, NODE_PTR value) const {
  while (value.Is(OPCODE::VIEW)) value = value.Operand(0);
  const NODE_ID storage = _unit.storages[value.Id()].Id();
  if (value.Is(OPCODE::PARAM) || value.Is(OPCODE::WEIGHT) || _is_carried[storage]) return;
  const std::string stop = fmt::format("return {}ERROR_STALE;", _unit.macro_prefix);
  if (!value.Is(OPCODE::STATE) && !value.Is(OPCODE::LAUNCH)) return steps.push_back({stop});  // Nothing has written it.
  const std::string version = value.Is(OPCODE::STATE) ? "0" : fmt::format("written[{}]", _number[value.Id()]);
  steps.push_back({fmt::format("if (storages[{}].version != {}) {}", _number[storage], version, stop)});
}

void VERSION_TEXT::Add_launch(STEPS& steps, NODE_PTR launch) const {
  if (!_unit.is_checked) return;
  const size_t storage = _number[_unit.storages[launch.Id()].Id()];
  steps.push_back({fmt::format("airc_bump_neighbours(storages, {}, {});", _tracked.size(), storage)});
  for (const NODE_PTR input : launch.As<LAUNCH>().inputs) Add_check(steps, input);
  steps.push_back({fmt::format("written[{}] = ++storages[{}].version;", _number[launch.Id()], storage)});
}

void VERSION_TEXT::Add_end(STEPS& steps) const {
  for (const NODE_PTR node : _unit.entry.Nodes()) {
    if (_unit.is_checked && (node.Is(OPCODE::RESULT) || node.Is(OPCODE::KEEP))) Add_check(steps, node.Operand(0));
  }
}

}  // namespace air::codegen

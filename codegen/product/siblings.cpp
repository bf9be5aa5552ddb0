#include "codegen/product/siblings.h"

#include <algorithm>

#include "air/format/format.h"
#include "air/ir/section.h"
#include "air/opt/inline.h"
#include "codegen/loop/access.h"

namespace air::codegen {
namespace {

// Of an index or the shape, the parts for the axes before the last that are longer than 1.
EXPRS Row_part(NODE_PTR node, const EXPRS& whole) {
  const EXPRS shape = node.Shape();
  EXPRS part;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] != 1) part.push_back(whole[axis]);
  }
  return part;
}

EXPRS Row_shape(NODE_PTR node) { return Row_part(node, node.Shape()); }

// Each group is under its last member.
ID_MAP<NODE_ID, NODES> Find_siblings(const FUNC_SCOPE& func, ROWS_OF rows_of, FITS_GROUP fits) {
  const auto users = Users_of(func);
  const auto is_constant = Constant_nodes(func);
  const auto sections = Sections(func);
  ID_MAP<NODE_ID, NODES> open;  // By their rows.
  ID_MAP<NODE_ID, NODES> groups;
  for (const NODE_PTR node : func.Nodes()) {
    const NODE_PTR rows = is_constant[node.Id()] ? NODE_PTR() : rows_of(node);
    if (!rows || is_constant[rows.Id()] || !std::ranges::all_of(users[node.Id()], Has_kernel)) continue;
    NODES& group = open[rows.Id()];
    const auto can_wait = [&](NODE_PTR sibling) {
      return sibling.Dtype() == node.Dtype() && Row_shape(sibling) == Row_shape(node) &&
             users[sibling.Id()][0].Id() > node.Id() && sections[sibling.Id()] == sections[node.Id()];
    };
    if ((!group.empty() && !fits(group, node)) || !std::ranges::all_of(group, can_wait)) group.clear();
    if (!group.empty()) groups[group.back().Id()].clear();
    group.push_back(node);
    if (group.size() > 1) groups[node.Id()] = group;
  }
  return groups;
}

}  // namespace

ID_MAP<NODE_ID, NODES> Users_of(const FUNC_SCOPE& func) {
  ID_MAP<NODE_ID, NODES> users;
  for (const NODE_PTR node : func.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      NODES& own = users[operand.Id()];
      if (own.empty() || own.back() != node) own.push_back(node);
    }
  }
  return users;
}

bool Has_kernel(NODE_PTR node) { return node.Meta().Has(PROP_BODY) && !node.Type().Tensor_attrs().is_lazy; }

EXPRS Whole_index(NODE_PTR node, const EXPRS& row, EXPR column) {
  EXPRS index = node.Shape();
  auto next = row.begin();
  for (size_t axis = 0; axis + 1 < index.size(); ++axis) index[axis] = index[axis] == 1 ? column.Lift(0) : *next++;
  index.back() = column;
  return index;
}

FUNC_SCOPE Join_siblings(const FUNC_SCOPE& func, ROWS_OF rows_of, FITS_GROUP fits) {
  const auto groups = Find_siblings(func, rows_of, fits);
  ID_MAP<NODE_ID, std::pair<NODE_PTR, EXPR>> places;
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const NODES& group = groups[node.Id()];
    const auto is_joined = [&](NODE_PTR operand) { return static_cast<bool>(places[operand.Id()].first); };
    if (group.empty() && std::ranges::none_of(node.Operands(), is_joined)) return std::nullopt;
    const NODE_PTR own =
        opt::Rebuild(build, node, [&](BODY_BUILDER& body, NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
          if (!is_joined(operand)) return body.Load(match.Image(operand), at, guard);
          const auto& [joined, start] = places[operand.Id()];
          return body.Load(joined, Joined(Row_part(operand, at), {at.back() + start}), guard);
        });
    if (group.empty() || !std::ranges::all_of(group, [&](NODE_PTR sibling) { return match.May_absorb(sibling); }))
      return own;

    EXPRS starts;
    EXPRS shape = Joined(Row_shape(node), {build.Glob().Int(0)});
    for (const NODE_PTR sibling : group)
      shape.back() = starts.emplace_back(Round_up(shape.back(), FORMAT::PANEL)) + sibling.Shape().back();
    const NODE_PTR joined = build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
      SCALAR value;
      for (size_t i = 0; i < group.size(); ++i) {
        const EXPRS at = Whole_index(group[i], index, index.back() - starts[i]);
        const SCALAR part = body.Load(group[i] == node ? own : match.Image(group[i]), at,
                                      Inside({at.back()}, {group[i].Shape().back()}));
        value = i == 0 ? part : Select(Within_guard(body, at.back() >= 0), part, value);
      }
      return value;
    });
    for (size_t i = 0; i < group.size(); ++i) places[group[i].Id()] = {joined, starts[i]};
    return own;
  });
}

bool Reads_in_order(NODE_PTR node, const BODY& body, NODE_PTR operand) {
  const NODES loads = opt::Loads_of(node, body, operand);
  const EXPRS own = Vars(body.Axes());
  if (loads.size() != 1 || own.empty()) return false;
  const LOAD load = loads[0].As<LOAD>();
  const EXPRS shape = operand.Shape();
  return Row_part(operand, load.index) == Row_part(node, own) && Row_shape(operand) == Row_shape(node) &&
         (load.index.back() - own.back()).Constant() &&
         (load.guard.empty() || load.guard == Inside({load.index.back()}, {shape.back()}));
}

}  // namespace air::codegen

#include "air/opt/line_buffers.h"

#include "air/base/lists.h"
#include "air/tensor/control.h"
#include "air/tensor/evaluate.h"

namespace air::opt {

const std::vector<LINE_PLANNER::BOX>& LINE_PLANNER::Reads(NODE_PTR node, size_t axis, int64_t from, int64_t to) {
  const auto [entry, is_new] = _reads.try_emplace({node.Func().Id(), axis, from, to});
  if (!is_new) return entry->second;
  REGION region = Whole(node.Shape());
  region[axis] = {node.Glob().Int(from), node.Glob().Int(to - from)};
  entry->second = Mapped(Read_regions(BODY(node.Func()), {region}), [](const REGION& read) {
    return Mapped(read, [](SPAN span) { return RANGE{span.from.Range().min, span.End().Range().max}; });
  });
  return entry->second;
}

LINE_BUFFERS::LINES LINE_PLANNER::Lines_for(NODE_PTR node, const NODES& readers, const LINE_BUFFERS& plan) {
  const std::vector<int64_t> shape = Concrete_shape(node.Type(), {});
  std::map<int64_t, BOX> needs;  // Of each round that has any.
  for (const NODE_PTR reader : readers) {
    const LINE_BUFFERS::LINES& own = plan.lines.at(reader.Id());
    for (int64_t round = plan.first_round; round < plan.end_round; ++round) {
      for (size_t i = 0; i < reader.Operand_count() && own.Done(round - 1) < own.Done(round); ++i) {
        if (reader.Operand(i) != node) continue;
        const BOX& read = Reads(reader, own.axis, own.Done(round - 1), own.Done(round))[i];
        BOX& need = needs.try_emplace(round, read).first->second;
        for (size_t axis = 0; axis < need.size(); ++axis)
          need[axis] = {std::min(need[axis].min, read[axis].min), std::max(need[axis].max, read[axis].max)};
      }
    }
  }
  // The axis of which a round needs the least share.
  const BOX& middle = std::next(needs.begin(), std::ssize(needs) / 2)->second;
  const auto share = [&](size_t axis) {
    return static_cast<double>(middle[axis].max - middle[axis].min) / static_cast<double>(shape[axis]);
  };
  size_t axis = 0;
  for (size_t other = 1; other < shape.size(); ++other) axis = share(other) < share(axis) ? other : axis;

  LINE_BUFFERS::LINES lines{axis, shape[axis], 0, INT64_MIN, 1};
  for (auto need = std::next(needs.begin()); need != needs.end(); ++need)
    lines.step = std::max(lines.step, need->second[axis].max - std::prev(need)->second[axis].max);
  if (lines.step == 0) lines.step = lines.size;
  for (const auto& [round, need] : needs)
    lines.lead = std::max(lines.lead, std::max<int64_t>(need[axis].max, 1) - lines.step * round);
  int64_t oldest = lines.size;
  for (int64_t round = plan.end_round; round-- > needs.begin()->first;) {
    if (needs.contains(round)) oldest = std::min(oldest, needs[round][axis].min);
    lines.ring = std::max(lines.ring, lines.Done(round) - oldest);
  }
  lines.ring = std::min(std::max(lines.ring, lines.step), lines.size);
  return lines;
}

LINE_BUFFERS LINE_PLANNER::Plan(const CHAIN& chain) {
  const int64_t size = chain.nodes.back().Shape()[chain.axis].Evaluate({});
  LINE_BUFFERS plan{{{chain.nodes.back().Id(), {chain.axis, size, chain.rows, chain.rows, size}}},
                    0,
                    (size + chain.rows - 1) / chain.rows};
  for (auto node = chain.nodes.end() - 1; node-- != chain.nodes.begin();) {
    const LINE_BUFFERS::LINES& own = plan.lines[node->Id()] = Lines_for(*node, {node + 1, chain.nodes.end()}, plan);
    while (own.Done(plan.first_round - 1) > 0) --plan.first_round;
  }
  return plan;
}

FUNC_SCOPE Run_with_line_buffers(const FUNC_SCOPE& func, const CHAIN& chain) {
  const LINE_BUFFERS plan = LINE_PLANNER().Plan(chain);
  std::optional<REPEAT_BUILDER> repeat;
  ID_MAP<NODE_ID, NODE_PTR> rings;
  const auto in_ring = [&](NODE_PTR node, EXPRS index) {
    const auto found = plan.lines.find(node.Id());
    if (found != plan.lines.end() && found->second.ring < found->second.size)
      index[found->second.axis] = index[found->second.axis] % found->second.ring;
    return index;
  };
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!plan.lines.contains(node.Id())) return std::nullopt;
    // Before the repeat, so that they last from round to round.
    for (const NODE_PTR member : node == chain.nodes.front() ? chain.nodes : NODES()) {
      const LINE_BUFFERS::LINES& own = plan.lines.at(member.Id());
      EXPRS shape = member.Shape();
      shape[own.axis] = build.Glob().Int(own.ring);
      build.Bind(member.Origin());
      rings[member.Id()] = build.Make(
          OPCODE::MUTABLE, own.ring == own.size ? member.Type() : build.Glob().Tensor_type(member.Dtype(), shape));
    }
    build.Bind(node.Origin());
    if (!repeat)
      repeat.emplace(build, "strips", REPEAT_BUILDER::LIMITS{build.Glob().Int(plan.end_round - plan.first_round)},
                     NODES());
    const LINE_BUFFERS::LINES& own = plan.lines.at(node.Id());
    const EXPR end = (repeat->Counter() + plan.first_round) * own.step + own.lead;
    const EXPR from = Min(Max(end - own.step, 0), own.size - 1);
    EXPRS shape = node.Shape();
    shape[own.axis] = Min(Max(Min(end, -end + own.step + own.size), 0), std::min(own.step, own.size));
    const NODE_PTR rows = build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
      SPLICE splice(body, node, [&](NODE_PTR operand, const EXPRS& index, const EXPRS& guard) {
        return body.Load(match.Image(operand), in_ring(operand, index), guard);
      });
      at[own.axis] = at[own.axis] + from;
      return body.Place(rings[node.Id()], in_ring(node, at), splice.Element(at));
    });
    if (node == chain.nodes.back()) repeat->Finish({});
    return rows;
  });
}

}  // namespace air::opt

// Buffers are placed largest first, each in the lowest gap among those that are live with it. With symbolic sizes this
// is done for typical sizes, and only the resulting order is kept: each buffer starts where the last of its lower
// neighbours ends, which is safe for every size.
//
// That takes a time that is quadratic in the buffers that are live together. Where they are thousands, a buffer only
// takes the place of a dead one of its own size.
#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"
#include "air/dag/dag.h"
#include "air/ir/rewrite.h"
#include "air/memory/footprint.h"
#include "air/memory/lifetimes.h"

namespace air::dag {
namespace {

struct BLOCK : LIFETIME {
  EXPR bytes;
  std::vector<size_t> neighbours = {};
  int64_t typical_bytes = 0;
  int64_t typical_offset = -1;
  EXPR offset = {};
};

// Memory is planned before anything is measured. In a branch that is not taken, a size may be negative.
EXPR Room_for(EXPR bytes) { return Round_up(Max(bytes.Upper_bound(), 0), ALIGNMENT); }

// Gives up, and returns false, if there are too many.
bool Find_neighbours(std::vector<BLOCK>& blocks) {
  size_t allowed = (size_t{1} << 20U) + 16 * blocks.size();
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (size_t later = i + 1; later < blocks.size() && blocks[later].first <= blocks[i].last; ++later) {
      if (allowed-- == 0) return false;
      blocks[i].neighbours.push_back(later);
      blocks[later].neighbours.push_back(i);
    }
  }
  return true;
}

// Returns the blocks from the lowest up.
std::vector<BLOCK*> Place_typical(GLOB_SCOPE& glob, std::vector<BLOCK>& blocks) {
  const std::vector<int64_t> dims = Typical_dims(glob);
  std::vector<BLOCK*> order;
  for (BLOCK& block : blocks) {
    // A buffer that is empty at these sizes still needs a place in the order.
    block.typical_bytes = std::max(block.bytes.Evaluate(dims), ALIGNMENT);
    order.push_back(&block);
  }
  // Kept buffers go lowest, one on another, so that the manifest can give their offsets as plain sums.
  std::stable_sort(order.begin(), order.end(), [](BLOCK* a, BLOCK* b) {
    return std::tie(a->is_kept, a->typical_bytes) > std::tie(b->is_kept, b->typical_bytes);
  });
  for (BLOCK* block : order) {
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const size_t i : block->neighbours) {
      if (blocks[i].typical_offset >= 0) taken.emplace_back(blocks[i].typical_offset, blocks[i].typical_bytes);
    }
    std::sort(taken.begin(), taken.end());
    int64_t offset = 0;
    for (const auto& [start, bytes] : taken) {
      if (offset + block->typical_bytes <= start) break;
      offset = std::max(offset, start + bytes);
    }
    block->typical_offset = offset;
  }
  std::stable_sort(order.begin(), order.end(),
                   [](BLOCK* a, BLOCK* b) { return a->typical_offset < b->typical_offset; });
  return order;
}

// A long byte count gets a node, so that offsets do not repeat each other's text.
EXPR Short(BUILDER& build, EXPR bytes) {
  constexpr int64_t MAX_COMPLEXITY = 12;
  if (bytes.Complexity() <= MAX_COMPLEXITY) return bytes;
  return build.Make(OPCODE::INDEX, build.Glob().Index_type(), {}, build.Fields().Expr(bytes)).Var();
}

EXPR Greater(BUILDER& build, EXPR a, EXPR b) { return Short(build, Max(a, b)); }

// The placed neighbours that lie under no other. Leaving out the rest keeps the offsets of many live buffers short.
std::vector<const BLOCK*> Uncovered_neighbours(const BLOCK& block, const std::vector<BLOCK>& blocks) {
  std::vector<const BLOCK*> placed;
  for (const size_t i : block.neighbours) {
    if (blocks[i].offset) placed.push_back(&blocks[i]);
  }
  std::ranges::stable_sort(placed, {}, &BLOCK::typical_offset);
  std::vector<const BLOCK*> uncovered;
  for (auto low = placed.begin(); low != placed.end(); ++low) {
    const auto covers = [&](const BLOCK* high) { return high->first <= (*low)->last && (*low)->first <= high->last; };
    if (std::none_of(low + 1, placed.end(), covers)) uncovered.push_back(*low);
  }
  return uncovered;
}

// Each of these sets the offsets, from `start` on, and returns the end.
EXPR Place_in_gaps(BUILDER& build, std::vector<BLOCK>& blocks, EXPR start) {
  ID_MAP<EXPR_ID, bool> is_counted;
  EXPR bytes = start;
  for (BLOCK* block : Place_typical(build.Glob(), blocks)) {
    EXPR offset = start;
    for (const BLOCK* below : Uncovered_neighbours(*block, blocks)) {
      const EXPR end = below->offset + below->bytes;
      offset = block->is_kept ? Max(offset, end) : Greater(build, offset, end);
    }
    block->offset = offset;
    const EXPR end = offset + block->bytes;
    if (!std::exchange(is_counted[end.Id()], true)) bytes = Greater(build, bytes, end);
  }
  return bytes;
}

EXPR Place_by_size(BUILDER& build, std::vector<BLOCK>& blocks, EXPR start) {
  EXPR end = start;
  for (BLOCK& block : blocks) {
    if (block.is_kept) block.offset = std::exchange(end, end + block.bytes);
  }
  std::map<EXPR_ID, std::multimap<NODE_ID, EXPR>> places;  // Of each size, by the last launch that uses them.
  for (BLOCK& block : blocks) {
    if (block.is_kept) continue;
    auto& fitting = places[block.bytes.Id()];
    const bool is_free = !fitting.empty() && fitting.begin()->first < block.first;
    block.offset =
        is_free ? fitting.extract(fitting.begin()).mapped() : std::exchange(end, Short(build, end + block.bytes));
    fitting.emplace(block.last, block.offset);
  }
  return end;
}

// Builds the workspace node, and gives each alloc's offset.
ID_MAP<NODE_ID, EXPR> Build_workspace(const FUNC_SCOPE& func, BUILDER& build, int64_t reserved) {
  GLOB_SCOPE& glob = func.Glob();
  std::vector<BLOCK> blocks;
  for (const LIFETIME& life : Lifetimes(func, OPCODE::ALLOC))
    blocks.push_back({life, Room_for(life.storage.Type().Bytes())});
  const EXPR bytes = (Find_neighbours(blocks) ? Place_in_gaps : Place_by_size)(build, blocks, glob.Int(reserved));
  ID_MAP<NODE_ID, EXPR> offsets;
  for (const BLOCK& block : blocks) offsets[block.storage.Id()] = block.offset;
  EXPR scratch = glob.Int(0);
  ID_MAP<EXPR_ID, bool> is_covered;
  for (const NODE_PTR launch : func.Nodes(OPCODE::LAUNCH)) {
    const EXPR need = Room_for(launch.As<LAUNCH>().schedule.scratch);
    if (!std::exchange(is_covered[need.Id()], true)) scratch = Greater(build, scratch, need);
  }
  build.Make(OPCODE::WORKSPACE, glob.None_type(), {}, build.Fields().Expr(bytes).Expr(scratch).Int(reserved));
  return offsets;
}

}  // namespace

FUNC_SCOPE Plan_memory(const FUNC_SCOPE& func, int64_t reserved) {
  if (!func.Nodes(OPCODE::WORKSPACE).empty()) Fail("its memory is already planned");
  REWRITER rewriter(func);
  BUILDER build(rewriter.Target());
  const ID_MAP<NODE_ID, EXPR> offsets = Build_workspace(func, build, reserved);
  return rewriter.Run(build, [&](const MATCH& match) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::ALLOC)) return std::nullopt;
    return build.Make(OPCODE::BUFFER, node.Type(), {}, build.Fields().Expr(offsets[node.Id()]));
  });
}

int64_t Workspace_bytes(const FUNC_SCOPE& dag, std::span<const int64_t> dims, int threads) {
  const NODES plans = dag.Nodes(OPCODE::WORKSPACE);
  if (plans.empty()) Fail("its memory is not planned");
  const WORKSPACE workspace = plans[0].As<WORKSPACE>();
  return OFFSETS(dag, {dims.begin(), dims.end()})(workspace.bytes + workspace.scratch * threads);
}

}  // namespace air::dag

#include "codegen/gpu/tile_loader.h"

#include <algorithm>

#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::gpu {
namespace {

// Shared memory serves this many bytes at once, if they are in different banks.
constexpr int64_t BANK_ROW_BYTES = 128;
constexpr int64_t MIN_COPY_BYTES = 4;

bool Has_quantised_blocks(NODE_PTR value) {
  return std::ranges::any_of(Direct_loads({value}),
                             [](NODE_PTR load) { return Has_blocks(load.Operand(0).Type().Encoding()); });
}

// If a tile is wholly inside or outside, all its elements get the same guard.
EXPRS Guard_of(const TILE_LOADER::SPAN& span, EXPR offset, int64_t length) {
  const bool is_whole = span.to % length == 0 && span.first % length == 0;
  const EXPRS below = {span.to - (is_whole ? span.first : span.first + offset) - 1};
  return span.from ? Joined(below, {span.first + offset - span.from}) : below;
}

}  // namespace

std::optional<DTYPE> Half_type_of(NODE_PTR value) {
  if (!value.Is(OPCODE::CAST) && !value.Is(OPCODE::LOAD)) return std::nullopt;
  const DTYPE stored = value.Is(OPCODE::CAST) ? value.Operand(0).Dtype() : value.Operand(0).Type().Storage_dtype();
  return Is_half(stored) ? std::optional(stored) : std::nullopt;
}

SCALAR Narrowed(SCALAR value, DTYPE dtype) {
  const NODE_PTR node = value.Node();
  const bool was_widened = node.Is(OPCODE::CAST) && Is_half(dtype) && node.Operand(0).Dtype() == dtype;
  return was_widened ? SCALAR(value.Builder(), node.Operand(0)) : Cast(value, dtype);
}

bool OPERAND::Runs_along_depth() const {
  return !depth.empty() &&
         std::ranges::any_of(Direct_loads({value}), [&](NODE_PTR load) { return Is_along(load, depth.back()); });
}

TILE_LAYOUT TILE_LAYOUT::Of(const OPERAND& operand, int64_t lines, int64_t steps, const MMA* mma) {
  TILE_LAYOUT layout = {lines, steps, operand.value.Dtype(), operand.Runs_along_depth()};
  if (mma == nullptr) return layout;
  if (Half_type_of(operand.value) == mma->left) layout.dtype = mma->left;
  // In these cases a warp reads pieces of 32 bytes, and otherwise of 16.
  if (layout.dtype == DTYPE::F32 && layout.runs_along_depth == Is_half(mma->left)) layout.pad_bytes *= 2;
  return layout;
}

TILE_LOADER::TILE_LOADER(BLOCK_BUILDER& gpu, OPERAND operand, const TILE_LAYOUT& layout, int64_t stages)
    : _gpu(gpu),
      _operand(std::move(operand)),
      _layout(layout),
      _stages(stages),
      _memory(gpu.Shared(layout.dtype, stages * layout.Elements())) {}

// For each of this thread's runs: the row of the layout, and the run's number in that.
std::vector<std::pair<EXPR, EXPR>> TILE_LOADER::Own_cells(int64_t width) const {
  const int64_t runs = _layout.Length() / width;
  const int64_t count = (runs * _layout.Count() + _gpu.threads - 1) / _gpu.threads;
  const int64_t row_bytes = _layout.Length() * Size_of(_layout.dtype);
  std::vector<std::pair<EXPR, EXPR>> cells;
  for (int64_t slot = 0; slot < count; ++slot) {
    if (_gpu.threads % runs != 0) {
      const EXPR cell = _gpu.thread + slot * _gpu.threads;
      cells.emplace_back(_gpu.Let(cell / runs), _gpu.Let(cell % runs));
      continue;
    }
    const EXPR own = _gpu.Let(_gpu.thread / runs);
    EXPR row = own + slot * (_gpu.threads / runs);
    if (Has_quantised_blocks(_operand.value)) {
      row = own * count + slot;  // Neighbouring steps share their words and scales.
    } else if (runs < WARP && row_bytes < BANK_ROW_BYTES && BANK_ROW_BYTES % row_bytes == 0) {
      // Of each eight padded rows, those that are written at once must be this far apart to fill the banks evenly.
      const int64_t gap = row_bytes / ACCESS_BYTES;
      row = row / 8 * 8 + _gpu.Let(row % (8 / gap) * gap + row % 8 / (8 / gap));
    }
    cells.emplace_back(row, _gpu.Let(_gpu.thread % runs));
  }
  return cells;
}

void TILE_LOADER::Fetch(EXPR tile, const LOWERING& at, const SPAN& lines, const SPAN& steps, const EXPRS& guard,
                        const LINE& line) {
  const bool is_deep = _layout.runs_along_depth;
  const SPAN& along = is_deep ? steps : lines;
  const SPAN& across = is_deep ? lines : steps;
  const NODES& run_axes = is_deep ? _operand.depth : _operand.line_axes;
  const auto slots = [&](int64_t width) {
    return Mapped(Own_cells(width), [&](const std::pair<EXPR, EXPR>& cell) {
      const auto [row, run] = cell;
      const LOWERING fixed = !is_deep ? at.At(_operand.depth, across.first + row)
                             : line   ? line(across.first + row)
                                      : at.At(_operand.line_axes, _gpu.Let(across.first + row));
      const EXPRS inside = Simplify_guard(row < _layout.Count());
      const EXPRS own = Joined(Guard_of(along, run * width, _layout.Length()), Guard_of(across, row, _layout.Count()));
      return SLOT{RUN(_gpu, fixed, run_axes, along.first / width + run, width), inside,
                  Simplify_guard(Joined(Joined(guard, inside), own)),
                  Tile(tile).start + row * _layout.Pitch() + run * width};
    });
  };
  int64_t width = std::min(Run_width(_gpu.body, {_operand.value}, run_axes), ACCESS_BYTES / Size_of(_layout.dtype));
  const auto is_cut = [&](EXPR end) { return end && end % width != 0; };
  while (is_cut(along.first) || is_cut(along.from) || is_cut(along.to)) width /= 2;
  if (!Copy(at, slots, width)) Compute(slots(width), width);
}

// In the widest pieces that are aligned.
bool TILE_LOADER::Copy(const LOWERING& at, const SLOTS& slots, int64_t width) const {
  const NODE_PTR load = PRODUCT::Unwidened(_operand.value);
  // An index from data cannot be read for an element that is outside the operand.
  const auto is_known = [&](NODE_PTR input) {
    return input.Is(OPCODE::AXIS) || input.Is(OPCODE::CAPTURE) || at.Has_value(input);
  };
  if (!load.Is(OPCODE::LOAD) || load.Operand(0).Type().Storage_dtype() != _layout.dtype ||
      !std::ranges::all_of(load.Inputs(), is_known))
    return false;
  LOOP_BUILDER& loop = _gpu.loop;
  for (; width * Size_of(_layout.dtype) >= MIN_COPY_BYTES; width /= 2) {
    std::vector<SLOT> own = slots(width);
    if (!std::ranges::all_of(own, [&](SLOT& slot) { return slot.run.Access(load).has_value(); })) continue;
    for (SLOT& slot : own) {
      const RUN::ACCESS from = slot.run.Access(load).value();
      const EXPRS guard = Simplify_guard(Joined(slot.guard, from.guard));
      loop.If(Within_guard(loop, slot.inside), [&] {
        loop.Make(OPCODE::COPY_ASYNC, loop.Glob().None_type(), {_memory, from.pointer},
                  loop.Fields().Expr(slot.offset).Expr(from.at).Exprs(guard).Int(width));
      });
    }
    return true;
  }
  return false;
}

void TILE_LOADER::Compute(std::vector<SLOT> slots, int64_t width) {
  // More than this are written at once, since they would hold too many registers during the multiplication.
  constexpr int64_t MAX_PENDING_REGISTERS = 16;
  for (const SLOT& slot : slots)
    _pending.push_back({VARIABLE(_gpu.Zeros(_layout.dtype, width)), slot.inside, slot.offset});
  // Slots with one guard share a block, in which nvcc reads only once what they have in common.
  for (size_t next = 0; next < slots.size();) {
    const size_t first = next;
    while (next < slots.size() && slots[next].guard == slots[first].guard) ++next;
    _gpu.loop.If(Within_guard(_gpu.loop, slots[first].guard), [&] {
      for (size_t i = first; i < next; ++i) {
        const auto stored = [&](SCALAR value) { return Narrowed(value, _layout.dtype); };
        _pending[i].values.Set(_gpu.Pack(Mapped(slots[i].run.Values(_operand.value), stored)));
      }
    });
  }
  if (std::ssize(slots) * std::max<int64_t>(width * Size_of(_layout.dtype) / 4, 1) > MAX_PENDING_REGISTERS) Finish();
}

void TILE_LOADER::Finish() {
  for (const PENDING& slot : std::exchange(_pending, {}))
    _gpu.loop.If(Within_guard(_gpu.loop, slot.inside),
                 [&] { _gpu.loop.Write(_memory, slot.offset, slot.values.Get()); });
}

// One barrier for each tile does two jobs. All threads' copies of the tile to be used have arrived, and all threads
// have finished with the stage that is filled next.
void PIPELINE::Run(const std::function<void(EXPR, const EXPRS&)>& fetch, const LOOP_BUILDER::BLOCK& use) const {
  LOOP_BUILDER& loop = gpu.loop;
  const auto meet = [&](int64_t pending) {
    loop.Make(OPCODE::WAIT_COPIES, loop.Glob().None_type(), {}, loop.Fields().Int(pending));
    gpu.Barrier();
  };
  const int64_t lead = stages - 1;
  summation.Range(first, end + lead, bound + lead, terms, [&](EXPR tile) {
    meet(lead - 1);
    fetch(tile, tile < end);
    loop.Make(OPCODE::COMMIT_COPIES, loop.Glob().None_type());
    loop.If(tile >= first + lead, [&] { use(loop.Bounded(tile - lead, bound)); });
    for (TILE_LOADER* loader : loaders) loader->Finish();
  });
  meet(0);
}

}  // namespace air::codegen::gpu

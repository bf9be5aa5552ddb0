#include "air/memory/footprint.h"

#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/decoder/decoder_info.h"
#include "air/ir/mesh.h"
#include "air/memory/lifetimes.h"
#include "air/tensor/strided.h"

namespace air::dag {
namespace {

struct PEAK {
  NODE_ID launch;
  int64_t bytes = 0;
};

int64_t Bytes_of(const LIFETIME& life, std::span<const int64_t> dims) {
  return life.storage.Type().Bytes().Evaluate(dims);
}

PEAK Find_peak(const std::vector<LIFETIME>& lives, std::span<const int64_t> dims) {
  std::map<size_t, int64_t> changes;
  for (const LIFETIME& life : lives) {
    changes[life.first.Value()] += Bytes_of(life, dims);
    changes[size_t{life.last.Value()} + 1] -= Bytes_of(life, dims);
  }
  PEAK peak;
  int64_t live = 0;
  for (const auto& [position, change] : changes) {
    live += change;
    if (live > peak.bytes) peak = {NODE_ID(position), live};
  }
  return peak;
}

std::string Modules_of(NODE_PTR node) { return node.Tags().empty() ? "/" : Printable(Join(node.Tags())); }

std::string Peak_text(const FUNC_SCOPE& dag, std::span<const int64_t> dims) {
  constexpr size_t MAX_LISTED = 5;
  std::vector<LIFETIME> lives = Lifetimes(dag, OPCODE::BUFFER);
  const PEAK peak = Find_peak(lives, dims);
  if (peak.bytes == 0) return "";
  std::erase_if(lives, [&](const LIFETIME& life) { return peak.launch < life.first || life.last < peak.launch; });
  std::ranges::stable_sort(lives, std::greater(), [&](const LIFETIME& life) { return Bytes_of(life, dims); });
  std::string text =
      fmt::format("\nthe workspace is fullest in {}, where it holds:", Modules_of(dag.Node(peak.launch)));
  for (const LIFETIME& life : std::span(lives).first(std::min(lives.size(), MAX_LISTED))) {
    const NODE_PTR first = dag.Node(life.first);
    text += fmt::format("\n{:>10} bytes, {} from {}", Bytes_of(life, dims), life.storage.Type().Bare().Text(),
                        Modules_of(Is_control(first) ? life.storage : first));
  }
  return lives.size() > MAX_LISTED ? text + fmt::format("\nand {} smaller tensors", lives.size() - MAX_LISTED) : text;
}

std::vector<int64_t> Bounded_dims(GLOB_SCOPE& glob) {
  std::vector<int64_t> dims;
  for (const DIM_DATA& dim : glob.Given_dims())
    dims.push_back(dim.max < DIM_DATA::LIMIT ? dim.max : std::max(TYPICAL_SIZE, dim.min));
  return glob.With_bounds(dims);
}

}  // namespace

int64_t Live_bytes(const FUNC_SCOPE& dag, std::span<const int64_t> dims) {
  return Find_peak(Lifetimes(dag, OPCODE::BUFFER), dims).bytes;
}

std::vector<int64_t> Largest_dims(const FUNC_SCOPE& dag, std::vector<int64_t> otherwise) {
  const auto decoder = DECODER_INFO::Of(dag.Glob());
  if (!decoder) return otherwise;
  return std::max<std::vector<int64_t>>(
      decoding::SIZES{.prefill_tokens = decoder->chunk, .prefill_rows = decoder->chunk}.Dims(),
      decoding::SIZES{.decode_tokens = decoder->Limits().decode_tokens}.Dims(),
      [&](const auto& a, const auto& b) { return Workspace_bytes(dag, a, 0) < Workspace_bytes(dag, b, 0); });
}

FOOTPRINT Footprint(const FUNC_SCOPE& dag) {
  const std::vector<int64_t> dims = Largest_dims(dag, Bounded_dims(dag.Glob()));
  const int64_t buffers = Workspace_bytes(dag, dims, 0);
  FOOTPRINT footprint{dims, buffers, Workspace_bytes(dag, dims, 1) - buffers, 0, 0};
  const auto decoder = DECODER_INFO::Of(dag.Glob());
  const std::vector<int64_t> given = decoder ? decoding::SIZES{.decode_tokens = decoder->max_batch}.Dims() : dims;
  for (const NODES& side : {dag.Nodes(OPCODE::PARAM), Outputs(dag)}) {
    for (const NODE_PTR tensor : side)
      footprint.tensors += static_cast<int64_t>(Storage_bytes(Largest_type(tensor.Type()), given));
  }
  for (int64_t shard = 0; shard < MESH::Of(dag.Glob()).Shards(); ++shard)
    footprint.cache = std::max(footprint.cache, State_bytes(dag, shard));
  return footprint;
}

void Check_bounded(GLOB_SCOPE& glob) {
  for (const DIM_DATA& dim : glob.Given_dims()) {
    if (dim.max == DIM_DATA::LIMIT)
      Fail("--max-ram needs a bound for the dimension {}; fix it or bound it with --dim", Quote(dim.name));
  }
}

void Check_ram(const FUNC_SCOPE& dag, int64_t limit) {
  const FOOTPRINT used = Footprint(dag);
  if (used.Ram() <= limit) return;
  Fail("it needs {} bytes of RAM, but --max-ram is {}: {} for the workspace, {} for the inputs and outputs{}{}",
       used.Ram(), limit, used.buffers + used.scratch, used.tensors,
       used.cache == 0 ? "" : fmt::format(", {} for the cache", used.cache), Peak_text(dag, used.dims));
}

OFFSETS::OFFSETS(const FUNC_SCOPE& dag, std::vector<int64_t> dims) : _dims(std::move(dims)) {
  for (const NODE_PTR node : dag.Nodes(OPCODE::INDEX)) {
    const int64_t value = (*this)(node.Expr());
    _values[node.Id()] = value;
  }
}

int64_t OFFSETS::operator()(EXPR expr) const {
  return expr.Substitute([&](NODE_ID var) { return expr.Lift(_values[var]); }).Evaluate(_dims);
}

std::vector<int64_t> Dims_near(GLOB_SCOPE& glob, int64_t size) {
  const auto nearest = [&](const DIM_DATA& dim) { return std::clamp(size, dim.min, dim.max); };
  return glob.With_bounds(Mapped(glob.Given_dims(), nearest));
}

std::vector<int64_t> Typical_dims(GLOB_SCOPE& glob) {
  // Products of several sizes must not overflow.
  const int64_t largest = glob.Given_dims().size() <= 3 ? 4096 : 512;
  for (int64_t size = TYPICAL_SIZE; size <= largest; size *= 2) {
    if (std::vector<int64_t> dims = Dims_near(glob, size); Accepts(glob, dims)) return dims;
  }
  return Dims_near(glob, TYPICAL_SIZE);
}

bool Accepts(GLOB_SCOPE& glob, std::span<const int64_t> dims) {
  return std::ranges::all_of(glob.Requirements(), [&](const REQUIREMENT& fact) {
    return fact.nonnegative.Is_measured() || fact.nonnegative.Evaluate(dims) >= 0;
  });
}

}  // namespace air::dag

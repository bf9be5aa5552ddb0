#include "codegen/loop/shuffled_load.h"

#include <algorithm>

#include "air/base/lists.h"

namespace air::codegen {

// A run starts and ends between elements that some lanes need, so it lies within the tensor.
std::optional<SHUFFLED_LOAD> SHUFFLED_LOAD::Of(const EXPRS& offsets) {
  const int64_t lanes = std::ssize(offsets);
  SHUFFLED_LOAD load;
  const auto source = [&](EXPR offset) -> int64_t {
    for (int64_t i = 0; offset && i < std::ssize(load._runs); ++i) {
      const RUN& run = load._runs[static_cast<size_t>(i)];
      const int64_t within = (offset - run.first).Constant().value_or(-1);
      if (within >= 0 && within < run.length) return i * lanes + within;
    }
    return -1;
  };
  for (const EXPR offset : offsets) {
    if (!offset || source(offset) >= 0) continue;
    std::vector<int64_t> distances;
    for (const EXPR other : offsets) {
      if (const auto distance = other ? (other - offset).Constant() : std::nullopt) distances.push_back(*distance);
    }
    const auto [least, most] = std::ranges::minmax(distances);
    load._runs.push_back({offset + least, std::min(most - least + 1, lanes)});
    if (most - least >= lanes) load._runs.push_back({offset + (most + 1 - lanes), lanes});
    if (load._runs.size() > 2 || source(offset) < 0) return std::nullopt;
  }
  load._sources = Mapped(offsets, source);
  return load._runs.empty() ? std::nullopt : std::optional(load);
}

SCALAR SHUFFLED_LOAD::Read(LOOP_BUILDER& loop, NODE_PTR pointer, const EXPRS& guard) const {
  const DTYPE word = Word_of(pointer.Dtype());
  const SCALARS runs = Mapped(_runs, [&](const RUN& run) {
    return Splat(Cast(loop.Read(pointer, run.first + loop.First_lanes(run.length), guard), word), loop.Lanes());
  });
  std::vector<int64_t> picked;
  std::vector<int64_t> kept;
  for (const int64_t source : _sources) {
    kept.push_back(std::ssize(picked) + (source < 0 ? loop.Lanes() : 0));
    picked.push_back(std::max<int64_t>(source, 0));
  }
  SCALAR vector = loop.Permute(runs.front(), runs.back(), picked);
  if (std::ranges::min(_sources) < 0) vector = loop.Permute(vector, Splat(vector.Like(0), loop.Lanes()), kept);
  return Cast(vector, pointer.Dtype());
}

}  // namespace air::codegen

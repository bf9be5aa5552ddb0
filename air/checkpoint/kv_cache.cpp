// The states that attention reads. A slot is a sequence, or in a paged cache a page.
//
//   keys      [slot, head, block, element, position in block]     so that scores need no sum across a vector
//   values    [slot, head, position, element]
//   latents   [slot, position, element]
//
// Elements of i8 have a second state of scales, with the same axes but the elements'.
#include "air/checkpoint/kv_cache.h"

#include <numeric>
#include <set>

#include "air/checkpoint/blocks.h"

namespace air::checkpoint {
namespace {

using decoding::PAGE;

bool Attends(const LAYER& layer) { return layer.mixer == MIXER::ATTENTION || layer.mixer == MIXER::LATENT_ATTENTION; }

int64_t Table_window(const LAYER& layer, const DECODER_INFO& info) {
  return layer.window < info.max_context ? layer.window : 0;
}

size_t Table_of(const LAYER& layer, const DECODER_INFO& info) {
  const auto table = std::ranges::find(info.tables, Table_window(layer, info), &DECODER_INFO::PAGE_TABLE::window);
  return static_cast<size_t>(table - info.tables.begin());
}

// The widest window has the whole pool. A narrower one has only what all sequences could hold at once.
std::vector<DECODER_INFO::PAGE_TABLE> Page_tables(const DESCRIPTION& model, int64_t pool, const DECODER_INFO& info) {
  if (pool < 0 || pool > DECODER_INFO::MAX_CONTEXT)
    Fail("--kv-pool {} is outside the limits, 1 to {}", pool, DECODER_INFO::MAX_CONTEXT);
  std::set<int64_t, std::greater<>> widths;
  for (const LAYER& layer : model.layers) {
    if (Attends(layer)) widths.insert(Table_window(layer, info) == 0 ? INT64_MAX : layer.window);
  }
  if (widths.empty()) Fail("--kv-pool needs a KV cache, and this model has no attention");
  const int64_t pages = (pool + PAGE - 1) / PAGE;
  std::vector<DECODER_INFO::PAGE_TABLE> tables;
  for (const int64_t width : widths) {
    const int64_t window = width == INT64_MAX ? 0 : width;
    tables.push_back({window, tables.empty() ? pages : std::min(pages, info.max_batch * info.Most_pages(window))});
  }
  return tables;
}

double Cache_bytes_of_layer(const DESCRIPTION& model, const LAYER& layer, DTYPE dtype, const DECODER_INFO& info) {
  const auto product = [](std::initializer_list<int64_t> factors) {
    return std::accumulate(factors.begin(), factors.end(), 1.0,
                           [](double all, int64_t factor) { return all * static_cast<double>(factor); });
  };
  const int64_t floats = Size_of(DTYPE::F32) * info.max_batch;
  const DELTA_SIZES& delta = model.delta;
  if (layer.mixer == MIXER::CONVOLUTION) return product({floats, model.taps - 1, model.hidden});
  if (layer.mixer == MIXER::GATED_DELTA) {
    return product({floats, delta.value_heads, delta.value_size, delta.key_size + model.taps - 1}) +
           product({floats, 2 * delta.key_heads, delta.key_size, model.taps - 1});
  }
  const int64_t tokens =
      info.tables.empty() ? info.max_batch * info.max_context : info.tables[Table_of(layer, info)].pages * PAGE;
  if (layer.mixer == MIXER::LATENT_ATTENTION)
    return product({Size_of(dtype), tokens, model.latent.rank + model.head_size});
  return layer.shares_cache ? 0 : product({2 * Size_of(dtype), tokens, layer.kv_heads, layer.head_size});
}

}  // namespace

void Plan_cache(const DESCRIPTION& model, const IMPORT_OPTIONS& options, DECODER_INFO& info) {
  if (options.cache != DTYPE::F32 && options.cache != DTYPE::F16 && options.cache != DTYPE::I8)
    Fail("the cache must be f32, f16 or q8");
  if (options.pool != 0) {
    info.tables = Page_tables(model, options.pool, info);
    const auto depends_on_length = [&](const ROPE& rope) {
      return rope.threshold != 0 && rope.threshold < info.max_context;
    };
    info.shares_prefixes = !info.is_recurrent && std::ranges::none_of(model.ropes, depends_on_length);
  }
  double bytes = 0;
  for (const LAYER& layer : model.layers) bytes += Cache_bytes_of_layer(model, layer, options.cache, info);
  if (bytes > TYPE_PTR::MAX_BYTES) {
    Fail("the KV cache would take {:.0f} GiB; lower {}", bytes / 0x1p30,
         options.pool != 0 ? "--kv-pool" : "--max-context or --max-batch");
  }
}

int64_t BLOCKS::Capacity() const {
  return (_options.max_context + (_model.has_sinks ? 1 : 0) + PAGE - 1) / PAGE * PAGE;
}

// `head` is empty for latents.
EXPRS BLOCKS::Cache_index(BODY_BUILDER& body, const CACHED& cached, EXPR row, const EXPRS& head, EXPR position,
                          std::optional<EXPR> element) const {
  EXPR slot = Sequence(body, row);
  if (_rows.pages.node) {
    const SCALAR page = body.Load(_rows.pages.node, {Int(static_cast<int64_t>(cached.table)), slot, position / PAGE});
    slot = body.Checked(page, Int(_info.tables[cached.table].pages));
    position = position % PAGE;
  }
  const EXPRS rest = !element        ? EXPRS{position}
                     : cached.is_key ? EXPRS{position / PAGE, *element, position % PAGE}
                                     : EXPRS{position, *element};
  return Joined(Joined(EXPRS{slot}, head), rest);
}

// `x` is [row, head, element], or [row, element].
BLOCKS::CACHED BLOCKS::Remember(const MODULE& module, const LAYER& layer, const CACHE_NAMES& names, const VALUE& x) {
  const EXPRS shape = x.node.Shape();
  const EXPRS vectors(shape.begin(), shape.end() - 1);
  const int64_t size = shape.back().Evaluate({});
  const bool is_paged = !_info.tables.empty();
  const int64_t positions = is_paged ? PAGE : Capacity();
  CACHED cached = {.is_key = names.is_key, .table = is_paged ? Table_of(layer, _info) : 0};
  const auto state = [&](const std::string& suffix, DTYPE dtype, const std::vector<int64_t>& rest) {
    std::vector<int64_t> sizes = {is_paged ? _info.tables[cached.table].pages : _options.max_batch};
    if (shape.size() == 3) sizes.push_back(shape[1].Evaluate({}));
    return State(module.name + names.state + suffix + (is_paged ? decoding::Paged_suffix(cached.table) : ""), dtype,
                 Joined(sizes, rest));
  };
  const auto index = [&](BODY_BUILDER& body, const EXPRS& at, std::optional<EXPR> element) {
    return Cache_index(body, cached, at[0], shape.size() == 3 ? EXPRS{at[1]} : EXPRS(), Position(body, at[0]), element);
  };

  // bf16 has f32's range. Rounding it up loses nothing, since the levels are found with the rounded scale.
  constexpr double LEVELS = 127;
  NODE_PTR scales;
  if (_options.cache == DTYPE::I8) {
    cached.scales = _build.Operation(module, names.operation + "_scale", With_places({x}), [&] {
      scales = _build.Compute(vectors, [&](BODY_BUILDER& body, const EXPRS& at) {
        const SCALAR peak = body.Fold(OPCODE::GREATEST, EXPRS{shape.back()},
                                      [&](const EXPRS& along) { return Abs(body.Load(x.node, Joined(at, along))); });
        return Widen(Cast(peak * ((1 + 0x1p-8) / LEVELS), DTYPE::BF16));
      });
      const NODE_PTR stored = state(".scales", DTYPE::BF16, {positions});
      return _build.Compute(vectors, [&](BODY_BUILDER& body, const EXPRS& at) {
        return body.Place(stored, index(body, at, std::nullopt), body.Load(scales, at));
      });
    });
  }
  cached.elements = _build.Operation(module, names.operation, With_places({x}), [&] {
    const NODE_PTR stored = state(
        "", _options.cache, names.is_key ? std::vector{positions / PAGE, size, PAGE} : std::vector{positions, size});
    return _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      SCALAR value = body.Load(x.node, at);
      if (scales) {
        const SCALAR scale = body.Load(scales, {at.begin(), at.end() - 1});
        value = Clamp(Apply(OPCODE::ROUND, {Select(0 < scale, value / scale, value.Like(0))}), -LEVELS, LEVELS);
      }
      return body.Place(stored, index(body, at, at.back()), value);
    });
  });
  return cached;
}

SCALAR BLOCKS::Recall(BODY_BUILDER& body, const CACHED& cached, EXPR row, const EXPRS& head, EXPR position,
                      EXPR element, const EXPRS& guard) const {
  const auto load = [&](const VALUE& state, std::optional<EXPR> which) {
    return Cast(body.Load(state.node, Cache_index(body, cached, row, head, position, which), guard), DTYPE::F32);
  };
  const SCALAR stored = load(cached.elements, element);
  return cached.scales.node ? stored * load(cached.scales, std::nullopt) : stored;
}

// The keys [start, end) of a row. Those of a run's rows are in one sequence, which lets a schedule share them.
EXPRS BLOCKS::Key_range(BODY_BUILDER& body, EXPR row, EXPR start, EXPR end) const {
  return _rows.have_runs ? EXPRS{start, end, Sequence(body, row)} : EXPRS{start, end};
}

}  // namespace air::checkpoint

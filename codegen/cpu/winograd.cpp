// A 3 x 3 convolution of m x m outputs needs only (m + 2)^2 products for each pair of channels, not 9 m^2, once its
// input, its filter and its result are transformed: Y = A' [(G g G') * (B' d B)] A. Over all channels, those are
// (m + 2)^2 matrix products.
#include <algorithm>
#include <map>

#include "air/ir/section.h"
#include "air/opt/inline.h"
#include "air/tensor/likely_sizes.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/winograd_transforms.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

using namespace winograd;  // NOLINT(google-build-using-namespace)

// As a matrix, which is quicker to evaluate at compile time.
HOST_TENSOR Filter_transform(int64_t side) {
  const std::vector<double> small = {1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1};
  const std::vector<double> large = {6, 0, 0, -4, -4, -4, -4, 4, -4, 1, 2, 4, 1, -2, 4, 0, 0, 24};
  std::vector<NUMBER> values;
  for (const double value : side == 2 ? small : large) values.push_back({.real = side == 2 ? value : value / 24});
  return HOST_TENSOR::Of(DTYPE::F32, {side + 2, TAPS}, values);
}

// A product whose left operand slides a 3 x 3 window, a step at a time, over the two axes before the result's last.
struct CONVOLUTION : PRODUCT {
  static std::optional<CONVOLUTION> Of(const BODY& body);

  NODES outer;   // The result's axes before those two.
  NODES places;  // Those two,
  NODES taps;    // and the window's axis along each.
  NODE_PTR channel;
};

std::optional<CONVOLUTION> CONVOLUTION::Of(const BODY& body) {
  const auto product = PRODUCT::Of_plain(body);
  const NODES& axes = body.Axes();
  if (!product || !product->batch.empty() || product->depth.size() != 3 || axes.size() < 3 ||
      product->column != axes.back() || !Is_direct_load(product->left) || !Is_all_f32(body))
    return std::nullopt;
  CONVOLUTION found{*product, {axes.begin(), axes.end() - 3}, {axes.end() - 3, axes.end() - 1}, {}, {}};
  const EXPRS index = found.left.As<LOAD>().index;
  for (const NODE_PTR place : found.places) {
    const auto tap = std::ranges::find_if(found.depth, [&](NODE_PTR axis) { return Slides(index, place, axis); });
    if (tap == found.depth.end() || body.Free(place) == 0) return std::nullopt;
    found.taps.push_back(*tap);
  }
  found.channel = Axes_in(body, found.depth, ~body.Free(found.taps))[0];
  return found;
}

// The sides of the output tile that are worth using, each with the cycles that it saves for each weight that it adds.
std::map<int64_t, double> Gainful_sides(const BODY& body, const CONVOLUTION& conv, const TARGET& target,
                                        double model_bytes, const LIKELY_SIZES& likely, bool has_weights) {
  const auto channels = conv.channel.Type().Bound().Constant();
  const auto features = conv.column.Type().Bound().Constant();
  if (!channels || !features || std::min(*channels, *features) < MIN_CHANNELS) return {};
  const auto cycles = [&](int64_t side) {
    auto tiles = static_cast<double>(std::max<int64_t>(likely(Volume(body, conv.outer)), 1));
    for (const EXPR length : Extents(conv.places))
      tiles *= static_cast<double>(likely(Ceil_div(length, std::max<int64_t>(side, 1))));
    const auto points = static_cast<double>(Points_of(side));
    const double weights = points * static_cast<double>(*channels * *features);
    const double transformed = side == 0 ? 0 : tiles * points * static_cast<double>(*channels + *features);
    return std::max(tiles * weights / (1.7 * target.lanes), weights * Cycles_per_float(model_bytes, target)) +
           Transform_cycles(transformed, target) + (has_weights ? 0 : Transform_cycles(weights, target));
  };
  const auto form = conv.bits != 0 ? MATRIX_FORM::Of(target, conv, conv.bits) : std::nullopt;
  // Transforms would magnify the error of rounded operands, so only the direct product can use the matrix unit.
  const auto time = [&](int64_t side) { return cycles(side) / (side == 0 && form ? form->Speedup(target) : 1); };
  // A larger tile has larger weights and a larger error, so it must be clearly faster.
  std::map<int64_t, double> gains;
  int64_t best = 0;
  for (const int64_t side : {2, 4}) {
    if (time(side) >= 0.85 * time(best)) continue;
    const int64_t added = (Points_of(side) - Points_of(best)) * *channels * *features;
    gains[side] = (time(best) - time(side)) / static_cast<double>(added);
    best = side;
  }
  return gains;
}

// One convolution's change to a larger tile.
struct UPGRADE {
  NODE_ID node, filter;
  int64_t side;
  int64_t pairs;  // Of a channel and a feature.
  bool is_narrow;
};

// The side of the tile for each node, or 0 for the direct product. Transformed weights are floats, and up to four times
// as many, so those that gain the most get what memory there is to spare. Narrow weights were chosen to save memory.
ID_MAP<NODE_ID, int64_t> Choose_sides(const FUNC_SCOPE& func, const TARGET& target) {
  constexpr int64_t SPARE_BYTES = 20 << 20;
  constexpr double NARROW_GROWTH = 0.06;
  const auto is_constant = Constant_nodes(func);
  const LIKELY_SIZES likely(func);
  double model_bytes = 0;
  for (const NODE_PTR constant : func.Nodes(OPCODE::CONSTANT))
    model_bytes += static_cast<double>(constant.Constant().Size());
  std::multimap<double, UPGRADE, std::greater<>> upgrades;
  std::map<std::pair<NODE_ID, int64_t>, int> users;  // Of each filter, at each side.
  ID_MAP<NODE_ID, int64_t> sides;
  const auto sections = Sections(func);
  // The larger error would put more values on the other side of a ReLU's kink, and each of those moves the gradients.
  const bool has_exact_run = Has_section(func, SECTION::BACKWARD) || Has_section(func, SECTION::JACOBIAN);
  for (const NODE_PTR node : func.Nodes(OPCODE::CONTRACT)) {
    if (is_constant[node.Id()] || node.Rank() + 3 > TYPE_PTR::MAX_RANK ||
        (has_exact_run && sections[node.Id()] == SECTION::RUN))
      continue;
    const BODY body(node.Func());
    const auto conv = CONVOLUTION::Of(body);
    if (!conv) continue;
    const bool has_weights = Is_from_weights(node, conv->right, is_constant);
    const auto gains = Gainful_sides(body, *conv, target, model_bytes, likely, has_weights);
    if (!has_weights) {
      // A filter that is transformed at run time takes no memory for long.
      if (!gains.empty() && Has_sections(func)) sides[node.Id()] = gains.rbegin()->first;
      continue;
    }
    const NODE_PTR stored = conv->Stored_right();
    const NODE_ID filter = (stored.Is(OPCODE::LOAD) ? node.Operand(body.Position(stored.Operand(0))) : node).Id();
    const int64_t pairs = Volume(body, {conv->channel, conv->column}).Range().max;
    ++users[{filter, 0}];
    for (const auto& [side, gain] : gains)
      upgrades.emplace(gain, UPGRADE{node.Id(), filter, side, pairs, stored != conv->right});
  }
  int64_t wide_spare = SPARE_BYTES;
  auto narrow_spare = static_cast<int64_t>(NARROW_GROWTH * model_bytes);
  for (const auto& entry : upgrades) {
    const UPGRADE& step = entry.second;
    const int64_t old = sides[step.node];
    const auto bytes = [&](int64_t side, int if_users) {
      const DTYPE dtype = side == 0 && step.is_narrow ? DTYPE::F16 : DTYPE::F32;
      return users[{step.filter, side}] == if_users ? step.pairs * Points_of(side) * Size_of(dtype) : 0;
    };
    const int64_t growth = bytes(step.side, 0) - bytes(old, 1);
    int64_t& spare = step.is_narrow ? narrow_spare : wide_spare;
    if (step.side < old || growth > spare) continue;
    spare -= growth;
    --users[{step.filter, old}];
    ++users[{step.filter, step.side}];
    sides[step.node] = step.side;
  }
  return sides;
}

class WINOGRAD {
 public:
  WINOGRAD(const MATCH& match, const opt::ELEMENT_LOADER& load, TENSOR_BUILDER& build, const BODY& body,
           CONVOLUTION conv, int64_t side)
      : _match(match),
        _load(load),
        _build(build),
        _body(body),
        _conv(std::move(conv)),
        _side(side),
        _points(build.Glob().Ints(std::vector{side + 2, side + 2})) {
    _tiles = Extents(_conv.outer);
    for (const EXPR length : Extents(_conv.places)) _tiles.push_back(Ceil_div(length, side));
  }

  NODE_PTR Replace(const TARGET& target, bool has_weights) {
    const NODE_PTR filter = has_weights ? Filter() : NODE_PTR();
    const auto panels = has_weights ? std::nullopt : std::optional(Run_time_filter(target));
    const NODE_PTR input = Input();
    const NODE_PTR products = _build.Compute(Shape(_conv.column), [&](BODY_BUILDER& into, EXPRS at) {
      const AXES k = into.New_axes(Extents({_conv.channel}));
      const EXPR feature = std::exchange(at.back(), k.index[0]);
      const SCALAR left = into.Load(input, at);
      const EXPRS weight = {at[0], at[1], k.index[0], feature};
      return into.Fold(OPCODE::DOT, {left, panels ? panels->Load(into, weight) : into.Load(filter, weight)}, k.nodes);
    });
    const NODE_PTR tiled = Result(products);
    _build.Declare(_match.Node().Type().Tensor_attrs());
    return _build.View(tiled, _match.Node().Shape(), [&](const EXPRS& at) {
      const auto place = at.end() - 3;
      return Joined(EXPRS(at.begin(), place),
                    {place[0] / _side, place[0] % _side, place[1] / _side, place[1] % _side, at.back()});
    });
  }

 private:
  // [point, point, outer..., tile, tile, channel or feature]
  EXPRS Shape(NODE_PTR last) const { return Joined(Joined(_points, _tiles), Extents({last})); }

  SPLICE Splice(BODY_BUILDER& into, const NODES& axes, const EXPRS& index) const {
    SPLICE splice(into, _match.Node(), std::bind_front(std::cref(_load), std::ref(into)));
    splice.Bind(axes, index);
    return splice;
  }

  // [point, point, channel, feature], along one axis of the window and then the other.
  NODE_PTR Filter() const {
    const NODE_PTR transform = _build.Constant(Filter_transform(_side));
    const auto along = [&](BODY_BUILDER& into, EXPR point, const std::function<SCALAR(EXPR)>& tap) {
      SCALAR sum;
      for (int64_t i = 0; i < TAPS; ++i) {
        const SCALAR factor = into.Load(transform, {point, point.Lift(i)});
        const SCALAR term = factor * tap(point.Lift(i));
        sum = i == 0 ? term : sum + term;
      }
      return sum;
    };
    const EXPRS channels = Extents({_conv.channel, _conv.column});
    const NODE_PTR half =
        _build.Compute(Joined({_points[0], _points[0].Lift(TAPS)}, channels), [&](BODY_BUILDER& into, const EXPRS& at) {
          return along(into, at[0], [&](EXPR tap) {
            return Splice(into, Joined(_conv.taps, {_conv.channel, _conv.column}), {tap, at[1], at[2], at[3]})
                .Value(_conv.right);
          });
        });
    return _build.Compute(Joined(_points, channels), [&](BODY_BUILDER& into, const EXPRS& at) {
      return along(into, at[1], [&](EXPR tap) { return into.Load(half, {at[0], tap, at[2], at[3]}); });
    });
  }

  PANELS Run_time_filter(const TARGET& target) const {
    const NODES axes = Joined(_conv.taps, {_conv.channel, _conv.column});
    const auto tap = [&](BODY_BUILDER& into, const EXPRS& at) { return Splice(into, axes, at).Value(_conv.right); };
    // The transform's vectors run along the features.
    const NODE_PTR copy =
        Is_contiguous(_body, _conv.right, {_conv.column}) ? NODE_PTR() : _build.Compute(Extents(axes), tap);
    const auto element = [&](BODY_BUILDER& into, const EXPRS& at) {
      return Transformed(into, Transform_filter, _side, TAPS, at[0], at[1], [&](int64_t i, int64_t j) {
        const EXPRS own = {at[0].Lift(i), at[0].Lift(j), at[2], at[3]};
        return copy ? into.Load(copy, own) : tap(into, own);
      });
    };
    return {_build, target, _build.Glob().Product(_tiles), Joined(_points, Extents({_conv.channel, _conv.column})),
            element};
  }

  NODE_PTR Input() const {
    const NODE_PTR image = _match.Node().Operand(_body.Position(_conv.left.Operand(0)));
    // Tiles past the edge need a guard anyway, so a padded copy would be of no use.
    const bool is_padded = image.Is(OPCODE::MAP) && _match.May_absorb(image) &&
                           BODY(image.Func()).Value().Is(OPCODE::LOAD) && image.Operand_count() == 1 &&
                           image.Func().Nodes(OPCODE::CHECK).empty() && _match.Image(image).Is(OPCODE::MAP);
    return _build.Compute(Shape(_conv.channel), [&](BODY_BUILDER& into, const EXPRS& at) {
      return Transformed(into, Transform_input, _side, _side + 2, at[0], at[1], [&](int64_t i, int64_t j) {
        EXPRS place(at.begin() + 2, at.end());
        place.end()[-3] = place.end()[-3] * _side + i;
        place.end()[-2] = place.end()[-2] * _side + j;
        const NODES axes = Joined(Joined(_conv.outer, _conv.places), Joined({_conv.channel}, _conv.taps));
        const EXPRS index =
            Splice(into, axes, Joined(place, EXPRS(2, at[0].Lift(0)))).Indices(_conv.left.As<LOAD>().index);
        const EXPRS guard = Inside(index, image.Shape());
        return is_padded ? SPLICE(into, _match.Image(image)).Element(index, guard) : _load(into, image, index, guard);
      });
    });
  }

  // [outer..., tile, row, tile, column, feature], through the epilogue. Places past the edge repeat its operands' last.
  NODE_PTR Result(NODE_PTR products) const {
    const EXPR side = _points[0].Lift(_side);
    const EXPRS lengths = Extents(_conv.places);
    const EXPRS shape =
        Joined(Extents(_conv.outer), {_tiles.end()[-2], side, _tiles.back(), side, _conv.column.Type().Bound()});
    return _build.Compute(shape, [&](BODY_BUILDER& into, const EXPRS& at) {
      const auto own = at.end() - 5;
      const EXPRS outer(at.begin(), own);
      const SCALAR sum =
          Transformed(into, Transform_result, _side, _side + 2, own[1], own[3], [&](int64_t i, int64_t j) {
            return into.Load(products,
                             Joined(Joined({side.Lift(i), side.Lift(j)}, outer), {own[0], own[2], at.back()}));
          });
      SPLICE splice = Splice(into, _body.Axes(),
                             Joined(outer, {Min(own[0] * _side + own[1], lengths[0] - 1),
                                            Min(own[2] * _side + own[3], lengths[1] - 1), at.back()}));
      splice.Replace(_conv.dot, sum);
      return splice.Value(_body.Value());
    });
  }

  const MATCH& _match;
  const opt::ELEMENT_LOADER& _load;
  TENSOR_BUILDER& _build;
  const BODY& _body;
  CONVOLUTION _conv;
  int64_t _side;
  EXPRS _points;
  EXPRS _tiles;  // The outer axes' extents, and then the tiles along each of the image's.
};

}  // namespace

FUNC_SCOPE Use_winograd(const FUNC_SCOPE& func, const TARGET& target) {
  const auto is_constant = Constant_nodes(func);
  const auto sides = Choose_sides(func, target);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Meta().Has(PROP_BODY) || is_constant[node.Id()]) return std::nullopt;
    // A result is a view of whole tiles, which its users read through.
    const opt::ELEMENT_LOADER load = [&](BODY_BUILDER& into, NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
      const NODE_PTR image = match.Image(operand);
      return sides[operand.Id()] != 0 ? SPLICE(into, image).Element(at, guard) : into.Load(image, at, guard);
    };
    if (const int64_t side = sides[node.Id()]; side != 0) {
      const BODY body(node.Func());
      const CONVOLUTION conv = CONVOLUTION::Of(body).value();
      return WINOGRAD(match, load, build, body, conv, side)
          .Replace(target, Is_from_weights(node, conv.right, is_constant));
    }
    if (std::ranges::none_of(node.Operands(), [&](NODE_PTR operand) { return sides[operand.Id()] != 0; }))
      return std::nullopt;
    return opt::Rebuild(build, node, load);
  });
}

}  // namespace air::codegen::cpu

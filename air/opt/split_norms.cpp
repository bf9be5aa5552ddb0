// GroupNorm and InstanceNorm reduce over an image's positions, which are far apart once its channels are innermost. So
// their statistics are gathered in stages, with vectors along the channels:
//
//   for each block of positions:        it stays in the cache, and threads share the blocks
//     the moments of each channel
//   merge the blocks, and then the channels of each group
//   normalise the image as it lies, by a table of the channels
//
// Moments are a pivot near the mean, and the sums of the deviations from it and of their squares. Merging moves them to
// a common pivot. That is as exact as the corrected two-pass algorithm.
#include <algorithm>

#include "air/ir/launch_kind.h"
#include "air/opt/inline.h"
#include "air/opt/rewrites.h"
#include "air/tensor/composite.h"
#include "air/tensor/infer.h"

namespace air::opt {
namespace {

constexpr int64_t BLOCK = 128;
constexpr int64_t MOMENTS = 3;

// For each tensor, the axis that `layout` is expected to put innermost.
class INNERMOST_AXES {
 public:
  explicit INNERMOST_AXES(const FUNC_SCOPE& func) {
    const auto is_constant = Constant_nodes(func);
    for (const NODE_PTR node : func.Nodes()) {
      if (!node.Type().Is(TYPE_KIND::TENSOR) || is_constant[node.Id()]) continue;
      _moved[node.Id()] = Moved(node);
    }
  }

  bool Has_channels_last(NODE_PTR image) const { return image.Rank() > 2 && _moved[image.Id()] == 1; }

 private:
  std::optional<size_t> Moved(NODE_PTR node) const {
    if (Is_composite(node)) return _moved[node.Operand(0).Id()];
    if (!node.Is(OPCODE::CONTRACT) && !node.Is(OPCODE::MAP) && !node.Is(OPCODE::REDUCE)) return std::nullopt;
    const BODY body(node.Func());
    const auto last_in = [&](AXIS_SET axes) -> std::optional<size_t> {
      for (size_t axis = node.Rank(); axis-- > 0;) {
        if ((body.Free(body.Axes()[axis]) & axes) != 0)
          return axis + 1 < node.Rank() ? std::optional(axis) : std::nullopt;
      }
      return std::nullopt;
    };
    if (node.Is(OPCODE::CONTRACT)) return last_in(body.Free(node.Func().Nodes(OPCODE::DOT)[0].Operand(1)));
    for (const NODE_PTR access : body.Loads()) {
      const LOAD load = access.As<LOAD>();
      const std::optional<size_t> moved = _moved[node.Operand(body.Position(load.tensor)).Id()];
      const bool is_broadcast = (body.Free(body.Axes()) & ~body.Free(access)) != 0;
      if (load.index.empty() || is_broadcast || (!moved && !body.Is_view())) continue;
      if (const auto axis = last_in(body.Free(load.index[moved.value_or(load.index.size() - 1)]))) return axis;
    }
    return std::nullopt;
  }

  ID_MAP<NODE_ID, std::optional<size_t>> _moved;  // Unset if it is the last.
};

SCALAR Moment(BUILDER& build, EXPR which, const SCALARS& moments) {
  return Select(Within_guard(build, which < 1), moments[0],
                Select(Within_guard(build, which < 2), moments[1], moments[2]));
}

SCALAR Count(BUILDER& build, EXPR count) { return Cast(Value_of(build, count), DTYPE::F32); }

// Moments of as many elements each.
struct PARTS {
  EXPR count;
  EXPR elements;
  std::function<SCALAR(EXPR part, EXPR which)> load;
};

SCALARS Merged(BODY_BUILDER& body, const std::vector<PARTS>& lists, EXPR elements) {
  const auto sum = [&](const std::function<SCALAR(const SCALARS& moments, SCALAR count)>& term) {
    SCALAR total;
    for (const PARTS& parts : lists) {
      const SCALAR own = body.Fold(OPCODE::SUM, EXPRS{parts.count}, [&](const EXPRS& at) {
        const auto load = [&](int64_t which) { return parts.load(at[0], elements.Lift(which)); };
        return term({load(0), load(1), load(2)}, Count(body, parts.elements));
      });
      total = total ? total + own : own;
    }
    return total;
  };
  const SCALAR pivot = sum([](const SCALARS& own, SCALAR count) { return count * own[0]; }) / Count(body, elements);
  const SCALAR deviations = sum([&](const SCALARS& own, SCALAR count) { return own[1] + count * (own[0] - pivot); });
  const SCALAR squares = sum([&](const SCALARS& own, SCALAR count) {
    const SCALAR shift = own[0] - pivot;
    return own[2] + shift * (2 * own[1] + count * shift);
  });
  return {pivot, deviations, squares};
}

class IMAGE_NORM {
 public:
  IMAGE_NORM(TENSOR_BUILDER& build, NODE_PTR image, EXPR groups)
      : _build(build),
        _image(image),
        _batch(image.Shape()[0]),
        _channels(image.Shape()[1]),
        _groups(groups),
        _sides(image.Shape()),
        _moments(groups.Lift(MOMENTS)) {
    _sides.erase(_sides.begin(), _sides.begin() + 2);
    _positions = build.Glob().Product(_sides);
  }

  NODE_PTR Normalised(double epsilon) const {
    const NODE_PTR table = Table(Of_groups(Of_channels()), epsilon);
    return _build.Compute(_image.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto entry = [&](int64_t which) { return body.Load(table, {at[0], at[0].Lift(which), at[1]}); };
      return Cast((Widen(body.Load(_image, at)) - entry(0) - entry(1)) * entry(2), _image.Dtype());
    });
  }

 private:
  // [batch, block, moment, channel]
  NODE_PTR Of_blocks(EXPR first, EXPR blocks, EXPR length) const {
    const NODE_PTR moments =
        _build.Compute({_batch, blocks, _moments, _channels}, [&](BODY_BUILDER& body, const EXPRS& at) {
          const auto sum = [&](const std::function<SCALAR(SCALAR)>& term) {
            return body.Fold(OPCODE::SUM, EXPRS{length}, [&](const EXPRS& within) {
              EXPRS index = Delinearize(first + at[1] * length + within[0], _sides);
              index.insert(index.begin(), {at[0], at[3]});
              return term(Widen(body.Load(_image, index)));
            });
          };
          const SCALAR pivot = sum([](SCALAR x) { return x; }) / Count(body, Max(length, 1));
          const SCALAR deviations = sum([&](SCALAR x) { return x - pivot; });
          return Moment(body, at[2], {pivot, deviations, sum([&](SCALAR x) { return (x - pivot) * (x - pivot); })});
        });
    if (moments.Is(OPCODE::REDUCE)) moments.Set_attr(KIND_KEY, Name_of(LAUNCH_KIND::NORM));
    return moments;
  }

  // [batch, 1, moment, channel]
  NODE_PTR Of_channels() const {
    const EXPR one = _batch.Lift(1);
    if (_positions.Range().max <= 2 * BLOCK) return Of_blocks(one - 1, one, _positions);
    const EXPR rest = _positions % BLOCK;
    std::vector<std::pair<NODE_PTR, EXPR>> blocks = {
        {Of_blocks(one - 1, _positions / BLOCK, one * BLOCK), one * BLOCK}};
    if (rest != 0) blocks.emplace_back(Of_blocks(_positions / BLOCK * BLOCK, one, rest), rest);
    return _build.Compute({_batch, one, _moments, _channels}, [&](BODY_BUILDER& body, const EXPRS& at) {
      std::vector<PARTS> lists;
      lists.reserve(blocks.size());
      for (const auto& [moments, length] : blocks) {
        const auto load = [&, own = moments](EXPR block, EXPR which) {
          return body.Load(own, {at[0], block, which, at[3]});
        };
        lists.push_back({moments.Shape()[1], length, load});
      }
      return Moment(body, at[2], Merged(body, lists, _positions));
    });
  }

  // [batch, 1, moment, group]
  NODE_PTR Of_groups(NODE_PTR channels) const {
    const EXPR size = _channels / _groups;
    if (size == 1) return channels;
    return _build.Compute({_batch, size.Lift(1), _moments, _groups}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto load = [&](EXPR part, EXPR which) {
        return body.Load(channels, {at[0], at[1], which, at[3] * size + part});
      };
      return Moment(body, at[2], Merged(body, {{size, _positions, load}}, size * _positions));
    });
  }

  // [batch, entry, channel]: the pivot, the mean's distance from that, and the scale.
  NODE_PTR Table(NODE_PTR groups, double epsilon) const {
    const EXPR size = _channels / _groups;
    return _build.Compute({_batch, _moments, _channels}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto load = [&](int64_t which) {
        return body.Load(groups, {at[0], size.Lift(0), size.Lift(which), at[2] / size});
      };
      const SCALAR count = Count(body, size * _positions);
      const SCALAR correction = load(1) / count;
      const SCALAR variance = Max(load(2) / count - correction * correction, 0);
      return Moment(body, at[1], {load(0), correction, 1 / Sqrt(variance + epsilon)});
    });
  }

  TENSOR_BUILDER& _build;
  NODE_PTR _image;
  EXPR _batch, _channels, _groups;
  EXPRS _sides;
  EXPR _moments, _positions;
};

// An exporter reshapes an image for its norm, and a quantiser puts its conversions after that.
struct NORMED_IMAGE {
  static std::optional<NORMED_IMAGE> Of(const MATCH& match, const INNERMOST_AXES& innermost);

  NODE_PTR image;
  EXPR groups;
};

// Only if the norm is over all positions of whole channels.
std::optional<NORMED_IMAGE> NORMED_IMAGE::Of(const MATCH& match, const INNERMOST_AXES& innermost) {
  constexpr size_t MAX_BETWEEN = 8;
  const NODE_PTR norm = match.Node();
  const size_t kept = norm.Rank() - norm.Ints().size();
  if (kept < 1 || kept > 2 || norm.Ints().empty() || std::cmp_not_equal(std::ranges::min(norm.Ints()), kept) ||
      Size_of(norm.Dtype()) > Size_of(DTYPE::F32) || norm.Type().Elements() == 0)
    return std::nullopt;
  NORMED_IMAGE found{norm.Operand(0), kept == 1 ? norm.Glob().Int(1) : norm.Shape()[1]};
  size_t maps = 0;
  for (NODE_PTR node = found.image; node.Is(OPCODE::MAP) && node.Operand_count() == 1 && maps++ < MAX_BETWEEN;
       node = node.Operand(0)) {
    if (!match.May_absorb(node) ||
        (!Is_reshape(node) && (node.Shape() != node.Operand(0).Shape() || BODY(node.Func()).Is_view())))
      break;
    if (Is_reshape(node) && innermost.Has_channels_last(node.Operand(0))) found.image = node.Operand(0);
  }
  if (!innermost.Has_channels_last(found.image) || !found.groups.Constant() ||
      found.image.Shape()[0] != norm.Shape()[0] || found.image.Shape()[1] % found.groups != 0)
    return std::nullopt;
  return found;
}

// The norm's operand in the image's shape.
NODE_PTR Operand_as_image(const MATCH& match, TENSOR_BUILDER& build, const NORMED_IMAGE& normed) {
  const NODE_PTR operand = match.Node().Operand(0);
  return build.Compute(normed.image.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SPLICE::LOADER load = [&](NODE_PTR tensor, const EXPRS& at, const EXPRS& guard) {
      return tensor == normed.image ? body.Load(match.Image(tensor), at, guard)
                                    : SPLICE(body, tensor, load).Element(at, guard);
    };
    return load(operand, Delinearize(normed.image.Type().Bare().Offset(index), operand.Shape()), {});
  });
}

}  // namespace

FUNC_SCOPE Split_norms(const FUNC_SCOPE& func) {
  const INNERMOST_AXES innermost(func);
  // `layout` would lose the channels of a reshaped result, so its users inline it until one has the image's shape.
  ID_MAP<NODE_ID, NODE_PTR> reshaped_from;
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const auto note = [&](NODE_PTR image) {
      reshaped_from[node.Id()] = image.Shape() == node.Shape() ? NODE_PTR() : image;
    };
    if (const auto found = node.Is(OPCODE::LAYER_NORM) ? NORMED_IMAGE::Of(match, innermost) : std::nullopt) {
      note(found->image);
      const IMAGE_NORM norm(build, Operand_as_image(match, build, *found), found->groups);
      const NODE_PTR normalised = norm.Normalised(node.As<NORMALISATION>().epsilon);
      build.Declare(node.Type().Tensor_attrs());
      return build.Reshape(normalised, node.Shape());
    }
    for (const NODE_PTR operand : node.Is(OPCODE::MAP) ? node.Operands() : NODES()) {
      if (!reshaped_from[operand.Id()] || match.Users(operand) != 1 || !match.May_absorb(operand) ||
          !match.Image(operand).Is(OPCODE::MAP) || operand.Type().Elements() != node.Type().Elements())
        continue;
      note(reshaped_from[operand.Id()]);
      return Rebuild(match, build, {operand});
    }
    return std::nullopt;
  });
}

}  // namespace air::opt

// Each class's boxes are visited best first, a chunk at a time, until it has enough:
//
//   repeat while some class needs more:
//     drop the boxes that overlap one that the last round kept       nothing in the first round
//     select the best chunk of those that are left
//     keep each of those that overlaps no better one that is kept
//
// So with a small limit, most boxes are only ever compared by their score.
#include <cmath>

#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// A box is its low and high end along one axis, and then along the other.
constexpr int64_t ENDS = 4;
using BOX = std::function<SCALAR(int64_t end)>;

class SUPPRESSION {
 public:
  explicit SUPPRESSION(ONNX_CALL& call)
      : _call(call),
        _build(call.Builder()),
        _name(call.Context().Size_name()),
        _scores(Widened(_build, call.Input(1, 3))),
        _classes(Part(_scores.Shape(), 0, 2)),
        _count(_scores.Shape()[2]),
        _zero(_count.Lift(0)) {
    Require_shape(_build, call.Input(0), {_classes[0], _count, _zero + ENDS}, "boxes");
  }

  NODE_PTR Selected() {
    const NODE_PTR limit = _build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
      return Min(Max(Given(body, 2, DTYPE::I64, 0), 0), Value_of(body, _count));
    });
    const auto known = _call.Context().Known_sizes(limit);
    _most = known ? known->at(0) : Measure(_build, limit, _count, _name + ".limit");
    if (_most == 0 || _scores.Type().Elements() == 0) return Filled(_build, {_zero, _zero + 3}, DTYPE::I64, 0);
    _boxes = Ends();
    // A box that is out of the running has a score of minus infinity.
    const NODE_PTR scores = _build.Compute(_scores.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR score = body.Load(_scores, at);
      return Select(Given(body, 4, score.Dtype(), -HUGE_VAL) < score, score, score.Like(-HUGE_VAL));
    });
    _chunk = Chunk_size(scores);

    const NODES initial = {scores, Filled(_build, Of_classes({_zero + ENDS, _chunk}), _boxes.Dtype(), 0),
                           Filled(_build, Of_classes({_most + 1}), DTYPE::I64, 0),
                           Filled(_build, _classes, DTYPE::I64, 0)};
    const NODE_PTR has_work =
        _build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) { return Within_guard(body, _chunk > 0); });
    REPEAT_BUILDER repeat(_build, _name + ".chunks", {_count, has_work}, initial);
    const NODES found = Run_round(repeat);
    return Listed(found[2], found[3]);
  }

 private:
  EXPRS Of_classes(const EXPRS& more) const { return Chained({_classes, more}); }

  SCALAR Given(BODY_BUILDER& body, size_t position, DTYPE dtype, double absent) const {
    const bool is_given = _call.Has_input(position) && _call.Input(position).Type().Elements() != 0;
    return is_given ? Cast(Load_single(body, _call.Input(position)), dtype) : Literal(body, dtype, absent);
  }

  NODE_PTR Greatest(NODE_PTR values) const {
    return _build.Map({_build.Reduce(OPCODE::GREATEST, values, Axes_from(0, values.Rank()))},
                      [](SCALAR value) { return Max(value, 0); });
  }

  // [batch, end, box]
  NODE_PTR Ends() const {
    return _build.Compute({_classes[0], _zero + ENDS, _count}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto own = [&](int64_t part) { return Widen(body.Load(_call.Input(0), {at[0], at[2], at[1] / 2 + part})); };
      const SCALAR is_high = Within_guard(body, at[1] % 2 > 0);
      if (_call.Int("center_point_box", 0) != 0) return Select(is_high, own(0) + own(2) / 2, own(0) - own(2) / 2);
      return Select(is_high, Max(own(0), own(2)), Min(own(0), own(2)));
    });
  }

  // Often one chunk is enough. It has room for at most one more than any class has, which shows that none is left.
  EXPR Chunk_size(NODE_PTR scores) const {
    constexpr int64_t MAX_CHUNK = 256;
    constexpr int64_t SPARE = 16;
    const EXPR bound = Min(Min(_most + _most / 4 + SPARE, MAX_CHUNK), _count);
    const NODE_PTR ones = _build.Map({scores}, [](SCALAR score) { return Cast(-HUGE_VAL < score, DTYPE::I32); });
    const NODE_PTR size = _build.Map({Greatest(_build.Reduce(OPCODE::SUM, ones, {2}))}, [&](SCALAR candidates) {
      return Min(Cast(candidates + Min(candidates, 1), DTYPE::I64), Value_of(candidates.Builder(), bound));
    });
    return Measure(_build, size, Min(bound.Upper_bound(), Min(_count, MAX_CHUNK)), _name + ".chunk");
  }

  // Whether the intersection over the union passes the threshold. It does not with a NaN.
  SCALAR Overlaps(BODY_BUILDER& body, const BOX& a, const BOX& b) const {
    const auto area = [](const BOX& box) { return (box(1) - box(0)) * (box(3) - box(2)); };
    const auto shared = [&](int64_t low) { return Max(Min(a(low + 1), b(low + 1)) - Max(a(low), b(low)), 0); };
    const SCALAR both = shared(0) * shared(2);
    return Given(body, 3, both.Dtype(), 0) < both / (area(a) + area(b) - both);
  }

  static BOX Box(BODY_BUILDER& body, NODE_PTR ends, const EXPRS& outer, EXPR which) {
    return [&body, ends, outer, which](int64_t end) {
      return body.Load(ends, Chained({outer, {which.Lift(end), which}}));
    };
  }

  NODE_PTR Without_overlapping(NODE_PTR scores, NODE_PTR kept, EXPR count) const {
    return _build.Compute(scores.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR hit = body.Fold(OPCODE::GREATEST, EXPRS{count}, [&](const EXPRS& other) {
        return Cast(Overlaps(body, Box(body, _boxes, {at[0]}, at[2]), Box(body, kept, Part(at, 0, 2), other[0])),
                    DTYPE::I32);
      });
      const SCALAR score = body.Load(scores, at);
      return Select(0 < hit, score.Like(-HUGE_VAL), score);
    });
  }

  // 1 for each box of the chunk that is kept, and else 0.
  NODE_PTR Kept(NODE_PTR ends, NODE_PTR is_candidate) const {
    const NODE_PTR overlaps = _build.Compute(Of_classes({_chunk, _chunk}), [&](BODY_BUILDER& body, const EXPRS& at) {
      return Overlaps(body, Box(body, ends, Part(at, 0, 2), at[2]), Box(body, ends, Part(at, 0, 2), at[3]));
    });
    return Updated(_build, Filled(_build, is_candidate.Shape(), DTYPE::I32, 0), is_candidate.Shape(), 1,
                   [&](BODY_BUILDER& body, NODE_PTR kept, const EXPRS& at) -> PLACEMENT {
                     // The later ones are still 0.
                     const SCALAR hits = body.Fold(OPCODE::SUM, EXPRS{_chunk}, [&](const EXPRS& other) {
                       return And(body.Load(kept, With(at, 2, other[0])),
                                  Cast(body.Load(overlaps, Chained({at, other})), DTYPE::I32));
                     });
                     return {at, Cast(And(Equal(hits, 0), body.Load(is_candidate, at)), DTYPE::I32)};
                   });
  }

  // It carries the scores, the ends of the boxes that the last round kept, the picks of each class and their number.
  NODES Run_round(REPEAT_BUILDER& repeat) const {
    const NODE_PTR scores =
        Without_overlapping(repeat.Carried(0), repeat.Carried(1), _chunk * Min(repeat.Counter(), 1));
    const NODE_PTR order = Sorted_positions(_build, scores, _chunk, true);
    const EXPRS shape = Of_classes({_chunk});
    const auto box = [&](BODY_BUILDER& body, const EXPRS& at) {
      return Clamped_index(body, body.Load(order, at), _count);
    };
    const NODE_PTR is_candidate = _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      return -HUGE_VAL < body.Load(scores, With(at, 2, box(body, at)));
    });
    const NODE_PTR ends = _build.Compute(repeat.Carried(1).Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(_boxes, {at[0], at[2], box(body, {at[0], at[1], at[3]})});
    });
    const NODE_PTR kept = Kept(ends, is_candidate);
    const NODE_PTR ranks = Accumulated(_build, OPCODE::ADD, kept, 2);
    // What is not kept, or is past the limit, goes to a spare position.
    const NODE_PTR picks =
        Updated(_build, repeat.Carried(2), shape, 1, [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
          const SCALAR position =
              body.Load(repeat.Carried(3), Part(at, 0, 2)) + Cast(body.Load(ranks, at), DTYPE::I64) - 1;
          const SCALAR chosen = Select(0 < body.Load(kept, at), position, Value_of(body, _most));
          return {With(at, 2, Clamped_index(body, chosen, _most + 1)), body.Load(order, at)};
        });
    const NODE_PTR taken = _build.Compute(_classes, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR more = Cast(body.Load(ranks, Chained({at, {Max(_chunk - 1, 0)}})), DTYPE::I64);
      return Min(body.Load(repeat.Carried(3), at) + more, Value_of(body, _most));
    });
    const NODE_PTR needs_more = _build.Compute(_classes, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR was_full = body.Load(is_candidate, Chained({at, {Max(_chunk - 1, 0)}}));
      return And(was_full, body.Load(taken, at) < Value_of(body, _most));
    });
    const NODE_PTR kept_ends = _build.Compute(ends.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR end = body.Load(ends, at);
      return Select(0 < body.Load(kept, {at[0], at[1], at[3]}), end, end.Like(NAN));
    });
    const NODE_PTR unvisited =
        Updated(_build, scores, shape, 1, [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
          return {With(at, 2, box(body, at)), Literal(body, scores.Dtype(), -HUGE_VAL)};
        });
    return repeat.Finish({unvisited, kept_ends, picks, taken}, {}, _build.Reduce(OPCODE::GREATEST, needs_more, {0, 1}))
        .carried;
  }

  // A row of the batch, the class and the box for each pick.
  NODE_PTR Listed(NODE_PTR picks, NODE_PTR taken) const {
    const EXPRS shape = Of_classes({Measure(_build, Greatest(taken), _most, _name + ".picks")});
    const NODE_PTR is_pick = _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Value_of(body, at[2]) < body.Load(taken, Part(at, 0, 2));
    });
    const EXPR total = is_pick.Type().Elements();
    const NODE_PTR positions =
        True_positions(_build, _build.Reshape(is_pick, {total}), _call.Context().Size_bound(), _name);
    const NODE_PTR listed = _build.Reshape(_build.View(picks, shape, [](EXPRS at) { return at; }), {total});
    return _build.Compute({positions.Shape()[0], _zero + 3}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Select(Within_guard(body, at[1] >= 2),
                    Load_picked(body, listed, {Data_index(body, positions, {at[0]}, total)}),
                    Coordinate(body, body.Load(positions, {at[0]}), shape, at[1]));
    });
  }

  ONNX_CALL& _call;
  TENSOR_BUILDER& _build;
  std::string _name;
  NODE_PTR _scores;
  EXPRS _classes;  // The batch and the classes.
  EXPR _count, _zero;
  EXPR _most, _chunk;
  NODE_PTR _boxes;
};

}  // namespace

NODE_PTR Import_non_max_suppression(ONNX_CALL& call) { return SUPPRESSION(call).Selected(); }

}  // namespace air::onnx

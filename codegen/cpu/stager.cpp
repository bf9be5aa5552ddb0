#include "codegen/cpu/stager.h"

#include <algorithm>

#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

constexpr int64_t SIDE = MATRIX_FORM::SIDE;
constexpr int64_t LINE_WORDS = MATRIX_FORM::LINE_WORDS;
constexpr int64_t PART_WORDS = MATRIX_FORM::PART_WORDS;
constexpr int64_t QUAD = FORMAT::QUAD;

// Where a vector lies in a staged row, counted in units of which a word has `per_word`. It must not straddle two steps.
EXPR In_row(EXPR at, int64_t per_word, int64_t parts) {
  const EXPR first = LOOP_BUILDER::At_lane(at, 0);
  const int64_t step = LINE_WORDS * per_word;
  return first / step * (parts * PART_WORDS * per_word) + first % step + (at - first);
}

}  // namespace

bool STAGER::Transposes(const BODY& body, const OPERAND& operand) {
  return !Is_contiguous(body, operand.value, operand.across) && Is_contiguous(body, operand.value, operand.along);
}

EXPR STAGER::Panel_spare(const BODY& body, const MATRIX_FORM& form, const OPERAND& operand) {
  const EXPR depth = Volume(body, operand.along);
  return Transposes(body, operand) ? Row_spare(depth) + form.Panel_words(depth) : depth.Lift(0);
}

void STAGER::Clear(NODE_PTR words, EXPR at, int64_t count) const {
  _loop.Vectorised(at.Lift(count), [&](EXPR word) { _loop.Write(words, at + word, Literal(_loop, DTYPE::I32, 0)); });
}

void STAGER::Write(NODE_PTR line, EXPR k, SCALAR value, int64_t parts) const {
  const DTYPE dtype = _form.mma->left;
  const NODE_PTR elements = _loop.Advance_as(dtype, line, k.Lift(0));
  const EXPR at = In_row(k, _form.Per_word(), parts);
  _loop.Write(elements, at, Cast(value, dtype));
  if (parts > 1) _loop.Write(elements, at + PART_WORDS * _form.Per_word(), Cast(Second_part(Widen(value)), dtype));
}

bool STAGER::Lies_in_words(NODE_PTR value, const NODES& run) const {
  if (!value.Is(OPCODE::LOAD) || value.Dtype() != _form.mma->left || !Is_contiguous(_body, value, run)) return false;
  const EXPR offset = value.As<LOAD>().Offset();
  const EXPR start = offset - value.Glob().Tensor_type(value.Dtype(), Extents(run)).Offset(Vars(run));
  return (_body.Free(start) & _body.Free(run)) == 0 && start % _form.Per_word() == 0 &&
         Volume(_body, run) % _form.Per_word() == 0;
}

// `first` and `length` count words. Where the load's guard fails, it gives zeros.
void STAGER::Copy_words(NODE_PTR line, LOWERING at, NODE_PTR load, EXPR first, EXPR length) const {
  EXPRS guard = load.As<LOAD>().guard;
  for (EXPR& part : guard) part = at.Index(part);
  const EXPR offset = at.Offset(load);
  const SCALAR is_inside = Within_guard(_loop, guard);
  const auto fill = [&](const std::function<SCALAR(EXPR)>& value) {
    _loop.Vectorised(length, [&](EXPR word) { _loop.Write(line, In_row(first + word, 1, 1), value(word)); });
  };
  _loop.If(is_inside, [&] {
    const NODE_PTR words = _loop.Advance_as(DTYPE::I32, at.Pointer(load), offset);
    fill([&](EXPR word) { return _loop.Read(words, word); });
  });
  _loop.If(Not(is_inside), [&] { fill([&](EXPR) { return Literal(_loop, DTYPE::I32, 0); }); });
}

// A row comes in runs that are contiguous in the source, such as the taps of a convolution.
void STAGER::Row(NODE_PTR tile, EXPR row, LOWERING at, NODE_PTR value, const NODES& depth, int64_t parts) const {
  const NODE_PTR stored = Is_widened_bf16(value) ? PRODUCT::Unwidened(value) : value;
  const auto axes = Split_tail(depth, [&](const NODES& tail) { return Is_contiguous(_body, stored, tail); });
  const EXPR total = Volume(_body, depth);
  const EXPR length = Volume(_body, axes.second);
  const NODE_PTR line = _loop.Advance(tile, row * LINE_WORDS);
  at.Hoist(stored);
  _loop.If(total % _form.Step() > 0, [&] {
    for (int64_t part = 0; part < parts; ++part)
      Clear(line, (total / _form.Step() * parts + part) * PART_WORDS, LINE_WORDS);
  });
  const auto for_each_run = [&](const std::function<void(const LOWERING&, EXPR)>& block) {
    _loop.Serial(Volume(_body, axes.first), [&](EXPR run) { block(at.At(axes.first, run), run * length); });
  };
  const auto has_whole = [&](int64_t unit) { return axes.first.empty() || length % unit == 0; };

  const int64_t per_word = _form.Per_word();
  if (parts == 1 && Lies_in_words(stored, axes.second) && has_whole(_loop.Lanes() * per_word)) {
    return for_each_run([&](const LOWERING& run, EXPR first) {
      Copy_words(line, run.At(axes.second, total.Lift(0)), stored, first / per_word, length / per_word);
    });
  }
  const auto for_each_vector = [&](const std::function<void(EXPR, SCALAR)>& write) {
    for_each_run([&](const LOWERING& run, EXPR first) {
      _loop.Vectorised(length, [&](EXPR k) { write(first + k, run.At(axes.second, k).Value(stored)); });
    });
  };
  if (has_whole(_loop.Lanes())) return for_each_vector([&](EXPR k, SCALAR x) { Write(line, k, x, parts); });
  // Vectors would straddle steps, so the runs are joined first.
  const NODE_PTR joined = _loop.Advance_as(stored.Dtype(), _spare, total.Lift(0));
  for_each_vector([&](EXPR k, SCALAR x) { _loop.Write(joined, k, x); });
  _loop.Vectorised(total, [&](EXPR k) { Write(line, k, _loop.Read(joined, k), parts); });
}

void STAGER::Row(NODE_PTR tile, EXPR row, NODE_PTR floats, EXPR from_step, EXPR to_step) const {
  const NODE_PTR line = _loop.Advance(tile, row * LINE_WORDS);
  _loop.Range(from_step, to_step, to_step, [&](EXPR step) {
    _loop.Vectorised(step.Lift(_form.Step()), [&](EXPR within) {
      const EXPR k = step * _form.Step() + within;
      Write(line, k, _loop.Read(floats, k), _form.left_parts);
    });
  });
}

void STAGER::Panel(NODE_PTR panel, EXPR number, const LOWERING& at, const OPERAND& operand,
                   std::optional<std::pair<EXPR, EXPR>> span) const {
  const EXPR columns = Volume(_body, operand.across);
  const EXPR depth = Volume(_body, operand.along);
  const EXPR first = number * SIDE;
  const EXPR end = Min(first + SIDE, columns);
  if (!span && Transposes(_body, operand)) {
    const NODE_PTR tile = _loop.Advance(_spare, Row_spare(depth));
    _loop.Range(first, end, columns, [&](EXPR column) {
      Row(tile, column - first, at.At(operand.across, column), operand.value, operand.along, _form.right_parts);
    });
    return Transpose(panel, tile, _form.Panel_words(depth) / PART_WORDS);
  }

  const EXPR from = span ? span->first : depth.Lift(0);
  const EXPR to = span ? span->second : depth;
  const int64_t quads = _form.Step() / QUAD;
  const int lanes = _loop.Lanes();
  _loop.Range(from / _form.Step() * quads, Ceil_div(to, _form.Step()) * quads, Ceil_div(depth, _form.Step()) * quads,
              [&](EXPR quad) {
                const auto vector = [&](EXPR column) {
                  SCALARS values;
                  for (EXPR k = quad * QUAD; std::ssize(values) < QUAD; k = k + 1) {
                    const SCALAR value =
                        at.At(operand.across, column).At(operand.along, Min(k, depth - 1)).Value(operand.value);
                    values.push_back(Select(Within_guard(_loop, from <= k && k < to), value, value.Like(0)));
                  }
                  Quad(panel, quad * QUAD, LOOP_BUILDER::At_lane(column, 0) - first, values);
                };
                _loop.Range(first / lanes, end / lanes, columns / lanes,
                            [&](EXPR i) { vector(i * lanes + _loop.Lane()); });
                _loop.Tail(end, columns, vector);
              });
}

void STAGER::Quad(NODE_PTR panel, EXPR k, EXPR column, const SCALARS& quad) const {
  const EXPR first = LOOP_BUILDER::At_lane(column, 0);
  const int64_t group = _form.Group_words();
  for (int64_t part = 0; part < _form.right_parts; ++part) {
    const auto own = [&](size_t i) { return part == 0 ? quad[i] : Second_part(quad[i]); };
    const SCALAR low = _loop.Pair(own(0), own(1));
    const SCALAR high = _loop.Pair(own(2), own(3));
    const EXPR at = (k / _form.Step() * _form.right_parts + part) * PART_WORDS + k % _form.Step() / QUAD * (2 * SIDE) +
                    first * group + _loop.Lane();
    _loop.Write(panel, at, group == 1 ? low : _loop.Zip(low, high, 0, 1));
    _loop.Write(panel, at + (group == 1 ? SIDE : _loop.Lanes()), group == 1 ? high : _loop.Zip(low, high, 1, 1));
  }
}

void STAGER::Clear_last_step(NODE_PTR panel, EXPR depth) const {
  const int64_t words = _form.right_parts * PART_WORDS;
  _loop.If(depth % _form.Step() > 0, [&] { Clear(panel, depth / _form.Step() * words, words); });
}

// Each block is one part of one step. A square of vectors is transposed by zipping its halves, once for each bit of its
// side.
void STAGER::Transpose(NODE_PTR panel, NODE_PTR tile, EXPR blocks) const {
  const int64_t lanes = _loop.Lanes();
  const int64_t group = _form.Group_words();
  const int64_t side = lanes / group;
  const EXPRS grid = {blocks, blocks.Lift(SIDE / side), blocks.Lift(LINE_WORDS / lanes)};
  _loop.Serial(grid[0] * grid[1] * grid[2], [&](EXPR square) {
    const EXPRS at = Delinearize(square, grid);
    const NODE_PTR from = _loop.Advance(tile, at[0] * PART_WORDS + at[1] * (side * LINE_WORDS) + at[2] * lanes);
    const NODE_PTR to = _loop.Advance(panel, at[0] * PART_WORDS + at[2] * (lanes * SIDE) + at[1] * lanes);
    SCALARS vectors;
    for (int64_t i = 0; i < side; ++i) vectors.push_back(_loop.Read(from, _loop.Lane() + i * LINE_WORDS));
    for (int64_t done = 1; done < side; done *= 2) {
      SCALARS zipped;
      for (size_t i = 0; i < vectors.size(); ++i)
        zipped.push_back(
            _loop.Zip(vectors[i / 2], vectors[(i + vectors.size()) / 2], static_cast<int64_t>(i % 2), group));
      vectors = zipped;
    }
    for (int64_t i = 0; i < side; ++i)
      _loop.Write(to, _loop.Lane() + i * SIDE * group, vectors[static_cast<size_t>(i)]);
  });
}

}  // namespace air::codegen::cpu

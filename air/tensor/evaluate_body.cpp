// Interprets a body on a block of elements at a time, which makes it fast enough to pack a model's weights.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <unordered_map>

#include "air/base/diagnostic.h"
#include "air/ir/expr_tab.h"
#include "air/ir/field_views.h"
#include "air/tensor/arithmetic.h"
#include "air/tensor/body.h"
#include "air/tensor/encode.h"
#include "air/tensor/evaluate.h"
#include "air/tensor/scalar.h"

namespace air {
namespace {

constexpr size_t BLOCK_SIZE = 1024;
using LANE_VALUES = std::vector<NUMBER>;

// Steps a row-major index. Returns false when it wraps around.
bool Advance(std::vector<int64_t>& index, const std::vector<int64_t>& extents) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

NUMBER Reinterpret(DTYPE from, DTYPE to, NUMBER value) {
  std::array<std::byte, sizeof(NUMBER)> bytes{};
  Write_element(from, value, bytes.data());
  return Read_element(to, bytes.data());
}

class INTERPRETER {
 public:
  INTERPRETER(const FUNC_SCOPE& body, std::span<const BLOB> operands, std::span<const int64_t> dims)
      : _body(body), _dims(dims), _blocks(body.Size()), _is_current(body.Size()) {
    for (const BLOB& operand : operands) _operands.push_back(operand.Bytes());
  }

  void Run(const BYTE_SINK& sink) {
    const DTYPE dtype = _body.Value().Dtype();
    const auto size = static_cast<size_t>(Size_of(dtype));
    const bool is_scatter = _body.Value().Is(OPCODE::PLACE);
    const PLACE place = is_scatter ? _body.Value().As<PLACE>() : PLACE{{}, _body.Value()};
    for (const EXPR extent : Extents(_body.Axes())) _extents.push_back(extent.Evaluate(_dims));
    std::vector<int64_t> index(_extents.size());
    std::vector<std::byte> bytes;
    if (is_scatter) {
      std::span<const std::byte>& base = _operands[_body.Position(place.target.Operand(0))];
      bytes.assign(base.begin(), base.end());
      if (place.serial > 0) base = bytes;
    }
    for (size_t left = Byte_size(dtype, _extents) / size; left > 0; left -= _lanes) {
      _lanes = std::min(left, place.serial > 0 ? 1 : BLOCK_SIZE);
      std::fill(_is_current.begin(), _is_current.end(), false);
      std::vector<NUMBER*> axes;
      for (const NODE_PTR axis : _body.Axes()) axes.push_back(Set(axis, LANE_VALUES(_lanes)).data());
      for (size_t lane = 0; lane < _lanes; ++lane, Advance(index, _extents)) {
        for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis][lane].integer = index[axis];
      }
      const LANE_VALUES& values = Value(place.value);
      if (is_scatter) {
        Value(place.target);  // Fails if it lies outside the tensor.
        const LANE_VALUES offsets = Index(place.target.As<LOAD>().Offset());
        for (size_t lane = 0; lane < _lanes; ++lane)
          Write_element(dtype, values[lane], &bytes[static_cast<size_t>(offsets[lane].integer) * size]);
        continue;
      }
      bytes.resize(_lanes * size);
      for (size_t lane = 0; lane < _lanes; ++lane) Write_element(dtype, values[lane], &bytes[lane * size]);
      sink(bytes);
    }
    if (is_scatter) sink(bytes);
  }

 private:
  LANE_VALUES& Set(NODE_PTR node, LANE_VALUES block) {
    _is_current[node.Id().Value()] = true;
    return _blocks[node.Id().Value()] = std::move(block);
  }

  const LANE_VALUES& Value(NODE_PTR node) {
    return _is_current[node.Id().Value()] ? _blocks[node.Id().Value()] : Set(node, Compute(node));
  }

  template <typename LANE>
  LANE_VALUES Each_lane(const LANE& lane) const {
    LANE_VALUES block(_lanes);
    for (size_t i = 0; i < _lanes; ++i) block[i] = lane(i);
    return block;
  }

  LANE_VALUES Filled(NUMBER value) const {
    return Each_lane([&](size_t) { return value; });
  }

  LANE_VALUES Compute(NODE_PTR node) {
    if (const auto literal = Literal_value(node)) return Filled(*literal);
    if (node.Is(OPCODE::INDEX)) return Index(node.Expr());
    if (node.Is(OPCODE::WITHIN)) return Guard(node.Exprs());
    if (node.Is(OPCODE::LOAD)) return Load(node.As<LOAD>());
    if (node.Is(OPCODE::ATTEND)) return Attend(node);
    if (node.Is(OPCODE::RANKED)) return Ranked(node);
    if (node.Meta().Has(PROP_FOLD)) return Is_shared(node) ? Shared_fold(node) : Fold(node);

    const DTYPE from = node.Operand(0).Dtype();
    const DTYPE to = node.Dtype();
    const OPCODE opcode = node.Opcode();
    const LANE_VALUES& a = Value(node.Operand(0));
    const LANE_VALUES& b = Value(node.Operand(node.Operand_count() - 1));
    if (opcode == OPCODE::CHECK) return Check(a, node.Type().Bound().Evaluate(_dims));
    if (opcode == OPCODE::CAST) return Each_lane([&](size_t i) { return Convert(from, to, a[i]); });
    if (opcode == OPCODE::BITCAST) return Each_lane([&](size_t i) { return Reinterpret(from, to, a[i]); });
    if (opcode == OPCODE::SELECT) {
      const LANE_VALUES& chosen = Value(node.Operand(1));
      return Each_lane([&](size_t i) { return a[i].integer != 0 ? chosen[i] : b[i]; });
    }
    return Each_lane([&](size_t i) { return Narrow(to, Compute_arithmetic(opcode, from, a[i], b[i])); });
  }

  static LANE_VALUES Check(const LANE_VALUES& indices, int64_t extent) {
    for (const NUMBER index : indices) {
      if (index.integer < 0 || index.integer >= extent)
        Fail("index {} is out of range for an axis of size {}", index.integer, extent);
    }
    return indices;
  }

  LANE_VALUES Atom(EXPR_TAB& tab, const ATOM& atom) {
    if (atom.kind == ATOM_KIND::DIM) return Filled({.integer = tab.Of(atom).Evaluate(_dims)});
    if (atom.kind == ATOM_KIND::VAR) return Value(_body.Func().Node(NODE_ID(atom.leaf)));
    const LANE_VALUES left = Index(tab.Left(atom));
    const LANE_VALUES right = Index(tab.Right(atom));
    return Each_lane(
        [&](size_t i) { return NUMBER{.integer = Apply_atom(atom.kind, left[i].integer, right[i].integer)}; });
  }

  LANE_VALUES Index(EXPR expr) {
    EXPR_TAB& tab = expr.Tab();
    LANE_VALUES sum(_lanes);
    for (const TERM& term : tab.Terms(expr)) {
      LANE_VALUES product = Filled({.integer = term.coefficient});
      for (const ATOM_ID factor : tab.Factors(term)) {
        const LANE_VALUES atom = Atom(tab, tab.Atom(factor));
        for (size_t i = 0; i < _lanes; ++i)
          __builtin_mul_overflow(product[i].integer, atom[i].integer, &product[i].integer);
      }
      for (size_t i = 0; i < _lanes; ++i) __builtin_add_overflow(sum[i].integer, product[i].integer, &sum[i].integer);
    }
    return sum;
  }

  LANE_VALUES Guard(const EXPRS& guard) {
    LANE_VALUES holds = Filled({.integer = 1});
    for (const EXPR part : guard) {
      const LANE_VALUES value = Index(part);
      for (size_t i = 0; i < _lanes; ++i) holds[i].integer &= value[i].integer >= 0 ? 1 : 0;
    }
    return holds;
  }

  LANE_VALUES Load(const LOAD& load) {
    const std::span<const std::byte> bytes = _operands[_body.Position(load.tensor)];
    const ENCODING encoding = load.tensor.Type().Encoding();
    const DTYPE dtype = load.tensor.Type().Storage_dtype();
    const auto size = static_cast<size_t>(Size_of(dtype));
    const size_t elements = bytes.size() / size;
    const LANE_VALUES holds = Guard(load.guard);
    const LANE_VALUES offsets = Index(load.Offset());
    const LANE_VALUES columns = encoding == ENCODING::NONE ? LANE_VALUES() : Index(load.index[load.index.size() - 2]);
    const LANE_VALUES steps = encoding == ENCODING::NONE ? LANE_VALUES() : Index(load.index.back());
    return Each_lane([&](size_t i) {
      if (holds[i].integer == 0) return NUMBER{};
      const auto offset = static_cast<size_t>(offsets[i].integer);
      if (offset >= elements) Fail("a load reads outside its {}", load.tensor.Type().Text());
      if (encoding == ENCODING::NONE) return Read_element(dtype, &bytes[offset * size]);
      return NUMBER{.real = Decode_element(encoding, bytes, offsets[i].integer, columns[i].integer, steps[i].integer)};
    });
  }

  template <typename VISIT>
  void For_each_point(const NODES& axes, const VISIT& visit) {
    std::vector<int64_t> extents;
    for (const EXPR extent : Extents(axes)) extents.push_back(extent.Evaluate(_dims));
    if (std::ranges::any_of(extents, [](int64_t extent) { return extent <= 0; })) return;
    const AXIS_SET changing = _body.Free(axes);
    const NODES nodes = _body.Func().Nodes();
    std::vector<int64_t> index(axes.size());
    do {
      for (const NODE_PTR node : nodes) {
        if ((_body.Free(node) & changing) != 0 && !node.Is(OPCODE::AXIS)) _is_current[node.Id().Value()] = false;
      }
      for (size_t i = 0; i < axes.size(); ++i) Set(axes[i], Filled({.integer = index[i]}));
      visit();
    } while (Advance(index, extents));
  }

  LANE_VALUES Fold(NODE_PTR node) {
    const FOLD fold = node.As<FOLD>();
    const DTYPE dtype = node.Dtype();
    const OPCODE combiner = Fold_combiner(node.Opcode());
    LANE_VALUES total = Filled(Fold_identity(node.Opcode(), dtype));
    For_each_point(fold.axes, [&] {
      const LANE_VALUES& a = Value(fold.values.front());
      const LANE_VALUES& b = Value(fold.values.back());
      for (size_t i = 0; i < _lanes; ++i) {
        const NUMBER term = fold.values.size() == 2 ? Compute_arithmetic(OPCODE::MUL, dtype, a[i], b[i]) : a[i];
        total[i] = Compute_arithmetic(combiner, dtype, total[i], term);
      }
    });
    return Each_lane([&](size_t i) { return Narrow(dtype, total[i]); });
  }

  // Whether many elements of the result have one value of the fold, as a row has one mean. A scatter may change what
  // the fold reads.
  bool Is_shared(NODE_PTR fold) const {
    constexpr int64_t MIN_SHARERS = 8;
    if (_body.Value().Is(OPCODE::PLACE) || (_body.Free(fold) & ~_body.Free(_body.Axes())) != 0) return false;
    int64_t sharers = 1;
    for (size_t axis = 0; axis < _extents.size(); ++axis)
      sharers *= _body.Depends(fold, _body.Axes()[axis]) ? 1 : _extents[axis];
    return sharers >= MIN_SHARERS;
  }

  // Folds once for each row. Once for each element would take the square of a row's length.
  LANE_VALUES Shared_fold(NODE_PTR node) {
    std::vector<int64_t> rows(_lanes);
    for (size_t axis = 0; axis < _extents.size(); ++axis) {
      if (!_body.Depends(node, _body.Axes()[axis])) continue;
      const LANE_VALUES& at = Value(_body.Axes()[axis]);
      for (size_t i = 0; i < _lanes; ++i) rows[i] = rows[i] * _extents[axis] + at[i].integer;
    }
    std::unordered_map<int64_t, NUMBER>& known = _shared[node.Id()];
    std::vector<size_t> firsts;
    for (size_t i = 0; i < _lanes; ++i) {
      if (known.try_emplace(rows[i]).second) firsts.push_back(i);
    }
    const LANE_VALUES totals = firsts.empty() ? LANE_VALUES() : Fold_in_lanes(node, firsts);
    for (size_t i = 0; i < firsts.size(); ++i) known[rows[firsts[i]]] = totals[i];
    return Each_lane([&](size_t i) { return known[rows[i]]; });
  }

  LANE_VALUES Fold_in_lanes(NODE_PTR node, const std::vector<size_t>& chosen) {
    std::vector<LANE_VALUES> blocks = std::exchange(_blocks, std::vector<LANE_VALUES>(_blocks.size()));
    std::vector<bool> is_current = std::exchange(_is_current, std::vector<bool>(_blocks.size()));
    const size_t lanes = std::exchange(_lanes, chosen.size());
    for (const NODE_PTR axis : _body.Axes())
      Set(axis, Each_lane([&](size_t i) { return blocks[axis.Id().Value()][chosen[i]]; }));
    LANE_VALUES totals = Fold(node);
    _blocks = std::move(blocks);
    _is_current = std::move(is_current);
    _lanes = lanes;
    return totals;
  }

  LANE_VALUES Ranked(NODE_PTR node) {
    const FOLD fold = node.As<FOLD>();
    std::vector<std::vector<std::pair<int64_t, int64_t>>> rows(_lanes);
    For_each_point(fold.axes, [&] {
      const LANE_VALUES& keys = Value(fold.values[0]);
      for (size_t i = 0; i < _lanes; ++i) rows[i].emplace_back(keys[i].integer, std::ssize(rows[i]));
    });
    const LANE_VALUES ranks = Index(node.Expr());
    return Each_lane([&](size_t i) {
      const auto wanted = rows[i].begin() + ranks[i].integer;
      std::ranges::nth_element(rows[i], wanted);
      return NUMBER{.integer = wanted->second};
    });
  }

  LANE_VALUES Attend(NODE_PTR node) {
    const FOLD fold = node.As<FOLD>();
    LANE_VALUES peak = Filled(Lowest(DTYPE::F64));
    LANE_VALUES mass(_lanes);
    LANE_VALUES total(_lanes);
    const EXPRS range = node.As<ATTEND>().range;
    const bool zeroes_nan = node.As<ATTEND>().zeroes_nan;
    const EXPR key = fold.axes[0].Var();
    const EXPRS inside = range.empty() ? EXPRS() : EXPRS{key - range[0], range[1] - key - 1};
    const auto each_score = [&](const auto& visit) {
      For_each_point(fold.axes, [&] {
        const LANE_VALUES& scores = Value(fold.values[0]);
        const LANE_VALUES counts = Guard(inside);
        for (size_t i = 0; i < _lanes; ++i) {
          if (counts[i].integer != 0) visit(i, scores[i].real);
        }
      });
    };
    each_score([&](size_t i, double score) { peak[i].real = std::max(peak[i].real, score); });
    each_score([&](size_t i, double score) { mass[i].real += std::exp(score - peak[i].real); });
    each_score([&](size_t i, double score) {
      const double weight = std::exp(score - peak[i].real) / mass[i].real;
      total[i].real += (zeroes_nan && std::isnan(weight) ? 0 : weight) * Value(fold.values[1])[i].real;
    });
    return Each_lane([&](size_t i) { return Narrow(node.Dtype(), total[i]); });
  }

  BODY _body;
  std::vector<std::span<const std::byte>> _operands;
  std::span<const int64_t> _dims;
  std::vector<LANE_VALUES> _blocks;
  std::vector<bool> _is_current;
  size_t _lanes = 0;
  std::vector<int64_t> _extents;
  std::map<NODE_ID, std::unordered_map<int64_t, NUMBER>> _shared;  // Of each shared fold, by row.
};

}  // namespace

void Evaluate_body(const FUNC_SCOPE& body, std::span<const BLOB> operands, std::span<const int64_t> dims,
                   const BYTE_SINK& sink) {
  INTERPRETER(body, operands, dims).Run(sink);
}

BLOB Evaluate_body(const FUNC_SCOPE& body, std::span<const BLOB> operands, std::span<const int64_t> dims) {
  std::vector<std::byte> bytes;
  bytes.reserve(static_cast<size_t>(BODY(body).Result_type().Bytes().Evaluate(dims)));
  Evaluate_body(body, operands, dims,
                [&](std::span<const std::byte> piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
  return BLOB(std::move(bytes));
}

}  // namespace air

// Interprets a body on a block of elements at a time, which makes it fast enough to pack a model's weights.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <unordered_map>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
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
    _extents = Sizes(_body.Axes());
    std::vector<int64_t> index(_extents.size());
    std::vector<std::byte> bytes;
    if (is_scatter) {
      std::span<const std::byte>& base = _operands[_body.Position(place.target.Operand(0))];
      bytes.assign(base.begin(), base.end());
      if (place.serial > 0) base = bytes;
    }
    for (size_t left = Byte_size(dtype, _extents) / size; left > 0; left -= _lanes) {
      Next_block(_body.Axes(), _extents, index, std::min(left, place.serial > 0 ? 1 : BLOCK_SIZE));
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
  // The values of one factor of a reduction: a row along the reduced axes for each point of its other axes.
  struct TABLE {
    NODES axes;
    LANE_VALUES values;
  };

  std::vector<int64_t> Sizes(const NODES& axes) const {
    return Mapped(Extents(axes), [&](EXPR extent) { return extent.Evaluate(_dims); });
  }

  double Points(const NODES& axes) const {
    double points = 1;
    for (const int64_t size : Sizes(axes)) points *= static_cast<double>(std::max<int64_t>(size, 0));
    return points;
  }

  NODES Axes_in(AXIS_SET set) const {
    return Filtered(_body.Func().Nodes(OPCODE::AXIS), [&](NODE_PTR axis) { return (_body.Free(axis) & set) != 0; });
  }

  // Moves to the next `lanes` points of the axes.
  void Next_block(const NODES& axes, const std::vector<int64_t>& extents, std::vector<int64_t>& index, size_t lanes) {
    _lanes = lanes;
    std::fill(_is_current.begin(), _is_current.end(), false);
    const auto values = Mapped(axes, [&](NODE_PTR axis) { return Set(axis, LANE_VALUES(_lanes)).data(); });
    for (size_t lane = 0; lane < _lanes; ++lane, Advance(index, extents)) {
      for (size_t axis = 0; axis < values.size(); ++axis) values[axis][lane].integer = index[axis];
    }
  }

  // Runs `compute(outer)` on other lanes. `outer` has the present block's values.
  template <typename COMPUTE>
  LANE_VALUES Aside(size_t lanes, const COMPUTE& compute) {
    std::vector<LANE_VALUES> blocks = std::exchange(_blocks, std::vector<LANE_VALUES>(_blocks.size()));
    std::vector<bool> is_current = std::exchange(_is_current, std::vector<bool>(_blocks.size()));
    std::swap(_lanes, lanes);
    LANE_VALUES result = compute(blocks);
    _blocks = std::move(blocks);
    _is_current = std::move(is_current);
    _lanes = lanes;
    return result;
  }

  // Each lane's row-major position along the axes.
  std::vector<int64_t> Positions(const NODES& axes) {
    std::vector<int64_t> positions(_lanes);
    for (const NODE_PTR axis : axes) {
      const int64_t extent = axis.Type().Bound().Evaluate(_dims);
      const LANE_VALUES& at = Value(axis);
      for (size_t i = 0; i < _lanes; ++i) positions[i] = positions[i] * extent + at[i].integer;
    }
    return positions;
  }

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
      // Most terms are a multiple of an axis, which needs no temporaries.
      if (const ATOM* atom = tab.Sole_atom(term); atom != nullptr && atom->kind == ATOM_KIND::VAR) {
        const LANE_VALUES& var = Value(_body.Func().Node(NODE_ID(atom->leaf)));
        for (size_t i = 0; i < _lanes; ++i) {
          int64_t multiple = 0;
          __builtin_mul_overflow(var[i].integer, term.coefficient, &multiple);
          __builtin_add_overflow(sum[i].integer, multiple, &sum[i].integer);
        }
        continue;
      }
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
    const std::vector<int64_t> extents = Sizes(axes);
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

  // Tables pay if each value is used many times, as in a product, or if there are too few lanes to hide the cost of
  // interpreting. They take any layout and any prologue. Gives none if they do not pay, or would be too large.
  std::vector<TABLE> Tabulate(NODE_PTR node) {
    constexpr double MAX_VALUES = 1 << 25;
    constexpr double MIN_REUSE = 4;
    constexpr size_t MIN_LANES = 64;
    const FOLD fold = node.As<FOLD>();
    const NODES factors =
        node.Is(OPCODE::SUM) && fold.values[0].Is(OPCODE::MUL) ? fold.values[0].Operands() : fold.values;
    std::vector<TABLE> tables;
    double rows = 0;
    for (const NODE_PTR factor : factors) {
      tables.push_back({Axes_in(_body.Free(factor) & _body.Free(node)), {}});
      rows += Points(tables.back().axes);
    }
    const double values = rows * Points(fold.axes);
    const bool pays = _lanes < MIN_LANES || rows * MIN_REUSE <= Points(Axes_in(_body.Free(node)));
    // A scatter may change what the reduction reads.
    if (!pays || values == 0 || values > MAX_VALUES || _body.Value().Is(OPCODE::PLACE)) return {};
    for (size_t i = 0; i < tables.size(); ++i) {
      NODES axes = tables[i].axes;
      axes.insert(axes.end(), fold.axes.begin(), fold.axes.end());
      const std::vector<int64_t> extents = Sizes(axes);
      const auto count = static_cast<size_t>(Points(axes));
      tables[i].values = Aside(0, [&](const auto&) {
        LANE_VALUES all;
        all.reserve(count);
        for (std::vector<int64_t> index(axes.size()); all.size() < count;) {
          Next_block(axes, extents, index, std::min(count - all.size(), BLOCK_SIZE));
          const LANE_VALUES& block = Value(factors[i]);
          all.insert(all.end(), block.begin(), block.end());
        }
        return all;
      });
    }
    return tables;
  }

  LANE_VALUES Fold(NODE_PTR node) {
    const FOLD fold = node.As<FOLD>();
    const DTYPE dtype = node.Dtype();
    if (!_tables.contains(node.Id())) _tables.emplace(node.Id(), Tabulate(node));
    if (const std::vector<TABLE>& tables = _tables.at(node.Id()); !tables.empty()) {
      const auto depth = static_cast<size_t>(Points(fold.axes));
      std::array<std::vector<const NUMBER*>, 2> rows;
      for (size_t i = 0; i < tables.size(); ++i) {
        for (const int64_t row : Positions(tables[i].axes))
          rows[i].push_back(&tables[i].values[static_cast<size_t>(row) * depth]);
      }
      const LANE_VALUES totals = Reduce_rows(node.Opcode(), dtype, depth, rows[0], rows[1]);
      return Each_lane([&](size_t i) { return Narrow(dtype, totals[i]); });
    }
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
    const NODES axes = Axes_in(_body.Free(node));
    const std::vector<int64_t> rows = Positions(axes);
    std::unordered_map<int64_t, NUMBER>& known = _shared[node.Id()];
    std::vector<size_t> firsts;
    for (size_t i = 0; i < _lanes; ++i) {
      if (known.try_emplace(rows[i]).second) firsts.push_back(i);
    }
    const LANE_VALUES totals = Aside(firsts.size(), [&](const std::vector<LANE_VALUES>& outer) {
      for (const NODE_PTR axis : axes)
        Set(axis, Each_lane([&](size_t i) { return outer[axis.Id().Value()][firsts[i]]; }));
      return firsts.empty() ? LANE_VALUES() : Fold(node);
    });
    for (size_t i = 0; i < firsts.size(); ++i) known[rows[firsts[i]]] = totals[i];
    return Each_lane([&](size_t i) { return known[rows[i]]; });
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
  std::map<NODE_ID, std::vector<TABLE>> _tables;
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

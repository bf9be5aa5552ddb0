// The unidirectional LSTM. Its two states last from run to run. On bytes, its gates take Q3.12 and give Q0.15, in i16.
#include <cmath>

#include "air/tensor/control.h"
#include "air/tflite/layer.h"

namespace air::tflite {
namespace {

enum LSTM_INPUT : uint8_t { DATA = 0, WEIGHTS = 1, RECURRENT_WEIGHTS = 5, BIASES = 12, HIDDEN = 18, CELL = 19 };
enum GATE : uint8_t { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATE_COUNT };

constexpr LEVELS GATE_INPUT{0x1p-12F, 0, DTYPE::I16};
constexpr double GATE_OUTPUT_SCALE = 0x1p-15;

// TFLite's table of the logistic function in steps of 1/24. Each entry is raised by half of the most that a chord
// would fall short.
NODE_PTR Logistic_table(TENSOR_BUILDER& build) {
  INTS entries;
  while (entries.size() < 255) {
    const double p = 1 / (1 + std::exp(-static_cast<double>(entries.size()) / 24));
    entries.push_back(std::llround(65536 * (p - p * (1 - p) * (1 - 2 * p) / (16 * 24 * 24))));
  }
  entries.push_back(UINT16_MAX);
  return Vector_of(build, DTYPE::U16, entries);
}

class LSTM_IMPORTER {
 public:
  explicit LSTM_IMPORTER(const TFLITE_CALL& call)
      : _call(call), _build(call.build), _is_quantised(call.Is_quantised()), _time_axis(call.Byte(3) != 0 ? 0 : 1) {
    for (size_t position = 0; position < call.record.inputs.size(); ++position) {
      const bool is_plain = position < RECURRENT_WEIGHTS + size_t{GATE_COUNT} ||
                            (position >= BIASES && position < BIASES + size_t{GATE_COUNT});
      if (call.Has_input(position) && !is_plain && position != HIDDEN && position != CELL)
        Fail("peepholes, projections and layer norms are not supported, as in TFLite Micro");
    }
    if (call.Byte(0) != static_cast<int>(ACTIVATION::TANH) || call.Byte(5) != 0)
      Fail("its activation must be TANH, and its matrices full");
    _shape = {call.Input(DATA, 3).Shape()[1 - _time_axis], call.Input(WEIGHTS, 2).Shape()[0]};
    if (_is_quantised) _table = Logistic_table(_build);
  }

  NODE_PTR Run() const {
    const NODE_PTR data = _call.Input(DATA);
    const EXPR steps = data.Shape()[_time_axis];
    REPEAT_BUILDER repeat(_build, _call.Output_record().name, {steps}, {State(HIDDEN), State(CELL)});
    const NODE_PTR x = _build.View(data, {_shape[0], data.Shape()[2]}, [&](EXPRS at) {
      at.insert(at.begin() + static_cast<ptrdiff_t>(_time_axis), repeat.Counter());
      return at;
    });
    NODES gates;
    for (size_t gate = 0; gate < GATE_COUNT; ++gate) {
      const NODES sums = {Product(x, DATA, WEIGHTS + gate, _call.Input(BIASES + gate)),
                          Product(repeat.Carried(0), HIDDEN, RECURRENT_WEIGHTS + gate, {})};
      gates.push_back(Each(sums, [&](BODY_BUILDER& body, const SCALARS& own) {
        const SCALAR sum = Sum(own[0], own[1]);
        return gate == CELL_GATE ? Tanh(body, sum, GATE_INPUT.scale) : Logistic(body, sum);
      }));
    }
    const NODE_PTR cell = Each({gates[FORGET_GATE], repeat.Carried(1), gates[INPUT_GATE], gates[CELL_GATE]},
                               [&](BODY_BUILDER&, const SCALARS& own) { return Next_cell(own); });
    const NODE_PTR hidden = Each({cell, gates[OUTPUT_GATE]}, [&](BODY_BUILDER& body, const SCALARS& own) {
      const float scale = _is_quantised ? _call.Input_levels(CELL).scale : 1;
      return Gated(Tanh(body, own[0], scale), own[1], GATE_OUTPUT_SCALE, HIDDEN);
    });
    const auto results = repeat.Finish({hidden, cell}, {hidden});
    _call.variables.Assign(_call.Input_record(HIDDEN).name, results.carried[0]);
    _call.variables.Assign(_call.Input_record(CELL).name, results.carried[1]);
    return _time_axis == 0 ? results.stacked[0] : _build.Transpose(results.stacked[0], {1, 0, 2});
  }

 private:
  NODE_PTR State(LSTM_INPUT position) const {
    const TENSOR_RECORD& record = _call.Input_record(position);
    const DTYPE dtype = !_is_quantised ? DTYPE::F32 : position == HIDDEN ? DTYPE::I8 : DTYPE::I16;
    if (!record.is_variable || record.Dtype() != dtype)
      Fail("input {} must be a variable of {}", int{position}, Name_of(dtype));
    if (dtype == DTYPE::I8 && _call.Input_levels(position).zero != 0) {
      const NODE_PTR zero = _build.Constant(dtype, static_cast<double>(_call.Input_levels(position).zero));
      _call.variables.Initialise(record.name, _build.Broadcast(zero, _shape));
    }
    return _call.variables.Read(record.name, _build.Glob().Tensor_type(dtype, _shape));
  }

  NODE_PTR Product(NODE_PTR x, LSTM_INPUT source, size_t position, NODE_PTR bias) const {
    const LAYER::WEIGHTS weights{_call.Input(position), 0, bias};
    const int64_t cells = _shape[1].Evaluate({});
    Require_shape(weights.filter, {std::max<int64_t>(cells, 1), Sizes_of(x)[1]}, "weights");
    if (bias) Require_shape(bias, {cells}, "bias");
    const auto on_bytes = [&] {
      const LEVELS input = _call.Input_levels(source);
      const auto multipliers = Multipliers(input, _call.Input_record(position), 0, GATE_INPUT.scale);
      return LAYER(_build, weights, input, multipliers, OUTPUT_RANGE::Of(GATE_INPUT));
    };
    const LAYER layer = _is_quantised ? on_bytes() : LAYER(weights, ACTIVATION::NONE);
    return _build.Compute(_shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      const AXES k = body.New_axes(EXPRS{x.Shape()[1]});
      return layer.Element(body, body.Load(x, {at[0], k.index[0]}), {at[1], k.index[0]}, k.nodes);
    });
  }

  NODE_PTR Each(const NODES& inputs, const std::function<SCALAR(BODY_BUILDER&, const SCALARS&)>& function) const {
    return _build.Compute(_shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      return function(body, Mapped(inputs, [&](NODE_PTR input) { return body.Load(input, at); }));
    });
  }

  SCALAR Sum(SCALAR a, SCALAR b) const {
    return _is_quantised ? OUTPUT_RANGE::Of(GATE_INPUT).Saturated(Cast(a, DTYPE::I32) + Cast(b, DTYPE::I32)) : a + b;
  }

  // A value of this scale times a gate, on the scale of a state.
  SCALAR Gated(SCALAR value, SCALAR gate, double scale, LSTM_INPUT state) const {
    if (!_is_quantised) return value * gate;
    LEVELS levels = _call.Input_levels(state);
    if (state == CELL) levels.zero = 0;
    return Requantised(Cast(value, DTYPE::I32) * Cast(gate, DTYPE::I32), int64_t{INT16_MAX} << 15,
                       MULTIPLIER::Of(scale * GATE_OUTPUT_SCALE / levels.scale), OUTPUT_RANGE::Of(levels));
  }

  // From the forget gate, the cell, the input gate and the cell gate.
  SCALAR Next_cell(const SCALARS& own) const {
    const double scale = _is_quantised ? _call.Input_levels(CELL).scale : 1;
    const SCALAR cell = Sum(Gated(own[1], own[0], scale, CELL), Gated(own[3], own[2], GATE_OUTPUT_SCALE, CELL));
    const double clip =
        _is_quantised ? std::min<double>(std::trunc(_call.Float(1) / scale), INT16_MAX) : _call.Float(1);
    return _call.Float(1) > 0 ? Clamp(cell, -clip, clip) : cell;
  }

  // The table at x / 2^bits, in 16 + bits bits, or `last` past its end.
  SCALAR Interpolated(BODY_BUILDER& body, SCALAR x, int bits, int last) const {
    const SCALAR entry = Abs(x) >> bits;
    const auto at = [&](int next) { return Cast(Looked_up(body, _table, Min(entry + next, 255)), DTYPE::I32); };
    return Select(entry < 255, at(0) * (1 << bits) + And(Abs(x), x.Like((1 << bits) - 1)) * (at(1) - at(0)),
                  x.Like(last));
  }

  SCALAR Logistic(BODY_BUILDER& body, SCALAR x) const {
    if (!_is_quantised) return 1 / (1 + Exp(-x));
    const SCALAR upper = Interpolated(body, Cast(x, DTYPE::I32) * 3, 9, INT16_MAX << 10);
    return Cast((Select(x < 0, (1 << 25) - 1 - upper, upper) + (1 << 9)) >> 10, DTYPE::I16);
  }

  SCALAR Tanh(BODY_BUILDER& body, SCALAR x, float scale) const {
    if (!_is_quantised) return Apply(OPCODE::TANH, {x});
    const auto shift = static_cast<int>(std::lround(std::log2(scale))) + 12;
    if (std::abs(shift) > 12) Fail("its cell's scale of {} is out of range", scale);
    const SCALAR tripled = Cast(x, DTYPE::I32) * 3;
    const SCALAR scaled = shift >= 0 ? tripled * (1 << shift) : (tripled + (1 << (-shift - 1))) >> -shift;
    const SCALAR size = Interpolated(body, scaled, 8, UINT16_MAX << 8) - (1 << 23);
    return Cast((Select(scaled < 0, -size - 1, size) + (1 << 7)) >> 8, DTYPE::I16);
  }

  const TFLITE_CALL& _call;
  TENSOR_BUILDER& _build;
  bool _is_quantised;
  size_t _time_axis;
  EXPRS _shape;  // Of a state: [batch, cells].
  NODE_PTR _table;
};

}  // namespace

OPERATORS Recurrent_operators() {
  return {
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71, [](const TFLITE_CALL& call) { return NODES{LSTM_IMPORTER(call).Run()}; }}};
}

}  // namespace air::tflite

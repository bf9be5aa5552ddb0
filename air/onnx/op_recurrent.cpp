// RNN, GRU and LSTM. The inputs of all steps go through their weights at once, and a repeat does the rest.

#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// One direction of a layer.
class DIRECTION {
 public:
  DIRECTION(ONNX_CALL& layer, int64_t number, int64_t gates, std::vector<ACTIVATION> activations)
      : call(layer),
        build(layer.Builder()),
        hidden(layer.Input(2, 3).Shape()[2]),
        _number(hidden.Lift(number)),
        _gates(gates),
        _activations(std::move(activations)) {}

  // This direction's part of an input, or null.
  NODE_PTR Own(size_t position) const {
    return call.Has_input(position) ? Picked(build, Widened(build, call.Input(position)), 0, _number) : NODE_PTR();
  }
  // The part of the last axis that belongs to `count` gates.
  NODE_PTR Gate(NODE_PTR all, int64_t first, int64_t count = 1) const {
    return all ? Sliced(build, all, all.Rank() - 1, hidden * first, hidden * count) : NODE_PTR();
  }
  // A state through the recurrent weights of some gates, with their biases.
  NODE_PTR Recurrent(NODE_PTR state, int64_t first, int64_t count) const {
    return Plus(build, build.Matmul(state, Gate(build.Transpose(Own(2), {1, 0}), first, count)),
                Gate(Own(3), _gates + first, count));
  }
  SCALAR Activate(size_t which, SCALAR x, bool is_clipped = true) const {
    const double clip = call.Float("clip", 0);
    return _activations[which](is_clipped && clip > 0 ? Clamp(x, -clip, clip) : x);
  }

  ONNX_CALL& call;
  TENSOR_BUILDER& build;
  EXPR hidden;

 private:
  EXPR _number;
  int64_t _gates;
  std::vector<ACTIVATION> _activations;
};

struct CELL {
  int64_t gates;
  size_t states;
  std::vector<std::string_view> activations;
  // The next states, from the weighted input and the present ones.
  NODES (*step)(const DIRECTION& own, NODE_PTR input, const NODES& states);
};

NODES Plain_step(const DIRECTION& own, NODE_PTR input, const NODES& states) {
  return {own.build.Map({input, own.Recurrent(states[0], 0, 1)},
                        [&](SCALAR a, SCALAR b) { return own.Activate(0, a + b); })};
}

// The gates are update, reset and candidate.
NODES Gru_step(const DIRECTION& own, NODE_PTR input, const NODES& states) {
  TENSOR_BUILDER& build = own.build;
  const auto times = [&](NODE_PTR a, NODE_PTR b) {
    return build.Map({a, b}, [](SCALAR x, SCALAR y) { return x * y; });
  };
  const NODE_PTR gates = build.Map({own.Gate(input, 0, 2), own.Recurrent(states[0], 0, 2)},
                                   [&](SCALAR a, SCALAR b) { return own.Activate(0, a + b); });
  const NODE_PTR reset = own.Gate(gates, 1);
  const NODE_PTR recalled = own.call.Int("linear_before_reset", 0) != 0 ? times(reset, own.Recurrent(states[0], 2, 1))
                                                                        : own.Recurrent(times(reset, states[0]), 2, 1);
  return {build.Map({own.Gate(gates, 0), Plus(build, own.Gate(input, 2), recalled), states[0]},
                    [&](SCALAR update, SCALAR candidate, SCALAR old) {
                      return (1 - update) * own.Activate(1, candidate) + update * old;
                    })};
}

// The gates are input, output, forget and candidate. The first three may peep at the cell.
NODES Lstm_step(const DIRECTION& own, NODE_PTR input, const NODES& states) {
  TENSOR_BUILDER& build = own.build;
  const NODE_PTR sums = Plus(build, own.Recurrent(states[0], 0, 4), input);
  const auto gate = [&](int64_t which, NODE_PTR cell) {
    if (!own.call.Has_input(7)) return own.Gate(sums, which);
    return build.Map({own.Gate(sums, which), own.Gate(own.Own(7), which), cell},
                     [](SCALAR sum, SCALAR weight, SCALAR held) { return sum + weight * held; });
  };
  const NODE_PTR cell =
      build.Map_all({gate(0, states[1]), gate(2, states[1]), own.Gate(sums, 3), states[1]}, [&](const SCALARS& in) {
        const SCALAR admitted = own.Activate(0, in[0]);
        const SCALAR kept = own.call.Int("input_forget", 0) != 0 ? 1 - admitted : own.Activate(0, in[1]);
        return kept * in[3] + admitted * own.Activate(1, in[2]);
      });
  return {build.Map({gate(1, cell), cell},
                    [&](SCALAR output, SCALAR held) { return own.Activate(0, output) * own.Activate(2, held, false); }),
          cell};
}

// Those of all directions. The parameters go in turn to the activations that take any.
std::vector<ACTIVATION> Activations(ONNX_CALL& call, const CELL& cell, size_t directions) {
  const ATTRIBUTE_PROTO* given = call.Attribute("activations");
  const std::vector<std::string_view>& names =
      given != nullptr && !given->strings.empty() ? given->strings : cell.activations;
  const std::array parameters = {call.Floats("activation_alpha"), call.Floats("activation_beta")};
  std::array<size_t, 2> taken{};
  std::vector<ACTIVATION> activations;
  for (size_t i = 0; i < directions * cell.activations.size(); ++i) {
    ACTIVATION& activation = activations.emplace_back(ACTIVATION{names[i % names.size()]});
    for (size_t which = 0; which < activation.Parameter_count(); ++which) {
      if (taken[which] < parameters[which].size())
        (which == 0 ? activation.alpha : activation.beta) = parameters[which][taken[which]++];
    }
  }
  return activations;
}

// Gives the output of every step, and then the last states. Past a sequence's length the output is 0.
NODES Run(const DIRECTION& own, const CELL& cell, NODE_PTR x, const NODES& initial, bool is_reversed) {
  TENSOR_BUILDER& build = own.build;
  const EXPR steps = x.Shape()[0];
  const NODE_PTR inputs =
      Plus(build, build.Matmul(x, build.Transpose(own.Own(1), {1, 0})), own.Gate(own.Own(3), 0, cell.gates));
  REPEAT_BUILDER repeat(build, own.call.Context().Size_name(), {steps}, initial);
  const EXPR time = is_reversed ? steps - 1 - repeat.Counter() : repeat.Counter();
  NODES states;
  for (size_t i = 0; i < cell.states; ++i) states.push_back(repeat.Carried(i));
  NODES next = cell.step(own, Picked(build, inputs, 0, time), states);
  const auto while_running = [&](NODE_PTR value, NODE_PTR otherwise) {
    if (!own.call.Has_input(4)) return value;
    return build.Map({Along(build, own.call.Input(4), value, 0), value, otherwise},
                     [&](SCALAR length, SCALAR fresh, SCALAR old) {
                       return Select(Value_of(length.Builder(), time) < Cast(length, DTYPE::I64), fresh, old);
                     });
  };
  const NODE_PTR output = while_running(next[0], build.Constant(x.Dtype(), 0));
  for (size_t i = 0; i < cell.states; ++i) next[i] = while_running(next[i], states[i]);
  const auto results = repeat.Finish(next, own.call.Wants_output(0) ? NODES{output} : NODES());
  NODES outputs = {results.stacked.empty() ? NODE_PTR()
                   : is_reversed           ? Reversed(build, results.stacked[0], 0)
                                           : results.stacked[0]};
  outputs.insert(outputs.end(), results.carried.begin(), results.carried.end());
  return outputs;
}

NODE_PTR Import_layer(ONNX_CALL& call, const CELL& cell) {
  TENSOR_BUILDER& build = call.Builder();
  const bool is_batch_first = call.Int("layout", 0) != 0;
  const auto time_first = [&](size_t position) {
    const NODE_PTR given = Widened(build, call.Input(position, 3));
    return is_batch_first ? build.Transpose(given, {1, 0, 2}) : given;
  };
  const NODE_PTR x = time_first(0);
  const std::string_view way = call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t count = way == "bidirectional" ? 2 : 1;
  const EXPR hidden = call.Input(2, 3).Shape()[2];
  const EXPR directions = hidden.Lift(count);
  const EXPRS state_shape = {directions, x.Shape()[1], hidden};
  Require_shape(build, call.Input(1), {directions, hidden * cell.gates, x.Shape()[2]}, "weights");
  Require_shape(build, call.Input(2), {directions, hidden * cell.gates, hidden}, "recurrent weights");
  if (call.Has_input(3)) Require_shape(build, call.Input(3), {directions, hidden * (2 * cell.gates)}, "biases");
  if (call.Has_input(7)) Require_shape(build, call.Input(7), {directions, hidden * 3}, "peepholes");

  const std::vector<ACTIVATION> activations = Activations(call, cell, static_cast<size_t>(count));
  std::vector<NODES> outputs(cell.states + 1);
  for (int64_t number = 0; number < count; ++number) {
    NODES initial;
    for (size_t position = 5; position < 5 + cell.states; ++position) {
      const NODE_PTR all = call.Has_input(position) ? time_first(position) : Filled(build, state_shape, x.Dtype(), 0);
      Require_shape(build, all, state_shape, "initial state");
      initial.push_back(Picked(build, all, 0, hidden.Lift(number)));
    }
    const DIRECTION own(call, number, cell.gates,
                        {activations.begin() + number * std::ssize(cell.activations), activations.end()});
    const NODES results = Run(own, cell, x, initial, way == "reverse" || number == 1);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]) outputs[i].push_back(build.Reshape(results[i], Chained({{hidden.Lift(1)}, results[i].Shape()})));
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].empty()) continue;
    const INTS order = i == 0 ? (is_batch_first ? INTS{2, 1, 0, 3} : INTS{1, 0, 2, 3})
                              : (is_batch_first ? INTS{1, 0, 2} : INTS{0, 1, 2});
    call.Set_output(i, Converted(build, build.Transpose(build.Concat(outputs[i], 0), order), call.Input(0).Dtype()));
  }
  return outputs[0].empty() ? NODE_PTR() : call.Output(0);
}

NODE_PTR Import_rnn(ONNX_CALL& call) { return Import_layer(call, {1, 1, {"Tanh"}, Plain_step}); }
NODE_PTR Import_gru(ONNX_CALL& call) { return Import_layer(call, {3, 1, {"Sigmoid", "Tanh"}, Gru_step}); }
NODE_PTR Import_lstm(ONNX_CALL& call) { return Import_layer(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, Lstm_step}); }

}  // namespace

OPERATORS Recurrent_operators() {
  return {
      {"GRU", Import_gru},
      {"LSTM", Import_lstm},
      {"RNN", Import_rnn},
  };
}

}  // namespace air::onnx

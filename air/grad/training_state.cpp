#include "air/grad/training_state.h"

#include <cmath>

#include "air/base/lists.h"
#include "air/grad/rules.h"
#include "air/ir/launch_kind.h"
#include "air/ir/section.h"
#include "air/tensor/control.h"
#include "air/tensor/infer.h"

namespace air::grad {
namespace {

// The header's words after those of Training_header.
enum HEADER_WORD : uint8_t { STEPS_WORD = 3, LOSS_WORD, HEADER_WORDS = 8 };
constexpr int64_t STATE_ALIGNMENT = 64;

constexpr double SECOND_DECAY = 0.999;
constexpr double ADAM_EPSILON = 1e-8;

// 1 - decay^steps, in a form that keeps its precision when that is small.
SCALAR Bias_correction(double decay, SCALAR steps) {
  const SCALAR half = Apply(OPCODE::TANH, {steps * (-0.5 * std::log(decay))});
  return 2 * half / (1 + half);
}

// A convolution and its gradient both want the features innermost.
bool Is_filter(NODE_PTR variable, NODE_PTR user) {
  return variable.Rank() > 2 && user.Has_attr(KIND_KEY) && user.Attr(KIND_KEY) == Name_of(LAUNCH_KIND::CONV);
}

}  // namespace

TRAINING_STATE::TRAINING_STATE(TENSOR_BUILDER& build, FORWARD& forward, const FUNC_SCOPE& source,
                               const TRAINING& training, ORIGIN_ID origin)
    : _build(build), _training(training), _origin(origin) {
  GLOB_SCOPE& glob = build.Glob();
  if (std::isnan(Momentum()) || Momentum() < 0 || Momentum() >= 1)
    Fail("the momentum is {}, but must be at least 0 and below 1", Momentum());
  Begin_section(build, SECTION::START);
  build.Bind(origin);
  const NODE_PTR header =
      Declare(std::string(TRAINING_HEADER), glob.Tensor_type(DTYPE::I64, EXPRS{glob.Int(HEADER_WORDS)}));
  for (const NODE_PTR state : source.Nodes(OPCODE::STATE)) {
    build.Bind(state);
    forward.Replace(state, Declare(std::string(state.As<STATE>().name), state.Type()));
  }
  for (const NODE_PTR node : source.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      if (Is_trained(operand)) _weights.try_emplace(operand.Id(), WEIGHT{operand, {}, {}, node});
    }
  }
  for (auto& entry : _weights) {
    WEIGHT& weight = entry.second;
    const NODE_PTR constant = weight.variable.Operand(0);
    build.Bind(constant);
    const NODE_PTR initial = Stored(weight, build.Copy(constant, {}, {}));
    build.Bind(weight.variable);
    const NODE_PTR state =
        Declare(weight.variable.Attr(VARIABLE_KEY), glob.Tensor_type(Wide(constant.Dtype()), initial.Shape()));
    if (Is_filter(weight.variable, weight.user)) state.Set_attr(FILTER_KEY, true);
    weight.value =
        Overwritten(state, [&](BODY_BUILDER& body, const EXPRS& at) { return Widen(body.Load(initial, at)); });
  }
  const std::vector<std::string> moments = training.optimizer == OPTIMIZER::ADAM
                                               ? std::vector<std::string>{"mean:", "square:"}
                                           : Momentum() > 0 ? std::vector<std::string>{"momentum:"}
                                                            : std::vector<std::string>();
  for (auto& entry : _weights) {
    WEIGHT& weight = entry.second;
    build.Bind(weight.variable.Origin());
    for (const std::string& moment : moments)
      weight.moments.push_back(Declare(moment + weight.variable.Attr(VARIABLE_KEY), weight.value.Type().Bare()));
  }

  glob.Entry_sym().Set_attr(LAYOUT_KEY, static_cast<int64_t>(Hash_bytes(std::as_bytes(std::span(_layout))) >> 1U));
  auto words = Mapped(Training_header(glob), [](int64_t word) { return NUMBER{.integer = word}; });
  words.resize(HEADER_WORDS);
  build.Bind(origin);
  const NODE_PTR first = build.Constant(HOST_TENSOR::Of(DTYPE::I64, {HEADER_WORDS}, words));
  _header = Overwritten(header, [&](BODY_BUILDER& body, const EXPRS& at) { return body.Load(first, at); });
}

double TRAINING_STATE::Momentum() const {
  return _training.momentum.value_or(_training.optimizer == OPTIMIZER::ADAM ? 0.9 : 0);
}

NODE_PTR TRAINING_STATE::Stored(const WEIGHT& weight, NODE_PTR tensor) const {
  if (!Is_filter(weight.variable, weight.user)) return tensor;
  const std::vector<int64_t> order = Filter_order(tensor.Rank());
  const EXPRS shape = Mapped(order, [&](int64_t axis) { return tensor.Shape()[static_cast<size_t>(axis)]; });
  // A gradient is often a view of one that has this order already.
  return _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS at = index;
    for (size_t i = 0; i < order.size(); ++i) at[static_cast<size_t>(order[i])] = index[i];
    return tensor.Is(OPCODE::MAP) && BODY(tensor.Func()).Is_view() ? SPLICE(body, tensor).Element(at)
                                                                   : body.Load(tensor, at);
  });
}

NODE_PTR TRAINING_STATE::Declare(const std::string& name, TYPE_PTR type) {
  _layout += fmt::format("{}:{} {}\n", name.size(), name, type.Bare().Text());
  return _build.State(name, type, std::exchange(_bytes, _bytes + Round_up(type.Bytes(), STATE_ALIGNMENT).Evaluate({})));
}

NODE_PTR TRAINING_STATE::Overwritten(NODE_PTR state, const TENSOR_BUILDER::ELEMENT& element) const {
  return _build.Compute(state.Shape(),
                        [&](BODY_BUILDER& body, const EXPRS& at) { return body.Place(state, at, element(body, at)); });
}

void TRAINING_STATE::Replace_weights(FORWARD& forward) const {
  for (const auto& entry : _weights) {
    const NODE_PTR variable = entry.second.variable;
    _build.Bind(variable.Origin());
    const std::vector<int64_t> order = Filter_order(variable.Rank());
    forward.Replace(variable, _build.Compute(variable.Shape(), [&](BODY_BUILDER& body, EXPRS at) {
      if (Is_filter(variable, entry.second.user))
        at = Mapped(order, [&](int64_t axis) { return at[static_cast<size_t>(axis)]; });
      return Cast(body.Load(entry.second.value, at), variable.Dtype());
    }));
  }
}

void TRAINING_STATE::Begin_step(NODE_PTR loss) {
  GLOB_SCOPE& glob = _build.Glob();
  _build.Bind(_origin);
  const NODE_PTR rate = _build.Param(Free_name(_build.Func(), LEARNING_RATE), glob.Tensor_type(DTYPE::F32, {}));
  const auto set = [&](HEADER_WORD word, const std::function<SCALAR(BODY_BUILDER&)>& value) {
    _header = _build.Compute(
        {}, [&](BODY_BUILDER& body, const EXPRS&) { return body.Place(_header, {glob.Int(word)}, value(body)); });
  };
  set(STEPS_WORD, [&](BODY_BUILDER& body) { return body.Load(_header, {glob.Int(STEPS_WORD)}) + 1; });
  set(LOSS_WORD, [&](BODY_BUILDER& body) { return Bitcast(body.Load(loss, {}), DTYPE::U32); });
  _factors = _build.Compute({glob.Int(2)}, [&](BODY_BUILDER& body, const EXPRS& which) {
    if (_training.optimizer == OPTIMIZER::SGD) return body.Load(rate, {});
    const SCALAR steps = Cast(body.Load(_header, {glob.Int(STEPS_WORD)}), DTYPE::F32);
    const SCALAR size = Momentum() > 0 ? body.Load(rate, {}) / Bias_correction(Momentum(), steps) : body.Load(rate, {});
    return Select(Within_guard(body, which[0] < 1), size, 1 / Sqrt(Bias_correction(SECOND_DECAY, steps)));
  });
}

void TRAINING_STATE::Update(NODE_PTR variable, NODE_PTR gradient) {
  WEIGHT& weight = _weights.at(variable.Id());
  _build.Bind(weight.user.Origin());
  gradient = Stored(weight, gradient);
  // A transposed gradient is reordered once, and not by each kernel that reads it.
  if (gradient.Is(OPCODE::MAP) && BODY(gradient.Func()).Is_view() && !Is_reshape(gradient))
    gradient = Mutable(_build, gradient);
  const auto slope = [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR own = body.Load(gradient, at);
    return _training.weight_decay == 0 ? own : own + _training.weight_decay * body.Load(weight.value, at);
  };
  const bool is_adam = _training.optimizer == OPTIMIZER::ADAM;
  for (size_t i = 0; i < weight.moments.size(); ++i) {
    weight.moments[i] = Overwritten(weight.moments[i], [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR old = body.Load(weight.moments[i], at);
      const SCALAR g = slope(body, at);
      if (!is_adam) return old * Momentum() + g;
      return i == 0 ? old + (g - old) * (1 - Momentum()) : old * SECOND_DECAY + g * g * (1 - SECOND_DECAY);
    });
  }
  weight.value = Overwritten(weight.value, [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR old = body.Load(weight.value, at);
    const auto factor = [&](int64_t which) { return Cast(body.Load(_factors, {body.Glob().Int(which)}), old.Dtype()); };
    SCALAR direction = weight.moments.empty() ? slope(body, at) : body.Load(weight.moments[0], at);
    if (is_adam) {
      const SCALAR root = Sqrt(body.Load(weight.moments[1], at));
      direction = direction / (root * factor(1) + ADAM_EPSILON);
    }
    return old - factor(0) * direction;
  });
}

}  // namespace air::grad

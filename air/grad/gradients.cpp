#include "air/grad/gradients.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/grad/dead_stores.h"
#include "air/grad/loss.h"
#include "air/grad/normalise.h"
#include "air/grad/sweep.h"
#include "air/grad/training_state.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tensor/control.h"

namespace air::grad {
namespace {

// The params and variables of these names.
NODES Named_sources(const FUNC_SCOPE& func, const std::vector<std::string>& names) {
  std::vector<std::string> known;
  NODES nodes;
  for (const NODE_PTR node : func.Nodes()) {
    if (!node.Is(OPCODE::PARAM) && !Is_variable(node)) continue;
    known.emplace_back(node.Is(OPCODE::PARAM) ? node.Sym().Name() : node.Attr(VARIABLE_KEY));
    nodes.push_back(node);
  }
  return Mapped(names, [&](const std::string& name) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end()) Fail("the model has no input or weight {}{}", Quote(name), Suggestions(name, known));
    if (std::ranges::count(names, name) > 1) Fail("{} is given twice", Quote(name));
    const NODE_PTR source = nodes[static_cast<size_t>(found - known.begin())];
    if (!Is_float(source.Dtype())) Fail("{} is {}, and only floats have gradients", Quote(name), source.Type().Text());
    return source;
  });
}

NODES All_sources(const FUNC_SCOPE& func, const GRADIENT_OPTIONS& options) {
  return Joined(Joined(Named_sources(func, options.gradients), Named_sources(func, options.jacobians)),
                options.training ? Filtered(func.Nodes(), Is_trained) : NODES());
}

class DIFFERENTIATOR {
 public:
  DIFFERENTIATOR(const FUNC_SCOPE& source, const GRADIENT_OPTIONS& options)
      : _source(source),
        _options(options),
        _func(Empty_like(source)),
        _build(_func),
        _activity(source, All_sources(source, options)),
        _forward(source, _build, _activity) {
    for (const NODE_PTR result : source.Nodes(OPCODE::RESULT)) {
      if (Is_float(result.Dtype())) (result.Sym().Has_attr(PROBE_KEY) ? _probes : _outputs).push_back(result);
    }
    if (_outputs.empty()) Fail("the model has no output of floats to differentiate");
  }

  FUNC_SCOPE Run() {
    std::optional<TRAINING_STATE> state;
    if (_options.training) state.emplace(_build, _forward, _source, *_options.training, New_operation("Optimizer"));
    Begin_section(_build, SECTION::RUN);
    if (state) state->Replace_weights(_forward);
    _forward.Copy_all();
    if (!_options.gradients.empty()) Build_backward();
    if (!_options.jacobians.empty()) Build_jacobians();
    if (state) Build_step(*state);
    return Remove_dead_stores(_func);
  }

 private:
  ORIGIN_ID New_operation(const std::string& type) {
    SOURCE_TAB& sources = _source.Glob().Sources();
    return sources.Origin(sources.Add({.type = type, .name = ""}));
  }

  // In the tensor's own dtype.
  NODE_PTR Gradient_of(NODE_PTR tensor, NODE_PTR cotangent) {
    if (!cotangent) return Filled(_build, tensor.Shape(), tensor.Dtype(), 0);
    return _build.Map({cotangent}, [&](SCALAR x) { return Cast(x, tensor.Dtype()); });
  }

  void Add_gradient(std::string_view name, NODE_PTR tensor, const REVERSE_SWEEP& sweep) {
    const NODE_PTR cotangent = sweep.Cotangent(tensor);
    _build.Bind((cotangent ? cotangent : tensor).Origin());
    _build.Result(Free_name(_func, GRADIENT_ROLE, name), Gradient_of(tensor, cotangent));
  }

  void Add_probes(const REVERSE_SWEEP& sweep) {
    for (auto probe = _probes.rbegin(); probe != _probes.rend(); ++probe) {
      if (probe->Operand(0).Meta().Has(PROP_EXPR) && sweep.Cotangent(probe->Operand(0)))
        Add_gradient(probe->Sym().Name(), probe->Operand(0), sweep);
    }
    _probes.clear();
  }

  void Build_backward() {
    Begin_section(_build, SECTION::BACKWARD);
    const NODES sources = Named_sources(_source, _options.gradients);
    REVERSE_SWEEP sweep(_source, _forward, _build, sources);
    for (const NODE_PTR output : _outputs) {
      _build.Bind(output.Origin());
      const TYPE_PTR type = output.Type().With({.device = output.Type().Tensor_attrs().device});
      sweep.Seed(output.Operand(0),
                 _build.Map({_build.Param(Free_name(_func, COTANGENT_ROLE, output.Sym().Name()), type)}, Widen));
    }
    sweep.Run([](NODE_PTR, NODE_PTR) {});
    Add_probes(sweep);
    for (size_t i = 0; i < sources.size(); ++i) Add_gradient(_options.gradients[i], sources[i], sweep);
  }

  // A backward pass for each element of each output.
  void Build_jacobians() {
    Begin_section(_build, SECTION::JACOBIAN);
    const NODES sources = Named_sources(_source, _options.jacobians);
    for (const NODE_PTR output : _outputs) {
      const std::string name(output.Sym().Name());
      const TYPE_PTR type = output.Type().Bare();
      if (type.Elements().Is_measured()) Fail("the size of {} depends on the data, so it has no Jacobian", Quote(name));
      _build.Bind(output.Origin());
      REPEAT_BUILDER rows(_build, name + ".row", {type.Elements()}, {});
      REVERSE_SWEEP sweep(_source, _forward, _build, sources);
      sweep.Seed(output.Operand(0), _build.Compute(type.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
        return Cast(Within_guard(body, Equal(type.Offset(index), rows.Counter())), Wide(type.Dtype()));
      }));
      sweep.Run([](NODE_PTR, NODE_PTR) {});
      _build.Bind(output.Origin());
      const auto gradient = [&](NODE_PTR source) { return Gradient_of(source, sweep.Cotangent(source)); };
      const NODES stacked = rows.Finish({}, Mapped(sources, gradient)).stacked;
      for (size_t i = 0; i < sources.size(); ++i) {
        _build.Result(Free_name(_func, JACOBIAN_ROLE, name + ":" + _options.jacobians[i]),
                      _build.Reshape(stacked[i], Joined(type.Shape(), sources[i].Shape())));
      }
    }
  }

  void Build_step(TRAINING_STATE& state) {
    Begin_section(_build, SECTION::LOSS);
    const ORIGIN_ID origin = New_operation("Loss");
    _build.Bind(origin);
    const LOSS_TERMS loss = Build_loss(_build, _forward, _outputs[0].Operand(0), *_options.training);
    _build.Result(Free_name(_func, LOSS_OUTPUT), loss.value);

    Begin_section(_build, SECTION::UPDATE);
    state.Begin_step(loss.value);
    REVERSE_SWEEP sweep(_source, _forward, _build, Filtered(_source.Nodes(), Is_trained));
    _build.Bind(origin);
    sweep.Seed(loss.seeded, loss.cotangent());
    bool has_updates = false;
    // As in PyTorch, a weight that the loss does not depend on is left alone, even by weight decay.
    sweep.Run([&](NODE_PTR variable, NODE_PTR gradient) {
      if (gradient) state.Update(variable, gradient);
      has_updates = has_updates || gradient;
    });
    if (!has_updates)
      Fail("the output {} has a gradient in none of the trained weights", Quote(_outputs[0].Sym().Name()));
    Add_probes(sweep);
  }

  const FUNC_SCOPE& _source;
  const GRADIENT_OPTIONS& _options;
  FUNC_SCOPE _func;
  TENSOR_BUILDER _build;
  ACTIVITY _activity;
  FORWARD _forward;
  NODES _outputs, _probes;
};

}  // namespace

FUNC_SCOPE Add_gradients(const FUNC_SCOPE& func, const GRADIENT_OPTIONS& options) {
  if (Level_of(func) != LEVEL::TENSOR) Fail("only a program at the tensor level can be differentiated");
  if (!Phases(func).empty()) Fail("a decoder cannot be differentiated; export the model to ONNX");
  if (Has_section(func, SECTION::UPDATE)) Fail("a training step cannot be differentiated");
  if (options.training && std::ranges::none_of(func.Nodes(), Is_trained)) Fail("it has no weights to train");
  const FUNC_SCOPE source = Normalise(func, [&](const FUNC_SCOPE& own) { return All_sources(own, options); });
  return DIFFERENTIATOR(source, options).Run();
}

}  // namespace air::grad

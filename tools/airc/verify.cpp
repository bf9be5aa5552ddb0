#include <algorithm>
#include <cmath>

#include "air/base/json.h"
#include "air/base/text.h"
#include "air/decoder/decoder_info.h"
#include "air/ir/section.h"
#include "air/opt/reference.h"
#include "air/tensor/compare.h"
#include "codegen/run/loaded_model.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

// One module's output.
struct CHECK {
  bool Fails() const { return difference.has_nan || !(difference.error <= tolerance); }

  std::string module;
  std::string tensor;
  DIFFERENCE difference = {};
  double tolerance = 0;
  bool is_backward = false;
};

// What leaves the module that made it, in the model's order.
tag::TENSOR_IDS Module_outputs(const tag::DATA_FLOW& flow) {
  tag::TENSOR_IDS outputs;
  for (const SOURCE_ID op : flow.Sources().Operations()) {
    const std::string module = tag::Own_modules(flow.Sources()[op])[0];
    const auto is_outside = [&](SOURCE_ID user) {
      return !tag::Is_within(tag::Own_modules(flow.Sources()[user])[0], module);
    };
    for (const tag::TENSOR_ID id : flow.Outputs(op)) {
      if (!flow[id].is_constant && std::ranges::any_of(flow[id].consumers, is_outside)) outputs.push_back(id);
    }
  }
  return outputs;
}

// A tensor by its name, or as the one output of a module.
tag::TENSOR_ID Named_tensor(const tag::DATA_FLOW& flow, const std::string& name) {
  if (const tag::TENSOR_ID id = flow.Find(name)) return id;
  tag::TENSOR_IDS outputs;
  try {
    outputs = flow.Subgraph(tag::Select(flow.Sources(), {&name, 1})).outputs;
  } catch (const DIAGNOSTIC&) {
    return flow.Get(name);
  }
  std::erase_if(outputs, [&](tag::TENSOR_ID id) {
    return flow[id].is_constant || flow.Sources().Removal(flow[id].producer) == REMOVAL::FOLDED;
  });
  if (outputs.size() == 1) return outputs[0];
  Fail("the module {} has {} outputs; name one of them: {}", Quote(name), outputs.size(),
       Join(outputs, ", ", [&](tag::TENSOR_ID id) { return Quote(flow[id].name); }));
}

// In the order in which they are computed.
using OUTPUTS = std::vector<std::pair<std::string, HOST_TENSOR>>;

bool Is_differentiated(const MODEL_OPTIONS& options) {
  return !options.gradients.empty() || !options.jacobians.empty() || !options.trained.empty();
}

// A model with some of its inner tensors as further outputs, compiled and loaded.
class WATCHED_BUILD {
 public:
  // A reference has no fusion, naive schedules and f64 sums. A nudged one takes the nudge as its first input.
  enum class KIND : uint8_t { TESTED, REFERENCE, NUDGED_REFERENCE };

  WATCHED_BUILD(MODEL_OPTIONS options, const NAMED_TENSORS& offered, const tag::DATA_FLOW& flow,
                const tag::TENSOR_IDS& watched, KIND kind, int threads)
      : _path(options.path) {
    // The limit is for the build that would be deployed.
    if (!watched.empty() || kind != KIND::TESTED) options.max_ram.reset();
    if (kind != KIND::TESTED) options.is_naive = true, options.fusion = FUSION_SCOPE::OPERATION;
    _program = Load_forward(options, offered);
    const size_t own_outputs = _program->Entry().Nodes(OPCODE::RESULT).size();
    DECODER_INFO::Forget(*_program);  // With more outputs, it is an ordinary program.
    _program->Set_entry(opt::Expose_tensors(_program->Entry(), flow, watched));
    if (Is_differentiated(options)) {
      const NODES results = _program->Entry().Nodes(OPCODE::RESULT);
      for (const NODE_PTR result : std::span(results).subspan(own_outputs)) result.Sym().Set_attr(PROBE_KEY, true);
      Differentiate_model(*_program, options);
    }
    for (const NODE_PTR result : _program->Entry().Nodes(OPCODE::RESULT))
      _order.emplace(result.Operand(0).Id(), _order.size());
    if (kind != KIND::TESTED) {
      Lower_model(*_program, options, LEVEL::TENSOR);
      options.fusion = FUSION_SCOPE::MODEL;  // There is no more fusion to limit.
      _program->Set_entry(opt::Widen_sums(_program->Entry()));
      if (kind == KIND::NUDGED_REFERENCE) _program->Set_entry(opt::Nudge_rounding(_program->Entry()));
    }
    Lower_model(*_program, options);
    const codegen::PROGRESS_STEP step(PACKING);
    _model.emplace(*_program, threads);
  }

  OUTPUTS Run(const std::vector<HOST_TENSOR>& inputs) {
    const codegen::PROGRESS_STEP step("running the model");
    Within([&] { return _path; }, [&] { _model->Set_inputs(inputs), _model->Run(); });
    const std::vector<HOST_TENSOR> values = _model->Outputs();
    const NODES results = _program->Entry().Nodes(OPCODE::RESULT);
    OUTPUTS outputs;
    for (const auto& entry : _order) outputs.emplace_back(results[entry.second].Sym().Name(), values[entry.second]);
    return outputs;
  }

 private:
  std::string _path;
  PROGRAM _program;
  std::multimap<NODE_ID, size_t> _order;  // The position of each result, by the node that computes it.
  std::optional<codegen::LOADED_MODEL> _model;
};

class VERIFIER {
 public:
  explicit VERIFIER(const VERIFY_OPTIONS& options)
      : _options(options),
        _offered(Read_tensors(options.inputs)),
        _program(Load_forward(options.model, _offered)),
        _flow(*_program) {
    if (codegen::Is_optimised(*_program))
      Fail("{}: it is already fused, so its modules' outputs are gone; give the model", options.model.path);
    Note_if_untagged(_flow.Sources(), options.model);
    NAMED_TENSORS given = With_prompt(*_program, _offered, options.tokens);
    if (!options.expected.empty()) Arrange_inputs(*_program, given);  // The model's own must then be given.
    Differentiate_model(*_program, options.model);
    _inputs = Complete_inputs(*_program, given);
  }

  // Making a value an output keeps it from being fused away, so the build that users get is checked apart.
  std::pair<std::vector<CHECK>, std::vector<CHECK>> Run() const {
    NAMED_TENSORS reference;
    tag::TENSOR_IDS watched;
    for (const auto& [name, tensor] : Read_tensors(_options.expected)) {
      const std::string& wanted = name;
      watched.push_back(Within([&] { return _options.model.path; }, [&] { return Named_tensor(_flow, wanted); }));
      reference.emplace(_flow[watched.back()].name, tensor);
    }
    if (watched.empty()) {
      watched = Module_outputs(_flow);
      for (auto& output : Build(watched, KIND::REFERENCE).Run(_inputs)) reference.insert(std::move(output));
    }
    std::vector<CHECK> watching = Checks(Build(watched, KIND::TESTED).Run(_inputs), reference);
    for (const auto& entry : reference) {
      if (std::ranges::count(watching, entry.first, &CHECK::tensor) == 0 && !_options.expected.empty())
        Fail("{}: {} is an input, or is not computed at run time", _options.model.path, Quote(entry.first));
    }
    std::vector<CHECK> fused = Checks(Build({}, KIND::TESTED).Run(_inputs), reference);
    if (_options.tolerance < 0 && opt::Rounds_values(_program->Entry())) Allow_for_ties(watched, watching, fused);
    return {watching, fused};
  }

 private:
  using KIND = WATCHED_BUILD::KIND;

  WATCHED_BUILD Build(const tag::TENSOR_IDS& watched, KIND kind) const {
    return {_options.model, _offered, _flow, watched, kind, _options.threads};
  }

  // Two correct builds may quantise a value near a tie to different levels, and later layers amplify that step. So
  // this measures how far each tensor of the reference moves when such values go the other way, and allows that.
  void Allow_for_ties(const tag::TENSOR_IDS& watched, std::vector<CHECK>& modules, std::vector<CHECK>& outputs) const {
    constexpr int TRIALS = 16;
    constexpr double LEAST_NUDGE = 1.0 / 4096;  // In steps. It doubles after each pair of trials.
    constexpr double MARGIN = 1.5;
    const auto is_too_far = [](const CHECK& check) { return check.Fails() && !check.difference.has_nan; };
    const auto is_settled = [&] {
      return std::ranges::none_of(modules, is_too_far) && std::ranges::none_of(outputs, is_too_far);
    };
    if (is_settled()) return;
    WATCHED_BUILD reference = Build(watched, KIND::NUDGED_REFERENCE);
    const auto run = [&](double nudge) {
      std::vector<HOST_TENSOR> inputs = _inputs;
      inputs.insert(inputs.begin(), HOST_TENSOR::Of(DTYPE::F32, {}, std::vector{NUMBER{.real = nudge}}));
      const OUTPUTS results = reference.Run(inputs);
      return NAMED_TENSORS(results.begin(), results.end());
    };
    const NAMED_TENSORS plain = run(0);
    for (int trial = 0; trial < TRIALS && !is_settled(); ++trial) {
      const NAMED_TENSORS nudged = run(std::ldexp(trial % 2 == 0 ? LEAST_NUDGE : -LEAST_NUDGE, trial / 2));
      for (std::vector<CHECK>* checks : {&modules, &outputs}) {
        for (CHECK& check : *checks) {
          const HOST_TENSOR& moved = nudged.at(check.tensor);
          if (!is_too_far(check) || moved.shape != plain.at(check.tensor).shape) continue;
          check.tolerance = std::max(check.tolerance, MARGIN * Compare_tensors(moved, plain.at(check.tensor)).error);
        }
      }
    }
  }

  std::vector<CHECK> Checks(const OUTPUTS& outputs, const NAMED_TENSORS& reference) const {
    std::vector<CHECK> checks;
    for (const auto& output : outputs) {
      const std::string& name = output.first;
      if (!reference.contains(name)) continue;
      // What differentiation adds is charged to the module that makes, or else first reads, the tensor that it is for.
      const bool is_backward = !_flow.Find(name) && name.find(':') != std::string::npos;
      const tag::TENSOR_ID id = _flow.Find(is_backward ? name.substr(name.find(':') + 1) : name);
      SOURCE_ID producer = id ? _flow[id].producer : SOURCE_ID();
      if (is_backward && id && !producer && !_flow[id].consumers.empty()) producer = _flow[id].consumers[0];
      checks.push_back(
          {producer ? tag::Own_modules(_flow.Sources()[producer])[0] : "/", name,
           Within([&] { return Quote(name); }, [&] { return Compare_tensors(output.second, reference.at(name)); }),
           _options.tolerance >= 0
               ? _options.tolerance
               : std::max(Usual_tolerance(output.second.dtype), Rounding_tolerance(_program->Entry())),
           is_backward});
    }
    return checks;
  }

  const VERIFY_OPTIONS& _options;
  NAMED_TENSORS _offered;
  PROGRAM _program;
  tag::DATA_FLOW _flow;
  std::vector<HOST_TENSOR> _inputs;
};

JSON Check_json(const CHECK& check) {
  const auto number = [](double value) { return std::isfinite(value) ? JSON(value) : JSON("inf"); };
  return {{"module", check.module},
          {"tensor", check.tensor},
          {"error", number(check.difference.error)},
          {"tolerance", number(check.tolerance)},
          {"has_nan", check.difference.has_nan},
          {"passed", !check.Fails()},
          {"pass", check.is_backward ? "backward" : "forward"}};
}

std::string Complaint(const CHECK& check) {
  const std::string place = fmt::format("{}{}, at {}", check.is_backward ? "the backward pass of " : "",
                                        Printable(check.module), Quote(check.tensor));
  if (!check.difference.has_nan)
    return fmt::format("first out of tolerance: {}: {:.3g} > {:.3g}", place, check.difference.error, check.tolerance);
  return fmt::format("first NaN: {}{}", place, check.difference.reference_has_nan ? "; the reference has it too" : "");
}

}  // namespace

int Verify_model(const VERIFY_OPTIONS& options) {
  const auto [modules, outputs] = VERIFIER(options).Run();
  const auto in_module = std::ranges::find_if(modules, &CHECK::Fails);
  const auto in_output = std::ranges::find_if(outputs, &CHECK::Fails);
  const CHECK* first = in_module != modules.end() ? &*in_module : in_output != outputs.end() ? &*in_output : nullptr;
  if (options.is_json) {
    JSON json = {{"format", "airc-verify"},    {"version", 1},
                 {"passed", first == nullptr}, {"first_failure", first != nullptr ? Check_json(*first) : JSON()},
                 {"modules", JSON::array()},   {"outputs", JSON::array()}};
    for (const CHECK& check : modules) json["modules"].push_back(Check_json(check));
    for (const CHECK& check : outputs) json["outputs"].push_back(Check_json(check));
    fmt::print("{}", Json_text(json));
    return first == nullptr ? 0 : 1;
  }
  for (const auto& [title, checks] :
       {std::pair{"Module outputs", &modules}, {"Model outputs, fully fused", &outputs}}) {
    if (!checks->empty()) fmt::print("{}:\n", title);
    for (const CHECK& check : *checks) {
      fmt::print("  {:<4} {:>9.2e}  {}  ({})\n",
                 check.difference.has_nan ? "NaN"
                 : check.Fails()          ? "FAIL"
                                          : "ok",
                 check.difference.error, Printable(check.module), Printable(check.tensor));
    }
  }
  if (first == nullptr) {
    fmt::print("all {} are within tolerance\n", modules.size() + outputs.size());
  } else {
    fmt::print("{}{}\n", Complaint(*first), in_module == modules.end() ? "; only when fused across modules" : "");
  }
  return first == nullptr ? 0 : 1;
}

}  // namespace air::driver

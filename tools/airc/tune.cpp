#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <regex>

#include "air/base/json.h"
#include "air/base/text.h"
#include "air/tensor/compare.h"
#include "air/tensor/evaluate.h"
#include "codegen/cpu/families.h"
#include "codegen/emit/unit.h"
#include "codegen/profile/tuning.h"
#include "codegen/run/timing.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

struct SETTING {
  std::string Name() const {
    if (weights == ENCODING::NONE) return std::string(precision->name);
    return fmt::format("{}{}{} weights", Is_f32() ? "" : precision->name, Is_f32() ? "" : ", ", Name_of(weights));
  }
  bool Is_f32() const { return precision->bits == F32_BITS; }

  const PRECISION* precision;
  ENCODING weights;  // NONE leaves them as they are stored.
};

std::string Shell_word(const std::string& word) {
  if (std::regex_match(word, std::regex(R"([-\w./=:,+@%]+)"))) return word;
  return "'" + std::regex_replace(word, std::regex("'"), R"('\'')") + "'";
}

// A model with timers between its launches, built and loaded.
class TIMED_BUILD {
 public:
  TIMED_BUILD(const MODEL_OPTIONS& options, const NAMED_TENSORS& given, const std::vector<HOST_TENSOR>& inputs,
              int threads)
      : _program(Load_model(options, given)) {
    const std::vector<int64_t> dims =
        Within([&] { return options.path; }, [&] { return Bind_dims(_program->Entry(), inputs); });
    const auto flops = Lower_with_flops(*_program, options);
    _profile = codegen::Describe_dag(_program->Entry(), flops, dims);
    codegen::Lower(*_program, {.is_profiled = true, .checks_versions = false});
    const codegen::PROGRESS_STEP step(PACKING);
    _model.emplace(*_program, threads);
    Within([&] { return options.path; }, [&] { _model->Set_inputs(inputs), _model->Run(); });
    outputs = _model->Outputs();
  }

  const codegen::TARGET& Target() const { return *codegen::Recorded_target(*_program); }

  // `between` runs before each run.
  codegen::PROFILE Profile(const std::function<void()>& between) {
    const codegen::PROGRESS_STEP step("timing the model");
    codegen::PROFILE profile = _profile;
    codegen::Time_launches(
        profile, [&] { return between(), _model->Time_launches(); }, 0);
    return profile;
  }
  double Milliseconds() {
    const std::vector<double> ms = _model->Time_launches();
    return std::accumulate(ms.begin(), ms.end(), 0.0);
  }

  std::vector<HOST_TENSOR> outputs;

 private:
  PROGRAM _program;
  codegen::PROFILE _profile;
  std::optional<codegen::LOADED_MODEL> _model;
};

class TUNER {
 public:
  explicit TUNER(const TUNE_OPTIONS& options) : _options(options), _given(Read_tensors(options.inputs)) {
    const PROGRAM program = Load_model(options.model, _given);
    if (codegen::Is_optimised(*program))
      Fail("{}: it is already fused, so it is too late to tune it; give the model", options.model.path);
    _inputs = Arrange_inputs(*program, With_prompt(*program, _given, options.tokens));
    _reference.emplace(options.model, _given, _inputs, options.threads);
    const codegen::PROFILE profile = Timed(*_reference);
    _reference_ms = _drifted_ms;

    ID_MAP<SOURCE_ID, bool> is_product;
    for (const NODE_PTR node : program->Entry().Nodes()) {
      if (!codegen::Has_float_product(node)) continue;
      for (const SOURCE_ID op : program->Sources().Flatten(node.Origin())) is_product[op] = true;
      if (_settings.size() == 1) List_settings(program->Entry());
    }
    _modules = codegen::Modules_to_tune(tag::MODULE_TREE(program->Sources()), profile, is_product);
    for (const size_t module : _modules) _paths.push_back(profile.modules[module].path);
    _reference_trial = Trial_of(profile, 0);
    Show_build(fmt::format("f32, as the reference: {:.4g} ms", _reference_trial.ms));
  }

  int Run() {
    const codegen::TUNING tuning =
        codegen::Tune(_settings.size(), _options.tolerance, _reference_trial,
                      [&](const codegen::SETTINGS& settings, bool times) { return Try(settings, times); });
    fmt::print("{}", _options.is_json ? Json_text(Json(tuning)) : Text(tuning));
    return 0;
  }

 private:
  void List_settings(const FUNC_SCOPE& func) {
    for (const PRECISION* precision : {&PRECISION::Named("bf16x3"), &PRECISION::Named("bf16")}) {
      if (codegen::cpu::Share_that_gains(func, _reference->Target(), *precision) > 0)
        _settings.push_back({precision, ENCODING::NONE});
    }
    const PRECISION* coarsest = _settings.back().precision;
    for (const ENCODING weights : {ENCODING::F16, ENCODING::Q8, ENCODING::Q4}) {
      _settings.push_back({&PRECISIONS.front(), weights});
      if (coarsest->bits == BF16_BITS && weights != ENCODING::F16) _settings.push_back({coarsest, weights});
    }
  }

  // Calls `use` with a module's pattern, or an empty one for the whole model, and its setting.
  void For_each_choice(const codegen::SETTINGS& settings,
                       const std::function<void(const std::string&, const SETTING&)>& use) const {
    if (std::ranges::count(settings, settings[0]) == std::ssize(settings)) return use("", _settings[settings[0]]);
    for (size_t i = 0; i < settings.size(); ++i)
      use(std::regex_replace(_paths[i], std::regex(R"([*?[\\])"), R"(\$&)"), _settings[settings[i]]);
  }

  std::vector<std::string> Options(const codegen::SETTINGS& settings) const {
    std::vector<std::string> words;
    For_each_choice(settings, [&](const std::string& modules, const SETTING& setting) {
      const std::string prefix = modules.empty() ? "" : modules + "=";
      if (!setting.Is_f32()) words.insert(words.end(), {"--precision", prefix + std::string(setting.precision->name)});
      if (setting.weights != ENCODING::NONE)
        words.insert(words.end(), {"--weights", prefix + std::string(Name_of(setting.weights))});
    });
    return words.empty() ? std::vector<std::string>{"--precision", "f32"} : words;
  }

  void Show_build(const std::string& outcome) {
    if (isatty(STDERR_FILENO) != 0) codegen::Print_remark(fmt::format("[{}] {}", ++_builds, outcome));
  }

  codegen::TRIAL Try(const codegen::SETTINGS& settings, bool times) {
    constexpr size_t MAX_WORDS = 4;
    const std::vector<std::string> words = Options(settings);
    const std::string name = words.size() <= MAX_WORDS ? Printable(Join(words, " ")) : "a mixture";
    MODEL_OPTIONS model = _options.model;
    model.warns_of_unused_choices = false;
    For_each_choice(settings, [&](const std::string& modules, const SETTING& setting) {
      if (!setting.Is_f32()) model.precisions.push_back({modules, setting.precision});
      if (modules.empty()) model.decoder.weights = setting.weights;
      if (!modules.empty() && setting.weights != ENCODING::NONE)
        model.module_weights.push_back({modules, setting.weights});
    });
    try {
      TIMED_BUILD build(model, _given, _inputs, _options.threads);
      const double error = Error(build.outputs);
      const codegen::TRIAL trial = times ? Trial_of(Timed(build), error) : codegen::TRIAL{error};
      Show_build(fmt::format("{}: error {:.2e}{}", name, error, times ? fmt::format(", {:.4g} ms", trial.ms) : ""));
      return trial;
    } catch (const DIAGNOSTIC& refusal) {
      // Weights may be too large for f16, or the memory for --max-ram.
      Note(fmt::format("{} is left out, since {}", name, refusal.what()));
      return {HUGE_VAL, HUGE_VAL};
    }
  }

  double Error(const std::vector<HOST_TENSOR>& outputs) const {
    double error = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const HOST_TENSOR& wanted = _reference->outputs[i];
      error = std::max(error, outputs[i].shape == wanted.shape ? Compare_tensors(outputs[i], wanted).error : HUGE_VAL);
    }
    return error;
  }

  // A machine's speed drifts, so the reference takes turns with each build.
  codegen::PROFILE Timed(TIMED_BUILD& build) {
    std::vector<double> ms;
    codegen::PROFILE profile = build.Profile([&] { ms.push_back(_reference->Milliseconds()); });
    _drifted_ms = codegen::Median(ms);
    return profile;
  }

  codegen::TRIAL Trial_of(const codegen::PROFILE& profile, double error) const {
    const double scale = _drifted_ms > 0 ? _reference_ms / _drifted_ms : 1;
    return {error, profile.modules[0].ms * scale,
            Mapped(_modules, [&](size_t i) { return profile.modules[i].ms * scale; })};
  }

  std::string Text(const codegen::TUNING& tuning) const {
    std::string text;
    if (tuning.probe != 0) {
      size_t width = std::string_view("Module").size();
      for (const std::string& path : _paths) width = std::max(width, Printable(path).size());
      text =
          fmt::format("The error that each module adds, when it alone has {}:\n{:<{}}  {:>9}  {:>9}  {:>9}  Chosen\n",
                      _settings[tuning.probe].Name(), "Module", width, "Error", "f32, ms", "Tuned, ms");
      for (size_t i = 0; i < _paths.size(); ++i) {
        text +=
            fmt::format("{:<{}}  {:>9.2e}  {:>9.4g}  {:>9.4g}  {}\n", Printable(_paths[i]), width, tuning.errors[i],
                        tuning.reference.module_ms[i], tuning.best.module_ms[i], _settings[tuning.settings[i]].Name());
      }
    }
    text += std::ranges::max(tuning.settings) == 0
                ? fmt::format("Nothing within {:g} is faster than f32. Use:\n", _options.tolerance)
                : fmt::format("{:.2f} times as fast as f32, with an error of {:.2e}. Use:\n",
                              tuning.reference.ms / tuning.best.ms, tuning.best.error);
    return text + Join(Options(tuning.settings), " ", Shell_word) + "\n";
  }

  JSON Json(const codegen::TUNING& tuning) const {
    JSON modules = JSON::array();
    for (size_t i = 0; i < _paths.size(); ++i) {
      modules.push_back({{"module", _paths[i]},
                         {"error", std::isfinite(tuning.errors[i]) ? JSON(tuning.errors[i]) : JSON("inf")},
                         {"f32_ms", tuning.reference.module_ms[i]},
                         {"ms", tuning.best.module_ms[i]},
                         {"chosen", _settings[tuning.settings[i]].Name()}});
    }
    return {{"format", "airc-tune"},
            {"version", 1},
            {"options", Options(tuning.settings)},
            {"error", tuning.best.error},
            {"f32_ms", tuning.reference.ms},
            {"ms", tuning.best.ms},
            {"probe", _settings[tuning.probe].Name()},
            {"modules", modules}};
  }

  const TUNE_OPTIONS& _options;
  NAMED_TENSORS _given;
  std::vector<HOST_TENSOR> _inputs;
  std::optional<TIMED_BUILD> _reference;
  codegen::TRIAL _reference_trial;
  double _reference_ms = 0;
  double _drifted_ms = 0;  // What the reference took beside the build that was timed last.
  std::vector<SETTING> _settings = {{&PRECISIONS.front(), ENCODING::NONE}};
  std::vector<size_t> _modules;
  std::vector<std::string> _paths;
  int _builds = 0;
};

}  // namespace

int Tune(const TUNE_OPTIONS& options) { return TUNER(options).Run(); }

}  // namespace air::driver

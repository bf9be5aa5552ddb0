#include "air/base/file.h"
#include "air/base/text.h"
#include "air/ir/section.h"
#include "air/tensor/evaluate.h"
#include "air/tensor/npy.h"
#include "codegen/run/loaded_model.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

std::vector<HOST_TENSOR> Compiled_outputs(GLOB_SCOPE& program, const std::vector<HOST_TENSOR>& inputs,
                                          const RUN_OPTIONS& options) {
  Lower_model(program, options.model);
  auto model = Built<codegen::LOADED_MODEL>(program, options.threads);
  const codegen::PROGRESS_STEP step("running the model");
  model.Set_inputs(inputs);
  Within([&] { return options.model.path; }, [&] { model.Run(); });
  return model.Outputs();
}

// Each cotangent goes under the name of the param that takes it.
NAMED_TENSORS With_cotangents(NAMED_TENSORS inputs, const FUNC_SCOPE& entry, const NAMED_TENSORS& cotangents) {
  const NODES params = Nodes_in(entry, SECTION::BACKWARD, OPCODE::PARAM);
  if (params.empty() && !cotangents.empty()) throw USAGE_ERROR("--cotangent needs --grad");
  const std::vector<std::string> outputs = Mapped(
      params, [](NODE_PTR param) { return std::string(param.Sym().Name().substr(param.Sym().Name().find(':') + 1)); });
  for (const auto& [name, tensor] : cotangents) {
    const auto found = std::ranges::find(outputs, name);
    if (found == outputs.end())
      Fail("the model has no output {} of floats; it has {}", Quote(name), Quoted_list(outputs));
    inputs.emplace(params[static_cast<size_t>(found - outputs.begin())].Sym().Name(), tensor);
  }
  const bool has_loss = params.size() == 1 && params[0].Type().Elements() == 1;
  if (!params.empty() && cotangents.empty() && !has_loss)
    throw USAGE_ERROR("--grad needs --cotangent OUTPUT=FILE, unless the only output is one number; the outputs are " +
                      Quoted_list(outputs));
  for (const std::string& name : has_loss ? std::vector<std::string>() : outputs) {
    if (!cotangents.contains(name))
      Note(fmt::format("the output {} has no --cotangent, so it takes zeros", Quote(name)));
  }
  return inputs;
}

}  // namespace

int Run(const RUN_OPTIONS& options) {
  const NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = Load_fitting(options.model, given);
  const NAMED_TENSORS cotangents = Read_tensors(options.cotangents);
  const std::vector<HOST_TENSOR> inputs =
      Arrange_inputs(*program, With_cotangents(given, program->Entry(), cotangents));
  Within([&] { return options.model.path; }, [&] { Bind_dims(program->Entry(), inputs); });
  const std::vector<HOST_TENSOR> outputs =
      options.is_reference
          ? Within([&] { return options.model.path; }, [&] { return Evaluate(program->Entry(), inputs); })
          : Compiled_outputs(*program, inputs, options);

  STAGING staging(options.folder);
  const NODES results = program->Entry().Nodes(OPCODE::RESULT);
  std::string report;
  const auto sections = Sections(program->Entry());
  std::map<SECTION, size_t> counts;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name(results[i].Sym().Name());
    if (cotangents.contains(name) && cotangents.at(name).shape != outputs[i].shape)
      Fail("the cotangent of {} is {}, but that output is {}", Quote(name), cotangents.at(name).Type_text(),
           outputs[i].Type_text());
    const SECTION section = sections[results[i].Id()];
    const std::string_view stem = section == SECTION::RUN        ? "output"
                                  : section == SECTION::BACKWARD ? GRADIENT_ROLE
                                                                 : Name_of(section);
    const std::string file = fmt::format("{}_{}.npy", stem, counts[section]++);
    Write_npy(outputs[i], staging.Add(file));
    report += fmt::format("{}: {} {}\n", file, Printable(name), outputs[i].Type_text());
  }
  staging.Commit();
  fmt::print("{}", report);
  return 0;
}

}  // namespace air::driver

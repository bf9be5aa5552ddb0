#include "codegen/profile/profile.h"

#include <filesystem>

#include "air/tensor/evaluate.h"
#include "tools/airc/model.h"

namespace air::driver {

int Profile(const PROFILE_OPTIONS& options) {
  const auto path = [&] { return options.model.path; };
  NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = Load_model(options.model, given);
  const std::vector<HOST_TENSOR> inputs = Complete_inputs(*program, given);
  const std::vector<int64_t> dims = Within(path, [&] { return Bind_dims(program->Entry(), inputs); });
  const auto flops = Lower_with_flops(*program, options.model);
  codegen::PROFILE profile = codegen::Describe_dag(program->Entry(), flops, dims);
  profile.model = std::filesystem::path(options.model.path).filename();
  profile.threads = options.threads;
  codegen::Lower(*program, {.is_profiled = true, .checks_versions = false});
  codegen::Describe_kernels(profile, *program);

  codegen::LOADED_MODEL model(*program, options.threads);
  model.Set_inputs(inputs);
  const auto run = [&](const std::function<void(int)>& on_launch) { model.Run(on_launch); };
  Within(path, [&] { codegen::Time_launches(profile, run, options.iterations); });

  if (options.is_json || !options.page.empty()) profile.machine = codegen::Measure_limits(options.threads);
  if (!options.page.empty()) Write_report(options.model, options.page, codegen::Profile_page(profile));
  if (!options.trace.empty()) Write_report(options.model, options.trace, codegen::Profile_trace(profile));
  fmt::print("{}", options.is_json ? codegen::Profile_json(profile) : codegen::Profile_text(profile, options.depth));
  return 0;
}

}  // namespace air::driver

#include "codegen/profile/profile.h"

#include <filesystem>

#include "air/decoder/decoder_info.h"
#include "air/decoder/interface.h"
#include "air/tensor/evaluate.h"
#include "tools/airc/model.h"

namespace air::driver {

namespace {

// The usual length, or as much as leaves the model's context room for a decode step.
int64_t Default_prompt(MODEL_OPTIONS model) {
  constexpr int64_t USUAL_PROMPT = 32;
  model.decoder.has_weights = false;
  model.decoder.needed_context = USUAL_PROMPT + 1;
  const DECODER_INFO decoder = DECODER_INFO::Of(*checkpoint::Import(model.path, model.decoder)).value();
  return std::clamp<int64_t>(decoder.max_context - 1, 1, USUAL_PROMPT);
}

// A checkpoint is compiled for one phase, with a context that the run fills, so that attention's FLOPs are the run's.
PROGRAM Load_phase(const PROFILE_OPTIONS& options, NAMED_TENSORS& inputs) {
  if (!options.inputs.empty()) throw USAGE_ERROR("--input does not apply to a checkpoint; use --phase and --prompt");
  const int64_t length = options.prompt != 0 ? options.prompt : Default_prompt(options.model);
  MODEL_OPTIONS model = options.model;
  model.decoder.has_prefill = options.phase == decoding::PREFILL;
  model.decoder.has_decode = !model.decoder.has_prefill;
  if (model.decoder.max_context == 0) model.decoder.max_context = length + (model.decoder.has_decode ? 1 : 0);
  PROGRAM program = Load_model(model);
  if (const int64_t chunk = program->Dims()[0].max; model.decoder.has_prefill && length > chunk)
    Fail("{}: a profile is of one chunk of a prefill, so --prompt can be at most {}", model.path, chunk);
  inputs = Decoder_inputs(*program, Made_up_tokens(length, Vocabulary(*program)));
  Note(fmt::format("profiling {} {} tokens; choose with --phase and --prompt",
                   model.decoder.has_decode ? "a decode step after" : "the prefill of", length));
  return program;
}

}  // namespace

int Profile(const PROFILE_OPTIONS& options) {
  if (!Is_checkpoint(options.model) && (options.prompt != 0 || !options.phase.empty()))
    throw USAGE_ERROR("--phase and --prompt apply only to a checkpoint folder");
  const auto path = [&] { return options.model.path; };
  NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = Is_checkpoint(options.model) ? Load_phase(options, given) : Load_model(options.model, given);
  if (Phases(program->Entry()).size() > 1) Fail("{}: a profile is of one phase; give the checkpoint folder", path());
  const std::vector<HOST_TENSOR> inputs = Complete_inputs(*program, given);
  const std::vector<int64_t> dims = Within(path, [&] { return Bind_dims(program->Entry(), inputs); });
  const auto flops = Lower_with_flops(*program, options.model);
  codegen::PROFILE profile = codegen::Describe_dag(program->Entry(), flops, dims);
  profile.model = std::filesystem::path(options.model.path).filename();
  profile.threads = options.threads;
  codegen::Lower(*program, {.is_profiled = true, .checks_versions = false});
  codegen::Describe_kernels(profile, *program);

  auto model = Built<codegen::LOADED_MODEL>(*program, options.threads);
  model.Set_inputs(inputs);
  const auto run = [&] { return model.Time_launches(); };
  Within(path, [&] {
    const codegen::PROGRESS_STEP step("timing the model");
    codegen::Time_launches(profile, run, options.iterations);
  });

  // The limits are the processor's, which say nothing of a GPU.
  if ((options.is_json || !options.page.empty()) && !codegen::Find_target(profile.target).is_cuda)
    profile.machine = codegen::Measure_limits(options.threads);
  if (!options.page.empty()) Write_report(options.model, options.page, codegen::Profile_page(profile));
  if (!options.trace.empty()) Write_report(options.model, options.trace, codegen::Profile_trace(profile));
  fmt::print("{}", options.is_json ? codegen::Profile_json(profile) : codegen::Profile_text(profile, options.depth));
  return 0;
}

}  // namespace air::driver

#include "codegen/run/loaded_model.h"
#include "codegen/run/timing.h"
#include "tools/airc/model.h"

namespace air::driver {

int Bench(const BENCH_OPTIONS& options) {
  if (Is_checkpoint(options.model) || options.prompt != 0 || options.generated != 0 || options.batch != 0)
    return Bench_decoder(options);
  NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = Load_model(options.model, given);
  const std::vector<HOST_TENSOR> inputs = Complete_inputs(*program, given);
  Lower_model(*program, options.model);
  auto model = Built<codegen::LOADED_MODEL>(*program, options.threads);
  std::vector<double> times;
  Within([&] { return options.model.path; },
         [&] {
           const codegen::PROGRESS_STEP step("timing the model");
           model.Set_inputs(inputs);
           const auto run = [&] { model.Run(); };
           times.resize(codegen::Iterations(run, options.iterations));
           for (double& ms : times) ms = 1000 * codegen::Seconds(run);
         });
  const double median = codegen::Median(times);
  const double fastest = std::ranges::min(times);
  if (options.is_json) {
    fmt::print(R"({{"format": "airc-bench", "version": 1, )"
               R"("median_ms": {:.6f}, "min_ms": {:.6f}, "iterations": {}, "threads": {}}})"
               "\n",
               median, fastest, times.size(), options.threads);
  } else {
    fmt::print("median {:.4g} ms, fastest {:.4g} ms, over {} runs on {} thread{}\n", median, fastest, times.size(),
               options.threads, options.threads == 1 ? "" : "s");
  }
  return 0;
}

}  // namespace air::driver

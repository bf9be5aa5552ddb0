#include <algorithm>
#include <chrono>
#include <random>

#include "air/base/text.h"
#include "air/tensor/evaluate.h"
#include "codegen/run/loaded_model.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

// Sizes come from the inputs that were given. Any other dimension is as small as it can be, but not 0.
std::vector<int64_t> Choose_dims(GLOB_SCOPE& glob, const NAMED_TENSORS& given) {
  std::vector<int64_t> dims(glob.Dims().size(), -1);
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto input = given.find(std::string(param.Sym().Name()));
    if (input == given.end() || input->second.shape.size() != param.Rank()) continue;
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      if (const DIM_ID dim = param.Shape()[axis].As_dim()) dims[dim.Value()] = input->second.shape[axis];
    }
  }
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] >= 0) continue;
    const DIM_DATA& dim = glob.Dims()[i];
    dims[i] = std::clamp<int64_t>(1, dim.min, dim.max);
    fmt::print(stderr, "note: taking {} = {}; choose with --dim or --input\n", Printable(dim.name), dims[i]);
  }
  return dims;
}

// Integers are 1, which is a valid token and an open mask.
HOST_TENSOR Made_up(TYPE_PTR type, std::span<const int64_t> dims) {
  const std::vector<int64_t> shape = Concrete_shape(type, dims);
  std::vector<NUMBER> values(Byte_size(DTYPE::U8, shape), NUMBER{.integer = 1});
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  if (Is_float(type.Dtype())) std::ranges::generate(values, [&] { return NUMBER{.real = uniform(random)}; });
  return HOST_TENSOR::Of(type.Dtype(), shape, values);
}

// In milliseconds, from the fastest.
std::vector<double> Time_runs(codegen::LOADED_MODEL& model, int iterations) {
  const auto time_one = [&] {
    const auto start = std::chrono::steady_clock::now();
    model.Run();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  time_one();
  const double warm = time_one();
  std::vector<double> times(
      static_cast<size_t>(iterations != 0 ? iterations : std::clamp(1000 / warm, 10.0, 100000.0)));
  std::ranges::generate(times, time_one);
  std::sort(times.begin(), times.end());
  return times;
}

}  // namespace

int Bench(const BENCH_OPTIONS& options) {
  NAMED_TENSORS inputs = Read_tensors(options.inputs);
  const PROGRAM program = Load_model(options.model, inputs);
  const std::vector<int64_t> dims = Choose_dims(*program, inputs);
  for (const NODE_PTR param : program->Entry().Nodes(OPCODE::PARAM)) {
    const std::string name(param.Sym().Name());
    if (!inputs.contains(name)) inputs.emplace(name, Made_up(param.Type(), dims));
  }
  Lower_model(*program, options.model);
  codegen::LOADED_MODEL model(*program, options.threads);
  const std::vector<double> times = Within([&] { return options.model.path; },
                                           [&] {
                                             model.Set_inputs(Arrange_inputs(*program, inputs));
                                             return Time_runs(model, options.iterations);
                                           });
  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  if (options.is_json) {
    fmt::print(R"({{"median_ms": {:.6f}, "min_ms": {:.6f}, "iterations": {}, "threads": {}}})"
               "\n",
               median, times[0], times.size(), options.threads);
  } else {
    fmt::print("median {:.4g} ms, fastest {:.4g} ms, over {} runs on {} thread{}\n", median, times[0], times.size(),
               options.threads, options.threads == 1 ? "" : "s");
  }
  return 0;
}

}  // namespace air::driver

// A program's inputs, as given or made up.
#include <algorithm>
#include <random>

#include "air/base/text.h"
#include "air/tensor/evaluate.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

// Sizes come from the inputs that were given. Of the others, a batch is 1, and the rest are large enough
// for every kernel to have work.
std::vector<int64_t> Choose_dims(GLOB_SCOPE& glob, const NAMED_TENSORS& given) {
  std::vector<int64_t> dims(glob.Dims().size(), -1);
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto input = given.find(std::string(param.Sym().Name()));
    if (input == given.end() || input->second.shape.size() != param.Rank()) continue;
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      if (const DIM_ID dim = param.Shape()[axis].As_dim()) dims[dim.Value()] = input->second.shape[axis];
    }
  }
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      const DIM_ID id = param.Shape()[axis].As_dim();
      if (!id || dims[id.Value()] >= 0) continue;
      const DIM_DATA& dim = glob.Dims()[id.Value()];
      dims[id.Value()] = std::clamp<int64_t>(axis == 0 ? 1 : 32, dim.min, dim.max);
      Note(fmt::format("taking {} = {}; choose with --dim or --input", Printable(dim.name), dims[id.Value()]));
    }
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

}  // namespace

std::vector<HOST_TENSOR> Arrange_inputs(GLOB_SCOPE& glob, const NAMED_TENSORS& inputs) {
  std::vector<HOST_TENSOR> arranged;
  std::vector<std::string> missing;
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto given = inputs.find(std::string(param.Sym().Name()));
    if (given != inputs.end()) {
      arranged.push_back(given->second);
    } else {
      missing.push_back(Quote(param.Sym().Name()) + " " + param.Type().Text());
    }
  }
  if (!missing.empty()) Fail("missing input {}; give it with --input NAME=FILE", Join(missing, " and "));
  return arranged;
}

std::vector<HOST_TENSOR> Complete_inputs(GLOB_SCOPE& glob, NAMED_TENSORS& inputs) {
  const std::vector<int64_t> dims = Choose_dims(glob, inputs);
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const std::string name(param.Sym().Name());
    if (!inputs.contains(name)) inputs.emplace(name, Made_up(param.Type(), dims));
  }
  return Arrange_inputs(glob, inputs);
}

}  // namespace air::driver

#pragma once

#include <map>

#include "air/base/diagnostic.h"
#include "air/tensor/host_tensor.h"
#include "codegen/lower.h"
#include "tools/airc/commands.h"

// From the command line's words to a program and its inputs.
namespace air::driver {

using NAMED_TENSORS = std::map<std::string, HOST_TENSOR>;

// The command line itself is malformed.
class USAGE_ERROR : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A .npy file, or a .pb file of one TensorProto.
HOST_TENSOR Read_tensor(const std::string& path);
NAMED_TENSORS Read_tensors(const std::vector<std::string>& assignments);

// An ONNX model or a .air file. Any of `inputs` that decides a shape is compiled in as a constant.
PROGRAM Load_model(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs = {});
void Lower_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options, LEVEL level = LEVEL::LOOP);

// The inputs in the order of the program's parameters. Fails if one is missing.
std::vector<HOST_TENSOR> Arrange_inputs(GLOB_SCOPE& glob, const NAMED_TENSORS& inputs);

}  // namespace air::driver

#pragma once

#include <variant>

#include "air/tensor/builder.h"

// Small programs for tests of passes and schedules. Every check here reports through GoogleTest.
namespace air::test {

// A size for each named dimension, in the order in which they were made.
using DIMS = std::vector<int64_t>;
using TENSORS = std::vector<HOST_TENSOR>;

class PROGRAM_BUILDER : public TENSOR_BUILDER {
 public:
  using TENSOR_BUILDER::TENSOR_BUILDER;
  using SIZES = std::initializer_list<std::variant<int, EXPR>>;

  EXPR Dim(const char* name, int64_t min = 0) const { return Glob().New_dim({name, min}); }
  EXPRS Shape(SIZES sizes) const;
  NODE_PTR Input(SIZES sizes, DTYPE dtype = DTYPE::F32);
  // A seeded constant that differs from every other.
  NODE_PTR Weights(SIZES sizes);
  // The same in i8, with `zeros` of every four indices along its first axis all zeros.
  NODE_PTR Byte_weights(SIZES sizes, int zeros = 0);
  // One elementwise node, as an exporter writes it. A number is an f32 constant.
  NODE_PTR Op(OPCODE opcode, std::initializer_list<std::variant<NODE_PTR, double>> operands);
  // With the same window, and the same padding on both sides, along every axis.
  NODE_PTR Convolve(NODE_PTR input, NODE_PTR filter, int64_t pad = 0, int64_t stride = 1, int64_t groups = 1,
                    int64_t dilation = 1);
};

// Builds a program's nodes and gives its results.
using RECIPE = std::function<NODES(PROGRAM_BUILDER& b)>;

// Each node is its own source operation, whose type is the last opcode of its body, or else its own opcode.
PROGRAM Make_program(const RECIPE& recipe);

// Floats lie in [-1, 1], and integers in [0, 5). A dimension that `dims` leaves out is 3.
TENSORS Random_inputs(GLOB_SCOPE& glob, DIMS dims = {});
// A NaN matches only a NaN.
void Expect_close(const TENSORS& actual, const TENSORS& expected);

// Runs passes, named apart by commas, and expects that none changes what the evaluator gives.
void Run_passes(GLOB_SCOPE& glob, const std::string& passes, const std::string& cpu = "generic");
PROGRAM After(const std::string& passes, const RECIPE& recipe, const std::string& cpu = "generic");
// Whether the pass leaves the printed program as it was.
bool Leaves_alone(const std::string& pass, const RECIPE& recipe);

// The opcodes of the nodes other than params, constants and results: "contract softmax".
std::string Opcodes(const PROGRAM& program);
// The types of the operations in a node's origin, sorted: "add dot".
std::string Origins(NODE_PTR node);
NODE_PTR Result_value(const PROGRAM& program, size_t position = 0);

// Expects that `family` runs every kernel with a fold, and a family for maps the rest, unless it is empty; and that at
// each of `sizes` the compiled program agrees with the evaluator and the naive schedule, on 1 and 3 threads, with and
// without vectors.
void Expect_schedule(const std::string& family, const std::vector<DIMS>& sizes, const RECIPE& recipe);

// Expects that `family` runs every kernel with a dot on each core without vectors of floats, and that the results are
// the evaluator's. The cores' instructions run in their portable form.
void Expect_byte_schedule(const std::string& family, const std::vector<DIMS>& sizes, const RECIPE& recipe);

// What lowering for AVX2 warns of.
std::vector<std::string> Warnings(const RECIPE& recipe);

// Expects that, on each of the `cpus` and at this precision, the matrix schedules run every kernel with a dot; and that
// at each of `sizes` the results on 1 and 3 threads are equal, and within `tolerance` of the evaluator's largest.
// Instructions that this processor lacks run in their portable form, and AMX always on its model.
void Expect_matrix_schedules(const std::vector<std::string>& cpus, const std::string& precision, double tolerance,
                             const std::vector<DIMS>& sizes, const RECIPE& recipe);
// The program with all its products at a precision.
PROGRAM With_precision(const std::string& precision, const RECIPE& recipe);

// Expects that these families, named apart by spaces, run the launches for a GPU; and that at each of `sizes` the CUDA
// source agrees with the evaluator, on the stand-in in test/cuda, in both orders.
void Expect_gpu_schedules(const std::string& families, const std::vector<DIMS>& sizes, const RECIPE& recipe,
                          const std::string& target = "cuda");
// The same at a precision, within `tolerance` of the evaluator's largest result. Returns the lowered program.
PROGRAM Expect_gpu_schedules(const std::string& families, const std::string& precision, double tolerance,
                             const std::vector<DIMS>& sizes, const RECIPE& recipe, const std::string& target = "cuda");

}  // namespace air::test

#include "test/support/program.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <sstream>

#include "air/ir/mesh.h"
#include "air/ir/text.h"
#include "air/tensor/compare.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "codegen/product/choose_precision.h"
#include "codegen/run/loaded_model.h"
#include "codegen/target.h"

namespace air::test {
namespace {

// While it lasts, generated code builds for any target.
class ANY_CPU {
 public:
  ANY_CPU() {
    if (const char* const given = std::getenv("CFLAGS")) _flags = given;
    setenv("CFLAGS", (_flags + " -DAIRC_ANY_CPU -DAIRC_TILE_MODEL").c_str(), 1);
  }
  ANY_CPU(const ANY_CPU&) = delete;
  ANY_CPU& operator=(const ANY_CPU&) = delete;
  ~ANY_CPU() { setenv("CFLAGS", _flags.c_str(), 1); }

 private:
  std::string _flags;
};

HOST_TENSOR Random_tensor(TYPE_PTR type, const DIMS& dims, size_t seed) {
  std::mt19937_64 random(seed);
  std::vector<NUMBER> values(static_cast<size_t>(type.Elements().Evaluate(dims)));
  for (NUMBER& value : values) {
    value = Is_float(type.Dtype())
                ? NUMBER{.real = static_cast<double>(random() % 20001) / 10000 - 1}
                : NUMBER{.integer = static_cast<int64_t>(random() % (type.Dtype() == DTYPE::BOOL ? 2 : 5))};
  }
  return HOST_TENSOR::Of(type.Dtype(), Concrete_shape(type, dims), values);
}

std::string Source_type(NODE_PTR node) {
  if (node.Is(OPCODE::PARAM)) return std::string(SOURCE_OP::INPUT);
  if (node.Is(OPCODE::CONSTANT)) return std::string(SOURCE_OP::INITIALIZER);
  return std::string((node.Meta().Has(PROP_BODY) ? BODY(node.Func()).Value() : node).Meta().name);
}

void Append_word(std::string& text, std::string_view word) { text.append(text.empty() ? "" : " ").append(word); }

void Expect_families(const FUNC_SCOPE& dag, const std::string& family) {
  int chosen = 0;
  for (const NODE_PTR node : dag.Nodes(OPCODE::LAUNCH)) {
    if (node.Type().Elements() == 0) continue;
    const std::string own = node.As<LAUNCH>().schedule.family;
    const bool is_map = BODY(node.Func()).Folds().empty();
    EXPECT_EQ(own, !is_map              ? family
                   : own == "transpose" ? own
                                        : "pointwise")
        << Origins(node) << ": " << node.Type().Text();
    chosen += own == family ? 1 : 0;
  }
  EXPECT_GT(chosen, 0);
}

TENSORS Outputs(codegen::LOADED_MODEL& model, const TENSORS& inputs) {
  model.Set_inputs(inputs);
  model.Run();
  return model.Outputs();
}

}  // namespace

EXPRS PROGRAM_BUILDER::Shape(SIZES sizes) const {
  EXPRS shape;
  for (const auto& size : sizes) shape.push_back(size.index() == 0 ? Glob().Int(get<int>(size)) : get<EXPR>(size));
  return shape;
}

NODE_PTR PROGRAM_BUILDER::Input(SIZES sizes, DTYPE dtype) {
  return Param("x" + std::to_string(Func().Sym_count()), Glob().Tensor_type(dtype, Shape(sizes)));
}

NODE_PTR PROGRAM_BUILDER::Weights(SIZES sizes) {
  constexpr size_t FIRST_SEED = 1000;
  return Constant(Random_tensor(Glob().Tensor_type(DTYPE::F32, Shape(sizes)), {}, FIRST_SEED + Func().Size()));
}

NODE_PTR PROGRAM_BUILDER::Byte_weights(SIZES sizes, int zeros) {
  const NODE_PTR reals = Weights(sizes);
  return Compute(reals.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return Cast(body.Load(reals, at, {at[0] % 4 - zeros}) * 127, DTYPE::I8);
  });
}

NODE_PTR PROGRAM_BUILDER::Op(OPCODE opcode, std::initializer_list<std::variant<NODE_PTR, double>> operands) {
  NODES inputs;
  for (const auto& x : operands)
    inputs.push_back(x.index() == 0 ? get<NODE_PTR>(x) : Constant(DTYPE::F32, get<double>(x)));
  return Map_all(
      inputs, [&](const SCALARS& x) { return opcode == OPCODE::SELECT ? Select(x[0], x[1], x[2]) : Apply(opcode, x); });
}

NODE_PTR PROGRAM_BUILDER::Convolve(NODE_PTR input, NODE_PTR filter, int64_t pad, int64_t stride, int64_t groups,
                                   int64_t dilation) {
  std::vector<WINDOW> windows;
  for (size_t axis = 2; axis < filter.Rank(); ++axis) {
    windows.push_back({filter.Shape()[axis].Evaluate({}), stride, dilation, Glob().Int(pad), Glob().Int(pad)});
  }
  return Conv(input, filter, windows, groups);
}

PROGRAM Make_program(const RECIPE& recipe) {
  auto program = std::make_unique<GLOB_SCOPE>();
  FUNC_SCOPE func(*program);
  PROGRAM_BUILDER build(func);
  for (const NODE_PTR value : recipe(build)) build.Result("y" + std::to_string(func.Sym_count()), value);
  program->Set_entry(Compact(func));

  SOURCE_TAB& sources = program->Sources();
  for (const NODE_PTR node : program->Entry().Nodes()) {
    node.Set_attr(NODE_PTR::ORIGIN_KEY,
                  node.Is(OPCODE::RESULT)
                      ? node.Operand(0).Origin()
                      : sources.Origin(sources.Add({Source_type(node), std::to_string(node.Id().Value())})));
  }
  Verify(program->Entry());
  return program;
}

TENSORS Random_inputs(GLOB_SCOPE& glob, DIMS dims) {
  dims.resize(glob.Dims().size(), 3);
  TENSORS inputs;
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM))
    inputs.push_back(Random_tensor(param.Type(), dims, inputs.size()));
  return inputs;
}

void Expect_close(const TENSORS& actual, const TENSORS& expected) {
  constexpr double TOLERANCE = 1e-4;
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t result = 0; result < actual.size(); ++result) {
    ASSERT_EQ(actual[result].Type_text(), expected[result].Type_text()) << "result " << result;
    for (size_t i = 0; i < actual[result].Elements(); ++i) {
      const double got = actual[result].Real_at(i);
      const double wanted = expected[result].Real_at(i);
      if (std::isfinite(wanted) ? std::abs(got - wanted) <= TOLERANCE * (1 + std::abs(wanted))
                                : got == wanted || (std::isnan(got) && std::isnan(wanted)))
        continue;
      ADD_FAILURE() << "element " << i << " of result " << result << " is " << got << ", not " << wanted;
      break;
    }
  }
}

void Run_passes(GLOB_SCOPE& glob, const std::string& passes, const std::string& cpu) {
  const TENSORS inputs = Random_inputs(glob);
  // Only ranks can run a sharded program, which the end-to-end tests do.
  const bool can_evaluate = MESH::Of(glob).Shards() == 1;
  const TENSORS expected = can_evaluate ? Evaluate(glob.Entry(), inputs) : TENSORS();
  std::istringstream names(passes);
  for (std::string pass; std::getline(names, pass, ',');) {
    SCOPED_TRACE("after " + pass);
    codegen::Run_pass(glob, pass, {.target = cpu});
    if (can_evaluate && Level_of(glob.Entry()) != LEVEL::LOOP) Expect_close(Evaluate(glob.Entry(), inputs), expected);
  }
}

PROGRAM After(const std::string& passes, const RECIPE& recipe, const std::string& cpu) {
  PROGRAM program = Make_program(recipe);
  Run_passes(*program, passes, cpu);
  return program;
}

bool Leaves_alone(const std::string& pass, const RECIPE& recipe) {
  const auto nodes = [](const PROGRAM& program) {
    program->Entry_sym().Set_attr_id({});  // A pass may record the target there.
    return Print_air(*program, [](const BLOB&) { return STORED_CONSTANT{"data"}; });
  };
  return nodes(After(pass, recipe)) == nodes(Make_program(recipe));
}

std::string Opcodes(const PROGRAM& program) {
  std::string text;
  for (const NODE_PTR node : program->Entry().Nodes()) {
    if (!node.Is(OPCODE::PARAM) && !node.Is(OPCODE::CONSTANT) && !node.Is(OPCODE::RESULT))
      Append_word(text, node.Meta().name);
  }
  return text;
}

std::string Origins(NODE_PTR node) {
  const SOURCE_TAB& sources = node.Glob().Sources();
  std::vector<std::string> types;
  for (const SOURCE_ID id : sources.Flatten(node.Origin())) {
    if (sources[id].Is_operation()) types.push_back(sources[id].type);
  }
  std::sort(types.begin(), types.end());
  std::string text;
  for (const std::string& type : types) Append_word(text, type);
  return text;
}

NODE_PTR Result_value(const PROGRAM& program, size_t position) {
  return program->Entry().Nodes(OPCODE::RESULT).at(position).Operand(0);
}

std::vector<std::string> Warnings(const RECIPE& recipe) {
  std::vector<std::string> warnings;
  codegen::Lower(*Make_program(recipe),
                 {.target = "avx2", .warn = [&](const std::string& message) { warnings.push_back(message); }});
  return warnings;
}

void Expect_schedule(const std::string& family, const std::vector<DIMS>& sizes, const RECIPE& recipe) {
  struct CASE {
    std::string name;
    TENSORS inputs, evaluated, naive;
  };
  ASSERT_FALSE(sizes.empty());
  const PROGRAM reference = Make_program(recipe);
  const PROGRAM naive = Make_program(recipe);
  codegen::Lower(*naive, {.target = "generic", .is_naive = true});
  codegen::LOADED_MODEL naive_model(*naive, 1);
  std::vector<CASE> cases;
  for (const DIMS& dims : sizes) {
    const TENSORS inputs = Random_inputs(*reference, dims);
    cases.push_back(
        {testing::PrintToString(dims), inputs, Evaluate(reference->Entry(), inputs), Outputs(naive_model, inputs)});
  }

  for (const char* cpu : {"native", "generic"}) {
    SCOPED_TRACE(cpu);
    const PROGRAM program = Make_program(recipe);
    codegen::Lower(*program, {.target = cpu, .level = LEVEL::DAG});
    // Without vectors, neighbouring windows and squares have nothing to gain.
    const bool is_scalar = codegen::Find_target(cpu).lanes == 1;
    if (!family.empty())
      Expect_families(program->Entry(),
                      (family == "window" || family == "transpose") && is_scalar ? "pointwise" : family);
    codegen::Lower(*program);
    for (const int threads : {1, 3}) {
      codegen::LOADED_MODEL model(*program, threads);
      for (const CASE& known : cases) {
        SCOPED_TRACE(std::to_string(threads) + " thread(s), sizes " + known.name);
        const TENSORS outputs = Outputs(model, known.inputs);
        Expect_close(outputs, known.evaluated);
        Expect_close(outputs, known.naive);
      }
    }
  }
}

PROGRAM With_precision(const std::string& precision, const RECIPE& recipe) {
  PROGRAM program = Make_program(recipe);
  codegen::Choose_precision(program->Entry(), {{"", &PRECISION::Named(precision)}}, [](const auto&) {});
  return program;
}

void Expect_matrix_schedules(const std::vector<std::string>& cpus, const std::string& precision, double tolerance,
                             const std::vector<DIMS>& sizes, const RECIPE& recipe) {
  const ANY_CPU any_cpu;
  const PROGRAM reference = Make_program(recipe);
  std::vector<std::pair<TENSORS, TENSORS>> cases;
  for (const DIMS& dims : sizes) {
    const TENSORS inputs = Random_inputs(*reference, dims);
    cases.emplace_back(inputs, Evaluate(reference->Entry(), inputs));
  }
  for (const std::string& cpu : cpus) {
    SCOPED_TRACE(cpu);
    const PROGRAM program = With_precision(precision, recipe);
    codegen::Lower(*program, {.target = cpu, .level = LEVEL::DAG});
    for (const NODE_PTR node : program->Entry().Nodes(OPCODE::LAUNCH)) {
      if (node.Func().Nodes(OPCODE::DOT).empty()) continue;
      EXPECT_TRUE(node.As<LAUNCH>().schedule.family.starts_with("matrix"))
          << Origins(node) << ": " << node.Type().Text();
    }
    codegen::Lower(*program);
    codegen::LOADED_MODEL alone(*program, 1);
    codegen::LOADED_MODEL shared(*program, 3);
    for (size_t i = 0; i < cases.size(); ++i) {
      SCOPED_TRACE("sizes " + testing::PrintToString(sizes[i]));
      const TENSORS outputs = Outputs(alone, cases[i].first);
      const TENSORS threaded = Outputs(shared, cases[i].first);
      for (size_t result = 0; result < outputs.size(); ++result) {
        EXPECT_LE(Compare_tensors(outputs[result], cases[i].second[result]).error, tolerance) << "result " << result;
        EXPECT_EQ(Compare_tensors(threaded[result], outputs[result]).error, 0) << "result " << result;
      }
    }
  }
}

void Expect_byte_schedule(const std::string& family, const std::vector<DIMS>& sizes, const RECIPE& recipe) {
  const ANY_CPU any_cpu;
  const PROGRAM reference = Make_program(recipe);
  for (const char* cpu : {"generic", "cortex-m4", "cortex-m55"}) {
    SCOPED_TRACE(cpu);
    const PROGRAM program = Make_program(recipe);
    codegen::Lower(*program, {.target = cpu, .level = LEVEL::DAG});
    for (const NODE_PTR node : program->Entry().Nodes(OPCODE::LAUNCH)) {
      if (node.Func().Nodes(OPCODE::DOT).empty()) continue;
      EXPECT_EQ(node.As<LAUNCH>().schedule.family, family) << node.Type().Text();
    }
    codegen::Lower(*program);
    codegen::LOADED_MODEL model(*program, 3);
    for (const DIMS& dims : sizes) {
      const TENSORS inputs = Random_inputs(*reference, dims);
      Expect_close(Outputs(model, inputs), Evaluate(reference->Entry(), inputs));
    }
  }
}

static void Run_on_stand_in(GLOB_SCOPE& program, const std::string& families, const std::vector<DIMS>& sizes,
                            const RECIPE& recipe, const std::string& target,
                            const std::function<void(const TENSORS& actual, const TENSORS& expected)>& compare) {
  ASSERT_FALSE(sizes.empty());
  const PROGRAM reference = Make_program(recipe);
  codegen::Lower(program, {.target = target});
  std::string chosen;
  for (const NODE_PTR node : program.Entry().Nodes(OPCODE::LAUNCH))
    Append_word(chosen, node.As<LAUNCH>().schedule.family);
  EXPECT_EQ(chosen, families);

  setenv("NVCC", AIRC_TEST_DIR "/cuda/nvcc", 1);
  codegen::LOADED_MODEL model(program, 1);
  for (const DIMS& dims : sizes) {
    const TENSORS inputs = Random_inputs(*reference, dims);
    const TENSORS expected = Evaluate(reference->Entry(), inputs);
    for (const char* order : {"forward", "reverse"}) {
      SCOPED_TRACE(std::string(order) + ", sizes " + testing::PrintToString(dims));
      setenv("CUDA_STAND_IN_ORDER", order, 1);
      compare(Outputs(model, inputs), expected);
    }
  }
}

void Expect_gpu_schedules(const std::string& families, const std::vector<DIMS>& sizes, const RECIPE& recipe,
                          const std::string& target) {
  Run_on_stand_in(*Make_program(recipe), families, sizes, recipe, target, Expect_close);
}

PROGRAM Expect_gpu_schedules(const std::string& families, const std::string& precision, double tolerance,
                             const std::vector<DIMS>& sizes, const RECIPE& recipe, const std::string& target) {
  PROGRAM program = With_precision(precision, recipe);
  Run_on_stand_in(*program, families, sizes, recipe, target, [&](const TENSORS& actual, const TENSORS& expected) {
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_LE(Compare_tensors(actual[i], expected[i]).error, tolerance) << "result " << i;
  });
  return program;
}

}  // namespace air::test

// A user of release 0.1's library. It holds what declarations.cpp cannot: templates, values, and the positions of
// fields that have one type. It writes y = max(x times its transpose, 0) + 1 as C into argv[1].
#include <air/checkpoint/import.h>
#include <air/dag/graph.h>
#include <air/ir/verify.h>
#include <air/onnx/import.h>
#include <air/opt/passes.h>
#include <air/tensor/builder.h>
#include <air/tensor/evaluate.h>
#include <air/tensor/read.h>
#include <codegen/emit.h>
#include <codegen/lower.h>
#include <codegen/target.h>

#include <algorithm>
#include <cstdio>

using namespace air;

#define CHECK(...) ((__VA_ARGS__) ? void() : Fail("line {}: {}", __LINE__, #__VA_ARGS__))

static_assert(Is_float(DTYPE::BF16) && !Is_float(DTYPE::U64) && Is_half(DTYPE::F16) && !Is_half(DTYPE::F32));
static_assert(Is_byte(DTYPE::U8) && Is_signed(DTYPE::I64) && Is_unsigned(DTYPE::U8) && !Is_signed(DTYPE::BOOL));
static_assert(Has_blocks(ENCODING::Q8) && Has_blocks(ENCODING::Q4) && !Has_blocks(ENCODING::F16));
static_assert(Block_bytes(ENCODING::Q8) == 1088 && Block_bytes(ENCODING::Q4) == 576);
static_assert(encoding::PANEL == 32 && encoding::BLOCK == 32 && encoding::QUAD == 4 && encoding::SCALE_BYTES == 64);
static_assert(NODE_ID(3).Value() == 3 && !NODE_ID() && NODE_ID(1) < NODE_ID(2) && ATTR_VALUE<double>);

// An X-macro of the user's own.
#define DEF_DOMAIN(name)
#define DEF_OPCODE(name, text, category, operands, fields, properties) {OPCODE::name, #text},
constexpr std::pair<OPCODE, const char*> OPCODES[] = {
#include <air/ir/opcode.def>
};
#undef DEF_OPCODE
#undef DEF_DOMAIN

namespace {

void Check_positions(GLOB_SCOPE& glob) {
  const codegen::TARGET target{"mine", false, 8, 16, 1024, "-mavx2", "__AVX2__", false, true};
  CHECK(target.name == "mine" && !target.is_cuda && target.lanes == 8 && target.registers == 16);
  CHECK(target.cache_bytes == 1024 && target.c_flags == "-mavx2" && target.feature_macro == "__AVX2__");
  CHECK(!target.uses_blas && target.has_mixed_dot);

  const SCHEDULE schedule{"gemm", {6, 16}, glob.Int(1), glob.Int(2)};
  const LAUNCH launch{{}, {}, nullptr, "Linear", schedule, 3, {4}};
  CHECK(launch.kind == "Linear" && launch.stream == 3 && launch.waits[0] == 4 && launch.schedule.family == "gemm");
  CHECK(schedule.tile[1] == 16 && schedule.scratch == 1 && schedule.tasks == 2);
  const EXCHANGE exchange{"Send", STRATEGY::PP, 1, 2, 3};
  CHECK(exchange.kind == "Send" && exchange.id == 1 && exchange.axis == 2 && exchange.unit == 3);

  const checkpoint::IMPORT_OPTIONS decoder{ENCODING::Q4, DTYPE::F16, 1, 2, 3, true, false, true, {4}, {}};
  CHECK(decoder.weights == ENCODING::Q4 && decoder.max_context == 1 && decoder.needed_context == 2);
  CHECK(decoder.max_batch == 3 && decoder.has_prefill && !decoder.has_decode && decoder.has_weights);
  const onnx::IMPORT_OPTIONS model{{{{"n", {1, 2}}}, {}}, {{"c", {}}}, {}, {"tags.json", {}}, {"/head"}, 5};
  CHECK(model.dims.at("n").max == 2 && model.constants.size() == 1 && model.offered.empty());
  CHECK(model.tags.sidecar == "tags.json" && model.modules[0] == "/head" && model.seed == 5);

  const codegen::LOWER_OPTIONS lower{
      "avx2", LEVEL::DAG, true, {}, dag::SHARD_SET::FIRST, FUSION_SCOPE::MODULE, true, false, true, 7, false, true, {}};
  CHECK(lower.is_naive && lower.is_profiled && !lower.is_checked && lower.embeds_weights && lower.max_ram == 7);
  CHECK(!lower.checks_versions && lower.validates);
}

void Check_tables() {
  for (const auto& [opcode, text] : OPCODES) CHECK(Find_opcode(text) == opcode && Meta_info(opcode).name == text);
  CHECK(Find_encoding("q4") == ENCODING::Q4 && Name_of(ENCODING::BF16) == "bf16" &&
        Unit_of(ENCODING::F16) == DTYPE::F16);
  const auto cpus = codegen::Cpu_names();
  for (const char* name : {"generic", "avx2", "avx512bw", "avx512", "neon"})
    CHECK(std::ranges::count(cpus, name) == 1 && !codegen::Find_target(name).is_cuda);
  const codegen::TARGET& avx2 = codegen::Find_target("avx2");
  CHECK(avx2.lanes == 8 && avx2.registers == 16 && avx2.feature_macro == "__AVX2__" && !avx2.has_mixed_dot);
  CHECK(codegen::Find_target("avx512").has_mixed_dot && codegen::Runs_here(codegen::Find_target("native")));
  CHECK(codegen::Find_target("cuda").is_cuda && codegen::Find_target("cuda+cublas").uses_blas);

  ARENA<int> arena;
  ID_MAP<ID<int>, int> map;
  map[arena.Add(4)] = 5;
  CHECK(arena.Size() == 1 && arena[ID<int>(0)] == 4 && map[ID<int>(0)] == 5);
  CHECK(Within([] { return "here"; }, [] { return 1; }) == 1);
}

FUNC_SCOPE Build_graph(GLOB_SCOPE& glob) {
  FUNC_SCOPE func(glob);
  TENSOR_BUILDER build(func);
  build.Bind(glob.Sources().Origin(glob.Sources().Add({"Input", "x", {"/"}})));
  const NODE_PTR x = build.Param("x", glob.Tensor_type(DTYPE::F32, EXPRS{glob.New_dim({"rows", 1, 64}), glob.Int(2)}));
  build.Bind(glob.Sources().Origin(glob.Sources().Add({.type = "Gram", .name = "gram", .tags = {"/gram"}})));
  const NODE_PTR y = build.Map({build.Matmul(x, build.Transpose(x, {1, 0}))}, [](SCALAR v) { return Abs(v); });
  const int64_t counts[] = {1, 2};
  y->Set_attr("owner", "user");
  y->Set_attr("gain", 0.5);
  y->Set_attr_array<int64_t>("counts", counts);
  CHECK(y->Attr("owner") == std::string("user") && y->Attr<double>("gain") == 0.5);
  CHECK(y->Attr_array<int64_t>("counts")[1] == 2 && Attr_type<double>() == "f64");
  y->Erase_attr("gain");
  CHECK(!y->Has_attr("gain") && y->Begin_attr() != y->End_attr() && y->Attrs().Has("owner"));
  build.Result("y", y);
  return func;
}

// Puts a floor of 0 and then a step of 1 in the place of an absolute value.
FUNC_SCOPE Replace_abs(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::MAP) || !BODY(node.Func()).Value().Is(OPCODE::ABS)) return std::nullopt;
    return build.Map({match.Image(node.Operand(0))}, [](SCALAR value) { return Max(value, 0) + 1; });
  });
}

void Compile(GLOB_SCOPE& built, const std::string& folder) {
  built.Set_entry(Replace_abs(Build_graph(built)));
  Verify(built.Entry());
  const NUMBER values[] = {{.real = 3}, {.real = 4}};
  const HOST_TENSOR inputs[] = {HOST_TENSOR::Of(DTYPE::F32, {1, 2}, values)};
  CHECK(Evaluate(built.Entry(), inputs)[0].Real_at(0) == 26);

  codegen::Lower(built, {.target = "native", .level = LEVEL::DAG});
  const PROGRAM glob = Parse_air(Print_air(built), "net.air");
  CHECK(Level_of(glob->Entry()) == LEVEL::DAG && Evaluate(glob->Entry(), inputs)[0].Real_at(0) == 26);
  const LAUNCH last = glob->Entry().Nodes(OPCODE::LAUNCH).back().As<LAUNCH>();
  CHECK(!last.kind.empty() && !last.schedule.family.empty() && BODY(*last.kernel).Axes().size() == 2);
  dag::Validate(dag::Parse_graph_json(dag::Graph_json(dag::Unroll(glob->Entry(), 1))));
  codegen::Lower(*glob);
  CHECK(Level_of(glob->Entry()) == LEVEL::LOOP);
  codegen::Emit(*glob, "net", folder);
}

}  // namespace

int main(int, char** argv) {
  GLOB_SCOPE glob;
  Check_positions(glob);
  Check_tables();
  Compile(glob, argv[1]);
  std::puts("ok");
}

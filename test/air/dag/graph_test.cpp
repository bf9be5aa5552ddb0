// States and phases, from their text form to the unrolled graph.
#include "air/dag/graph.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/text.h"
#include "air/tensor/evaluate.h"
#include "codegen/emit/prelude.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

using codegen::Replace_all;
using testing::ElementsAre;

// `store` writes a number into the cache at a position, and `mean` attends evenly from position 1 to that one.
constexpr std::string_view BODIES = R"(
func @store {
  %cache = capture : f32[4]
  %at = capture : i64[]
  %x = capture : f32[]
  %p = load %at : i64
  %i = check %p : index<4>
  %old = load %cache at=[%i] : f32
  %new = load %x : f32
  %placed = place %old, %new : f32
  yield %placed
}
func @mean {
  %cache = capture : f32[4]
  %at = capture : i64[]
  %p = load %at : i64
  %last = check %p : index<4>
  %k = axis : index<4>
  %score = real value=0 : f32
  %e = load %cache at=[%k] : f32
  %m = attend %score, %e, %k zero_nan=0 range=[1, %last + 1] : f32
  yield %m
}
)";

constexpr std::string_view PHASES = R"(
  begin_phase name="prefill" size=(1)
  %i = param sym="i" : i64[]
  %x = param sym="x" : f32[]
  %cache = state name="kv" offset=0 : f32[4]
  %written = scatter %cache, %i, %x body=@store : f32[4]
  %y = attention %written, %i body=@mean : f32[]
  result %y sym="y"
  end_phase
  begin_phase name="decode" size=(1)
  %j = param sym="j" : i64[]
  %u = param sym="u" : f32[]
  %again = state name="kv" offset=0 : f32[4]
  %more = scatter %again, %j, %u body=@store : f32[4]
  %z = attention %more, %j body=@mean : f32[]
  result %z sym="z"
  end_phase)";

// With `from` replaced.
PROGRAM Two_phases(std::string_view from = "\n", std::string_view to = "\n") {
  return Parse_air(Replace_all(fmt::format("air 1{}entry {{{}\n}}\n", BODIES, PHASES), from, to), "test.air");
}

std::vector<double> Results(const PROGRAM& program, int64_t first, double x, int64_t second, double u) {
  const auto scalar = [](DTYPE dtype, NUMBER value) { return HOST_TENSOR::Of(dtype, {}, {&value, 1}); };
  const std::vector inputs = {scalar(DTYPE::I64, {.integer = first}), scalar(DTYPE::F32, {.real = x}),
                              scalar(DTYPE::I64, {.integer = second}), scalar(DTYPE::F32, {.real = u})};
  const std::vector<HOST_TENSOR> results = Evaluate(program->Entry(), inputs);
  return {results[0].Real_at(0), results[1].Real_at(0)};
}

PROGRAM Dag() {
  PROGRAM program = Two_phases();
  codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG});
  return program;
}

TEST(State, ALaterPhaseSeesWhatAnEarlierOneScatteredAndOnlyWithinTheRange) {
  for (const PROGRAM& program : {Two_phases(), Dag()}) {
    EXPECT_THAT(Results(program, 1, 6, 2, 10), ElementsAre(6, 8));
    EXPECT_THAT(Results(program, 2, 6, 1, 10), ElementsAre(3, 10));
    EXPECT_EQ(Results(program, 0, NAN, 1, 10)[1], 10);
    EXPECT_THROW(Results(program, 4, 0, 0, 0), DIAGNOSTIC);
  }
}

TEST(State, TheTextFormRoundTrips) {
  for (const PROGRAM& program : {Two_phases(), Dag()}) {
    const std::string text = Print_air(*program);
    EXPECT_EQ(Print_air(*Parse_air(text, "test.air")), text);
  }
}

TEST(State, TheVerifierHoldsStatesAndScattersToTheirRules) {
  constexpr std::string_view SECOND = R"(%again = state name="kv" offset=0)";
  EXPECT_FAILS_WITH(Two_phases(SECOND, R"(%again = param sym="p")"), "only into a state");
  EXPECT_FAILS_WITH(Two_phases(SECOND, R"(%again = state name="other" offset=0)"), "at the offset of another");
  EXPECT_FAILS_WITH(Two_phases(SECOND, R"(%again = state name="other" offset=8)"), "overlaps");
  EXPECT_FAILS_WITH(Two_phases(SECOND, R"(%again = state name="kv" offset=64)"), "'kv' is at two offsets");
  EXPECT_FAILS_WITH(Two_phases("yield %placed", "%twice = add %placed, %placed : f32\nyield %twice"), "only a yield");
  EXPECT_FAILS_WITH(Two_phases("range=[1, ", "range=["), "a range is [from, to]");
}

TEST(Phase, PhasesAreClosedAndShareNoComputedValue) {
  EXPECT_FAILS_WITH(Two_phases("attention %more", "attention %written"), "a value of another phase");
  EXPECT_FAILS_WITH(Two_phases("end_phase\n  begin_phase", "begin_phase"), "must end before the next begins");
  EXPECT_FAILS_WITH(Two_phases("\"z\"\n  end_phase", "\"z\""), "a phase does not end");
  EXPECT_FAILS_WITH(From_text(std::string(PHASES) + "\n%e = exp %x\nresult %e sym=\"e\"", std::string(BODIES)),
                    "outside every phase");
}

TEST(Encoding, OnlyConstantsAreEncodedAndOnlyByEncode) {
  const std::string read = "\n%e = encode %m transposed=0 : f32[1, 2]<encoding=q8>\n%y = exp %e\nresult %y sym=\"y\"";
  EXPECT_FAILS_WITH(From_text("%m = param sym=\"m\" : f32[1, 2]" + read), "only constants are encoded");
  EXPECT_FAILS_WITH(From_text("%m = param sym=\"m\" : f32[1, 2]<encoding=q8>"), "only `encode`");
  EXPECT_FAILS_WITH(From_text("%m = param sym=\"m\" : f32[n, 2]<encoding=q8>"), "of fixed shape");
}

TEST(Unroll, RepeatsTheDecodePhaseAndPutsAReadBetweenAWriteAndItsUser) {
  const dag::GRAPH graph = dag::Unroll(Dag()->Entry(), 2);
  const std::string step = " DecodeStepBegin KVWrite KVRead Attention DecodeStepEnd";
  EXPECT_EQ(Join(graph.nodes, " ", [](const dag::GRAPH_NODE& node) { return node.kind; }),
            "PrefillBegin KVWrite KVRead Attention PrefillEnd" + step + step);
  ASSERT_EQ(graph.edges.size(), 14);
  for (const auto& [from, to] : graph.edges) EXPECT_EQ(to, from + 1);
  EXPECT_EQ(graph.nodes[12].cache, "kv");
  EXPECT_EQ(graph.nodes[12].step, 1);
  EXPECT_EQ(dag::Graph_json(dag::Parse_graph_json(dag::Graph_json(graph))), dag::Graph_json(graph));
}

TEST(Validate, RefusesAChainWithAnyEdgeCutOrDoubledBack) {
  const dag::GRAPH graph = dag::Unroll(Dag()->Entry(), 2);
  dag::Validate(graph);
  for (const auto& edge : graph.edges) {
    dag::GRAPH changed = graph;
    changed.edges.emplace_back(edge.second, edge.first);
    EXPECT_FAILS_WITH(dag::Validate(changed), "rule acyclic");
    changed.edges.pop_back();
    std::erase(changed.edges, edge);
    EXPECT_FAILS_WITH(dag::Validate(changed), "rule ");
  }
}

// Each run of a phase reads the cache, computes, and then writes it.
dag::GRAPH Read_then_write(const std::string& cache) {
  dag::GRAPH graph;
  for (const std::string phase : {"prefill", "decode", "decode"}) {
    const std::string marker = phase == "prefill" ? "Prefill" : "DecodeStep";
    for (const std::string& kind :
         std::vector<std::string>{marker + "Begin", "KVRead", "Reduce", "KVWrite", marker + "End"}) {
      const size_t id = graph.nodes.size();
      graph.nodes.push_back({.id = std::to_string(id), .kind = kind, .phase = phase, .devices = {0}});
      if (kind.starts_with("KV")) graph.nodes.back().cache = cache;
      if (id > 0) graph.edges.emplace_back(id - 1, id);
    }
  }
  return graph;
}

TEST(Validate, OnlyARecurrentCacheMayBeReadBeforeItsStepWritesIt) {
  dag::Validate(Read_then_write("state.recurrent"));
  EXPECT_FAILS_WITH(dag::Validate(Read_then_write("state")), "rule kv-read");
}

TEST(Validate, EachStepThatReadsARecurrentCacheWritesItAfterwards) {
  dag::GRAPH unwritten = Read_then_write("state.recurrent");
  unwritten.nodes[8].kind = "Elementwise";
  EXPECT_FAILS_WITH(dag::Validate(unwritten), "decode step 0 has no KVWrite of it");
  dag::GRAPH racing = Read_then_write("state.recurrent");
  racing.edges[7] = {7, 9};
  racing.edges.emplace_back(5, 8);
  EXPECT_FAILS_WITH(dag::Validate(racing), "rule kv-order");
}

TEST(CriticalPath, TakesTheDearestBranchAndWeighsAByteAsFiveFlops) {
  dag::GRAPH graph{
      {{"a", "Linear"}, {"b", "Linear"}, {"c", "Linear"}, {"d", "Linear"}}, {{0, 1}, {0, 2}, {1, 3}, {2, 3}}, {}};
  graph.nodes[1].flops = 99;
  graph.nodes[2].bytes = 20;
  EXPECT_THAT(dag::Critical_path(graph), ElementsAre(0, 2, 3));
  graph.nodes[1].flops = 101;
  EXPECT_THAT(dag::Critical_path(graph), ElementsAre(0, 1, 3));
  EXPECT_TRUE(dag::Critical_path({}).empty());
}

}  // namespace
}  // namespace air::test

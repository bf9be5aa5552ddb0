#include <gtest/gtest.h>

#include <random>

#include "air/dag/dag.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODES Chain(PROGRAM_BUILDER& b) {
  NODE_PTR x = b.Input({b.Dim("n")});
  for (int i = 0; i < 10; ++i) x = b.Op(SIN, {x});
  return {x};
}

// Vectors of unrelated symbolic lengths, each made from two earlier ones.
NODES Random_graph(PROGRAM_BUILDER& b, unsigned seed) {
  std::mt19937 random(seed);
  const EXPR m = b.Dim("m");
  const EXPR n = b.Dim("n");
  const EXPRS lengths = b.Shape({m, n, m * n, m * 3 + 1, n + 70, (m + n) / 2, 1, 100});
  NODES values = {b.Input({m}), b.Input({n})};
  for (int step = 0; step < 30; ++step) {
    const NODE_PTR recent = values.back();
    const NODE_PTR earlier = values[random() % values.size()];
    values.push_back(b.Compute({lengths[random() % lengths.size()]}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(recent, at, Inside(at, recent.Shape())) - body.Load(earlier, at, Inside(at, earlier.Shape()));
    }));
  }
  return {values[15], values.back()};
}

void Expect_no_overlap(const FUNC_SCOPE& func, const DIMS& dims) {
  ID_MAP<NODE_ID, EXPR> values;
  const auto bind = [&](EXPR expr) { return expr.Substitute([&](NODE_ID var) { return values[var]; }).Bind(dims); };
  for (const NODE_PTR index : func.Nodes(INDEX)) {
    const EXPR value = bind(index.Expr());
    values[index.Id()] = value;
  }
  const auto start = [&](NODE_PTR launch) { return bind(launch.Operand(0).Expr()).Evaluate({}); };
  const auto end = [&](NODE_PTR launch) { return start(launch) + launch.Type().Bytes().Evaluate(dims); };
  NODES writers = func.Nodes(LAUNCH);
  ID_MAP<NODE_ID, NODE_ID> last_reader;
  for (const NODE_PTR launch : writers) {
    for (const NODE_PTR input : launch.Operands(1)) last_reader[input.Id()] = launch.Id();
  }
  std::erase_if(writers, [](NODE_PTR launch) { return !launch.Operand(0).Is(BUFFER); });
  ASSERT_FALSE(writers.empty());
  const int64_t total = dag::Workspace_bytes(func, dims, 1);
  for (const NODE_PTR first : writers) {
    ASSERT_GE(start(first), 0);
    ASSERT_EQ(start(first) % dag::ALIGNMENT, 0);
    ASSERT_LE(end(first), total);
    for (const NODE_PTR second : writers) {
      if (second.Id() <= first.Id() || second.Id() > last_reader[first.Id()]) continue;
      ASSERT_GE(std::max(start(first), start(second)), std::min(end(first), end(second)))
          << "%" << first.Id().Value() << " and %" << second.Id().Value();
    }
  }
}

TEST(PlanMemory, AChainTakesTurnsInTwoBuffers) {
  const PROGRAM program = After("dag,plan-memory", Chain);
  EXPECT_TRUE(program->Entry().Nodes(ALLOC).empty());
  EXPECT_EQ(dag::Workspace_bytes(program->Entry(), DIMS{0}, 1), 0);
  EXPECT_EQ(dag::Workspace_bytes(program->Entry(), DIMS{16}, 1), 2 * 64);
  EXPECT_EQ(dag::Workspace_bytes(program->Entry(), DIMS{17}, 1), 2 * 128);
}

TEST(PlanMemory, BuffersThatAreLiveTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const PROGRAM program = After("dag,plan-memory", [=](PROGRAM_BUILDER& b) { return Random_graph(b, seed); });
    for (const DIMS& dims : std::vector<DIMS>{{0, 0}, {0, 500}, {1, 1}, {17, 3}, {64, 64}, {1009, 1}, {2, 4099}}) {
      SCOPED_TRACE("seed " + std::to_string(seed) + ", sizes " + testing::PrintToString(dims));
      Expect_no_overlap(program->Entry(), dims);
    }
  }
}

TEST(PlanMemory, ThousandsOfLiveBuffersStillLieApartAndAreReused) {
  constexpr int BRANCHES = 1500;
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n")});
    NODES branches;
    for (int i = 0; i < BRANCHES; ++i) branches.push_back(b.Op(OPCODE::ADD, {x, i + 1.0}));
    NODE_PTR total = x;
    for (const NODE_PTR branch : branches) total = b.Op(OPCODE::MUL, {total, branch});
    return {total};
  });
  for (const char* pass : {"dag", "plan-memory"}) codegen::Run_pass(*program, pass, {});
  std::map<EXPR_ID, NODE_PTR> holders;  // All have one size, so two overlap only if they start together.
  for (const NODE_PTR launch : program->Entry().Nodes(OPCODE::LAUNCH)) {
    for (const NODE_PTR value : launch.Operands(1)) {
      if (value.Is(OPCODE::LAUNCH)) {
        ASSERT_EQ(holders[value.Operand(0).Expr().Id()], value);
      }
    }
    if (launch.Operand(0).Is(OPCODE::BUFFER)) holders[launch.Operand(0).Expr().Id()] = launch;
  }
  EXPECT_EQ(dag::Workspace_bytes(program->Entry(), DIMS{16}, 1), (BRANCHES + 1) * 64);
}

TEST(PlanMemory, EachThreadHasItsOwnAlignedScratch) {
  const PROGRAM program = After("pack,dag,schedule,plan-memory", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({9, 4}), b.Weights({4, 5}))};
  });
  const int64_t scratch = Result_value(program).As<air::LAUNCH>().schedule.scratch.Evaluate({});
  ASSERT_GT(scratch, 0);
  EXPECT_EQ(dag::Workspace_bytes(program->Entry(), {}, 3), (scratch + 63) / 64 * 64 * 3);
}

TEST(PlanMemory, PlanningTwiceAndMeasuringWithoutAPlanAreRefused) {
  const PROGRAM program = After("dag", Chain);
  EXPECT_FAILS_WITH(dag::Workspace_bytes(program->Entry(), DIMS{1}, 1), "not planned");
  const FUNC_SCOPE planned = dag::Plan_memory(program->Entry());
  EXPECT_FAILS_WITH(dag::Plan_memory(planned), "already planned");
}

}  // namespace
}  // namespace air::test

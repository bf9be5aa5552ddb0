#include <gtest/gtest.h>

#include <random>

#include "air/dag/dag.h"
#include "air/memory/order.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

constexpr const char* PLANNED = "decompose,dag,schedule,streams,in-place,plan-memory,check-versions";

NODES Diamond(PROGRAM_BUILDER& b) {
  const NODE_PTR top = b.Op(EXP, {b.Input({64})});
  const NODE_PTR left = b.Op(NEG, {b.Op(TANH, {top})});
  return {b.Op(ADD, {left, b.Op(ABS, {b.Op(SIN, {top})})})};
}

// Each launch's stream, and in brackets what it waits for.
std::string Streams(const PROGRAM& program) {
  std::string text;
  for (const NODE_PTR node : program->Entry().Nodes(LAUNCH)) {
    const auto launch = node.As<air::LAUNCH>();
    text += std::to_string(launch.stream);
    for (const int64_t other : launch.waits) text += "(" + std::to_string(other) + ")";
    text += " ";
  }
  return text;
}

FUNC_SCOPE Changed(const FUNC_SCOPE& dag, const std::function<void(air::LAUNCH&)>& change) {
  return Rewrite_with(dag, [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
    if (!match.Node().Is(LAUNCH)) return std::nullopt;
    auto launch = match.Node().As<air::LAUNCH>();
    launch.destination = match.Image(launch.destination);
    launch.inputs = match.Images(launch.inputs);
    change(launch);
    return build.Launch(launch);
  });
}

TEST(AssignStreams, ABranchGetsAStreamOfItsOwnAndIsJoinedAgain) {
  EXPECT_EQ(Streams(After(PLANNED, Diamond, "cuda")), "0 0 0 1(0) 1 0(4) ");
}

TEST(AssignStreams, NoBranchWritesOverWhatTheOtherMayStillRead) {
  const auto overwrites_top = [](const PROGRAM& program) { return Writes_in_place(program->Entry().Nodes(LAUNCH)[3]); };
  EXPECT_TRUE(overwrites_top(After("decompose,dag,schedule,in-place", Diamond, "cuda")));
  EXPECT_FALSE(overwrites_top(After(PLANNED, Diamond, "cuda")));
}

TEST(AssignStreams, TheVersionCheckRefusesAMissingWaitAndAPlanMadeForOneStream) {
  const PROGRAM program = After(PLANNED, Diamond, "cuda");
  const FUNC_SCOPE hasty = Changed(program->Entry(), [](air::LAUNCH& launch) { launch.waits.clear(); });
  EXPECT_FAILS_WITH(dag::Check_versions(hasty), "race: launch 0");

  const PROGRAM serial = After("decompose,dag,schedule,in-place,plan-memory", Diamond, "cuda");
  const NODES launches = program->Entry().Nodes(LAUNCH);
  auto next = launches.begin();
  const FUNC_SCOPE overlapped = Changed(serial->Entry(), [&](air::LAUNCH& launch) {
    const auto planned = (next++)->As<air::LAUNCH>();
    launch.stream = planned.stream;
    launch.waits = planned.waits;
  });
  EXPECT_FAILS_WITH(dag::Check_versions(overlapped), "race: launch 3");
}

TEST(AssignStreams, RandomGraphsAreSafeAndOverlapOnlyNearby) {
  size_t overlaps = 0;
  for (unsigned seed = 0; seed < 10; ++seed) {
    const PROGRAM program = After(
        PLANNED,
        [&](PROGRAM_BUILDER& b) -> NODES {
          std::mt19937 random(seed);
          NODES values = {b.Input({4}), b.Input({4})};
          const auto pick = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 12)]; };
          for (int i = 0; i < 40; ++i) values.push_back(b.Op(i % 2 == 0 ? SUB : MAX, {pick(), pick()}));
          return {values.end() - 6, values.end()};
        },
        "cuda");
    const dag::ORDER order(program->Entry());
    for (const NODE_PTR launch : program->Entry().Nodes(LAUNCH)) {
      for (const NODE_PTR other : order.Beside(launch)) EXPECT_LE(order.Number(launch) - order.Number(other), 8);
      overlaps += order.Beside(launch).size();
    }
  }
  EXPECT_GT(overlaps, 100);
}

}  // namespace
}  // namespace air::test

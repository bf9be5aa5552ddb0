#include <gtest/gtest.h>

#include <thread>

#include "air/base/text.h"
#include "air/ir/verify.h"
#include "air/tensor/builder.h"
#include "air/tensor/read.h"

namespace air {
namespace {

// `shared` has two users, and `dead` has none.
constexpr std::string_view FORK = R"(air 1
entry {
  $x = local "x" : f32[]
  $y = local "y" : f32[]
  $z = local "z" : f32[]
  %x = param sym=$x : f32[]
  %shared = layer_norm %x epsilon=1 : f32[] {note="shared", only="here"}
  %first = layer_norm %shared epsilon=2 : f32[] {note="first"}
  %second = layer_norm %shared epsilon=3 : f32[]
  %dead = layer_norm %x epsilon=4 : f32[]
  %y = result %first sym=$y : f32[]
  %z = result %second sym=$z : f32[]
})";
constexpr NODE_ID SHARED(1);

// The names in each node's origin, then the removals.
std::string Origins(const FUNC_SCOPE& func) {
  Verify(func);
  const SOURCE_TAB& sources = func.Glob().Sources();
  std::string text = Join(func.Nodes(), " ", [&](NODE_PTR node) {
    return Join(sources.Flatten(node.Origin()), "+", [&](SOURCE_ID id) { return sources[id].name; });
  });
  for (size_t i = 0; i < sources.Size(); ++i) {
    const REMOVAL removal = sources.Removal(SOURCE_ID(i));
    if (removal != REMOVAL::NONE) text += fmt::format(", {} is {}", sources[SOURCE_ID(i)].name, Name_of(removal));
  }
  return text;
}

FUNC_SCOPE Replace_shared(GLOB_SCOPE& glob, const std::function<NODE_PTR(TENSOR_BUILDER&, NODE_PTR x)>& make) {
  return Rewrite(glob.Entry(), [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    if (match.Node().Id() != SHARED) return std::nullopt;
    EXPECT_EQ(match.Users(match.Node()), 2);
    EXPECT_EQ(match.Users(match.Node().Operand(0)), 1);
    return make(build, match.Image(match.Node().Operand(0)));
  });
}

FUNC_SCOPE Absorb_shared(GLOB_SCOPE& glob) {
  return Rewrite(glob.Entry(), [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::LAYER_NORM) || node.Operand(0).Id() != SHARED) return std::nullopt;
    return build.Layer_norm(match.Image(node.Operand(0).Operand(0)), {}, 10 * node.Real(1));
  });
}

TEST(Rewrite, MergingEqualNodesKeepsBothOrigins) {
  GLOB_SCOPE glob;
  FUNC_SCOPE func(glob);
  TENSOR_BUILDER build(func);
  for (const char* name : {"a", "b"}) {
    build.Bind(glob.Sources().Origin(glob.Sources().Add({"Op", name, {name}})));
    build.Constant(DTYPE::F32, 1);
    build.Param(name, func.Last().Type());
  }
  EXPECT_EQ(Origins(func), "a+b a b");
  EXPECT_EQ(func.Node(NODE_ID(0)).Tags(), (std::vector<std::string>{"a", "b"}));
}

TEST(Rewrite, WhatARuleBuildsHasTheAttributesOfWhatItReplaces) {
  const PROGRAM program = Parse_air(FORK, "t.air");
  const FUNC_SCOPE func = Replace_shared(
      *program, [](TENSOR_BUILDER& build, NODE_PTR x) { return build.Softmax(build.Softmax(x, {}), {}); });
  EXPECT_EQ(Origins(func), "x shared shared first second first second, dead is dead");
  for (const NODE_PTR node : func.Nodes(OPCODE::SOFTMAX)) EXPECT_STREQ(node.Attr("note"), "shared");
}

TEST(Rewrite, AnAbsorbedNodeGivesItsAttributesOnlyToItsFirstUser) {
  const PROGRAM program = Parse_air(FORK, "t.air");
  const FUNC_SCOPE func = Absorb_shared(*program);
  EXPECT_EQ(Origins(func), "x shared+first second first second, dead is dead");
  EXPECT_STREQ(func.Node(NODE_ID(1)).Attr("note"), "first");
  EXPECT_STREQ(func.Node(NODE_ID(1)).Attr("only"), "here");
  EXPECT_FALSE(func.Node(NODE_ID(2)).Has_attr("only"));
}

TEST(Rewrite, ANodeReplacedByItsOperandIsAnIdentity) {
  const PROGRAM program = Parse_air(FORK, "t.air");
  EXPECT_EQ(Origins(Replace_shared(*program, [](TENSOR_BUILDER&, NODE_PTR x) { return x; })),
            "x first second first second, shared is identity, dead is dead");
}

TEST(Rewrite, AConstantThatNothingNeedsAnyMoreIsFolded) {
  const PROGRAM program = Parse_air(FORK, "t.air");
  program->Set_entry(
      Replace_shared(*program, [](TENSOR_BUILDER& build, NODE_PTR) { return build.Constant(DTYPE::F32, 1); }));
  const FUNC_SCOPE func =
      Rewrite(program->Entry(), [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
        if (!match.Node().Is(OPCODE::LAYER_NORM)) return std::nullopt;
        return build.Constant(DTYPE::F32, match.Node().Real(1));
      });
  EXPECT_EQ(Origins(func), "x first second first second, shared is folded, dead is dead");
}

TEST(Rewrite, TwoProgramsMayEachHaveAThread) {
  const auto work = [] {
    std::string text;
    for (int round = 0; round < 50; ++round) {
      const PROGRAM program = Parse_air(FORK, "t.air");
      program->Set_entry(Absorb_shared(*program));
      text += Print_air(*program);
    }
    return text;
  };
  std::string other;
  std::thread thread([&] { other = work(); });
  const std::string own = work();
  thread.join();
  EXPECT_EQ(own, other);
  EXPECT_EQ(own, work());
}

}  // namespace
}  // namespace air

#include <gmock/gmock.h>

#include "air/base/text.h"
#include "air/onnx/import.h"
#include "air/tag/flow.h"
#include "air/tensor/evaluate.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using namespace tag;
using testing::ElementsAre;
using testing::IsEmpty;
using NAMES = std::vector<std::string>;

SOURCE_TAB Table(const std::vector<SOURCE_OP>& operations) {
  SOURCE_TAB sources;
  for (const SOURCE_OP& op : operations) sources.Add(op);
  return sources;
}

std::string Names(const SOURCE_TAB& sources, const std::vector<SOURCE_ID>& operations) {
  return Join(operations, " ", [&](SOURCE_ID id) { return sources[id].name; });
}

std::string Names(const DATA_FLOW& flow, const TENSOR_IDS& tensors) {
  return Join(tensors, " ", [&](TENSOR_ID id) { return flow[id].name; });
}

SOURCE_TAB Layers() {
  return Table({{"Add", "root", {"/"}},
                {"Add", "one", {"/encoder/layer.1"}, {"/Bert/Encoder/Layer.1"}},
                {"Add", "ten", {"/encoder/layer.10/dense"}, {"/Bert/Encoder/Layer.10/Linear"}},
                {"Add", "pool", {"/dense"}, {"/Bert/Linear"}},
                {"Add", "inner", {"/encoder/layer.1/dense"}, {"/Bert/Encoder/Layer.1/Linear"}},
                {"Input", "x"}});
}

std::string Selected(const NAMES& patterns) { return Names(Layers(), Select(Layers(), patterns)); }

TEST(Select, AClassPathAndAnInstancePathNameTheSameModuleWithItsSubmodules) {
  for (const char* pattern : {"/Bert/Encoder/Layer.1", "/encoder/layer.1", "encoder.layer.1", "encoder/layer.1/"})
    EXPECT_EQ(Selected({pattern}), "one inner") << pattern;
  EXPECT_EQ(Selected({"/"}), "root one ten pool inner");
}

TEST(Select, OnlyWholeSegmentsMatch) {
  EXPECT_EQ(Selected({"layer.10"}), "ten");
  EXPECT_EQ(Selected({"layer"}), "one ten inner");
  EXPECT_FAILS_WITH(Selected({"enc"}), "there is no module 'enc'");
}

TEST(Select, AStarStaysInOneModuleAndTwoCrossAnyNumber) {
  EXPECT_EQ(Selected({"/encoder/*/dense"}), "ten inner");
  EXPECT_EQ(Selected({"**/dense"}), "ten pool inner");
  EXPECT_EQ(Selected({"layer.1?"}), "ten");
  EXPECT_EQ(Selected({"layer.[0-9]"}), "one inner");
  EXPECT_FAILS_WITH(Selected({"/*/dense"}), "there is no module");
}

TEST(Select, APatternStartsBelowTheRootOnlyIfItMatchesNothingThere) {
  EXPECT_EQ(Selected({"dense"}), "pool");
  EXPECT_EQ(Selected({"Linear"}), "ten pool inner");
  EXPECT_FAILS_WITH(Selected({"/layer.1"}), "there is no module");
}

TEST(Select, PatternsAddUpAndEachMustMatch) {
  EXPECT_EQ(Selected({"dense", "layer.1", "layer.1.dense"}), "one pool inner");
  EXPECT_FAILS_WITH(Selected({"dense", "encoder.layr.10"}), "did you mean '/encoder/layer.10' or");
  EXPECT_FAILS_WITH(Selected({""}), "empty");
}

TEST(ModuleTree, EachModuleComesBeforeItsSubmodulesAndHoldsTheirOperations) {
  const MODULE_TREE tree(Layers());
  NAMES lines;
  for (const MODULE& module : tree.Modules()) {
    lines.push_back(fmt::format("{} at {} in {}: {}", module.path, module.depth, tree.Modules()[module.parent].path,
                                Names(Layers(), module.operations)));
  }
  EXPECT_THAT(lines, ElementsAre("/ at 0 in /: root one ten pool inner", "/encoder at 1 in /: one ten inner",
                                 "/encoder/layer.1 at 2 in /encoder: one inner",
                                 "/encoder/layer.1/dense at 3 in /encoder/layer.1: inner",
                                 "/encoder/layer.10 at 2 in /encoder: ten",
                                 "/encoder/layer.10/dense at 3 in /encoder/layer.10: ten", "/dense at 1 in /: pool"));
}

TEST(ModuleTree, ATagThatHoldsAnotherOfTheSameOperationAddsNothing) {
  EXPECT_THAT(Own_modules({"Add", "a", {"/a", "/a/b", "/ab", "/"}}), ElementsAre("/a/b", "/ab"));
  EXPECT_THAT(Own_modules({"Add", "a"}), ElementsAre("/"));
}

TEST(ModuleTree, APathOfEndlessDepthIsRefused) {
  std::string path;
  for (size_t i = 0; i <= MODULE_TREE::MAX_DEPTH; ++i) path += "/a";
  EXPECT_FAILS_WITH(MODULE_TREE(Table({{"Add", "a", {path}}})), "more than 64 deep");
}

// The head reads the mask too, and a constant that stands in the body.
DATA_FLOW Network() {
  return {Table({{"Constant", "half", {"/body"}, {}, {}, {"c"}},
                 {"MatMul", "product", {"/body/fc"}, {}, {"x", "w"}, {"p"}},
                 {"Sum", "masked", {"/body"}, {}, {"p", "mask", "p"}, {"h"}},
                 {"Clip", "clipped", {"/head"}, {}, {"h", "", "c"}, {"k"}},
                 {"Mul", "last", {"/head"}, {}, {"k", "mask"}, {"y"}},
                 {"Input", "x"},
                 {"Input", "mask"},
                 {"Initializer", "w"}}),
          NAMES{"y"}};
}

TEST(DataFlow, EachTensorHasARoleAndItsProducersTagsBeforeItsConsumers) {
  const DATA_FLOW flow = Network();
  NAMES lines;
  for (const TENSOR& tensor : flow.Tensors()) {
    lines.push_back(fmt::format("{} {} [{}] to [{}]", tensor.name, Name_of(tensor.role),
                                Join(flow.Tags(flow.Get(tensor.name))), Names(flow.Sources(), tensor.consumers)));
  }
  EXPECT_THAT(lines,
              ElementsAre("x model_input [/body/fc] to [product]", "mask model_input [/body, /head] to [masked last]",
                          "c intermediate [/body, /head] to [clipped]", "w parameter [/body/fc] to [product]",
                          "p intermediate [/body/fc, /body] to [masked]", "h intermediate [/body, /head] to [clipped]",
                          "k intermediate [/head] to [last]", "y model_output [/head] to []"));
}

TEST(DataFlow, ASubgraphPartsItsTensorsIntoInputsOutputsAndInternals) {
  const DATA_FLOW flow = Network();
  const SUBGRAPH body = flow.Subgraph(Select(flow.Sources(), NAMES{"body"}));
  EXPECT_EQ(Names(flow, body.inputs), "x w mask");
  EXPECT_EQ(Names(flow, body.outputs), "c h");
  EXPECT_EQ(Names(flow, body.internals), "p");
}

TEST(DataFlow, LineageListsTheNearestFirstAndStopsAtADistance) {
  const DATA_FLOW flow = Network();
  const auto steps = [&](const LINEAGE& lineage) {
    return Join(lineage.tensors, " ",
                [&](LINEAGE::STEP step) { return fmt::format("{}{}", flow[step.tensor].name, step.distance); });
  };
  const LINEAGE up = flow.Lineage({flow.Get("y")}, DIRECTION::UPSTREAM);
  EXPECT_EQ(steps(up), "k1 mask1 h2 c2 p3 x4 w4");
  EXPECT_THAT(up.modules, ElementsAre("/head", "/body", "/body/fc"));
  const LINEAGE down = flow.Lineage({flow.Get("mask")}, DIRECTION::DOWNSTREAM, 1);
  EXPECT_EQ(steps(down), "h1 y1");
  EXPECT_EQ(Names(flow.Sources(), down.operations), "masked last");
  EXPECT_THAT(flow.Lineage({flow.Get("x")}, DIRECTION::UPSTREAM).modules, IsEmpty());
}

TEST(DataFlow, AConstantIsNoDependency) {
  const DATA_FLOW flow = Network();
  const auto edges = [&](size_t depth) {
    return Join(flow.Dependencies(depth), ", ", [&](const DEPENDENCY& edge) {
      return fmt::format("{} -{}-> {}", edge.from, Names(flow, edge.tensors), edge.to);
    });
  };
  EXPECT_EQ(edges(DATA_FLOW::NO_LIMIT), "/body/fc -p-> /body, /body -h-> /head");
  EXPECT_EQ(edges(1), "/body -h-> /head");
}

TEST(DataFlow, ARandomTensorIsNoConstant) {
  const DATA_FLOW flow(Table({{"RandomNormal", "a", {}, {}, {}, {"noise"}}, {"Neg", "b", {}, {}, {"noise"}, {"y"}}}),
                       {});
  EXPECT_FALSE(flow[flow.Get("y")].is_constant);
}

TEST(DataFlow, LabelsAreDistinctWhateverTheNames) {
  const auto labels = Labels(Table({{"Add", "a"}, {"Add", "a"}, {"Add", "a#1"}, {"Mul", ""}}));
  NAMES texts;
  for (size_t i = 0; i < 4; ++i) texts.push_back(labels[SOURCE_ID(i)]);
  EXPECT_THAT(texts, ElementsAre("a", "a#1#1", "a#1", "Mul#3"));
}

// Just enough of the wire format for y = x + w, with w in another file. Every field is under 128 bytes.
std::string Model_with_external_weight() {
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const auto integer = [](int number, char value) { return std::string{static_cast<char>(number << 3), value}; };
  const std::string type = field(2, field(1, integer(1, 1) + field(2, field(1, integer(1, 2)))));
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(3, "/add/Add") + field(4, "Add");
  const std::string weight = integer(1, 2) + integer(2, 1) + field(8, "w") +
                             field(13, field(1, "location") + field(2, "w.bin")) + integer(14, 1);
  const std::string graph =
      field(1, node) + field(5, weight) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  return integer(1, 8) + field(7, graph) + field(8, integer(2, 17));
}

TEST(Extract, WeightsOverTheLimitGoIntoAFileBesideThePart) {
  const INPUT_FOLDER source;
  const INPUT_FOLDER parts;
  source.Write("w.bin", {"\0\0\x80\x3f\0\0\0\x40", 8});  // 1 and 2.
  const std::string model = source.Write("model.onnx", Model_with_external_weight());
  onnx::IMPORT_OPTIONS options;
  options.modules = {"add"};
  for (const uint64_t limit : {8U, 7U}) {
    onnx::Extract(model, options, parts.Path("part.onnx"), limit);
    EXPECT_EQ(std::filesystem::exists(parts.Path("part.onnx.data")), limit == 7);
    const PROGRAM program = onnx::Import(parts.Path("part.onnx"));
    const TENSORS inputs = Random_inputs(*program);
    EXPECT_NEAR(Evaluate(program->Entry(), inputs)[0].Real_at(1), inputs[0].Real_at(1) + 2, 1e-6);
  }
}

}  // namespace
}  // namespace air::test

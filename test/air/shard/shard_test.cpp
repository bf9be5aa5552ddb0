#include <gmock/gmock.h>

#include <set>

#include "air/base/text.h"
#include "air/checkpoint/import.h"
#include "air/dag/dag.h"
#include "air/dag/graph.h"
#include "air/ir/views.h"
#include "codegen/lower.h"
#include "codegen/prelude/decoder/mesh.h"
#include "test/support/failure.h"

namespace air::test {
namespace {

using testing::ElementsAre;

// Nine heads of 8 with three KV heads, and five layers.
PROGRAM Sharded(const MESH& mesh, dag::SHARD_SET shards = dag::SHARD_SET::ALL) {
  const INPUT_FOLDER folder;
  folder.Write("config.json", R"({"model_type": "llama", "hidden_size": 72, "intermediate_size": 100, "vocab_size": 70,
      "num_attention_heads": 9, "num_key_value_heads": 3, "num_hidden_layers": 5, "max_position_embeddings": 32})");
  PROGRAM program = checkpoint::Import(folder.Path(), {.has_weights = false});
  codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG, .mesh = mesh, .shards = shards});
  return program;
}

// The KV heads that each shard keeps, over all its layers.
std::vector<int64_t> Cached_heads(const MESH& mesh) {
  constexpr int64_t HEAD_BYTES = int64_t{2} * 32 * 8 * 4;
  const PROGRAM program = Sharded(mesh);
  std::vector<int64_t> heads(static_cast<size_t>(mesh.Shards()));
  for (size_t shard = 0; shard < heads.size(); ++shard)
    heads[shard] = dag::State_bytes(program->Entry(), static_cast<int64_t>(shard)) / HEAD_BYTES;
  return heads;
}

TEST(Mesh, TpChangesFastestAndDpSlowest) {
  const MESH mesh{{2, 1, 3, 2, 2}};
  EXPECT_EQ(mesh.Ranks(), 24);
  EXPECT_EQ(mesh.Shards(), 12);
  EXPECT_EQ(Join(STRATEGIES, " ", [&](STRATEGY strategy) { return std::to_string(mesh.Place(17, strategy)); }),
            "1 0 2 0 1");
  EXPECT_EQ(mesh.Text(), "tp 2, ep 3, pp 2, dp 2");
}

TEST(Mesh, CutsAreEvenAndTheSameAsInGeneratedCode) {
  for (int64_t total = 0; total < 100; total += 3) {
    for (int64_t parts = 1; parts < 6; ++parts) {
      for (const int64_t unit : {1, 8}) {
        std::set<int64_t> sizes;
        for (int64_t place = 0; place < parts; ++place) {
          EXPECT_EQ(Cut(total, parts, unit, place), airc_cut(total, parts, unit, place));
          sizes.insert((Cut(total, parts, unit, place + 1) - Cut(total, parts, unit, place) + unit - 1) / unit);
        }
        EXPECT_LE(*sizes.rbegin() - *sizes.begin(), 1);
        EXPECT_EQ(Cut(total, parts, unit, parts), total);
      }
    }
  }
}

TEST(Mesh, OnlyAPipelineHasMicrobatches) {
  EXPECT_EQ(airc_microbatch(100, 1, 256), 100);
  EXPECT_EQ(airc_microbatch(128, 2, 256), 16);
  EXPECT_EQ(airc_microbatch(20, 2, 256), AIRC_MIN_MICROBATCH);
  EXPECT_EQ(airc_microbatch(4096, 2, 256), 256);
}

TEST(Shard, ARankKeepsTheKvHeadsThatItsHeadsUse) {
  EXPECT_THAT(Cached_heads({{2, 1, 1, 1, 1}}), ElementsAre(10, 10));
  EXPECT_THAT(Cached_heads({{3, 1, 1, 1, 1}}), ElementsAre(5, 5, 5));
}

TEST(Shard, EarlierStagesGetTheLayersThatAreLeftOver) {
  EXPECT_THAT(Cached_heads({{1, 1, 1, 3, 1}}), ElementsAre(6, 6, 3));
}

TEST(Shard, TensorsCarryTheirDeviceAndExchangesTheirModule) {
  const PROGRAM program = Sharded({{2, 1, 1, 1, 1}});
  std::set<std::string> reduced;
  for (const NODE_PTR launch : dag::Nodes_of_shard(program->Entry(), OPCODE::LAUNCH, 1)) {
    // An output has one type on all shards.
    EXPECT_EQ(launch.Type().Tensor_attrs().device, launch.Operand(0).Is(OPCODE::OUTPUT) ? "" : "shard:1");
    EXPECT_TRUE(launch.As<LAUNCH>().kind != "Attention" || launch.Type().Tensor_attrs().is_distributed);
    if (launch.As<LAUNCH>().kind == "AllReduce") reduced.insert(launch.Tags().at(0));
  }
  EXPECT_THAT(reduced, testing::IsSupersetOf({"/model/embed_tokens", "/model/layers.4/mlp/down_proj",
                                              "/model/layers.0/self_attn/o_proj"}));
}

TEST(Shard, OneShardCanStandForItsLike) {
  const MESH mesh{{3, 2, 1, 2, 1}};
  const PROGRAM all = Sharded(mesh);
  const PROGRAM unlike = Sharded(mesh, dag::SHARD_SET::UNLIKE);
  EXPECT_LE(2 * Phases(unlike->Entry()).size(), Phases(all->Entry()).size());
  EXPECT_EQ(dag::Unroll(unlike->Entry(), 1).edges, dag::Unroll(all->Entry(), 1).edges);
  for (int64_t shard = 0; shard < mesh.Shards(); ++shard)
    EXPECT_EQ(dag::Weight_bytes(unlike->Entry(), shard), dag::Weight_bytes(all->Entry(), shard));
}

TEST(Shard, AStrategyThatCannotApplyFails) {
  EXPECT_FAILS_WITH(Sharded({{10, 1, 1, 1, 1}}), "more ranks than the 9 head(s)");
  EXPECT_FAILS_WITH(Sharded({{1, 1, 2, 1, 1}}), "this model is dense");
  EXPECT_FAILS_WITH(Sharded({{1, 1, 1, 6, 1}}), "more stages than the model's 5 layer(s)");
}

}  // namespace
}  // namespace air::test

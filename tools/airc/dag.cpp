#include <algorithm>

#include "air/dag/graph.h"
#include "air/memory/footprint.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

int Check(const DAG_OPTIONS& options) {
  MODEL_OPTIONS model = options.model;
  model.path = options.checked;
  dag::GRAPH graph;
  if (model.path.ends_with(".air")) {
    const PROGRAM program = Load_model(model);
    Lower_model(*program, model, std::max(Level_of(program->Entry()), LEVEL::DAG));  // This validates it.
    graph = dag::Unroll(program->Entry(), options.steps);
  } else {
    Within([&] { return model.path; },
           [&] { dag::Validate(graph = dag::Parse_graph_json(BLOB::Map_file(model.path).Text())); });
  }
  fmt::print("{}: valid, with {} nodes and {} edges\n", model.path, graph.nodes.size(), graph.edges.size());
  return 0;
}

}  // namespace

int Dag(const DAG_OPTIONS& options) {
  if (options.model.path.empty() == options.checked.empty()) throw USAGE_ERROR("give either a MODEL or --check FILE");
  if (!options.checked.empty()) return Check(options);
  if (options.folds && options.format != "dot") throw USAGE_ERROR("--fold goes with --format dot");
  MODEL_OPTIONS model = options.model;
  model.decoder.has_weights = !Is_checkpoint(model) || checkpoint::Has_weights(model.path);
  model.validates = options.format == "air";
  // Letting one shard stand for its like is quicker, but gives all ranks of SP the first one's share of the tokens.
  constexpr int64_t FEW_SHARDS = 8;
  if (options.format != "air" && model.mesh.Shards() > FEW_SHARDS) model.shards = dag::SHARD_SET::UNLIKE;
  const PROGRAM program = Load_model(model);
  Lower_model(*program, model, std::max(Level_of(program->Entry()), LEVEL::DAG));
  if (options.format == "air") {
    fmt::print("{}", Print_air(*program));
    return 0;
  }
  const dag::GRAPH graph = dag::Unroll(program->Entry(), options.steps, dag::Dims_near(*program, dag::TYPICAL_SIZE));
  Within([&] { return model.path; }, [&] { dag::Validate(graph); });
  fmt::print("{}", options.format == "dot" ? dag::Graph_dot(graph, options.folds) : dag::Graph_json(graph));
  return 0;
}

}  // namespace air::driver

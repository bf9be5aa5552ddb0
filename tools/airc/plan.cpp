#include "air/base/text.h"
#include "air/dag/graph.h"
#include "air/memory/footprint.h"
#include "codegen/plan/planner.h"
#include "codegen/run/timing.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

using codegen::OBJECTIVE;

JSON Mesh_json(const MESH& mesh) {
  JSON json;
  for (const STRATEGY strategy : STRATEGIES) json[std::string(Name_of(strategy))] = mesh[strategy];
  return json;
}

struct CHOICE {
  std::string flags;
  size_t nodes;
  size_t edges;
  int64_t memory_bytes;  // Of the fullest device, exactly.
  double plan_seconds = 0;
  double build_seconds = 0;
};

// Estimates come from a few layers of one shard, so the choice is checked on the whole model.
CHOICE Build(const codegen::PLAN_REQUEST& request, const MESH& mesh) {
  const checkpoint::IMPORT_OPTIONS options = codegen::Import_options(request, mesh);
  const PROGRAM program = checkpoint::Import(request.folder, options);
  codegen::Lower(*program, {.level = LEVEL::DAG, .mesh = mesh, .shards = dag::SHARD_SET::UNLIKE, .validates = false});
  const dag::GRAPH graph = dag::Unroll(program->Entry(), 2, dag::Dims_near(*program, dag::TYPICAL_SIZE));
  dag::Validate(graph);
  CHOICE choice{"", graph.nodes.size(), graph.edges.size(), 0};
  for (const auto [weights, cache, workspace] : graph.memory)
    choice.memory_bytes = std::max(choice.memory_bytes, weights + cache + workspace);
  for (const STRATEGY strategy : STRATEGIES) {
    if (mesh[strategy] > 1) choice.flags += fmt::format("--{} {} ", Name_of(strategy), mesh[strategy]);
  }
  choice.flags += fmt::format("--max-batch {} --max-context {}", request.batch, options.max_context);
  return choice;
}

void Print_json(const PLAN_OPTIONS& options, const codegen::PLAN_REQUEST& request, const codegen::HARDWARE& hardware,
                const codegen::PLAN& plan, const CHOICE& choice) {
  JSON ranked = JSON::array();
  for (const codegen::ESTIMATE& estimate : plan.ranked) {
    ranked.emplace_back(Mesh_json(estimate.mesh))
        .update({{"estimated_ttft_s", estimate.first_token_s},
                 {"estimated_tpot_s", estimate.each_token_s},
                 {"estimated_tokens_per_s", estimate.tokens_per_s},
                 {"estimated_memory_bytes", estimate.memory_bytes}});
  }
  JSON rejected = JSON::array();
  for (const codegen::REJECTION& rejection : plan.rejected)
    rejected.emplace_back(Mesh_json(rejection.mesh))["reason"] = rejection.reason;
  JSON chosen = Mesh_json(plan.ranked[0].mesh);
  chosen.update({{"flags", choice.flags},
                 {"nodes", choice.nodes},
                 {"edges", choice.edges},
                 {"memory_bytes", choice.memory_bytes}});
  fmt::print("{}", Json_text({{"format", "airc-plan"},
                              {"version", 1},
                              {"objective", options.objective},
                              {"devices", request.devices},
                              {"prompt", request.prompt},
                              {"gen", request.generated},
                              {"batch", request.batch},
                              {"machine", hardware.Json()},
                              {"seconds", {{"plan", choice.plan_seconds}, {"build", choice.build_seconds}}},
                              {"chosen", chosen},
                              {"strategies", ranked},
                              {"rejected", rejected}}));
}

void Print_text(const PLAN_OPTIONS& options, const codegen::PLAN_REQUEST& request, const codegen::HARDWARE& hardware,
                const codegen::PLAN& plan, const CHOICE& choice) {
  fmt::print("Estimates, not measurements, for {} device(s) of {}: {} sequence(s) of {} + {} tokens, by {}\n\n",
             request.devices, Printable(hardware.name), request.batch, request.prompt, request.generated,
             options.objective);
  fmt::print("{:<32} {:>15} {:>13} {:>10} {:>11}\n", "strategy", "first token, ms", "per token, ms", "tokens/s",
             "memory, GB");
  for (const codegen::ESTIMATE& estimate :
       std::span(plan.ranked).first(std::min(plan.ranked.size(), static_cast<size_t>(options.shown)))) {
    fmt::print("{:<32} {:>15.2f} {:>13.2f} {:>10.1f} {:>11.2f}\n", estimate.mesh.Text(), 1e3 * estimate.first_token_s,
               1e3 * estimate.each_token_s, estimate.tokens_per_s, static_cast<double>(estimate.memory_bytes) / 1e9);
  }
  fmt::print("\n{} strategies can run, and {} cannot; --json lists them all, with reasons.\n", plan.ranked.size(),
             plan.rejected.size());
  fmt::print("The first one's DAG is valid, with {} nodes and {} edges. Compile it with: {}\n", choice.nodes,
             choice.edges, choice.flags);
}

}  // namespace

int Plan(const PLAN_OPTIONS& options) {
  if (!Is_checkpoint(options.model))
    Fail("{}: give a checkpoint folder, which needs only config.json", options.model.path);
  const OBJECTIVE objective = options.objective == "ttft"   ? OBJECTIVE::FIRST_TOKEN
                              : options.objective == "tpot" ? OBJECTIVE::EACH_TOKEN
                                                            : OBJECTIVE::THROUGHPUT;
  const int batch = options.batch != 0 ? options.batch : objective == OBJECTIVE::THROUGHPUT ? options.devices : 1;
  const codegen::PLAN_REQUEST request{
      options.model.path, options.model.decoder, options.devices, options.prompt, options.generated, batch, objective};
  const auto hardware = options.machine == "local" ? codegen::HARDWARE::Measure(options.devices)
                                                   : codegen::HARDWARE::Read(options.machine);
  codegen::PLAN plan;
  const double plan_seconds = codegen::Seconds([&] { plan = codegen::Make_plan(request, hardware); });
  if (plan.ranked.empty()) {
    constexpr size_t SHOWN = 8;
    Fail("{}: no strategy can run on {} device(s):\n{}", request.folder, request.devices,
         Join(std::span(plan.rejected).first(std::min(plan.rejected.size(), SHOWN)), "\n",
              [](const codegen::REJECTION& rejection) { return rejection.mesh.Text() + ": " + rejection.reason; }));
  }
  CHOICE choice{};
  const double build_seconds = codegen::Seconds([&] { choice = Build(request, plan.ranked[0].mesh); });
  choice.plan_seconds = plan_seconds;
  choice.build_seconds = build_seconds;
  (options.is_json ? Print_json : Print_text)(options, request, hardware, plan, choice);
  return 0;
}

}  // namespace air::driver

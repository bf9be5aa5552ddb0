#include "codegen/plan/planner.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "air/dag/cost.h"
#include "air/decoder/decoder_info.h"
#include "air/ir/launch_kind.h"
#include "air/ir/views.h"
#include "air/memory/footprint.h"
#include "air/tensor/builder.h"
#include "codegen/lower.h"
#include "codegen/prelude/decoder/mesh.h"

namespace air::codegen {
namespace {

// The dag of a decoder's busiest shard, for a model cut down to one layer of each structure, and without a pipeline.
// Its launches are the critical path: it runs them in turn, and the others wait for it in each collective.
class PROBE {
 public:
  // A stretch of the model: what comes before the layers, a layer, or what comes after.
  struct PART {
    NODES prefill;
    NODES decode;
    int64_t weight_bytes = 0;
    int64_t cache_bytes = 0;  // For each sequence.
  };

  // `like` is what checkpoint::Like_layers says. Fails if the mesh cannot apply.
  PROBE(const std::string& folder, checkpoint::IMPORT_OPTIONS options, const std::vector<size_t>& like,
        const MESH& mesh);

  // The model's first layer, with all that comes before it.
  const PART& Front() const { return _parts.front(); }
  // Any other layer. Layer 0 is here without what comes before it.
  const PART& Layer(size_t like) const { return _parts[_positions.at(like)]; }
  const PART& Back() const { return _parts.back(); }
  // What the back reads of the front's weights, which it needs a copy of in a stage of its own.
  int64_t Tied_bytes() const { return _tied_bytes; }
  // Of what goes from layer to layer.
  int64_t Hidden_bytes(bool is_prefill, std::span<const int64_t> dims) const;
  int64_t Workspace_bytes() const { return _workspace_bytes; }
  int64_t Chunk() const { return _chunk; }

 private:
  PROGRAM _program;
  std::map<size_t, size_t> _positions;
  std::vector<PART> _parts;
  int64_t _tied_bytes = 0;
  int64_t _workspace_bytes = 0;
  int64_t _chunk = 0;
};

PROBE::PROBE(const std::string& folder, checkpoint::IMPORT_OPTIONS options, const std::vector<size_t>& like,
             const MESH& mesh) {
  options.only_layers = {0};
  for (const size_t layer : like) {
    if (_positions.emplace(layer, options.only_layers.size()).second) options.only_layers.push_back(layer);
  }
  _program = checkpoint::Import(folder, options);
  Lower(*_program, {.level = LEVEL::DAG,
                    .mesh = mesh,
                    .shards = dag::SHARD_SET::FIRST,
                    .checks_versions = false,
                    .validates = false});
  const FUNC_SCOPE& dag = _program->Entry();
  _chunk = DECODER_INFO::Of(*_program).value().chunk;
  _workspace_bytes = dag::Workspace_bytes(dag, dag::Largest_dims(dag, {}), 1);

  _parts.resize(options.only_layers.size() + 1);
  for (const PHASE& phase : Phases(dag)) {
    size_t part = 0;
    for (const NODE_PTR launch : dag.Nodes(OPCODE::LAUNCH)) {
      if (!phase.Holds(launch)) continue;
      (phase.name == decoding::PREFILL ? _parts[part].prefill : _parts[part].decode).push_back(launch);
      if (launch.Has_attr(sharding::LAYER_KEY) &&
          launch.Attr<int64_t>(sharding::LAYER_KEY) == static_cast<int64_t>(part))
        ++part;
    }
  }
  const auto storages = Storages(dag);
  std::set<NODE_ID> counted;
  for (PART& part : _parts) {
    for (const NODE_PTR launch : part.decode) {
      for (const NODE_PTR operand : launch.Operands()) {
        const NODE_PTR storage = storages[operand.Id()];
        if (!storage.Is(OPCODE::WEIGHT) && !storage.Is(OPCODE::STATE)) continue;
        const int64_t bytes = storage.Type().Bytes().Evaluate({});
        if (counted.insert(storage.Id()).second) {
          (storage.Is(OPCODE::WEIGHT) ? part.weight_bytes : part.cache_bytes) +=
              storage.Is(OPCODE::WEIGHT) ? bytes : bytes / options.max_batch;
        } else if (&part == &_parts.back()) {
          _tied_bytes += bytes;
        }
      }
    }
  }
}

int64_t PROBE::Hidden_bytes(bool is_prefill, std::span<const int64_t> dims) const {
  return (is_prefill ? Front().prefill : Front().decode).back().Type().Bytes().Evaluate(dims);
}

int64_t Ceiling(int64_t a, int64_t b) { return (a + b - 1) / b; }

class ESTIMATOR {
 public:
  ESTIMATOR(const PLAN_REQUEST& request, const HARDWARE& hardware, const PROBE& probe, const std::vector<size_t>& like,
            const MESH& mesh)
      : _request(request),
        _hardware(hardware),
        _probe(probe),
        _like(like),
        _mesh(mesh),
        _stages(mesh[STRATEGY::PP]),
        _batch(Ceiling(request.batch, mesh[STRATEGY::DP])),
        _replicas(std::min(request.batch, mesh[STRATEGY::DP])) {}

  ESTIMATE Estimate() const {
    const double step = Decode();
    const double all = Prefill(_batch, _replicas) + static_cast<double>(_request.generated - 1) * step;
    return {_mesh, Prefill(1, 1), step, static_cast<double>(_request.batch * _request.generated) / all, Memory()};
  }

 private:
  // Calls `add` with each stage and each of its parts.
  template <typename ADD>
  void For_each_part(const ADD& add) const {
    for (int64_t stage = 0; stage < _stages; ++stage) {
      const auto start = [&](int64_t place) { return static_cast<size_t>(Cut(std::ssize(_like), _stages, 1, place)); };
      for (size_t layer = start(stage); layer < start(stage + 1); ++layer)
        add(static_cast<size_t>(stage), layer == 0 ? _probe.Front() : _probe.Layer(_like[layer]));
    }
    add(static_cast<size_t>(_stages - 1), _probe.Back());
  }

  int64_t Memory() const {
    std::vector<int64_t> bytes(static_cast<size_t>(_stages), _probe.Workspace_bytes());
    For_each_part(
        [&](size_t stage, const PROBE::PART& part) { bytes[stage] += part.weight_bytes + _batch * part.cache_bytes; });
    if (_stages > 1) bytes.back() += _probe.Tied_bytes();
    return std::ranges::max(bytes);
  }

  double Transfer(STRATEGY strategy, double messages, double bytes) const {
    const int64_t span = _mesh.Stride(strategy) * _mesh[strategy];
    const bool is_local = _mesh.Ranks() <= _hardware.devices_per_node || _hardware.devices_per_node % span == 0;
    const HARDWARE::LINK link = is_local ? _hardware.link : _hardware.network;
    return messages * link.latency_s + bytes / link.bytes_per_s;
  }

  // Latency as in a tree, and bytes as in a ring. But routed rows pass between the first rank and each other in turn.
  double Exchange(const EXCHANGE& exchange, double bytes) const {
    const auto ranks = static_cast<double>(_mesh[exchange.strategy]);
    const double others = (ranks - 1) / ranks;
    const LAUNCH_KIND kind = Kind_named(exchange.kind);
    const double share = exchange.Is_routed()              ? ranks - 1
                         : kind == LAUNCH_KIND::ALL_REDUCE ? 2 * others
                         : kind == LAUNCH_KIND::ALL_GATHER ? others
                                                           : 1;
    return _hardware.launch_s + Transfer(exchange.strategy, std::ceil(std::log2(ranks)), share * bytes);
  }

  // Each stage's time for a microbatch, with `busy` devices at work.
  std::vector<double> Stage_times(bool is_prefill, const std::vector<int64_t>& dims, int64_t busy) const {
    const auto sharing = static_cast<double>(std::min(busy, _hardware.devices_per_node));
    const auto rate = [&](double HARDWARE::RATES::*of) {
      return _hardware.efficiency.*of * std::min(_hardware.device.*of, _hardware.node.*of / sharing);
    };
    std::map<const PROBE::PART*, double> known;
    std::vector<double> times(static_cast<size_t>(_stages));
    For_each_part([&](size_t stage, const PROBE::PART& part) {
      const auto [entry, is_new] = known.emplace(&part, 0);
      for (const NODE_PTR launch : !is_new ? NODES() : is_prefill ? part.prefill : part.decode) {
        if (launch.Type().Elements().Evaluate(dims) == 0) continue;
        const auto bytes = static_cast<double>(dag::Launch_bytes(launch, dims));
        const auto exchange = EXCHANGE::Of(launch);
        // Arithmetic and memory overlap, but not fully where they take about as long.
        entry->second += exchange
                             ? Exchange(*exchange, bytes)
                             : _hardware.launch_s + std::hypot(static_cast<double>(dag::Launch_flops(launch, dims)) /
                                                                   rate(&HARDWARE::RATES::flops_per_s),
                                                               bytes / rate(&HARDWARE::RATES::bytes_per_s));
      }
      times[stage] += entry->second;
    });
    for (size_t stage = 0; stage + 1 < times.size(); ++stage)
      times[stage] += Transfer(STRATEGY::PP, 1, static_cast<double>(_probe.Hidden_bytes(is_prefill, dims)));
    return times;
  }

  // The critical path of a pipeline: a stage starts a microbatch once it has it, and has finished the one before.
  double Pipeline(bool is_prefill, const std::vector<std::vector<int64_t>>& microbatches, int64_t replicas) const {
    const int64_t busy = replicas * _mesh.Stride(STRATEGY::PP) * std::min(_stages, std::ssize(microbatches));
    std::map<std::vector<int64_t>, std::vector<double>> known;
    std::vector<double> finish(static_cast<size_t>(_stages));
    for (const std::vector<int64_t>& dims : microbatches) {
      std::vector<double>& times = known[dims];
      if (times.empty()) times = Stage_times(is_prefill, dims, busy);
      for (size_t stage = 0; stage < finish.size(); ++stage)
        finish[stage] = std::max(finish[stage], stage == 0 ? 0 : finish[stage - 1]) + times[stage];
    }
    return finish.back();
  }

  double Share_logits(int64_t rows) const {
    if (_mesh.Ranks() == _mesh.Stride(STRATEGY::EP)) return 0;
    const auto bytes = static_cast<double>(
        _probe.Back().decode.back().Type().Bytes().Evaluate(decoding::SIZES{.decode_tokens = 1}.Dims()));
    return static_cast<double>(rows) *
           Transfer(STRATEGY::DP, std::ceil(std::log2(static_cast<double>(_mesh.Ranks()))), bytes);
  }

  double Prefill(int64_t prompts, int64_t replicas) const {
    const int64_t chunk = airc_microbatch(_request.prompt, _stages, _probe.Chunk());
    std::vector<std::vector<int64_t>> microbatches;
    for (int64_t prompt = 0; prompt < prompts; ++prompt) {
      for (int64_t left = _request.prompt; left > 0; left -= chunk)
        microbatches.push_back(
            decoding::SIZES{.prefill_tokens = std::min(left, chunk), .prefill_rows = left <= chunk ? 1 : 0}.Dims());
    }
    return Pipeline(true, microbatches, replicas) + Share_logits(prompts * replicas);
  }

  double Decode() const {
    const int64_t piece = airc_microbatch(_batch, _stages, _batch);
    std::vector<std::vector<int64_t>> microbatches;
    for (int64_t left = _batch; left > 0; left -= piece)
      microbatches.push_back(decoding::SIZES{.decode_tokens = std::min(left, piece)}.Dims());
    return Pipeline(false, microbatches, _replicas) + Share_logits(_request.batch);
  }

  const PLAN_REQUEST& _request;
  const HARDWARE& _hardware;
  const PROBE& _probe;
  const std::vector<size_t>& _like;
  MESH _mesh;
  int64_t _stages;
  int64_t _batch;     // Of the fullest replica.
  int64_t _replicas;  // That have any.
};

// Those that differ only in PP and DP stand together.
std::vector<MESH> Meshes(int64_t devices) {
  std::vector<MESH> meshes = {MESH()};
  for (const STRATEGY strategy : STRATEGIES) {
    for (MESH mesh : std::exchange(meshes, {})) {
      const int64_t left = devices / mesh.Ranks();
      for (mesh[strategy] = strategy == STRATEGY::DP ? left : 1; mesh[strategy] <= left; ++mesh[strategy]) {
        if (left % mesh[strategy] == 0) meshes.push_back(mesh);
      }
    }
  }
  return meshes;
}

}  // namespace

checkpoint::IMPORT_OPTIONS Import_options(const PLAN_REQUEST& request, const MESH& mesh) {
  checkpoint::IMPORT_OPTIONS options = request.import;
  options.has_weights = false;
  options.max_batch = std::min(Ceiling(request.batch, mesh[STRATEGY::DP]), DECODER_INFO::MAX_BATCH);
  if (options.max_context == 0) options.max_context = request.prompt + request.generated;
  return options;
}

PLAN Make_plan(const PLAN_REQUEST& request, const HARDWARE& hardware) {
  const std::vector<size_t> like = checkpoint::Like_layers(request.folder);
  const checkpoint::IMPORT_OPTIONS options = Import_options(request, {});
  if (request.prompt + request.generated - 1 > options.max_context)
    Fail("the prompt and the new tokens do not fit a context of {}", options.max_context);
  // What fails on one device is the model's fault, and no strategy's.
  std::optional<PROBE> probe(std::in_place, request.folder, options, like, MESH());
  MESH probed;
  std::string refusal;
  PLAN plan;
  for (const MESH& mesh : Meshes(request.devices)) {
    MESH stage = mesh;
    stage[STRATEGY::PP] = stage[STRATEGY::DP] = 1;
    try {
      if (std::exchange(probed, stage) != stage) probe.emplace(request.folder, options, like, stage);
    } catch (const DIAGNOSTIC& error) {
      refusal = error.what();
    }
    if (!probe) {
      plan.rejected.push_back({mesh, refusal});
    } else if (mesh[STRATEGY::PP] > std::ssize(like)) {
      plan.rejected.push_back({mesh, fmt::format("it has more stages than the model's {} layer(s)", like.size())});
    } else if (Ceiling(request.batch, mesh[STRATEGY::DP]) > DECODER_INFO::MAX_BATCH) {
      plan.rejected.push_back({mesh, fmt::format("a replica takes at most {} sequences", DECODER_INFO::MAX_BATCH)});
    } else if (const ESTIMATE estimate = ESTIMATOR(request, hardware, *probe, like, mesh).Estimate();
               static_cast<double>(estimate.memory_bytes) > hardware.memory_bytes) {
      plan.rejected.push_back(
          {mesh, fmt::format("a device would need {:.3g} GB, and has {:.3g}",
                             static_cast<double>(estimate.memory_bytes) / 1e9, hardware.memory_bytes / 1e9)});
    } else {
      plan.ranked.push_back(estimate);
    }
  }
  const auto cost = [&](const ESTIMATE& estimate) {
    const double first = request.objective == OBJECTIVE::FIRST_TOKEN  ? estimate.first_token_s
                         : request.objective == OBJECTIVE::EACH_TOKEN ? estimate.each_token_s
                                                                      : -estimate.tokens_per_s;
    return std::tuple(first, -estimate.tokens_per_s, estimate.mesh.degrees);
  };
  std::ranges::sort(plan.ranked, {}, cost);
  return plan;
}

}  // namespace air::codegen

#include "codegen/plan/probe.h"

#include <set>

#include "air/decoder/decoder_info.h"
#include "air/memory/footprint.h"
#include "air/tensor/builder.h"
#include "codegen/lower.h"

namespace air::codegen {

PROBE::PROBE(const std::string& folder, checkpoint::IMPORT_OPTIONS options, const std::vector<size_t>& like,
             const MESH& mesh) {
  options.has_weights = false;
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

}  // namespace air::codegen

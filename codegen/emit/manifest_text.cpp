#include <algorithm>
#include <set>

#include "air/dag/dag.h"
#include "air/memory/updated_inputs.h"
#include "air/tensor/builder.h"
#include "codegen/emit/attr_json.h"
#include "codegen/emit/decoder_text.h"
#include "codegen/emit/tokenizer_text.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

constexpr int MANIFEST_VERSION = 1;

JSON Tensors_json(const NODES& tensors) {
  JSON list = JSON::array();
  for (const NODE_PTR tensor : tensors) {
    JSON& entry = list.emplace_back(JSON{{"name", tensor.Sym().Name()}});
    Add_type(entry, tensor.Type());
    Add_attributes(entry, {tensor.Sym().Attrs(), tensor.Attrs()}, tensor.Type());
  }
  return list;
}

JSON Operation_json(const SOURCE_TAB& sources, SOURCE_ID id) {
  return {{"id", id.Value()}, {"type", sources[id].type}, {"name", sources[id].name}};
}

JSON Launch_json(const UNIT& unit, const std::vector<PHASE>& phases, NODE_PTR node) {
  const LAUNCH launch = node.As<LAUNCH>();
  JSON entry = {{"kernel", Is_exchange(node) ? JSON() : JSON(unit.Kernel_name(node))},
                {"kind", launch.kind},
                {"schedule", launch.schedule.family}};
  Add_type(entry, node.Type());
  const auto phase = std::ranges::find_if(phases, [&](const PHASE& candidate) { return candidate.Holds(node); });
  if (unit.sections[node.Id()] != SECTION::RUN) entry["section"] = Name_of(unit.sections[node.Id()]);
  if (phase != phases.end()) entry["phase"] = phase->name;
  if (phase != phases.end() && !phase->shards.empty()) entry["shard"] = phase->shards[0];
  if (const auto exchange = EXCHANGE::Of(node)) entry["strategy"] = Name_of(exchange->strategy);
  if (unit.dialect.Has_device()) {
    entry["stream"] = launch.stream;
    entry["waits"] = launch.waits;
  }
  entry["in_place"] = Writes_in_place(node);
  entry["modules"] = node.Tags();
  JSON& operations = entry["operations"] = JSON::array();
  const SOURCE_TAB& sources = unit.glob.Sources();
  for (const SOURCE_ID id : sources.Flatten(node.Origin())) {
    if (sources[id].Is_operation()) operations.push_back(Operation_json(sources, id));
  }
  std::set<std::string_view> lazy;
  for (const ATTR_PTR attr : node.Attrs()) {
    if (attr.Key().View() == LAZY_KEY) lazy.insert(attr.Val().View());
  }
  entry["lazy"] = lazy;
  // A view has no entry of its own, so what it carries goes to those who read it.
  std::vector<ATTR_LIST> attrs = {node.Attrs()};
  for (NODE_PTR input : launch.inputs) {
    for (; input.Is(OPCODE::VIEW); input = input.Operand(0)) attrs.push_back(input.Attrs());
  }
  Add_attributes(entry, attrs, node.Type());
  return entry;
}

JSON Weights_json(const UNIT& unit, size_t shard, uint64_t checksum) {
  JSON tensors = JSON::array();
  for (const NODE_PTR weight : dag::Weights_of_shard(unit.entry, static_cast<int64_t>(shard))) {
    std::vector<ATTR_LIST> attrs;
    JSON names = JSON::array();
    std::set<NODE_ID> seen;
    for (NODES pending = weight.Operands(); !pending.empty();) {
      const NODE_PTR part = pending.back();
      pending.pop_back();
      if (!seen.insert(part.Id()).second) continue;
      attrs.push_back(part.Attrs());
      if (part.Is(OPCODE::CONSTANT)) names.push_back(part.Tensor_name());
      for (const NODE_PTR operand : part.Operands()) pending.push_back(operand);
    }
    JSON& entry =
        tensors.emplace_back(JSON{{"from", names}, {"offset", unit.weights_header_size + unit.Weight_offset(weight)}});
    Add_type(entry, weight.Type());
    Add_attributes(entry, attrs, weight.Type());
  }
  return {
      {"bytes", unit.shards[shard].weights_size}, {"checksum", fmt::format("{:016x}", checksum)}, {"tensors", tensors}};
}

JSON Saved_json(const UNIT& unit) {
  JSON list = JSON::array();
  for (const NODE_PTR keep : unit.entry.Nodes(OPCODE::KEEP)) {
    const NODE_PTR storage = unit.storages[keep.Operand(0).Id()];
    JSON& entry = list.emplace_back(JSON{{"name", keep.Str()}});
    Add_type(entry, keep.Operand(0).Type());
    entry.erase("is_lazy");  // Even a view has a place.
    if (storage.Is(OPCODE::BUFFER)) {
      entry["workspace_offset"] = Size_json(unit.glob, storage.Expr());
    } else if (storage.Is(OPCODE::PARAM) || storage.Is(OPCODE::OUTPUT)) {
      entry[storage.Is(OPCODE::PARAM) ? "input" : "output"] = storage.Sym().Name();
    }
  }
  return list;
}

JSON Cache_json(const UNIT& unit, size_t shard) {
  JSON tensors = JSON::array();
  std::set<int64_t> listed;
  for (const NODE_PTR node : dag::Nodes_of_shard(unit.entry, OPCODE::STATE, static_cast<int64_t>(shard))) {
    const STATE state = node.As<STATE>();
    if (!listed.insert(state.offset).second) continue;
    Add_type(tensors.emplace_back(JSON{{"name", state.name}, {"offset", state.offset}}), File_type(node));
    if (node.Has_attr(TRAINED_KEY)) tensors.back()["is_weight"] = true;
  }
  return {{"bytes", unit.shards[shard].cache_size}, {"tensors", tensors}};
}

JSON Removed_json(const SOURCE_TAB& sources) {
  JSON removed = JSON::array();
  for (size_t i = 0; i < sources.Size(); ++i) {
    const SOURCE_ID id(i);
    if (sources.Removal(id) == REMOVAL::NONE || !sources[id].Is_operation()) continue;
    removed.emplace_back(Operation_json(sources, id))["reason"] = Name_of(sources.Removal(id));
  }
  return removed;
}

JSON Launches_json(const UNIT& unit) {
  const std::vector<PHASE> phases = Phases(unit.entry);
  return Mapped(unit.launches, [&](NODE_PTR launch) { return Launch_json(unit, phases, launch); });
}

}  // namespace

std::string Manifest_text(const UNITS& units, const CHECKSUMS& checksums) {
  const UNIT& unit = Lead_of(units);
  JSON manifest = {{"format", "airc-manifest"},
                   {"version", MANIFEST_VERSION},
                   {"name", unit.name},
                   {"target", unit.target.name},
                   {"inputs", Tensors_json(unit.inputs)},
                   {"outputs", Tensors_json(unit.outputs)},
                   {"dims", Dims_json(unit.glob.Listed_dims())},
                   {"weights", Weights_json(unit, 0, checksums[0])},
                   {"launches", Launches_json(unit)},
                   {"saved", Saved_json(unit)},
                   {"removed", Removed_json(unit.glob.Sources())}};
  if (const JSON unlisted = Unlisted_dims_json(unit.glob); !unlisted.empty()) manifest["unlisted_dims"] = unlisted;
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    if (const NODE_PTR input = dag::Updated_input(unit.entry, unit.outputs[i]))
      manifest["outputs"][i]["updates"] = input.Sym().Name();
  }
  for (const NODE_PTR tensor : std::span(unit.tensors).subspan(unit.inputs.size() + unit.outputs.size())) {
    JSON entry = Tensors_json({tensor})[0];
    entry["function"] = unit.Function_of(tensor) == SECTION::UPDATE ? "train_step" : Name_of(unit.Function_of(tensor));
    entry["is_input"] = tensor.Is(OPCODE::PARAM);
    manifest["added_tensors"].push_back(entry);
  }
  if (Has_sections(unit.entry)) manifest["tape_sizes"] = unit.glob.Dims().size() + 1;
  if (unit.embeds_weights) manifest["weights"]["embedded"] = true;
  if (unit.shards[0].cache_size > 0) manifest["cache"] = Cache_json(unit, 0);
  if (Has_section(unit.entry, SECTION::UPDATE))
    manifest["cache"]["header"] =
        Mapped(Training_header(unit.glob), [](int64_t word) { return fmt::format("{:016x}", word); });
  if (unit.mesh.Ranks() > 1) {
    manifest.erase("weights");
    manifest.erase("cache");
    for (const STRATEGY strategy : STRATEGIES) manifest["mesh"][std::string(Name_of(strategy))] = unit.mesh[strategy];
    for (size_t shard = 0; shard < checksums.size(); ++shard) {
      manifest["shards"].push_back({{"file", unit.Weights_file(static_cast<int64_t>(shard))},
                                    {"weights", Weights_json(unit, shard, checksums[shard])},
                                    {"cache", Cache_json(unit, shard)}});
    }
  }
  for (const UNIT* variant : unit.variant_prefix.empty() ? UNITS() : units) {
    manifest["variants"].push_back({{"target", variant->target.name},
                                    {"weights", Weights_json(*variant, 0, checksums[0])},
                                    {"launches", Launches_json(*variant)},
                                    {"saved", Saved_json(*variant)}});
  }
  if (unit.decoder) manifest["decoder"] = Decoder_json(unit);
  if (const JSON tokenizer = Tokenizer_json(unit); !tokenizer.empty()) manifest["tokenizer"] = tokenizer;
  Add_attributes(manifest, {unit.glob.Entry_sym().Attrs()}, unit.glob.None_type());
  return Json_text(manifest);
}

}  // namespace air::codegen

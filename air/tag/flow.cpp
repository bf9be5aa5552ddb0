#include "air/tag/flow.h"

#include <algorithm>
#include <array>
#include <set>

#include "air/base/text.h"

namespace air::tag {
namespace {

std::vector<std::string> Output_names(GLOB_SCOPE& glob) {
  return Mapped(glob.Entry().Nodes(OPCODE::RESULT), [](NODE_PTR result) { return std::string(result.Sym().Name()); });
}

bool Is_random(const SOURCE_OP& op) {
  return op.type.starts_with("Random") || op.type == "Bernoulli" || op.type == "Multinomial";
}

}  // namespace

std::string_view Name_of(ROLE role) {
  constexpr std::array<std::string_view, 4> NAMES = {"model_input", "model_output", "parameter", "intermediate"};
  return NAMES[static_cast<size_t>(role)];
}

DATA_FLOW::DATA_FLOW(GLOB_SCOPE& glob) : DATA_FLOW(glob.Sources(), Output_names(glob)) {}

DATA_FLOW::DATA_FLOW(SOURCE_TAB sources, std::span<const std::string> outputs) : _sources(std::move(sources)) {
  const auto enter_all = [&](std::string_view type, ROLE role) {
    for (size_t i = 0; i < _sources.Size(); ++i) {
      if (_sources[SOURCE_ID(i)].type == type) _tensors[Enter(_sources[SOURCE_ID(i)].name).Value()].role = role;
    }
  };
  enter_all(SOURCE_OP::INPUT, ROLE::MODEL_INPUT);
  for (const SOURCE_ID op : _sources.Operations()) {
    for (const std::string& name : _sources[op].inputs) {
      if (name.empty()) continue;
      const TENSOR_ID id = Enter(name);
      std::vector<SOURCE_ID>& consumers = _tensors[id.Value()].consumers;
      if (!consumers.empty() && consumers.back() == op) continue;
      consumers.push_back(op);
      _inputs[op].push_back(id);
    }
    for (const std::string& name : _sources[op].outputs) {
      if (name.empty()) continue;
      TENSOR& tensor = _tensors[_outputs[op].emplace_back(Enter(name)).Value()];
      if (tensor.producer) Fail("two nodes make the tensor {}", Quote(name));
      tensor.producer = op;
      tensor.role = ROLE::INTERMEDIATE;
    }
  }
  enter_all(SOURCE_OP::INITIALIZER, ROLE::PARAMETER);
  for (const std::string& name : outputs) {
    const bool is_known = _ids.contains(name);
    TENSOR& tensor = _tensors[Enter(name).Value()];
    tensor.is_output = true;
    if (tensor.producer || !is_known) tensor.role = ROLE::MODEL_OUTPUT;
  }
  Find_constants();
}

TENSOR_ID DATA_FLOW::Enter(const std::string& name) {
  const auto [entry, is_new] = _ids.emplace(name, TENSOR_ID(_tensors.size()));
  if (is_new) _tensors.push_back({name});
  return entry->second;
}

void DATA_FLOW::Find_constants() {
  TENSOR_IDS varying;
  for (size_t i = 0; i < _tensors.size(); ++i) {
    const TENSOR& tensor = _tensors[i];
    if (tensor.role == ROLE::MODEL_INPUT || (tensor.producer && Is_random(_sources[tensor.producer])))
      varying.emplace_back(i);
  }
  for (const LINEAGE::STEP step : Lineage(varying, DIRECTION::DOWNSTREAM).tensors) varying.push_back(step.tensor);
  for (const TENSOR_ID id : varying) _tensors[id.Value()].is_constant = false;
}

TENSOR_ID DATA_FLOW::Find(const std::string& name) const {
  const auto found = _ids.find(name);
  return found == _ids.end() ? TENSOR_ID() : found->second;
}

TENSOR_ID DATA_FLOW::Get(const std::string& name) const {
  if (const TENSOR_ID id = Find(name)) return id;
  Fail("there is no tensor {}{}", Quote(name), Suggestions(name, Mapped(_tensors, &TENSOR::name)));
}

std::vector<std::string> DATA_FLOW::Tags(TENSOR_ID tensor) const {
  std::vector<std::string> tags;
  std::set<std::string_view> seen;
  const auto add = [&](SOURCE_ID op) {
    for (const std::string& tag : _sources[op].tags) {
      if (seen.insert(tag).second) tags.push_back(tag);
    }
  };
  if ((*this)[tensor].producer) add((*this)[tensor].producer);
  for (const SOURCE_ID consumer : (*this)[tensor].consumers) add(consumer);
  return tags;
}

SUBGRAPH DATA_FLOW::Subgraph(std::vector<SOURCE_ID> operations) const {
  SUBGRAPH part{std::move(operations), {}, {}, {}};
  const auto is_inside = [&](SOURCE_ID op) {
    return std::binary_search(part.operations.begin(), part.operations.end(), op);
  };
  std::set<TENSOR_ID> read;
  for (const SOURCE_ID op : part.operations) {
    for (const TENSOR_ID id : Inputs(op)) {
      if (!is_inside((*this)[id].producer) && read.insert(id).second) part.inputs.push_back(id);
    }
    for (const TENSOR_ID id : Outputs(op)) {
      const bool leaves = (*this)[id].is_output || !std::ranges::all_of((*this)[id].consumers, is_inside);
      (leaves ? part.outputs : part.internals).push_back(id);
    }
  }
  return part;
}

LINEAGE DATA_FLOW::Lineage(const TENSOR_IDS& start, DIRECTION direction, size_t max_distance) const {
  const bool is_up = direction == DIRECTION::UPSTREAM;
  LINEAGE lineage;
  ID_MAP<TENSOR_ID, bool> is_reached;
  ID_MAP<SOURCE_ID, bool> is_passed;
  std::set<std::string> modules;
  for (const TENSOR_ID id : start) {
    if (!std::exchange(is_reached[id], true)) lineage.tensors.push_back({id, 0});
  }
  const auto starts = std::ssize(lineage.tensors);
  for (size_t next = 0; next < lineage.tensors.size() && lineage.tensors[next].distance < max_distance; ++next) {
    const LINEAGE::STEP from = lineage.tensors[next];
    const TENSOR& tensor = (*this)[from.tensor];
    for (const SOURCE_ID op : is_up ? std::span(&tensor.producer, 1) : std::span(tensor.consumers)) {
      if (!op || std::exchange(is_passed[op], true)) continue;
      lineage.operations.push_back(op);
      for (const std::string& module : Own_modules(_sources[op])) {
        if (modules.insert(module).second) lineage.modules.push_back(module);
      }
      for (const TENSOR_ID id : is_up ? Inputs(op) : Outputs(op)) {
        if (!std::exchange(is_reached[id], true)) lineage.tensors.push_back({id, from.distance + 1});
      }
    }
  }
  lineage.tensors.erase(lineage.tensors.begin(), lineage.tensors.begin() + starts);
  return lineage;
}

std::vector<DEPENDENCY> DATA_FLOW::Dependencies(size_t depth) const {
  std::vector<DEPENDENCY> edges;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  const auto connect = [&](const std::string& from, const std::string& to, TENSOR_ID id) {
    if (from == to) return;
    const auto [entry, is_new] = positions.emplace(std::pair{from, to}, edges.size());
    if (is_new) edges.push_back({from, to, {}});
    TENSOR_IDS& tensors = edges[entry->second].tensors;
    if (tensors.empty() || tensors.back() != id) tensors.push_back(id);
  };
  for (size_t i = 0; i < _tensors.size(); ++i) {
    const TENSOR& tensor = _tensors[i];
    if (!tensor.producer || tensor.is_constant) continue;
    for (const std::string& from : Own_modules(_sources[tensor.producer])) {
      for (const SOURCE_ID consumer : tensor.consumers) {
        for (const std::string& to : Own_modules(_sources[consumer]))
          connect(Ancestor(from, depth), Ancestor(to, depth), TENSOR_ID(i));
      }
    }
  }
  return edges;
}

ID_MAP<SOURCE_ID, std::string> Labels(const SOURCE_TAB& sources) {
  ID_MAP<SOURCE_ID, std::string> labels;
  std::set<std::string> taken = {""};
  const std::vector<SOURCE_ID> operations = sources.Operations();
  for (const SOURCE_ID id : operations) {
    if (taken.insert(sources[id].name).second) labels[id] = sources[id].name;
  }
  for (const SOURCE_ID id : operations) {
    if (!labels[id].empty()) continue;
    std::string label = sources[id].name.empty() ? sources[id].type : sources[id].name;
    do label += fmt::format("#{}", id.Value());
    while (!taken.insert(label).second);
    labels[id] = label;
  }
  return labels;
}

}  // namespace air::tag

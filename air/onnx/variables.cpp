#include "air/onnx/variables.h"

#include <algorithm>
#include <unordered_map>

#include "air/base/text.h"
#include "air/onnx/node_tags.h"
#include "air/onnx/tensor_reader.h"
#include "air/tag/modules.h"

namespace air::onnx {
namespace {

// Statistics, scales and limits are floats too, but no framework trains them.
bool Takes_weight(const NODE_PROTO& node, size_t position) {
  if (node.op_type == "BatchNormalization") return position < 3;
  if (node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN") return position < 4 || position == 7;
  const bool has_settings = node.op_type == "Resize" || node.op_type == "Upsample" || node.op_type == "Clip" ||
                            node.op_type == "Pad" || node.op_type == "Pow" || node.op_type.ends_with("uantizeLinear");
  return has_settings ? position == 0 : !node.op_type.starts_with("QLinear") && node.op_type != "MatMulNBits";
}

class WEIGHT_FINDER {
 public:
  WEIGHT_FINDER(const MODEL_PROTO& model, const std::set<std::string_view>& copies) : _copies(copies) {
    for (const TENSOR_PROTO& tensor : model.initializers) {
      const auto has_type = [&](DTYPE dtype) { return tensor.data_type == Data_type_of(dtype); };
      if (std::ranges::any_of(std::array{DTYPE::F32, DTYPE::F64, DTYPE::F16, DTYPE::BF16}, has_type))
        _floats[tensor.name] = &tensor;
    }
    for (const NODE_PROTO& node : model.nodes) {
      for (const std::string_view output : node.outputs) _makers[output] = &node;
    }
  }

  bool Is_stored_float(std::string_view name) const { return _floats.contains(name); }

  // The weight that a tensor is, or is only rearranged from. Empty if there is none.
  std::string_view Behind(std::string_view name) const {
    constexpr std::array REARRANGING = {"Identity", "Transpose", "Cast", "Reshape", "Unsqueeze", "Squeeze", "Expand"};
    for (size_t steps = 0; _makers.contains(name) && !_copies.contains(name) && steps < _makers.size(); ++steps) {
      const NODE_PROTO& maker = *_makers.at(name);
      if (std::ranges::count(REARRANGING, maker.op_type) == 0 || maker.inputs.empty()) return {};
      name = maker.inputs[0];
    }
    const std::string_view stored = _copies.contains(name) ? _makers.at(name)->inputs[0] : name;
    return _floats.contains(stored) && !_floats.at(stored)->dims.empty() ? name : std::string_view();
  }

 private:
  const std::set<std::string_view>& _copies;
  std::unordered_map<std::string_view, const TENSOR_PROTO*> _floats;
  std::unordered_map<std::string_view, const NODE_PROTO*> _makers;
};

// Only here are the weights' names still known. With --module, any node's output may become an input.
void Check_is_known(const MODEL_PROTO& model, const std::string& name) {
  std::vector<std::string> known;
  known.reserve(model.inputs.size() + model.initializers.size());
  for (const auto& input : model.inputs) known.emplace_back(input.name);
  for (const TENSOR_PROTO& tensor : model.initializers) known.emplace_back(tensor.name);
  const auto makes_it = [&](const NODE_PROTO& node) { return std::ranges::count(node.outputs, name) != 0; };
  if (std::ranges::count(known, name) == 0 && std::ranges::none_of(model.nodes, makes_it))
    Fail("the model has no input or weight {}{}", Quote(name), Suggestions(name, known));
}

}  // namespace

std::vector<const NODE_PROTO*> Weight_copies(const MODEL_PROTO& model) {
  std::unordered_map<std::string_view, int> readers;
  for (const TENSOR_PROTO& tensor : model.initializers) readers[tensor.name] = 0;
  for (const NODE_PROTO& node : model.nodes) {
    for (const std::string_view name : Reads(node)) {
      if (readers.contains(name)) ++readers[name];
    }
  }
  std::vector<const NODE_PROTO*> copies;
  for (const NODE_PROTO& node : model.nodes) {
    if (node.op_type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1 &&
        readers[node.inputs[0]] > 1)
      copies.push_back(&node);
  }
  return copies;
}

VARIABLE_NAMES::VARIABLE_NAMES(const MODEL_PROTO& model, const IMPORT_OPTIONS& options)
    : differentiated(options.variables.begin(), options.variables.end()) {
  for (const std::string& name : options.variables) Check_is_known(model, name);
  if (options.trained.empty()) return;
  for (const NODE_PROTO* copy : Weight_copies(model)) copies.insert(copy->outputs[0]);
  const WEIGHT_FINDER finder(model, copies);
  const tag::DATA_FLOW flow = Data_flow(model);
  for (const std::string& pattern : options.trained) {
    if (finder.Is_stored_float(pattern) || finder.Behind(pattern) == pattern) {
      trained.insert(pattern);
      continue;
    }
    bool has_weights = false;
    for (const SOURCE_ID id : tag::Select(flow.Sources(), {&pattern, 1})) {
      const NODE_PROTO& node = model.nodes[id.Value()];
      const std::vector<std::string_view> reads = node.op_type == "Identity" ? node.outputs : Reads(node);
      for (size_t i = 0; i < reads.size(); ++i) {
        const std::string_view weight = Takes_weight(node, i) ? finder.Behind(reads[i]) : std::string_view();
        if (!weight.empty()) trained.emplace(weight);
        has_weights = has_weights || !weight.empty();
      }
    }
    if (!has_weights) Fail("{} has no weights of floats to train", Quote(pattern));
  }
}

}  // namespace air::onnx

#include "air/onnx/cut.h"

#include <algorithm>
#include <set>

#include "air/base/text.h"
#include "air/onnx/proto.h"
#include "air/onnx/tensor_reader.h"

namespace air::onnx {
namespace {

using tag::TENSOR_ID;

class CUTTER {
 public:
  CUTTER(const MODEL_PROTO& model, const tag::DATA_FLOW& flow, const TENSOR_FACTS& facts)
      : _model(model), _flow(flow), _facts(facts), _part(model) {
    static_cast<GRAPH_PROTO&>(_part) = {};
  }

  MODEL_PROTO Run(const std::vector<SOURCE_ID>& selected) {
    for (const SOURCE_ID id : selected) _is_selected[id] = true;
    for (const TENSOR_ID id : Outputs(selected)) {
      _part.outputs.push_back(Declaration(id));
      Need({id, _flow[id].producer});
    }
    // Sizes come last, when it is known which inputs there are to take them from.
    for (size_t next = 0; next < _sizes.size(); ++next) Supply_size(NEED(_sizes[next]));

    for (const TENSOR_ID id : _inputs) _part.inputs.push_back(Declaration(id));
    for (auto& entry : _taken) _part.nodes.push_back(std::move(entry.second));
    _part.nodes = Mapped(Needed_nodes(_part), [&](size_t index) { return std::move(_part.nodes[index]); });

    const auto is_needed = [&](std::string_view name) { return _is_needed[_flow.Find(std::string(name))]; };
    std::ranges::copy_if(_model.initializers, std::back_inserter(_part.initializers), is_needed, &TENSOR_PROTO::name);
    std::ranges::copy_if(_model.sparse_initializers, std::back_inserter(_part.sparse_initializers), is_needed,
                         [](const SPARSE_PROTO& tensor) { return tensor.values.name; });
    Keep_declarations();
    _part.metadata = _model.metadata;
    return std::move(_part);
  }

 private:
  struct NEED {
    TENSOR_ID tensor;
    SOURCE_ID owner;  // The selected node for whose sake it is needed.
  };

  const TENSOR_FACT* Fact(TENSOR_ID id) const {
    const auto found = _facts.find(_flow[id].name);
    return found == _facts.end() ? nullptr : &found->second;
  }
  bool Is_size(TENSOR_ID id) const { return Fact(id) != nullptr && Fact(id)->elements; }
  bool Is_data(TENSOR_ID id) const { return !_flow[id].is_constant && !Is_size(id); }

  // Exporters leave shared constants and sizes in the first module that wants them. Those are not its results.
  tag::TENSOR_IDS Outputs(const std::vector<SOURCE_ID>& selected) const {
    ID_MAP<SOURCE_ID, bool> is_live;
    for (const size_t index : Needed_nodes(_model)) is_live[SOURCE_ID(index)] = true;
    const auto leaving =
        Filtered(_flow.Subgraph(selected).outputs, [&](TENSOR_ID id) { return is_live[_flow[id].producer]; });
    const auto outputs = Filtered(leaving, [&](TENSOR_ID id) { return Is_data(id) || _flow[id].is_output; });
    if (leaving.empty()) Fail("nothing uses the results of that module, so it has no outputs");
    return outputs.empty() ? leaving : outputs;
  }

  VALUE_PROTO Declaration(TENSOR_ID id) const {
    const TENSOR_FACT* fact = Fact(id);
    if (fact == nullptr) {
      Fail(
          "{}, at the module's border, is a sequence or an optional, or its type is not declared and cannot be "
          "inferred; give the inputs' shapes with --shape, or save the model after onnx.shape_inference",
          Quote(_flow[id].name));
    }
    std::vector<DIM_PROTO> shape;
    shape.reserve(fact->shape.size());
    for (const SIZE& size : fact->shape) shape.push_back({size.text.empty() ? size.value : -1, _part.Keep(size.text)});
    return {_part.Keep(_flow[id].name), true, Data_type_of(fact->dtype), shape, {}};
  }

  // Without them, the result of an operator that airc does not know would have no type in the part.
  void Keep_declarations() {
    std::set<std::string_view> declared;
    for (const VALUE_PROTO& output : _part.outputs) declared.insert(output.name);
    for (const VALUE_PROTO& value : _model.value_infos) {
      const TENSOR_ID id = _flow.Find(std::string(value.name));
      if (!id || !_taken.contains(_flow[id].producer) || Fact(id) == nullptr || !declared.insert(value.name).second)
        continue;
      _part.value_infos.emplace_back(Declaration(id)).metadata = value.metadata;
    }
  }

  void Need(NEED first) {
    for (std::vector pending = {first}; !pending.empty();) {
      const NEED need = pending.back();
      pending.pop_back();
      const tag::TENSOR& tensor = _flow[need.tensor];
      if (std::exchange(_is_needed[need.tensor], true) || tensor.role == tag::ROLE::PARAMETER) continue;
      if (tensor.producer && (_is_selected[tensor.producer] || tensor.is_constant)) {
        const SOURCE_ID owner = _is_selected[tensor.producer] ? tensor.producer : need.owner;
        if (!Take(tensor.producer, owner)) continue;
        for (const TENSOR_ID input : _flow.Inputs(tensor.producer)) pending.push_back({input, owner});
      } else if (tensor.producer && Is_size(need.tensor)) {
        _sizes.push_back(need);
      } else {
        _inputs.insert(need.tensor);
      }
    }
  }

  // A node from another module becomes its owner's.
  NODE_PROTO Owned(NODE_PROTO node, SOURCE_ID owner) const {
    node.tags = _model.nodes[owner.Value()].tags;
    node.aliases = _model.nodes[owner.Value()].aliases;
    return node;
  }

  bool Take(SOURCE_ID node, SOURCE_ID owner) {
    return !_taken.contains(node) && _taken.emplace(node, Owned(_model.nodes[node.Value()], owner)).second;
  }

  void Supply_size(NEED need) {
    const SOURCE_ID producer = _flow[need.tensor].producer;
    if (_taken.contains(producer) || (_flow.Outputs(producer).size() == 1 && Read_off_inputs(need))) return;
    if (std::ranges::any_of(_flow.Inputs(producer), [&](TENSOR_ID id) { return Is_data(id); })) {
      _inputs.insert(need.tensor);
      return;
    }
    Take(producer, need.owner);
    for (const TENSOR_ID input : _flow.Inputs(producer)) Need({input, need.owner});
  }

  // Gathers the tensor from a pool of numbers and of the inputs' shapes, if each of its elements is in one.
  bool Read_off_inputs(NEED need) {
    const TENSOR_FACT& fact = *Fact(need.tensor);
    if (fact.dtype != DTYPE::I64) return false;
    std::vector<SIZE> pool;
    std::vector<int64_t> numbers;
    for (const SIZE& size : *fact.elements) {
      if (!size.text.empty() || std::ranges::count(pool, size) != 0) continue;
      pool.push_back(size);
      numbers.push_back(size.value);
    }
    tag::TENSOR_IDS measured;
    std::vector<int64_t> picks;
    for (const SIZE& size : *fact.elements) {
      if (std::ranges::count(pool, size) == 0) {
        const auto input = std::ranges::find_if(_inputs, [&](TENSOR_ID id) {
          return Fact(id) != nullptr && std::ranges::count(Fact(id)->shape, size) != 0;
        });
        if (input == _inputs.end()) return false;
        measured.push_back(*input);
        pool.insert(pool.end(), Fact(*input)->shape.begin(), Fact(*input)->shape.end());
      }
      picks.push_back(std::ranges::find(pool, size) - pool.begin());
    }

    const std::string& name = _flow[need.tensor].name;
    int count = 0;
    const auto fresh = [&] {
      std::string made;
      do made = fmt::format("{}/size_{}", name, count++);
      while (_flow.Find(made));
      return made;
    };
    const auto add = [&](const NEW_NODE& node) {
      _part.nodes.push_back(Owned(Parse_node_message(_part.Keep(Node_message(node))), need.owner));
      return node.output;
    };
    // Not a Constant node, which cannot hold integers before opset 9.
    const auto store = [&](const std::vector<int64_t>& sizes, const std::vector<int64_t>& values) {
      _part.initializers.push_back(Parse_tensor_message(_part.Keep(Tensor_message(fresh(), sizes, values))));
      return std::string(_part.initializers.back().name);
    };
    std::vector<std::string> parts = {store({std::ssize(numbers)}, numbers)};
    for (const TENSOR_ID input : measured) parts.push_back(add({"Shape", {_flow[input].name}, fresh()}));
    const std::string all = add({"Concat", parts, fresh()});
    add({"Gather", {all, store(Mapped(fact.shape, &SIZE::value), picks)}, name});
    return true;
  }

  const MODEL_PROTO& _model;
  const tag::DATA_FLOW& _flow;
  const TENSOR_FACTS& _facts;
  MODEL_PROTO _part;
  ID_MAP<SOURCE_ID, bool> _is_selected;
  ID_MAP<TENSOR_ID, bool> _is_needed;
  std::map<SOURCE_ID, NODE_PROTO> _taken;
  std::set<TENSOR_ID> _inputs;
  std::vector<NEED> _sizes;
};

}  // namespace

MODEL_PROTO Cut(const MODEL_PROTO& model, const tag::DATA_FLOW& flow, const std::vector<SOURCE_ID>& selected,
                const TENSOR_FACTS& facts) {
  return CUTTER(model, flow, facts).Run(selected);
}

}  // namespace air::onnx

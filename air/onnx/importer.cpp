#include "air/onnx/importer.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/call.h"
#include "air/onnx/interface.h"
#include "air/onnx/node_order.h"
#include "air/onnx/node_tags.h"

namespace air::onnx {
namespace {

constexpr int64_t NEWEST_OPSET = 27;

OPERATORS All_operators() {
  OPERATORS all;
  for (const auto family : {Elementwise_operators, Shape_operators, Indexing_operators, Reduction_operators,
                            Linear_operators, Window_operators}) {
    all.merge(family());
  }
  return all;
}

bool Is_supported(const NODE_PROTO& node, const OPERATORS& operators) {
  return Is_default_domain(node.domain) && operators.contains(node.op_type);
}

std::vector<SIZE> Sizes_of(GLOB_SCOPE& glob, const EXPRS& exprs) {
  std::vector<SIZE> sizes;
  for (const EXPR expr : exprs) {
    const DIM_ID dim = expr.As_dim();
    sizes.push_back({expr.Constant().value_or(0), expr.Constant() ? ""
                                                  : dim           ? glob.Dims()[dim.Value()].name
                                                                  : expr.Text()});
  }
  return sizes;
}

void Check_support(const MODEL_PROTO& model, const std::vector<size_t>& needed, const OPERATORS& operators) {
  if (std::ranges::all_of(needed, [&](size_t node) { return Is_supported(model.nodes[node], operators); })) {
    if (model.opset <= 0 && !needed.empty()) Fail("the model names no ONNX opset; is the file truncated?");
    if (model.opset > NEWEST_OPSET)
      Fail("opset {} is newer than {}, the last that airc knows", model.opset, NEWEST_OPSET);
    return;
  }
  std::map<std::string, std::vector<const NODE_PROTO*>> missing;
  for (const size_t index : needed) {
    const NODE_PROTO& node = model.nodes[index];
    if (Is_supported(node, operators)) continue;
    missing[Printable(Is_default_domain(node.domain) ? std::string(node.op_type)
                                                     : fmt::format("{}.{}", node.domain, node.op_type))]
        .push_back(&node);
  }
  Fail("{} operator{} not supported (`airc operators` lists those that are):\n{}", missing.size(),
       missing.size() == 1 ? " is" : "s are", Join(missing, "\n", [&](const auto& entry) {
         return fmt::format("{}: {} node(s), first {}", entry.first, entry.second.size(),
                            Source_op(model, *entry.second[0]).Describe());
       }));
}

// Adds metadata_props as attributes. What PyTorch's exporter records of itself, such as stack traces, stays in the
// file, and tags have their own place.
template <typename OWNER>
void Annotate(const OWNER& owner, const PAIRS& metadata) {
  ATTR_TAB& tab = owner.Attr_tab();
  for (const auto& [key, value] : metadata) {
    if (Is_tag_key(key) || key.starts_with("pkg.torch.") || key.starts_with("pkg.onnxscript.") ||
        (key == "namespace" && Find(metadata, "pkg.torch.onnx.name_scopes")))
      continue;
    const bool is_reserved = key == NODE_PTR::ORIGIN_KEY || key.starts_with(OWN_KEY_PREFIX);
    const STR_ID key_id = tab.Strings().Intern(std::string(is_reserved ? "onnx_" : "").append(key));
    owner.Set_attr_id(tab.With_also(owner.Attr_id(), key_id, tab.Strings().Intern(value)));
  }
}

// One attempt at building the program.
class IMPORTER {
 public:
  IMPORTER(const MODEL_PROTO& model, INTERFACE& interface, TENSOR_READER& tensors, GLOB_SCOPE& glob)
      : _model(model),
        _interface(interface),
        _sources(glob.Sources()),
        _func(glob),
        _build(_func),
        _sizes(_func),
        _context{_build, _sizes, tensors, model.opset} {
    // A node's source ID is its position in the graph.
    for (const NODE_PROTO& node : _model.nodes) _sources.Add(Source_op(_model, node));
    for (const TENSOR_PROTO& tensor : _model.initializers)
      _stored[tensor.name] = [&] { return _context.tensors.Read(tensor); };
    for (const SPARSE_PROTO& tensor : _model.sparse_initializers)
      _stored[tensor.values.name] = [&] { return _context.tensors.Read(tensor); };
    for (const TENSOR_PROTO& tensor : _model.initializers) _metadata.emplace(tensor.name, &tensor.metadata);
    for (const VALUE_PROTO& value : _model.value_infos) _metadata.emplace(value.name, &value.metadata);
  }

  // False if an offered input had to become a constant, and the import must start again.
  bool Run(const std::vector<size_t>& order, const OPERATORS& operators) {
    Annotate(_func.Glob().Entry_sym(), _model.metadata);
    for (const VALUE_PROTO& input : _model.inputs) {
      Within([&] { return "input " + Quote(input.name); }, [&] { Import_input(input); });
    }
    for (const size_t index : order) {
      const auto describe = [&] { return _sources[SOURCE_ID(index)].Describe(); };
      if (!Within(describe, [&] { return Import_node(index, operators); })) return false;
    }
    if (_model.outputs.empty()) Fail("the graph has no outputs");
    for (const VALUE_PROTO& output : _model.outputs) {
      const NODE_PTR value = Value(output.name);
      _build.Bind(value.Origin());
      Annotate(_build.Result(output.name, value).Sym(), output.metadata);
    }
    Record_removed_sources();
    _func.Glob().Set_entry(Compact(_func));
    return true;
  }

  TENSOR_FACTS Infer(const std::vector<size_t>& order, const OPERATORS& operators) {
    const auto succeeds = [](const auto& work) {
      try {
        work();
        return true;
      } catch (const DIAGNOSTIC&) {
        return false;
      }
    };
    std::unordered_map<std::string_view, const VALUE_PROTO*> declared;
    for (const auto* values : {&_model.value_infos, &_model.outputs}) {
      for (const VALUE_PROTO& value : *values) declared[value.name] = &value;
    }
    for (const VALUE_PROTO& input : _model.inputs) succeeds([&] { Import_input(input); });
    for (const size_t index : order) {
      if (Is_supported(_model.nodes[index], operators) && succeeds([&] { Import_node(index, operators); })) continue;
      for (const std::string_view name : _model.nodes[index].outputs) {
        if (declared.contains(name)) succeeds([&] { Import_input(*declared.at(name)); });
      }
    }
    TENSOR_FACTS facts;
    for (const auto& [name, value] : _values) {
      TENSOR_FACT& fact = facts[name] = {value.Dtype(), Sizes_of(_func.Glob(), value.Shape()), {}};
      if (const auto elements = _sizes.Of(value)) fact.elements = Sizes_of(_func.Glob(), *elements);
    }
    return facts;
  }

 private:
  SOURCE_ID Begin_leaf(std::string_view type, std::string_view name) {
    const SOURCE_ID source = _sources.Add({.type = std::string(type), .name = std::string(name)});
    _build.Bind(_sources.Origin(source));
    return source;
  }

  void Import_input(const VALUE_PROTO& input) {
    const HOST_TENSOR* constant = _interface.Constant(input.name);
    if (constant == nullptr && _interface.Has_default(input.name)) return;
    if (_values.contains(input.name)) Fail("it is declared twice");
    const TYPE_PTR type = _interface.Declare(_func.Glob(), input);
    const SOURCE_ID source = Begin_leaf(SOURCE_OP::INPUT, input.name);
    const NODE_PTR value =
        Define(input.name, constant != nullptr ? _build.Constant(*constant) : _build.Param(input.name, type));
    constant != nullptr ? Annotate(value, input.metadata) : Annotate(value.Sym(), input.metadata);
    _fate[source] = REMOVAL::FOLDED;
  }

  NODE_PTR Define(std::string_view name, NODE_PTR value) {
    const auto [first, last] = _metadata.equal_range(name);
    for (auto entry = first; entry != last; ++entry) Annotate(value, *entry->second);
    return _values[name] = value;
  }

  NODE_PTR Value(std::string_view name) {
    if (const auto known = _values.find(name); known != _values.end()) return known->second;
    const auto stored = _stored.find(name);
    if (stored == _stored.end()) Fail("nothing makes the tensor {}", Quote(name));
    _fate[Begin_leaf(SOURCE_OP::INITIALIZER, name)] = REMOVAL::FOLDED;
    const HOST_TENSOR tensor = Within([&] { return "initializer " + Quote(name); }, stored->second);
    return Define(name, _build.Constant(tensor));
  }

  bool Import_node(size_t index, const OPERATORS& operators) {
    const NODE_PROTO& node = _model.nodes[index];
    NODES inputs;
    for (const std::string_view name : node.inputs) inputs.push_back(name.empty() ? NODE_PTR() : Value(name));
    _build.Bind(_sources.Origin(SOURCE_ID(index)));
    ONNX_CALL call(_context, node, inputs);
    try {
      call.Set_output(0, operators.at(node.op_type)(call));
    } catch (const NOT_CONSTANT& need) {
      Bind_offered_inputs(need);
      return false;
    }

    REMOVAL& fate = _fate[SOURCE_ID(index)];
    fate = _build.Touched().empty() ? REMOVAL::IDENTITY : REMOVAL::DEAD;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!call.Wants_output(i)) continue;
      if (!call.Outputs().contains(i)) Fail("it has no output {}", i);
      NODE_PTR value = call.Outputs().at(i);
      const auto sizes = _sizes.Of(value);
      // Restating known sizes cuts the value loose from the chain that computed it.
      if (sizes && value.Operand_count() > 0) value = _build.Sizes(value.Dtype(), value.Shape(), *sizes);
      if (fate == REMOVAL::DEAD && (sizes || value.Is(OPCODE::CONSTANT))) fate = REMOVAL::FOLDED;
      Annotate(Define(node.outputs[i], value), node.metadata);
      Inherit_from_dissolved(value, inputs);
    }
    return true;
  }

  // An input that has become a literal or a shape inside `value` has no node of its own left to carry its attributes.
  void Inherit_from_dissolved(NODE_PTR value, const NODES& inputs) {
    ATTR_TAB& tab = _func.Attr_tab();
    const STR_ID origin = tab.Strings().Intern(NODE_PTR::ORIGIN_KEY);
    const NODES kept = value.Operands();
    for (const NODE_PTR input : inputs) {
      if (!input || std::ranges::count(kept, input) != 0 || (!input.Is(OPCODE::CONSTANT) && !_sizes.Of(input)))
        continue;
      value.Set_attr_id(Merge_attrs(_func.Glob(), tab, value.Attr_id(), {tab, tab.Without(input.Attr_id(), origin)}));
    }
  }

  // Fails unless the needed value comes from small inputs for which values were offered.
  void Bind_offered_inputs(const NOT_CONSTANT& need) {
    std::vector<std::string> inputs;
    bool are_small = true;
    for (const NODE_PTR node : Subtree(need.tensor)) {
      if (!node.Is(OPCODE::PARAM)) continue;
      inputs.emplace_back(node.Sym().Name());
      are_small = are_small && node.Type().Elements().Range().min <= SIZE_VALUES::MAX_ELEMENTS;
    }
    if (are_small && _interface.Take_offers(inputs)) return;
    const std::string names = Join(inputs, " and ", [](const std::string& name) { return Quote(name); });
    Fail("{} decides a shape, so it must be known at compile time; {}", Quote(need.name),
         inputs.empty() ? "fix the model's dimensions with --dim"
                        : "give " + names + " with --const, or to `airc run` with --input");
  }

  void Record_removed_sources() {
    std::map<REMOVAL, std::vector<ORIGIN_ID>> candidates;
    for (size_t i = 0; i < _sources.Size(); ++i) {
      const REMOVAL fate = _fate[SOURCE_ID(i)];
      candidates[fate == REMOVAL::NONE ? REMOVAL::DEAD : fate].push_back(_sources.Origin(SOURCE_ID(i)));
    }
    for (const auto& [reason, origins] : candidates) Record_removals(_func, origins, reason);
  }

  const MODEL_PROTO& _model;
  INTERFACE& _interface;
  SOURCE_TAB& _sources;
  FUNC_SCOPE _func;
  TENSOR_BUILDER _build;
  SIZE_VALUES _sizes;
  IMPORT_CONTEXT _context;
  std::unordered_map<std::string_view, std::function<HOST_TENSOR()>> _stored;
  std::unordered_map<std::string_view, NODE_PTR> _values;
  std::multimap<std::string_view, const PAIRS*> _metadata;
  ID_MAP<SOURCE_ID, REMOVAL> _fate;  // What to record should no live node name the operation.
};

}  // namespace

PROGRAM Build_program(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) {
  const OPERATORS operators = All_operators();
  const std::vector<size_t> order = Needed_nodes(model);
  Check_support(model, order, operators);
  INTERFACE interface(model, options);
  TENSOR_READER tensors(model.file, model.path);
  while (true) {
    auto program = std::make_unique<GLOB_SCOPE>();
    try {
      if (IMPORTER(model, interface, tensors, *program).Run(order, operators) && !interface.Learn_from(*program))
        return program;
    } catch (const DIAGNOSTIC&) {
      if (!interface.Learn_from(*program)) throw;
    }
  }
}

TENSOR_FACTS Infer_facts(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) {
  const OPERATORS operators = All_operators();
  const std::vector<size_t> order = Needed_nodes(model);
  INTERFACE interface(model, options);
  TENSOR_READER tensors(model.file, model.path);
  while (true) {
    GLOB_SCOPE glob;
    TENSOR_FACTS facts = IMPORTER(model, interface, tensors, glob).Infer(order, operators);
    if (!interface.Learn_from(glob)) return facts;
  }
}

std::vector<std::string_view> Supported_operators() {
  std::vector<std::string_view> names;
  for (const auto& entry : All_operators()) names.push_back(entry.first);
  return names;
}

}  // namespace air::onnx

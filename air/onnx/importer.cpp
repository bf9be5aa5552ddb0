#include "air/onnx/importer.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/field_views.h"
#include "air/ir/section.h"
#include "air/onnx/bounds.h"
#include "air/onnx/call.h"
#include "air/onnx/containers.h"
#include "air/onnx/node_tags.h"
#include "air/onnx/variables.h"

namespace air::onnx {
namespace {

std::vector<SIZE> Sizes_of(GLOB_SCOPE& glob, const EXPRS& exprs) {
  return Mapped(exprs, [&](EXPR expr) -> SIZE {
    if (const auto value = expr.Constant()) return {*value, ""};
    return {0, expr.As_dim() ? glob.Dims()[expr.As_dim().Value()].name : expr.Text()};
  });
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

// One attempt at building the program: the model's own graph, whose nodes are the source operations.
class IMPORTER {
 public:
  IMPORTER(const MODEL_PROTO& model, const CALLEES& callees, INTERFACE& interface, TENSOR_READER& tensors,
           GLOB_SCOPE& glob)
      : _model(model),
        _callees(callees),
        _interface(interface),
        _tensors(tensors),
        _sources(glob.Sources()),
        _variables(model, interface.Options()),
        _func(glob),
        _build(_func),
        _graphs(_build, callees, interface, tensors, _values, model.opset) {
    // A node's source ID is its position in the graph.
    for (const NODE_PROTO& node : _model.nodes) _sources.Add(Source_op(_model, node));
    for (const TENSOR_PROTO& tensor : _model.initializers)
      _stored[tensor.name] = [&] { return _graphs.Stored(tensor); };
    for (const SPARSE_PROTO& tensor : _model.sparse_initializers)
      _stored[tensor.values.name] = [&] { return VALUE(_build.Constant(_tensors.Read(tensor))); };
    for (const TENSOR_PROTO& tensor : _model.initializers) _metadata.emplace(tensor.name, &tensor.metadata);
    for (const VALUE_PROTO& value : _model.value_infos) _metadata.emplace(value.name, &value.metadata);
  }

  // False if an offered input had to become a constant, and the import must start again.
  bool Run(const std::vector<size_t>& order) {
    Annotate(_func.Glob().Entry_sym(), _model.metadata);
    _interface.Begin(_func.Glob());
    for (const VALUE_PROTO& input : _interface.Inputs()) {
      Within([&] { return "input " + Quote(input.name); }, [&] { Import_input(input); });
    }
    for (const VALUE_PROTO& input : _model.inputs) {
      if (input.is_sequence || input.is_optional)
        Within([&] { return "input " + Quote(input.name); }, [&] { Import_container(input); });
    }
    for (const size_t index : order) {
      const auto describe = [&] { return _sources[SOURCE_ID(index)].Describe(); };
      if (!Within(describe, [&] { return Import_node(index); })) return false;
    }
    if (_model.outputs.empty()) Fail("the graph has no outputs");
    for (const VALUE_PROTO& output : _model.outputs) Import_output(output);
    for (const std::string& name : _variables.differentiated) Keep_variable(name);
    Finish();
    return true;
  }

  TENSOR_FACTS Infer(const std::vector<size_t>& order) {
    const auto succeeds = [](const auto& work) {
      try {
        work();
        return true;
      } catch (const DIAGNOSTIC&) {
        return false;
      } catch (const UNBOUNDED&) {
        return false;
      }
    };
    std::unordered_map<std::string_view, const VALUE_PROTO*> declared;
    for (const auto* values : {&_model.value_infos, &_model.outputs}) {
      for (const VALUE_PROTO& value : *values) declared[value.name] = &value;
    }
    for (const VALUE_PROTO& input : _interface.Inputs()) succeeds([&] { Import_input(input); });
    for (const size_t index : order) {
      const auto import = [&] {
        _callees.Check({index});
        if (!Import_node(index)) Fail("it needs a constant");
      };
      if (succeeds(import)) continue;
      for (const std::string_view name : _model.nodes[index].outputs) {
        if (declared.contains(name)) succeeds([&] { Import_input(*declared.at(name)); });
      }
    }
    TENSOR_FACTS facts;
    for (const auto& [name, whole] : _values) {
      const NODE_PTR value = whole.tensor;
      if (!value || whole.small_type != nullptr || whole.is_present || whole.labels) continue;
      TENSOR_FACT& fact = facts[name] = {value.Dtype(), Sizes_of(_func.Glob(), value.Shape()), {}};
      if (const auto elements = _graphs.Known_sizes(value)) fact.elements = Sizes_of(_func.Glob(), *elements);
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
    const NODE_PTR value = constant != nullptr ? _build.Constant(*constant) : _build.Param(input.name, type);
    const SMALL_TYPE* small = SMALL_TYPE::Of(input.elem_type);
    Define(input.name, {value, small});
    constant != nullptr ? Annotate(value, input.metadata) : Annotate(value.Sym(), input.metadata);
    if (constant == nullptr && small != nullptr) value.Sym().Set_attr(TYPE_KEY, small->name);
    _fate[source] = REMOVAL::FOLDED;
  }

  void Import_container(const VALUE_PROTO& input) {
    _values[input.name] = Container_input(_build, input, [&](const std::string& name) {
      const auto found = _values.find(name);
      if (found != _values.end() && found->second.tensor) _build.Bind(found->second.tensor.Origin());
      return found == _values.end() ? NODE_PTR() : found->second.tensor;
    });
  }

  void Import_output(const VALUE_PROTO& output) {
    const VALUE value = Value(output.name);
    const bool has_other_rank =
        value.tensor && output.is_tensor && output.shape && output.shape->size() != value.tensor.Rank();
    if (has_other_rank && _interface.Branches().Heeds_declared_ranks())
      Fail("the output {} is declared with rank {}, but is {}", Quote(output.name), output.shape->size(),
           value.tensor.Type().Text());
    if (!value.tensor && !_makers.contains(output.name))
      _fate[Begin_leaf(SOURCE_OP::INPUT, output.name)] = REMOVAL::FOLDED;
    if (value.tensor || _makers.contains(output.name))
      _build.Bind(value.tensor ? value.tensor.Origin() : _makers.at(output.name));
    for (const NODE_PTR result : Build_results(_build, output, value)) Annotate(result.Sym(), output.metadata);
  }

  // One that no output depends on still has a gradient, of zeros.
  void Keep_variable(const std::string& name) {
    const NODE_PTR variable = _stored.contains(name) || _values.contains(name) ? Value(name).tensor : NODE_PTR();
    if (!variable || !Is_variable(variable)) return;
    _build.Bind(variable.Origin());
    _build.Make(OPCODE::KEEP, _func.Glob().None_type(), {variable}, _build.Fields().Str(name));
  }

  void Finish() {
    GLOB_SCOPE& glob = _func.Glob();
    glob.Set_entry(_graphs.Kept_nodes());
    Record_removed_sources(glob.Entry());
    if (!Unbounded_control(glob.Entry())) return;
    Infer_bounds(glob);
    glob.Set_entry(Inline_unbounded(glob.Entry()));
    const NODE_PTR control = Unbounded_control(glob.Entry());
    if (!control) return;
    const std::vector<std::string> inputs =
        control.Is(OPCODE::MEASURE) ? Inputs_behind(control.Operand(0)) : std::vector<std::string>();
    throw UNBOUNDED(_graphs.Size_name(control.As<CONTROL>().dim),
                    fmt::format("{}: {}", _sources[_sources.Flatten(control.Origin()).at(0)].Describe(),
                                !control.Is(OPCODE::MEASURE) ? "the number of its rounds"
                                : inputs.empty()             ? "a size that it computes"
                                                 : "a size that comes from the values of " + Quoted_list(inputs)));
  }

  VALUE Define(std::string_view name, VALUE value) {
    const bool is_trained = _variables.trained.contains(name);
    if (_variables.copies.contains(name) && Is_variable(value.tensor)) value.tensor = value.tensor.Operand(0);
    if (value.tensor && !value.tensor.Is(OPCODE::PARAM) && (is_trained || _variables.differentiated.contains(name))) {
      const NODE_PTR constant = Is_variable(value.tensor) ? value.tensor.Operand(0) : value.tensor;
      if (!constant.Is(OPCODE::CONSTANT))
        Fail("{} is computed; only inputs and weights can have gradients", Quote(name));
      value.tensor = Variable(_build, constant, name, is_trained);
    }
    const auto [first, last] = _metadata.equal_range(name);
    for (auto entry = first; value.tensor && entry != last; ++entry) Annotate(value.tensor, *entry->second);
    return _values[name] = value;
  }

  VALUE Value(std::string_view name) {
    if (const auto known = _values.find(name); known != _values.end()) return known->second;
    const auto stored = _stored.find(name);
    if (stored == _stored.end()) Fail("nothing makes the tensor {}", Quote(name));
    _fate[Begin_leaf(SOURCE_OP::INITIALIZER, name)] = REMOVAL::FOLDED;
    return Define(name, Within([&] { return "initializer " + Quote(name); }, stored->second));
  }

  bool Import_node(size_t index) {
    const NODE_PROTO& node = _model.nodes[index];
    const VALUES inputs = Mapped(node.inputs, [&](auto name) { return name.empty() ? VALUE() : Value(name); });
    for (const std::string_view name : node.captures) Value(name);
    _build.Bind(_sources.Origin(SOURCE_ID(index)));
    VALUES outputs;
    try {
      outputs = _graphs.Import_operation(node, inputs);
    } catch (const NOT_CONSTANT& need) {
      Bind_offered_inputs(need);
      return false;
    } catch (const UNBOUNDED& size) {
      throw UNBOUNDED(size.name, _sources[SOURCE_ID(index)].Describe() + ": " + size.description);
    }

    REMOVAL& fate = _fate[SOURCE_ID(index)];
    fate = _build.Touched().empty() ? REMOVAL::IDENTITY : REMOVAL::DEAD;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      NODE_PTR& value = outputs[i].tensor;
      if (value) {
        const auto sizes = _graphs.Known_sizes(value);
        // Restating known sizes cuts the value loose from the chain that computed it.
        if (sizes && value.Operand_count() > 0) value = _build.Sizes(value.Dtype(), value.Shape(), *sizes);
        if (fate == REMOVAL::DEAD && (sizes || value.Is(OPCODE::CONSTANT))) fate = REMOVAL::FOLDED;
        Annotate(value, node.metadata);
        Inherit_from_dissolved(value, Mapped(inputs, &VALUE::tensor));
      }
      if (outputs[i]) Define(node.outputs[i], outputs[i]);
      if (outputs[i] && !value) _makers[node.outputs[i]] = _sources.Origin(SOURCE_ID(index));
    }
    return true;
  }

  // An input that has become a literal or a shape inside `value` has no node of its own left to carry its attributes.
  void Inherit_from_dissolved(NODE_PTR value, const NODES& inputs) {
    ATTR_TAB& tab = _func.Attr_tab();
    const STR_ID origin = tab.Strings().Intern(NODE_PTR::ORIGIN_KEY);
    const NODES kept = value.Operands();
    for (const NODE_PTR input : inputs) {
      if (!input || std::ranges::count(kept, input) != 0 ||
          (!input.Is(OPCODE::CONSTANT) && !_graphs.Known_sizes(input)))
        continue;
      value.Set_attr_id(Merge_attrs(_func.Glob(), tab, value.Attr_id(), {tab, tab.Without(input.Attr_id(), origin)}));
    }
  }

  // Fails unless the needed value comes from small inputs for which values were offered.
  void Bind_offered_inputs(const NOT_CONSTANT& need) {
    const std::vector<std::string> inputs = Inputs_behind(need.tensor);
    if (_graphs.Can_bind(need.tensor) && _interface.Take_offers(inputs)) return;
    const std::string names = Join(inputs, " and ", [](const std::string& name) { return Quote(name); });
    Fail("{} decides a shape, so it must be known at compile time; {}", Quote(need.name),
         inputs.empty() ? "fix the model's dimensions with --dim"
                        : "give " + names + " with --const, or to `airc run` with --input");
  }

  void Record_removed_sources(const FUNC_SCOPE& entry) {
    std::map<REMOVAL, std::vector<ORIGIN_ID>> candidates;
    for (size_t i = 0; i < _sources.Size(); ++i) {
      const REMOVAL fate = _fate[SOURCE_ID(i)];
      candidates[fate == REMOVAL::NONE ? REMOVAL::DEAD : fate].push_back(_sources.Origin(SOURCE_ID(i)));
    }
    for (const auto& [reason, origins] : candidates) Record_removals(entry, origins, reason);
  }

  const MODEL_PROTO& _model;
  const CALLEES& _callees;
  INTERFACE& _interface;
  TENSOR_READER& _tensors;
  SOURCE_TAB& _sources;
  VARIABLE_NAMES _variables;
  FUNC_SCOPE _func;
  TENSOR_BUILDER _build;
  GRAPH_IMPORTER::NAMES _values;
  GRAPH_IMPORTER _graphs;
  std::unordered_map<std::string_view, std::function<VALUE()>> _stored;
  std::unordered_map<std::string_view, ORIGIN_ID> _makers;  // Of the values that are no tensors.
  std::multimap<std::string_view, const PAIRS*> _metadata;
  ID_MAP<SOURCE_ID, REMOVAL> _fate;  // What to record should no live node name the operation.
};

// Imports the model until there is nothing more to learn.
PROGRAM Settled_program(const MODEL_PROTO& model, const CALLEES& callees, const std::vector<size_t>& order,
                        INTERFACE& interface, TENSOR_READER& tensors) {
  std::optional<std::string> first_error;
  while (true) {
    auto program = std::make_unique<GLOB_SCOPE>();
    try {
      if (IMPORTER(model, callees, interface, tensors, *program).Run(order) && !interface.Learn_from(*program))
        return program;
    } catch (const UNBOUNDED& size) {
      if (!interface.Learn_from(*program) && !interface.Assume_bound(size.name)) throw;
    } catch (const DIAGNOSTIC& error) {
      if (interface.Learn_from(*program)) continue;
      if (!first_error && !interface.Branches().Heeds_declared_ranks()) first_error = error.what();
      if (!interface.Try_other_branches()) throw DIAGNOSTIC(first_error.value_or(error.what()));
    }
  }
}

PROGRAM Relaxed_program(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) {
  const CALLEES callees(model);
  const std::vector<size_t> order = Needed_nodes(model);
  callees.Check(order);
  TENSOR_READER tensors(model.file, model.path);
  INTERFACE strict(model, options);
  PROGRAM program;
  try {
    program = Settled_program(model, callees, order, strict, tensors);
  } catch (const DIAGNOSTIC&) {
    if (!strict.Could_relax()) throw;
  } catch (const UNBOUNDED&) {
    if (!strict.Could_relax()) throw;
  }
  if (!strict.Could_relax()) return program;
  INTERFACE relaxed(model, options, true);
  if (program) relaxed.List_dims_of(*program);
  try {
    return Settled_program(model, callees, order, relaxed, tensors);
  } catch (const DIAGNOSTIC&) {
    if (!program) throw;
    return program;  // It checks the sizes that it takes to be equal.
  }
}

}  // namespace

PROGRAM Build_program(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) {
  try {
    return Relaxed_program(model, options);
  } catch (const UNBOUNDED& size) {
    Fail(
        "{} is known only when the model runs, so the memory of {} needs a bound; give one with --dim {}, or fix what "
        "it depends on with --dim or --const",
        size.description, Quote(size.name), Quote(size.name + "=0:N"));
  }
}

TENSOR_FACTS Infer_facts(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) {
  const CALLEES callees(model);
  const std::vector<size_t> order = Needed_nodes(model);
  INTERFACE interface(model, options);
  TENSOR_READER tensors(model.file, model.path);
  while (true) {
    GLOB_SCOPE glob;
    TENSOR_FACTS facts = IMPORTER(model, callees, interface, tensors, glob).Infer(order);
    if (!interface.Learn_from(glob)) return facts;
  }
}

}  // namespace air::onnx

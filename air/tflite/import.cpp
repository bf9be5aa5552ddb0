#include "air/tflite/import.h"

#include <filesystem>
#include <set>

#include "air/base/text.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tag/modules.h"
#include "air/tflite/call.h"

namespace air::tflite {
namespace {

// Those without a function work on variables, and are the importer's own.
const std::map<std::string_view, OPERATOR>& Operator_table() {
  static const auto table = [] {
    std::map<std::string_view, OPERATOR> all;
    const OPERATORS own = {
        {"ASSIGN_VARIABLE", 0, {}}, {"CALL_ONCE", 103, {}}, {"READ_VARIABLE", 0, {}}, {"VAR_HANDLE", 111, {}}};
    for (const OPERATORS& family :
         {own, Activation_operators(), Arithmetic_operators(), Linear_operators(), Recurrent_operators(),
          Reduction_operators(), Resize_operators(), Shape_operators(), Softmax_operators()}) {
      for (const OPERATOR& entry : family) all.emplace(entry.name, entry);
    }
    return all;
  }();
  return table;
}

void Check_supported(const std::vector<const GRAPH_RECORD*>& graphs) {
  std::map<std::string_view, int> missing;
  for (const GRAPH_RECORD* graph : graphs) {
    for (const OPERATION_RECORD& operation : graph->operations) {
      if (!Operator_table().contains(operation.type)) ++missing[operation.type];
    }
  }
  if (missing.empty()) return;
  Fail("{} not supported (`airc operators --tflite` lists those that are):\n{}",
       missing.size() == 1 ? "1 operator is" : fmt::format("{} operators are", missing.size()),
       Join(missing, "\n",
            [](const auto& entry) { return fmt::format("{}: {} operation(s)", entry.first, entry.second); }));
}

const GRAPH_RECORD& Initialiser_of(const MODEL_FILE& model, const OPERATION_RECORD& call_once) {
  const auto index = call_once.options.Scalar<uint32_t>(0);
  if (index == 0 || index >= model.graphs.size())
    Fail("CALL_ONCE calls graph {}, but there are {}", index, model.graphs.size());
  return model.graphs[index];
}

// The selected operations, between what they read from outside and what is read from them.
GRAPH_RECORD Part_of(const MODEL_FILE& model, const std::vector<std::string>& modules) {
  const GRAPH_RECORD& whole = model.graphs[0];
  if (modules.empty()) return whole;
  std::map<std::string_view, const TENSOR_RECORD*> tensors;
  for (const TENSOR_RECORD& tensor : model.tensors[0]) tensors[tensor.name] = &tensor;
  const tag::DATA_FLOW flow = Data_flow(whole);
  const tag::SUBGRAPH border = flow.Subgraph(tag::Select(flow.Sources(), modules));
  const auto records = [&](const tag::TENSOR_IDS& ids) {
    return Mapped(ids, [&](tag::TENSOR_ID id) { return tensors.at(flow[id].name); });
  };
  const auto is_data = [](const TENSOR_RECORD* tensor) { return !tensor->Is_constant() && !tensor->is_variable; };
  if (border.outputs.empty()) Fail("nothing uses the results of {}", Quoted_list(modules));
  return {Filtered(records(border.inputs), is_data), records(border.outputs),
          Mapped(border.operations, [&](SOURCE_ID id) { return whole.operations[id.Value()]; })};
}

std::set<std::string> Trained_weights(const GRAPH_RECORD& graph, const std::vector<std::string>& patterns) {
  const auto weights_of = [](const OPERATION_RECORD& operation) {
    const auto is_weight = [](const TENSOR_RECORD* input) {
      return input != nullptr && input->Is_constant() && !input->is_variable && Is_float(input->Dtype()) &&
             !input->shape.empty();
    };
    return Mapped(Filtered(operation.inputs, is_weight), &TENSOR_RECORD::name);
  };
  std::set<std::string> trained;
  for (const std::string& pattern : patterns) {
    const auto reads_it = [&](const OPERATION_RECORD& operation) {
      return std::ranges::count(weights_of(operation), pattern) != 0;
    };
    std::vector<std::string> names = {pattern};
    if (std::ranges::none_of(graph.operations, reads_it)) {
      names.clear();
      for (const SOURCE_ID id : tag::Select(Data_flow(graph).Sources(), {&pattern, 1}))
        names = Joined(names, weights_of(graph.operations[id.Value()]));
    }
    if (names.empty()) Fail("{} has no weights of floats to train", Quote(pattern));
    trained.insert(names.begin(), names.end());
  }
  return trained;
}

class GRAPH_READER {
 public:
  GRAPH_READER(const MODEL_FILE& model, const IMPORT_OPTIONS& options, GLOB_SCOPE& glob)
      : _model(model), _options(options), _sources(glob.Sources()), _func(glob), _build(_func), _variables(_build) {}

  void Run(const GRAPH_RECORD& graph) {
    _trained = Trained_weights(graph, _options.trained);
    for (const OPERATION_RECORD& operation : graph.operations) _sources.Add(Source_op(operation));
    for (const auto& entry : _options.shapes) {
      if (std::ranges::count(graph.inputs, entry.first, &TENSOR_RECORD::name) == 0)
        Fail("the model has no input {}; it has {}", Quote(entry.first),
             Quoted_list(Mapped(graph.inputs, &TENSOR_RECORD::name)));
    }
    for (const TENSOR_RECORD* input : graph.inputs) {
      const auto given = _options.shapes.find(input->name);
      Begin_leaf(SOURCE_OP::INPUT, *input);
      const TYPE_PTR type = Type_of(*input, given == _options.shapes.end() ? input->shape : given->second);
      Define(*input, _build.Param(input->name, type.With(Attrs_of(*input))));
    }
    for (size_t index = 0; index < graph.operations.size(); ++index) {
      _source = SOURCE_ID(index);
      Within([&] { return _sources[_source].Describe(); }, [&] { Import_operation(graph.operations[index], false); });
    }
    for (const TENSOR_RECORD* output : graph.outputs) {
      const NODE_PTR value = Value(*output);
      if (!value) Fail("the output {} is a variable", Quote(output->name));
      _build.Bind(value.Origin());
      _build.Result(output->name, value, Attrs_of(*output));
    }
    GLOB_SCOPE& glob = _func.Glob();
    glob.Set_entry(Compact(std::move(_func)));
    Record_removals(glob.Entry(), _folded, REMOVAL::FOLDED);
    Record_removals(glob.Entry(), _identities, REMOVAL::IDENTITY);
    for (size_t index = 0; index < graph.operations.size(); ++index)
      _identities.push_back(_sources.Origin(SOURCE_ID(index)));
    Record_removals(glob.Entry(), _identities, REMOVAL::DEAD);
  }

 private:
  TYPE_PTR Type_of(const TENSOR_RECORD& tensor, const INTS& shape) {
    Within([&] { return "the tensor " + Quote(tensor.name); }, [&] { Byte_size(tensor.Dtype(), shape); });
    return _func.Glob().Tensor_type(tensor.Dtype(), _func.Glob().Ints(shape));
  }

  // So that the manifest tells the caller what the levels mean.
  static TENSOR_ATTRS Attrs_of(const TENSOR_RECORD& tensor) {
    if (!Is_byte(tensor.Dtype()) || tensor.scales.size() != 1) return {};
    const LEVELS levels = LEVELS::Of(tensor);
    return {.quantisation = QUANTISATION{levels.scale, levels.zero}};
  }

  void Begin_leaf(std::string_view type, const TENSOR_RECORD& tensor) {
    _build.Bind(_folded.emplace_back(_sources.Origin(_sources.Add({std::string(type), tensor.name}))));
  }

  void Define(const TENSOR_RECORD& tensor, NODE_PTR value) {
    if (!_values.emplace(&tensor, value).second) Fail("the tensor {} is made twice", Quote(tensor.name));
  }

  // Null for a variable or its handle.
  NODE_PTR Value(const TENSOR_RECORD& tensor) {
    if (_values.contains(&tensor)) return _values.at(&tensor);
    if (tensor.is_variable) return {};
    if (!tensor.Is_constant() && std::ranges::count(tensor.shape, 0) == 0)
      Fail("nothing makes the tensor {}", Quote(tensor.name));
    Begin_leaf(SOURCE_OP::INITIALIZER, tensor);
    const NODE_PTR constant = _build.Constant(tensor.Contents());
    if (_trained.contains(tensor.name) || std::ranges::count(_options.variables, tensor.name) != 0)
      return _values[&tensor] = Variable(_build, constant, tensor.name, _trained.contains(tensor.name));
    _constants.insert(&tensor);
    return _values[&tensor] = constant;
  }

  void Import_operation(const OPERATION_RECORD& operation, bool initialises) {
    const OPERATOR& entry = Operator_table().at(operation.type);
    if (entry.options_type != 0 && operation.options && operation.options_type != entry.options_type)
      Fail("it has the options of another operator");
    const NODES inputs = Mapped(
        operation.inputs, [&](const TENSOR_RECORD* input) { return input != nullptr ? Value(*input) : NODE_PTR(); });
    _build.Bind(_sources.Origin(_source));
    const TFLITE_CALL call(_build, _variables, operation, inputs);
    const NODES results = entry.import ? entry.import(call) : Use_variable(call, initialises);
    if (results.size() != operation.outputs.size())
      Fail("it gives {} outputs, not {}", results.size(), operation.outputs.size());
    const bool is_constant = entry.import && std::ranges::all_of(operation.inputs, [&](const TENSOR_RECORD* input) {
                               return input == nullptr || _constants.contains(input);
                             });
    if (is_constant || !entry.import || operation.type == "SHAPE") _folded.push_back(_sources.Origin(_source));
    if (_build.Touched().empty()) _identities.push_back(_sources.Origin(_source));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i]) Check_result(*operation.outputs[i], results[i], is_constant);
      if (is_constant) _constants.insert(operation.outputs[i]);
      Define(*operation.outputs[i], results[i]);
    }
  }

  void Check_result(const TENSOR_RECORD& declared, NODE_PTR value, bool is_constant) const {
    const bool has_shape = _options.shapes.empty() && !declared.shape.empty();
    if (value.Dtype() != declared.Dtype() || (has_shape && !declared.May_have(Sizes_of(value)))) {
      Fail("it gives {}, but the file declares {}[{}]", value.Type().Text(), Name_of(declared.Dtype()),
           Join(declared.shape));
    }
    const size_t most = (size_t{1} << 24U) + 8 * _model.size;
    if (is_constant && Byte_size(value.Dtype(), Sizes_of(value)) > most)
      Fail("it computes {} from constants, which is past the limit of {} bytes", value.Type().Text(), most);
  }

  NODES Use_variable(const TFLITE_CALL& call, bool initialises) {
    const OPERATION_RECORD& operation = call.record;
    if (operation.type == "VAR_HANDLE") {
      _handles[&call.Output_record()] = operation.options.Text(0) + operation.options.Text(1);
      return {NODE_PTR()};
    }
    if (initialises && operation.type != "ASSIGN_VARIABLE")
      Fail("the graph that initialises variables cannot have {}", operation.type);
    if (operation.type == "CALL_ONCE") {
      if (!_variables.Is_unused()) Fail("it comes after a variable has been used");
      for (const OPERATION_RECORD& inner : Initialiser_of(_model, operation).operations) Import_operation(inner, true);
      return {};
    }
    const auto handle = _handles.find(&call.Input_record(0));
    if (handle == _handles.end()) Fail("its input {} is no variable's handle", Quote(call.Input_record(0).name));
    if (operation.type == "READ_VARIABLE")
      return {_variables.Read(handle->second, Type_of(call.Output_record(), call.Output_record().shape))};
    initialises ? _variables.Initialise(handle->second, call.Input(1))
                : _variables.Assign(handle->second, call.Input(1));
    return {};
  }

  const MODEL_FILE& _model;
  const IMPORT_OPTIONS& _options;
  SOURCE_TAB& _sources;
  FUNC_SCOPE _func;
  TENSOR_BUILDER _build;
  VARIABLES _variables;
  SOURCE_ID _source;  // The operation at hand.
  std::map<const TENSOR_RECORD*, NODE_PTR> _values;
  std::map<const TENSOR_RECORD*, std::string> _handles;
  std::set<const TENSOR_RECORD*> _constants;
  std::set<std::string> _trained;
  std::vector<ORIGIN_ID> _folded, _identities;  // Why operations are in no node, should they not be.
};

}  // namespace

bool Is_tflite(const std::string& path) {
  std::error_code unreadable;
  return path.ends_with(".tflite") ||
         (std::filesystem::is_regular_file(path, unreadable) && MODEL_FILE::Has_identifier(BLOB::Map_file(path)));
}

PROGRAM Import(const std::string& path, const IMPORT_OPTIONS& options) {
  return Within([&] { return path; },
                [&] {
                  const MODEL_FILE model(BLOB::Map_file(path));
                  const GRAPH_RECORD graph = Part_of(model, options.modules);
                  std::vector<const GRAPH_RECORD*> needed = {&graph};
                  for (const OPERATION_RECORD& operation : graph.operations) {
                    if (operation.type == "CALL_ONCE") needed.push_back(&Initialiser_of(model, operation));
                  }
                  if (needed.size() > 2) Fail("it has more than one CALL_ONCE");
                  Check_supported(needed);
                  auto program = std::make_unique<GLOB_SCOPE>();
                  GRAPH_READER(model, options, *program).Run(graph);
                  Verify(program->Entry());
                  return program;
                });
}

tag::DATA_FLOW Read_flow(const std::string& path) {
  return Within([&] { return path; }, [&] { return Data_flow(MODEL_FILE(BLOB::Map_file(path)).graphs[0]); });
}

std::vector<std::string_view> Supported_operators() {
  return Mapped(Operator_table(), [](const auto& entry) { return entry.first; });
}

}  // namespace air::tflite

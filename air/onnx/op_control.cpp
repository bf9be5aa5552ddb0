// If, Loop and Scan.
#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/idioms.h"
#include "air/onnx/loop.h"

namespace air::onnx {
namespace {

template <typename T>
std::vector<T> Some(const std::vector<T>& values, size_t from, size_t to = SIZE_MAX) {
  if (from > values.size() || (to != SIZE_MAX && to > values.size()))
    Fail("it or its graph has too few inputs or outputs");
  return {values.begin() + static_cast<ptrdiff_t>(from),
          values.begin() + static_cast<ptrdiff_t>(std::min(to, values.size()))};
}

template <typename T>
std::vector<T> Both(std::vector<T> first, const NODES& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class IF_IMPORTER {
 public:
  explicit IF_IMPORTER(ONNX_CALL& call) : _call(call), _context(call.Context()), _mark(_context.Mark()) {}

  VALUES Run() {
    if (const auto known = _context.Known_truth(_call.Input(0))) return Branch(*known);
    if (auto results = Both_branches()) return *results;
    _context.Roll_back(_mark);
    if (!_only) return Both_branches().value();
    _context.Require_truth(_call.Input(0), *_only, Verdict());
    return Branch(*_only);
  }

 private:
  const GRAPH_PROTO& Graph(bool is_then) const { return _call.Graph(is_then ? "then_branch" : "else_branch"); }
  VALUES Branch(bool is_then) const { return _context.Import_graph(Graph(is_then), {}, {}); }

  std::string Verdict() const {
    return fmt::format("the If of {} can only take its {} branch, since {}", Quote(_mark.size_name),
                       _only == true ? "then" : "else", _why);
  }

  // Nothing if only one can be taken, or if their results first need a common form.
  std::optional<VALUES> Both_branches() {
    BRANCH_BUILDER branches(_call.Builder(), _context.Size_name(), _call.Input(0));
    const bool has_forms = !_forms.empty();
    bool has_widened = false;
    for (const bool is_then : {true, false}) {
      try {
        branches.Add([&](EXPR counter) {
          const size_t unconditional = _call.Glob().Requirements().size();
          const VALUES results = Branch(is_then);
          Defer_requirements(unconditional, counter);
          if (is_then && !has_forms) _forms = Forms_of(results);
          const bool is_wider = Widen_forms(Forms_of(results));
          has_widened |= is_wider && !is_then && !has_forms;
          return Tensors_of(_call.Builder(), _forms, results);
        });
      } catch (const DIAGNOSTIC& error) {
        if (!_context.Has_refuted()) throw;
        _only = !is_then;
        _why = fmt::format("in the other, {}", error.what());
        _context.Interface().Warn(Verdict());
      }
      if (_only) return std::nullopt;
    }
    return has_widened ? std::nullopt : std::optional(Values_of(_forms, branches.Finish()));
  }

  // A requirement that names the counter, which is 0, is checked only once the branch is entered.
  void Defer_requirements(size_t unconditional, EXPR counter) const {
    if (_call.Glob().Requirements().size() == unconditional || !_context.May_relax()) return;
    for (const REQUIREMENT& fact : _call.Glob().Take_requirements(unconditional))
      _call.Glob().Require(fact.nonnegative - counter, fact.reason);
  }

  bool Widen_forms(const std::vector<FORM>& forms) {
    if (forms.size() != _forms.size()) Fail("its branches differ in their number of results");
    bool has_changed = false;
    for (size_t i = 0; i < forms.size(); ++i) {
      if (!_only && _forms[i].Differs_in_rank(forms[i])) {
        _only = _context.Takes_then(Graph(true));
        _why = "the other gives another rank; fix the sizes with --shape or --dim to take that";
      }
      has_changed |= _forms[i].Widen(forms[i], _mark.dims);
    }
    return has_changed;
  }

  ONNX_CALL& _call;
  GRAPH_IMPORTER& _context;
  GRAPH_IMPORTER::MARK _mark;
  std::vector<FORM> _forms;
  std::optional<bool> _only;  // Which branch, if only one can be taken.
  std::string _why;
};

NODE_PTR Import_if(ONNX_CALL& call) { return Give(call, IF_IMPORTER(call).Run()); }

// Whether the body only hands on a condition that is true, as an exporter's `for` loop does.
bool Always_goes_on(ONNX_CALL& call, const GRAPH_PROTO& body) {
  std::string_view name = body.outputs[0].name;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (std::ranges::count(node->outputs, name) == 0) continue;
    if ((node->op_type != "Identity" && node->op_type != "Cast") || node->inputs.size() != 1) return false;
    name = node->inputs[0];
  }
  if (name == body.inputs[1].name) return true;
  const bool is_own = std::ranges::count(body.inputs, name, &VALUE_PROTO::name) != 0 ||
                      std::ranges::count(body.initializers, name, &TENSOR_PROTO::name) != 0;
  return !is_own && call.Context().Known_truth(call.Context().Find(name).tensor) == true;
}

EXPR Trip_limit(ONNX_CALL& call) {
  const EXPR most = call.Glob().Int(DIM_DATA::LIMIT);
  if (!call.Has_input(0)) return most;
  if (call.Has_sizes(0)) return Max(Min(call.Size(0), most), 0);
  const NODE_PTR clamped =
      call.Builder().Map({call.Input(0)}, [](SCALAR count) { return Clamp(count, 0, DIM_DATA::LIMIT); });
  return Measure(call.Builder(), clamped, most, call.Context().Size_name() + ".limit");
}

NODE_PTR Import_loop(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const GRAPH_PROTO& body = call.Graph("body");
  const VALUES initial = Some(call.Values(), std::min<size_t>(call.Input_count(), 2));
  if (!std::ranges::all_of(initial, &VALUE::operator bool)) Fail("one of its carried values is missing");
  if (body.inputs.size() != initial.size() + 2 || body.outputs.empty())
    Fail("its body does not fit its {} carried values", initial.size());
  const bool is_counted =
      !call.Has_input(1) || (call.Context().Known_truth(call.Input(1)) == true && Always_goes_on(call, body));
  if (is_counted && !call.Has_input(0)) Fail("it never ends");

  const auto scalar = [&](size_t position, DTYPE dtype, EXPR value) {
    const auto& declared = body.inputs[position].shape;
    return build.Sizes(dtype, EXPRS(declared ? std::min<size_t>(declared->size(), 1) : 0, value.Lift(1)), {value});
  };
  const auto step = [&](EXPR counter, VALUES inputs) -> ROUND {
    inputs.insert(inputs.begin(), {scalar(0, DTYPE::I64, counter), scalar(1, DTYPE::BOOL, call.Glob().Int(1))});
    const VALUES outputs = call.Context().Import_graph(body, inputs, counter);
    return {Some(outputs, 1, initial.size() + 1), Plain_tensors(Some(outputs, initial.size() + 1)),
            Plain_tensors({outputs[0]})[0]};
  };
  const LOOP_RESULTS results =
      Run_loop(call.Context(), {Trip_limit(call), is_counted ? NODE_PTR() : call.Input(1), call.Context().Size_bound()},
               initial, step);
  return Give(call, Both(results.carried, results.stacked));
}

// Runs `step` on the states and a row of each sequence. It gives the next states, and then the rows to stack.
NODES Scanned(ONNX_CALL& call, const NODES& states, const NODES& sequences,
              const std::function<NODES(const NODES&, EXPR round)>& step) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPR length = sequences[0].Shape()[Axis(0, sequences[0].Rank())];
  REPEAT_BUILDER repeat(build, call.Context().Size_name(), {length}, states);
  NODES inputs;
  for (size_t i = 0; i < states.size(); ++i) inputs.push_back(repeat.Carried(i));
  for (const NODE_PTR sequence : sequences) {
    Require_shape(build, sequence, Chained({{length}, Part(sequence.Shape(), 1)}), "sequences");
    inputs.push_back(Picked(build, sequence, 0, repeat.Counter()));
  }
  const NODES outputs = step(inputs, repeat.Counter());
  const auto results = repeat.Finish(Some(outputs, 0, states.size()), Some(outputs, states.size()));
  return Both(results.carried, results.stacked);
}

NODES Scan_one(ONNX_CALL& call, const NODES& inputs) {
  TENSOR_BUILDER& build = call.Builder();
  const auto count = static_cast<size_t>(call.Count("num_scan_inputs"));
  if (count > inputs.size()) Fail("it has fewer than {} inputs", count);
  const size_t states = inputs.size() - count;
  const auto entry = [&](std::string_view name, size_t i) {
    const INTS list = call.Ints(name, {});
    return i < list.size() ? list[i] : 0;
  };
  NODES sequences = Some(inputs, states);
  for (size_t i = 0; i < count; ++i) {
    sequences[i] = Axis_moved(build, sequences[i], Axis(entry("scan_input_axes", i), sequences[i].Rank()), 0);
    if (entry(call.Opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      sequences[i] = Reversed(build, sequences[i], 0);
  }
  NODES outputs = Scanned(call, Some(inputs, 0, states), sequences, [&](const NODES& rows, EXPR round) {
    return Plain_tensors(call.Context().Import_graph(call.Graph("body"), Both(VALUES(), rows), round));
  });
  for (size_t i = 0; states + i < outputs.size(); ++i) {
    NODE_PTR& stacked = outputs[states + i];
    if (entry("scan_output_directions", i) != 0) stacked = Reversed(build, stacked, 0);
    stacked = Axis_moved(build, stacked, 0, Axis(entry("scan_output_axes", i), stacked.Rank()));
  }
  return outputs;
}

NODE_PTR Import_scan(ONNX_CALL& call) {
  if (call.Opset() >= 9) return Give(call, Both(VALUES(), Scan_one(call, call.Inputs())));
  // In opset 8 everything has a batch axis first.
  if (call.Has_input(0)) Fail("sequence_lens is not supported");
  NODES batches = {call.Input(1)};
  for (size_t position = 2; position < call.Input_count(); ++position) batches.push_back(call.Input(position));
  return Give(call, Both(VALUES(), Scanned(call, {}, batches,
                                           [&](const NODES& inputs, EXPR) { return Scan_one(call, inputs); })));
}

}  // namespace

OPERATORS Control_operators() {
  return {
      {"If", Import_if},
      {"Loop", Import_loop},
      {"Scan", Import_scan},
  };
}

}  // namespace air::onnx

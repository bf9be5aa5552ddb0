#include "codegen/emit/launch_text.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/loop_views.h"
#include "air/memory/updated_inputs.h"
#include "air/tensor/strided.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/kernel_text.h"

namespace air::codegen {
namespace {

bool Never_runs(const LAUNCH& launch) {
  return std::ranges::any_of(launch.guard, [](EXPR guard) { return guard.Range().max < 0; });
}

std::string Modules_text(NODE_PTR launch) {
  const std::vector<std::string> tags = launch.Tags();
  return tags.empty() ? "/" : Join(tags);
}

std::string Origin_comment(NODE_PTR launch, size_t number) {
  const SOURCE_TAB& sources = launch.Glob().Sources();
  const auto operation = [&](SOURCE_ID id) {
    return sources[id].type +
           (sources[id].name.empty() ? fmt::format(" #{}", id.Value()) : " " + Quote(sources[id].name));
  };
  return Comment(
      {fmt::format("Launch {}: {} to {}", number, launch.As<LAUNCH>().kind, launch.Type().Text()),
       "modules: " + Modules_text(launch), "operations: " + Join(sources.Flatten(launch.Origin()), ", ", operation)},
      "");
}

STEP Phase_step(NODE_PTR node, const std::string& size) {
  const PHASE_START phase = node.As<PHASE_START>();
  const std::string shard = phase.shards.empty() ? "" : fmt::format("shard_of(context) == {} && ", phase.First_shard());
  return {.code = fmt::format("if ({}{} > 0) {{", shard, size),
          .comment = Comment({"Phase: " + std::string(phase.name)}, ""),
          .body = STEPS()};
}

STEP Event_step(NODE_PTR node) {
  const auto [stream, event] = node.As<STREAM_EVENT>();
  const char* verb = node.Is(OPCODE::RECORD_EVENT) ? "record" : "wait";
  return {.code = fmt::format("AIRC_CHECK(airc_{}(queues, {}, {}));", verb, stream, event), .label = verb};
}

// The call into prelude/decoder/exchange.h that an exchange's launch becomes. `to` and `inputs` are pointers in C.
std::string Exchange_text(NODE_PTR launch, const MESH& mesh, const std::string& to,
                          const std::vector<std::string>& inputs, const std::function<std::string(EXPR)>& spell) {
  const EXCHANGE exchange = EXCHANGE::Of(launch).value();
  const std::string from = inputs.size() == (exchange.Is_routed() ? 1U : 0U) ? "NULL" : inputs[0];
  const auto call = [&](std::string_view function, const std::vector<std::string>& arguments) {
    return fmt::format("airc_{}(links, AIRC_{},\n    {})", function, Upper_case(Name_of(exchange.strategy)),
                       Join(arguments, ",\n    "));
  };
  const LAUNCH_KIND kind = Kind_of(launch);
  // MPI counts in ints.
  const bool is_joined = kind == LAUNCH_KIND::ALL_GATHER;
  EXPR rows = launch.Glob().Int(1);
  EXPR item_bytes = launch.Glob().Int(Size_of(launch.Dtype()));
  const EXPRS shape = launch.Shape();
  const auto cut = static_cast<size_t>(exchange.axis);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != cut) (axis < cut ? rows : item_bytes) = (axis < cut ? rows : item_bytes) * shape[axis];
  }
  if ((is_joined ? item_bytes * shape[cut] : launch.Type().Elements()).Range().max > INT32_MAX)
    Fail("{} of {} is too large for MPI", exchange.kind, launch.Type().Text());

  if (is_joined) {
    return call("all_gather", {to, from,
                               fmt::format("{}, {}, {}, {}, {}", mesh[exchange.strategy], spell(rows),
                                           spell(shape[cut]), exchange.unit, spell(item_bytes))});
  }
  if (exchange.Is_routed()) {
    return call(
        kind == LAUNCH_KIND::SCATTER ? "scatter_routed" : "gather_routed",
        {to, from, inputs.back(),
         fmt::format("{}, {}, {}, {}, {}", spell(shape[0]), spell(shape[1]),
                     spell(launch.As<LAUNCH>().inputs.back().Shape()[1]), exchange.experts, mesh[exchange.strategy])});
  }
  const std::string count = spell(launch.Type().Elements());
  if (kind == LAUNCH_KIND::SEND) return call("send", {from, count});
  if (kind == LAUNCH_KIND::RECV) return call("recv", {to, count});
  return call(kind == LAUNCH_KIND::ALL_REDUCE ? "all_reduce"
              : kind == LAUNCH_KIND::SCATTER  ? "scatter"
                                              : "gather",
              {to, from, count});
}

}  // namespace

std::string Label_literal(NODE_PTR launch) {
  return String_literal(Printable(fmt::format("{} {}", launch.As<LAUNCH>().kind, Modules_text(launch))));
}

LAUNCH_TEXT::LAUNCH_TEXT(const UNIT& unit) : _unit(unit), _versions(unit), _offsets(unit.entry.Nodes(OPCODE::INDEX)) {
  for (size_t i = 0; i < unit.inputs.size(); ++i) _slots[unit.inputs[i].Sym().Id()] = fmt::format("inputs[{}]", i);
  // The tensors that differentiation adds follow the outputs, whichever way they go.
  for (size_t i = unit.inputs.size(); i < unit.tensors.size(); ++i)
    _slots[unit.tensors[i].Sym().Id()] = fmt::format("outputs[{}]", i - unit.inputs.size());
  for (size_t i = 0; i < _offsets.size(); ++i) _offset_numbers[_offsets[i].Id()] = i;
  const size_t given = unit.glob.Given_dims().size();
  for (const std::string& dim : unit.dim_names) {
    _dims.push_back(_dims.size() < given ? fmt::format("dims[{}{}]", unit.macro_prefix, Upper_case(dim))
                                         : fmt::format("measured[{}]", _dims.size() - given));
  }
}

std::string LAUNCH_TEXT::Text(EXPR expr) const {
  return Expr_text(
      expr, [&](NODE_ID var) { return fmt::format("offsets[{}]", _offset_numbers[var]); },
      [&](DIM_ID dim) { return _dims[dim.Value()]; });
}

bool LAUNCH_TEXT::Calls_kernel(NODE_PTR launch) const {
  return !Never_runs(launch.As<LAUNCH>()) && !Is_exchange(launch) &&
         (Kind_of(launch) != LAUNCH_KIND::TRANSFER || _unit.dialect.copy.empty());
}

const SIGNATURE& LAUNCH_TEXT::Signature(const FUNC_SCOPE& kernel) const {
  return _signatures.try_emplace(kernel.Id(), kernel, _unit.dialect).first->second;
}

std::string LAUNCH_TEXT::Offsets_function() const {
  if (_offsets.empty()) return "";
  const STEPS steps =
      Mapped(_offsets, [&](NODE_PTR node) { return STEP{Text(node.Var()) + " = " + Text(node.Expr()) + ";"}; });
  return Sequence_text(_unit.name, _unit.variant_prefix + "find_offsets",
                       {{"const int64_t*", "dims"}, {"int64_t*", "offsets"}}, steps);
}

std::string LAUNCH_TEXT::Offsets() const {
  if (_offsets.empty()) return "";
  return fmt::format("  int64_t offsets[{}] = {{0}};\n  {}find_offsets(dims, offsets);\n", _offsets.size(),
                     _unit.variant_prefix);
}

std::string LAUNCH_TEXT::Pointer(NODE_PTR value, bool is_read) const {
  const NODE_PTR storage = _unit.storages[value.Id()];
  std::string address;
  if (storage.Is(OPCODE::WEIGHT)) {
    address = fmt::format("(weights + {})", _unit.Weight_offset(storage));
  } else if (storage.Is(OPCODE::STATE)) {
    address = fmt::format("((char*)context->cache + {})", storage.As<STATE>().offset);
  } else if (storage.Is(OPCODE::BUFFER)) {
    address = fmt::format("(workspace + ({}))", Text(storage.As<ALLOCATION>().offset));
  } else {
    address = _slots[storage.Sym().Id()];
  }
  return fmt::format("({}{}*){}", is_read ? "const " : "", C_type(value.Type().Storage_dtype()), address);
}

std::string LAUNCH_TEXT::Arguments(const LAUNCH& launch) const {
  const SIGNATURE& signature = Signature(*launch.kernel);
  std::vector<std::string> lines;
  for (size_t i = 0; i <= launch.inputs.size(); ++i) {
    if (!signature.takes_pointer[i]) continue;
    lines.push_back(i == 0 ? Pointer(launch.destination, false) : Pointer(launch.inputs[i - 1], true));
    if (!launch.offsets.empty() && launch.offsets[i] != 0) lines.back() += " + (" + Text(launch.offsets[i]) + ")";
  }
  std::vector<std::string> rest;
  if (signature.takes_scratch) {
    rest.push_back(signature.takes_barrier
                       ? fmt::format("(float*)(scratch - ({}) * thread)", Text(_unit.workspace.scratch))
                       : "(float*)scratch");
  }
  for (const DIM_ID dim : signature.dims) rest.push_back(_dims[dim.Value()]);
  if (signature.takes_failed) rest.emplace_back("failed");
  if (signature.takes_counters) rest.emplace_back("airc_counters(failed)");
  if (signature.takes_thread) rest.emplace_back("thread, threads");
  if (signature.takes_barrier) rest.emplace_back("barrier");
  if (signature.takes_blas) rest.emplace_back("queues");
  if (!rest.empty()) lines.push_back(Join(rest));
  return "\n    " + Join(lines, ",\n    ");
}

std::string LAUNCH_TEXT::Call(NODE_PTR node, const LAUNCH& launch) const {
  const DIALECT& dialect = _unit.dialect;
  if (!Calls_kernel(node)) {
    const std::string to = Pointer(node, false);
    const auto from = Mapped(launch.inputs, [&](NODE_PTR input) { return Pointer(input, true); });
    if (!Is_exchange(node)) return Fill(dialect.copy, to, from.at(0), Text(node.Type().Bytes()), launch.stream);
    return Fill(dialect.communicate, Exchange_text(node, _unit.mesh, to, from, [&](EXPR size) { return Text(size); }));
  }
  const SIGNATURE& signature = Signature(*launch.kernel);
  if (signature.takes_blas) return fmt::format("{}({})", _unit.Kernel_name(node), Arguments(launch));
  return Fill(dialect.launch, _unit.Kernel_name(node), Arguments(launch), Text(launch.schedule.tasks),
              signature.block_threads, signature.shared_bytes, launch.stream);
}

std::string LAUNCH_TEXT::On_first_thread(std::string_view condition) const {
  const std::string_view first = _unit.dialect.first_thread;
  return fmt::format("if ({}{}{})", first, first.empty() ? "" : " && ", condition);
}

void LAUNCH_TEXT::Add_hook(STEPS& steps, size_t launch) const {
  if (!_unit.is_profiled) return;
  steps.push_back(
      {fmt::format("{} context->on_launch(context->user, {});", On_first_thread("context->on_launch"), launch)});
}

void LAUNCH_TEXT::Add_launch(STEPS& steps, NODE_PTR node, size_t number) const {
  const LAUNCH launch = node.As<LAUNCH>();
  const size_t first = steps.size();
  _versions.Add_launch(steps, node);
  Add_hook(steps, number);
  if (Never_runs(launch)) {
    steps.push_back({.code = ";", .label = "empty"});
  } else {
    auto conditions = Mapped(launch.guard, [&](EXPR guard) { return Text(guard + 1) + " > 0"; });
    if (const NODE_PTR input = dag::Copied_input(_unit.entry, node)) {
      const std::string& to = _slots[node.Operand(0).Sym().Id()];
      const std::string& from = _slots[input.Sym().Id()];
      const EXPR had = input.Type().Elements();
      const std::string is_apart = fmt::format("({} != {} || {} == 0)", to, from, Text(had));
      if (node.Type().Elements() != had) {
        steps.push_back({fmt::format("if (!{} && {} != 0) return {}ERROR_ARGUMENT;", is_apart,
                                     Text(node.Type().Elements() - had), _unit.macro_prefix)});
      }
      conditions.push_back(is_apart);
    }
    if (launch.is_single) conditions.emplace_back(_unit.dialect.first_thread);
    const std::string call = Fill(_unit.dialect.step, Call(node, launch), number);
    steps.push_back({.code = conditions.empty() ? call : fmt::format("if ({}) {}", Join(conditions, " && "), call),
                     .label = Calls_kernel(node) ? _unit.Kernel_name(node) : ""});
  }
  steps[first].comment = Origin_comment(node, number);
}

std::string LAUNCH_TEXT::Fetch(NODE_PTR scalar, const std::string& variable) const {
  const EXPR offset = scalar.Type().Offset(EXPRS(scalar.Rank(), _unit.glob.Int(0)));
  return Fill(_unit.dialect.fetch, variable, fmt::format("{} + {}", Pointer(scalar, true), Text(offset)));
}

std::string LAUNCH_TEXT::Unless(const std::string& is_wrong) const {
  return fmt::format("if ({}) return {}ERROR_BOUND;", is_wrong, _unit.macro_prefix);
}

STEP LAUNCH_TEXT::Repeat(NODE_PTR node) const {
  const CONTROL repeat = node.As<CONTROL>();
  const std::string counter = Text(repeat.dim);
  const EXPR bound = repeat.dim.Upper_bound();
  STEP step = {.code = fmt::format("for ({0} = 0; {0} < {1}; ++{0}) {{", counter, Text(repeat.rounds)),
               .comment = Comment({"Repeat: " + repeat.dim.Text()}, ""),
               .body = STEPS()};
  if (node.Operand_count() == 1)
    step.code +=
        fmt::format("\n  uint8_t goes_on = 0;\n  {}\n  if (!goes_on) break;", Fetch(node.Operand(0), "goes_on"));
  if (!(bound + 1 - repeat.rounds.Upper_bound()).Is_nonnegative())
    step.code += "\n  " + Unless(counter + " > " + Text(bound));
  return step;
}

STEP LAUNCH_TEXT::Output_shapes() const {
  STEPS stores;
  for (size_t i = 0; i < _unit.outputs.size(); ++i) {
    size_t at = i * _unit.max_rank;
    for (const EXPR size : _unit.outputs[i].Shape())
      stores.push_back({fmt::format("context->output_shapes[{}] = {};", at++, Text(size))});
  }
  return {.code = On_first_thread("context->output_shapes != NULL") + " {", .body = std::move(stores)};
}

std::string LAUNCH_TEXT::Tape() const { return fmt::format("(({}_tape*)context->tape)", _unit.name); }

void LAUNCH_TEXT::End_run(STEPS& steps) const {
  steps.push_back(Output_shapes());
  const size_t given = _unit.glob.Given_dims().size();
  if (!Has_sections(_unit.entry) || _dims.size() == given) return;
  steps.push_back({fmt::format("{} memcpy({}->sizes + {}, measured, {} * sizeof *measured);", On_first_thread("1"),
                               Tape(), given, _dims.size() - given)});
}

STEPS LAUNCH_TEXT::Steps() const {
  const auto facts = Measured_requirements(_unit.entry);
  const REPEATS repeats(_unit.entry);
  STEPS all = _versions.Start([&](EXPR expr) { return Text(expr); });
  std::vector<STEPS*> open = {&all};
  const auto add = [&](STEP step) {
    STEP& added = open.back()->emplace_back(std::move(step));
    if (added.body) open.push_back(&*added.body);
  };
  size_t launches = 0;
  SECTION section = SECTION::RUN;
  const auto end_section = [&] {
    if (section == SECTION::RUN) End_run(*open.back());
  };
  for (const NODE_PTR node : _unit.entry.Nodes()) {
    switch (node.Opcode()) {
      case OPCODE::LAUNCH: Add_launch(*open.back(), node, launches++); break;
      case OPCODE::HOST_BARRIER: add({.code = "AIRC_BARRIER(barrier, threads)", .label = "barrier"}); break;
      case OPCODE::RECORD_EVENT:
      case OPCODE::WAIT_EVENT: add(Event_step(node)); break;
      case OPCODE::BEGIN_PHASE: add(Phase_step(node, Text(node.As<PHASE_START>().size))); break;
      case OPCODE::END_PHASE: open.pop_back(); break;
      case OPCODE::BEGIN_SECTION:
        if (open.size() > 1) end_section(), open.pop_back();
        section = Section_begun_by(node);
        add({.code = fmt::format("if ({}->section == {}) {{", Tape(), static_cast<int>(section)),
             .comment = Comment({fmt::format("Section: {}", Name_of(section))}, ""),
             .body = STEPS()});
        break;
      case OPCODE::MEASURE: {
        const EXPR dim = node.As<CONTROL>().dim;
        add({.code = Fetch(node.Operand(0), Text(dim)), .comment = Comment({"Measure: " + dim.Text()}, "")});
        add({Unless(fmt::format("{0} < 0 || {0} > {1}", Text(dim), Text(dim.Upper_bound())))});
        break;
      }
      case OPCODE::REPEAT: add(Repeat(node)); break;
      case OPCODE::END_REPEAT:
        open.pop_back();
        add({fmt::format("{} = {};", Text(node.As<CONTROL>().dim), Text(repeats.Around(node).As<CONTROL>().dim))});
        break;
      default: break;
    }
    for (const REQUIREMENT& fact : facts[node.Id()])
      add({Unless(Text(fact.nonnegative) + " < 0"), Comment({"Otherwise: " + fact.reason}, "")});
  }
  end_section();
  Add_hook(all, launches);
  if (_unit.mesh.Shards() > 1)
    all.push_back(
        {fmt::format("{} return {}ERROR_COMMUNICATION;", On_first_thread("links->has_failed"), _unit.macro_prefix)});
  _versions.Add_end(all);
  return all;
}

std::string LAUNCH_TEXT::Function() const {
  const std::string& name = _unit.name;
  std::vector<PARAMETER> variables = {{fmt::format("const {}_context*", name), "context"},
                                      {"const void* const*", "inputs"},
                                      {"void* const*", "outputs"},
                                      {"int*", "failed"}};
  variables.insert(variables.end(), _unit.dialect.host_parameters.begin(), _unit.dialect.host_parameters.end());
  std::string text = fmt::format("\nstatic {}_status {}run_launches({}) {{\n", name, _unit.variant_prefix,
                                 Join(variables, ", ", [](const PARAMETER& one) { return one.type + " " + one.name; }));
  const auto declare = [&](const std::string& type, const std::string& variable, const std::string& value) {
    text += fmt::format("  {} const {} = {};\n", type, variable, value);
    variables.push_back({type, variable});
  };
  const auto declare_array = [&](const std::string& type, const std::string& variable, size_t size) {
    text += fmt::format("  {0} {1}[{2}];\n  memset({1}, 0, sizeof {1});\n", type, variable, size);
    variables.push_back({type + "*", variable});
  };
  declare("const int64_t*", "dims", "context->dims");
  declare("const char*", "weights", "(const char*)weights_of(context) + AIRC_WEIGHTS_HEADER_SIZE");
  declare("char*", "workspace", "(char*)context->workspace");
  if (_unit.mesh.Shards() > 1) declare(name + "_links*", "links", fmt::format("({}_links*)context->links", name));
  text += Offsets();
  if (!_offsets.empty()) variables.push_back({"const int64_t*", "offsets"});
  if (_unit.workspace.scratch != 0) {
    declare("char*", "scratch",
            fmt::format("workspace + ({}) + ({}) * {}", Text(_unit.workspace.bytes), Text(_unit.workspace.scratch),
                        _unit.dialect.host_thread));
  }
  if (const size_t count = _dims.size() - _unit.glob.Given_dims().size()) {
    declare_array("int64_t", "measured", count);
    if (Has_sections(_unit.entry)) {
      text += fmt::format("  if ({0}->section != {1}) memcpy(measured, {0}->sizes + {2}, sizeof measured);\n", Tape(),
                          static_cast<int>(SECTION::RUN), _dims.size() - count);
    }
  }
  if (_unit.is_checked) {
    declare_array("airc_storage", "storages", _versions.Storage_count());
    declare_array("uint32_t", "written", _unit.launches.size());
  }
  return Sequence_text(name, _unit.variant_prefix + "launch_all", variables, Steps()) + text +
         fmt::format("  return {}launch_all({});\n}}\n", _unit.variant_prefix,
                     Join(variables, ", ", [](const PARAMETER& one) { return one.name; }));
}

VERSION_TEXT::VERSION_TEXT(const UNIT& unit) : _unit(unit) {
  if (!unit.is_checked) return;
  for (const NODE_PTR node : unit.entry.Nodes()) {
    if (!node.Is(OPCODE::BUFFER) && !node.Is(OPCODE::OUTPUT) && !node.Is(OPCODE::STATE)) continue;
    _number[node.Id()] = _tracked.size();
    _tracked.push_back(node);
  }
  for (size_t i = 0; i < unit.launches.size(); ++i) _number[unit.launches[i].Id()] = i;
  const REPEATS repeats(unit.entry);
  for (const NODE_PTR node : unit.entry.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR repeat = repeats.Around(operand);
      const bool is_assigned =
          Kind_of(node) == LAUNCH_KIND::ASSIGN && repeats.Around(node) && operand == node.Operand(0);
      if (is_assigned || (repeat && !repeats.Holds(repeat, node))) _is_carried[unit.storages[operand.Id()].Id()] = true;
    }
  }
}

STEPS VERSION_TEXT::Start(const std::function<std::string(EXPR)>& spell) const {
  STEPS steps;
  for (const NODE_PTR storage : _tracked) {
    if (!storage.Is(OPCODE::BUFFER)) continue;
    steps.push_back({fmt::format("airc_track(&storages[{}], {}, {});", _number[storage.Id()], spell(storage.Expr()),
                                 spell(Largest_type(storage.Type()).Bytes()))});
  }
  return steps;
}

void VERSION_TEXT::Add_check(STEPS& steps, NODE_PTR value) const {
  while (value.Is(OPCODE::VIEW)) value = value.Operand(0);
  const NODE_ID storage = _unit.storages[value.Id()].Id();
  if (value.Is(OPCODE::PARAM) || value.Is(OPCODE::WEIGHT) || _is_carried[storage]) return;
  const std::string stop = fmt::format("return {}ERROR_STALE;", _unit.macro_prefix);
  if (!value.Is(OPCODE::STATE) && !value.Is(OPCODE::LAUNCH)) return steps.push_back({stop});  // Nothing has written it.
  const std::string version = value.Is(OPCODE::STATE) ? "0" : fmt::format("written[{}]", _number[value.Id()]);
  steps.push_back({fmt::format("if (storages[{}].version != {}) {}", _number[storage], version, stop)});
}

void VERSION_TEXT::Add_launch(STEPS& steps, NODE_PTR launch) const {
  if (!_unit.is_checked) return;
  const size_t storage = _number[_unit.storages[launch.Id()].Id()];
  steps.push_back({fmt::format("airc_bump_neighbours(storages, {}, {});", _tracked.size(), storage)});
  for (const NODE_PTR input : launch.As<LAUNCH>().inputs) Add_check(steps, input);
  steps.push_back({fmt::format("written[{}] = ++storages[{}].version;", _number[launch.Id()], storage)});
}

void VERSION_TEXT::Add_end(STEPS& steps) const {
  for (const NODE_PTR node : _unit.entry.Nodes()) {
    if (_unit.is_checked && (node.Is(OPCODE::RESULT) || node.Is(OPCODE::KEEP))) Add_check(steps, node.Operand(0));
  }
}

}  // namespace air::codegen

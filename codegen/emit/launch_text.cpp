#include "codegen/emit/launch_text.h"

#include "air/base/text.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/exchange_text.h"
#include "codegen/emit/kernel_text.h"
#include "codegen/emit/prelude.h"

namespace air::codegen {
namespace {

constexpr std::string_view BARRIER = "  AIRC_BARRIER(barrier, threads)\n";

bool Is_empty(NODE_PTR launch) { return launch.Type().Elements() == 0; }
std::string Modules_text(NODE_PTR launch) { return launch.Tags().empty() ? "/" : Join(launch.Tags()); }

std::string Origin_comment(NODE_PTR launch, size_t number) {
  const SOURCE_TAB& sources = launch.Glob().Sources();
  const auto operation = [&](SOURCE_ID id) {
    return sources[id].type +
           (sources[id].name.empty() ? fmt::format(" #{}", id.Value()) : " " + Quote(sources[id].name));
  };
  return Comment(
      {fmt::format("Launch {}: {} to {}", number, launch.As<LAUNCH>().kind, launch.Type().Text()),
       "modules: " + Modules_text(launch), "operations: " + Join(sources.Flatten(launch.Origin()), ", ", operation)},
      "  ");
}

}  // namespace

std::string Label_literal(NODE_PTR launch) {
  return String_literal(Printable(launch.As<LAUNCH>().kind + " " + Modules_text(launch)));
}

LAUNCH_TEXT::LAUNCH_TEXT(const UNIT& unit) : _unit(unit), _repeats(unit.entry), _versions(unit), _streams(unit) {
  for (size_t i = 0; i < unit.inputs.size(); ++i) _slots[unit.inputs[i].Sym().Id()] = fmt::format("inputs[{}]", i);
  for (size_t i = 0; i < unit.outputs.size(); ++i) _slots[unit.outputs[i].Sym().Id()] = fmt::format("outputs[{}]", i);
  for (const std::string& dim : unit.dim_names) {
    _dims.push_back(_dims.size() < unit.glob.Given_dims().size()
                        ? fmt::format("dims[{}{}]", unit.macro_prefix, Upper_case(dim))
                        : dim);
  }
}

std::string LAUNCH_TEXT::Text(EXPR expr) const { return Expr_text(expr, _dims); }

bool LAUNCH_TEXT::Calls_kernel(NODE_PTR launch) const {
  const bool is_device_copy = _unit.target.is_cuda && launch.As<LAUNCH>().kind == LAUNCH::TRANSFER;
  return !Is_empty(launch) && !is_device_copy && !Is_exchange(launch);
}

const SIGNATURE& LAUNCH_TEXT::Signature(const FUNC_SCOPE& kernel) const {
  return _signatures.try_emplace(kernel.Id(), kernel, _unit.target).first->second;
}

bool LAUNCH_TEXT::Is_threaded(NODE_PTR launch) const {
  return !Is_exchange(launch) && Signature(launch.Func()).takes_thread;
}

std::string LAUNCH_TEXT::Offsets() const {
  std::string text;
  for (const NODE_PTR node : _unit.entry.Nodes(OPCODE::INDEX))
    text += fmt::format("  const int64_t v{0} = {1};\n  (void)v{0};\n", node.Id().Value(), Text(node.Expr()));
  return text;
}

std::string LAUNCH_TEXT::Pointer(NODE_PTR value, bool is_read) const {
  const NODE_PTR place = _unit.storages[value.Id()];
  std::string address;
  if (place.Is(OPCODE::WEIGHT)) {
    address = fmt::format("(weights + {})", place.Int());
  } else if (place.Is(OPCODE::STATE)) {
    address = fmt::format("((char*)context->cache + {})", place.As<STATE>().offset);
  } else if (place.Is(OPCODE::BUFFER)) {
    address = place.Expr() == 0 ? "workspace" : fmt::format("(workspace + ({}))", Text(place.Expr()));
  } else {
    address = _slots[place.Sym().Id()];
  }
  return fmt::format("({}{}*){}", is_read ? "const " : "", C_type(value.Type().Storage_dtype()), address);
}

std::string LAUNCH_TEXT::Arguments(NODE_PTR node) const {
  const LAUNCH launch = node.As<LAUNCH>();
  const SIGNATURE& signature = Signature(*launch.kernel);
  std::vector<std::string> lines;
  for (size_t i = 0; i < node.Operand_count(); ++i) {
    if (!signature.takes_pointer[i]) continue;
    lines.push_back(Pointer(node.Operand(i), i > 0));
    if (!launch.offsets.empty() && launch.offsets[i] != 0) lines.back() += " + (" + Text(launch.offsets[i]) + ")";
  }
  std::vector<std::string> rest;
  if (signature.takes_scratch) rest.emplace_back("(float*)scratch");
  for (const DIM_ID dim : signature.dims) rest.push_back(_dims[dim.Value()]);
  if (signature.takes_failed) rest.emplace_back("failed");
  if (signature.takes_counters) rest.emplace_back("airc_counters(failed)");
  if (signature.takes_thread) rest.emplace_back("thread, threads");
  if (signature.takes_blas) rest.emplace_back("queues");
  if (!rest.empty()) lines.push_back(Join(rest));
  return "\n      " + Join(lines, ",\n      ");
}

// An expression that is false if CUDA refuses.
std::string LAUNCH_TEXT::Cuda_call(NODE_PTR node, size_t number) const {
  const std::string stream = fmt::format("queues.streams[{}]", _streams.Stream(number));
  if (!Calls_kernel(node)) {
    return fmt::format("airc_copy({}, {}, {}, {})", Pointer(node, false), Pointer(node.Operand(1), true),
                       Text(node.Type().Bytes()), stream);
  }
  const SIGNATURE& signature = Signature(node.Func());
  if (signature.takes_blas) return fmt::format("{}({})", _unit.Kernel_name(node), Arguments(node));
  return fmt::format("airc_launch({}, {}, {}, {}, {},{})", _unit.Kernel_name(node),
                     Text(node.As<LAUNCH>().schedule.tasks), signature.block_threads, signature.shared_bytes, stream,
                     Arguments(node));
}

std::string LAUNCH_TEXT::Call(NODE_PTR node, size_t number) const {
  const bool is_cuda = _unit.target.is_cuda;
  std::vector<std::string> conditions;
  std::string call;
  if (Is_exchange(node)) {
    call = Exchange_text(node, _unit.mesh, Pointer(node, false),
                         node.Operand_count() == 1 ? "NULL" : Pointer(node.Operand(1), true), _dims);
    if (is_cuda) call = fmt::format("({}, true)", call);  // A failure stays in the links.
  } else {
    // An empty result needs no work, and its kernel may take its sizes to be positive.
    const EXPR work = is_cuda && Calls_kernel(node) ? Min(node.Type().Elements(), node.As<LAUNCH>().schedule.tasks)
                                                    : node.Type().Elements();
    if (work.Range().min <= 0) conditions.push_back(Text(work) + " > 0");
    call = is_cuda ? Cuda_call(node, number) : fmt::format("{}({})", _unit.Kernel_name(node), Arguments(node));
  }
  if (is_cuda) call = fmt::format("AIRC_STEP({},\n    {})", Label_literal(node), call);
  if (!is_cuda && !Is_threaded(node)) conditions.emplace_back("thread == 0");
  return conditions.empty() ? fmt::format("  {};\n", call)
                            : fmt::format("  if ({}) {};\n", Join(conditions, " && "), call);
}

std::string LAUNCH_TEXT::Hook(size_t launch) const {
  if (!_unit.is_profiled) return "";
  return fmt::format("  if ({}context->on_launch) context->on_launch(context->user, {});\n",
                     _unit.target.is_cuda ? "" : "thread == 0 && ", launch);
}

// Every thread reads the scalar for itself, before any goes on to overwrite it.
std::string LAUNCH_TEXT::Fetch(NODE_PTR scalar, const std::string& variable) const {
  const std::string address = fmt::format("{} + {}", Pointer(scalar, true),
                                          Text(scalar.Type().Offset(EXPRS(scalar.Rank(), _unit.glob.Int(0)))));
  if (!_unit.target.is_cuda) return fmt::format("  {} = *({});\n{}", variable, address, BARRIER);
  return fmt::format("  AIRC_CHECK(airc_fetch(&{0}, {1}, sizeof {0}, queues.streams[0]));\n", variable, address);
}

std::string LAUNCH_TEXT::Control(NODE_PTR node, const std::vector<REQUIREMENT>& facts) const {
  const std::string dim = Text(node.Expr());
  const EXPR bound = node.Expr().Upper_bound();
  const auto unless = [&](const std::string& is_wrong) {
    return fmt::format("  if ({}) return {}ERROR_BOUND;\n", is_wrong, _unit.macro_prefix);
  };
  std::string text(_unit.target.is_cuda ? "" : BARRIER);
  if (node.Is(OPCODE::MEASURE)) {
    text += "\n" + Fetch(node.Operand(0), dim) + unless(fmt::format("{0} < 0 || {0} > {1}", dim, Text(bound)));
  } else if (node.Is(OPCODE::REPEAT)) {
    text += fmt::format("\n  for ({0} = 0; {0} < {1}; ++{0}) {{\n", dim, Text(node.Expr(1)));
    if (node.Operand_count() == 1)
      text += "  uint8_t goes_on = 0;\n" + Fetch(node.Operand(0), "goes_on") + "  if (!goes_on) break;\n";
    if (!(bound + 1 - node.Expr(1).Upper_bound()).Is_nonnegative()) text += unless(dim + " > " + Text(bound));
  } else {
    text = fmt::format("  {} = {};\n", dim, Text(_repeats.Around(node).Expr()));
  }
  for (const REQUIREMENT& fact : facts)
    text += Comment({"Otherwise: " + fact.reason}, "  ") + unless(Text(fact.nonnegative) + " < 0");
  return text;
}

std::string LAUNCH_TEXT::Output_shapes() const {
  std::string stores;
  for (size_t i = 0; i < _unit.outputs.size(); ++i) {
    size_t at = i * _unit.Max_rank();
    for (const EXPR size : _unit.outputs[i].Shape())
      stores += fmt::format("    context->output_shapes[{}] = {};\n", at++, Text(size));
  }
  return fmt::format("  if ({}context->output_shapes != NULL) {{\n{}  }}\n",
                     _unit.target.is_cuda ? "" : "thread == 0 && ", stores);
}

std::string LAUNCH_TEXT::Launches() const {
  std::string text;
  std::vector<size_t> starts;  // Of the open blocks' insides.
  const auto close_block = [&] {
    const std::string inside = Replace_all(Replace_all(text.substr(starts.back()), "\n", "\n  "), "\n  \n", "\n\n");
    text.replace(starts.back(), std::string::npos, inside).append("}\n");
    starts.pop_back();
  };
  const auto facts = Measured_requirements(_unit.entry);
  size_t number = 0;
  NODE_PTR previous;
  for (const NODE_PTR node : _unit.entry.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) {
      const std::string shard = node.Ints(2).empty() ? "" : fmt::format("shard_of(context) == {} && ", node.Ints(2)[0]);
      text += "\n" + Comment({"Phase: " + std::string(node.Str(0))}, "  ") +
              fmt::format("  if ({}{} > 0) {{", shard, Text(node.Expr(1)));
      starts.push_back(text.size());
      if (number > 0 && !_unit.target.is_cuda) text.append("\n").append(BARRIER);
      previous = {};
    } else if (node.Is(OPCODE::END_PHASE)) {
      close_block();
    } else if (Is_control(node)) {
      if (node.Is(OPCODE::END_REPEAT)) {
        text += _unit.target.is_cuda ? "" : BARRIER;
        close_block();
      }
      const size_t start = text.size();
      text += Control(node, facts[node.Id()]);
      if (node.Is(OPCODE::REPEAT)) starts.push_back(text.find("{\n", start) + 1);
      previous = {};
    } else if (node.Is(OPCODE::LAUNCH)) {
      const bool is_step = !Is_empty(node) || _unit.is_profiled;
      if (is_step && previous && (Is_threaded(previous) || Is_threaded(node))) text += BARRIER;
      text += "\n" + Origin_comment(node, number) + _versions.Before(node) + Hook(number) + _streams.Before(number);
      text += (Is_empty(node) ? "" : Call(node, number)) + _streams.After(number);
      if (is_step) previous = node;
      ++number;
    }
  }
  return text;
}

std::string LAUNCH_TEXT::Function() const {
  const bool is_cuda = _unit.target.is_cuda;
  const bool has_links = _unit.mesh.Shards() > 1;
  const WORKSPACE workspace = _unit.entry.Nodes(OPCODE::WORKSPACE)[0].As<WORKSPACE>();
  std::string text = fmt::format(
      R"(
static {0}_status launch_all(const {0}_context* context, const void* const* inputs, void* const* outputs,
    int* failed, {1}) {{
  const int64_t* const dims = context->dims;
  const char* const weights = (const char*)weights_of(context) + AIRC_WEIGHTS_HEADER_SIZE;
  char* const workspace = (char*)context->workspace;
  (void)inputs, (void)outputs, (void)failed, (void)dims, (void)weights, (void)workspace, {2};
)",
      _unit.name, is_cuda ? "const airc_queues& queues" : "airc_barrier* barrier, int64_t thread, int64_t threads",
      is_cuda ? "(void)queues" : "(void)barrier, (void)thread, (void)threads");
  if (has_links) text += fmt::format("  {0}_links* const links = ({0}_links*)context->links;\n", _unit.name);
  if (has_links && is_cuda) text += "  links->stream = queues.streams[0];\n";
  for (size_t i = _unit.glob.Given_dims().size(); i < _dims.size(); ++i)
    text += fmt::format("  int64_t {0} = 0;\n  (void){0};\n", _dims[i]);
  text += Offsets();
  if (workspace.scratch != 0) {
    text += fmt::format("  char* const scratch = workspace + ({}){};\n  (void)scratch;\n", Text(workspace.bytes),
                        is_cuda ? "" : fmt::format(" + ({}) * thread", Text(workspace.scratch)));
  }
  text += _versions.Declarations([&](EXPR expr) { return Text(expr); }) + Launches();
  if (_unit.is_profiled && !is_cuda) text += BARRIER;
  text += Hook(_unit.launches.size()) + Output_shapes();
  if (has_links) {
    text += fmt::format("  if ({}links->has_failed) return {}ERROR_COMMUNICATION;\n", is_cuda ? "" : "thread == 0 && ",
                        _unit.macro_prefix);
  }
  return text + fmt::format("{}  return {}OK;\n}}\n", _versions.At_end(), _unit.macro_prefix);
}

}  // namespace air::codegen

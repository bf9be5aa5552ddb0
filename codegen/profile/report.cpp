#include <algorithm>
#include <cmath>

#include "air/base/json.h"
#include "air/base/text.h"
#include "codegen/emit/prelude.h"
#include "codegen/profile/profile.h"

namespace air::codegen {
namespace {

constexpr int PROFILE_VERSION = 1;

double Share(const PROFILE& profile, double ms) { return profile.modules[0].ms > 0 ? ms / profile.modules[0].ms : 0; }

std::string Leaf(const MODULE_PROFILE& module) {
  return module.depth == 0 ? "/" : module.path.substr(module.path.rfind('/') + 1);
}

JSON Launch_json(const PROFILE& profile, const LAUNCH_PROFILE& launch) {
  JSON modules = JSON::array();
  for (const auto& [position, share] : launch.shares)
    modules.push_back({{"path", profile.modules[position].path}, {"share", share}});
  JSON operations = JSON::array();
  for (const SOURCE_OP& op : launch.operations) operations.push_back({{"type", op.type}, {"name", op.name}});
  return {{"kernel", launch.kernel},
          {"kind", launch.kind},
          {"schedule", launch.schedule},
          {"type", launch.type},
          {"low_precision", launch.is_low_precision},
          {"ms", launch.ms},
          {"flops", launch.flops},
          {"bytes", launch.bytes},
          {"modules", modules},
          {"operations", operations},
          {"pass", launch.is_backward ? "backward" : "forward"}};
}

JSON Whole_json(const PROFILE& profile) {
  JSON json = {{"format", "airc-profile"},          {"version", PROFILE_VERSION}, {"model", profile.model},
               {"target", profile.target},          {"threads", profile.threads}, {"iterations", profile.iterations},
               {"total_ms", profile.modules[0].ms}, {"dims", JSON::object()}};
  for (const auto& [name, size] : profile.dims) json["dims"][name] = size;
  if (profile.machine) {
    json["machine"] = {{"gflops_per_s", profile.machine->flops_per_s / 1e9},
                       {"gb_per_s", profile.machine->bytes_per_s / 1e9}};
  }
  for (const MODULE_PROFILE& module : profile.modules) {
    json["modules"].push_back({{"path", module.path},
                               {"depth", module.depth},
                               {"ms", module.ms},
                               {"self_ms", module.self_ms},
                               {"backward_ms", module.backward_ms},
                               {"share", Share(profile, module.ms)},
                               {"flops", module.flops},
                               {"bytes", module.bytes},
                               {"gflops_per_s", module.Gflops_per_s()}});
  }
  for (const LAUNCH_PROFILE& launch : profile.launches) json["launches"].push_back(Launch_json(profile, launch));
  JSON buffers = JSON::array();
  for (const BUFFER_PROFILE& buffer : profile.buffers) {
    buffers.push_back({{"name", buffer.name},
                       {"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first", buffer.first},
                       {"last", buffer.last}});
  }
  json["workspace"] = {{"bytes", profile.workspace_bytes}, {"buffers", buffers}};
  return json;
}

}  // namespace

std::string Profile_text(const PROFILE& profile, size_t depth) {
  constexpr size_t MAX_SLOWEST = 5;
  const bool has_backward = std::ranges::any_of(profile.launches, &LAUNCH_PROFILE::is_backward);
  std::string text = fmt::format("{:<40} {:>10} {:>7} {:>9} {:>9} {:>8}{}\n", "module", "ms", "share", "FLOPs", "bytes",
                                 "GFLOP/s", has_backward ? "  forward ms  backward ms" : "");
  std::vector<const MODULE_PROFILE*> slowest;
  for (const MODULE_PROFILE& module : profile.modules) {
    if (module.self_ms > 0) slowest.push_back(&module);
    if (module.depth > depth || (module.ms == 0 && module.depth > 0)) continue;
    text += fmt::format(
        "{:<40} {:>10.4f} {:>6.1f}% {:>9} {:>9} {:>8.1f}{}\n",
        std::string(2 * module.depth, ' ') + Printable(Leaf(module)), module.ms, 100 * Share(profile, module.ms),
        Scaled(module.flops), Scaled(module.bytes), module.Gflops_per_s(),
        has_backward
            ? fmt::format(" {:>11.4f} {:>12.4f}", std::max(module.ms - module.backward_ms, 0.0), module.backward_ms)
            : "");
  }
  std::stable_sort(slowest.begin(), slowest.end(), [](auto* a, auto* b) { return a->self_ms > b->self_ms; });
  slowest.resize(std::min(slowest.size(), MAX_SLOWEST));
  text += "\nSlowest, without their submodules:\n";
  for (const MODULE_PROFILE* module : slowest)
    text += fmt::format("{:>6.1f}%  {}\n", 100 * Share(profile, module->self_ms), Printable(module->path));
  return text +
         fmt::format("\nMedians of {} runs on {} thread(s). A launch is split among its modules by their FLOPs.\n",
                     profile.iterations, profile.threads);
}

std::string Profile_json(const PROFILE& profile) { return Json_text(Whole_json(profile)); }

// Launches lie end to end, each under the module that bears most of it. Times are whole nanoseconds, since a slice
// that overlapped the next by a rounding error would not nest.
std::string Profile_trace(const PROFILE& profile) {
  JSON events = JSON::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"tid", 1}, {"args", {{"name", profile.model}}}});
  int64_t now = 0;
  const auto begin = [&](const std::string& name, const char* category, JSON args) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", static_cast<double>(now) / 1e3},
                      {"dur", 0},
                      {"args", std::move(args)}});
    return std::pair{events.size() - 1, now};
  };
  const auto end = [&](std::pair<size_t, int64_t> slice) {
    events[slice.first]["dur"] = static_cast<double>(now - slice.second) / 1e3;
  };
  std::vector<size_t> open_modules;
  std::vector<std::pair<size_t, int64_t>> open_slices;
  const auto close_to = [&](size_t depth) {
    for (; open_slices.size() > depth; open_slices.pop_back()) end(open_slices.back());
  };
  for (const LAUNCH_PROFILE& launch : profile.launches) {
    std::vector<size_t> chain = {launch.shares[0].first};
    while (chain[0] != 0) chain.insert(chain.begin(), profile.modules[chain[0]].parent);
    close_to(static_cast<size_t>(std::ranges::mismatch(chain, open_modules).in1 - chain.begin()));
    while (open_slices.size() < chain.size()) {
      const MODULE_PROFILE& module = profile.modules[chain[open_slices.size()]];
      open_slices.push_back(begin(Leaf(module), "module", {{"path", module.path}}));
    }
    open_modules = chain;
    const auto slice = begin(launch.kernel, "launch", Launch_json(profile, launch));
    now += std::max<int64_t>(std::llround(launch.ms * 1e6), 1);
    end(slice);
  }
  close_to(0);
  return Json_text({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ms"}});
}

std::string Profile_page(const PROFILE& profile) {
  JSON json = Whole_json(profile);
  json["kernels"] = profile.kernels;
  // Without a `<`, nothing in a name can end the script element or open a comment.
  return Replace_all(Prelude("page.html"), "/* @profile */", Replace_all(Json_text(json), "<", "\\u003c"));
}

}  // namespace air::codegen

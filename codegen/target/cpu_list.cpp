#include "codegen/target/cpu_list.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/base/text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

constexpr std::array<std::pair<std::string_view, uint64_t>, 2> CPU_LISTS = {
    {{"x86", feature::SSE2}, {"arm", feature::NEON}}};

std::vector<const TARGET*> Cpus_named(std::string_view name) {
  const auto names = Cpu_names();
  if (std::ranges::count(names, name) != 0) return {&Find_target(name)};
  const auto* list = std::ranges::find(CPU_LISTS, name, &std::pair<std::string_view, uint64_t>::first);
  if (list == CPU_LISTS.end()) Fail("{} is not one of {}", Quote(name), Join(Joined(names, Cpu_list_names())));
  return Filtered(Mapped(names, [](std::string_view each) { return &Find_target(each); }),
                  [&](const TARGET* cpu) { return feature::Has_all(cpu->features, list->second); });
}

}  // namespace

std::vector<std::string_view> Cpu_list_names() {
  return Mapped(CPU_LISTS, [](const auto& list) { return list.first; });
}

std::vector<const TARGET*> Find_cpus(std::string_view list) {
  std::vector<const TARGET*> cpus;
  for (size_t at = 0; at <= list.size();) {
    const std::string_view name = list.substr(at, list.find(',', at) - at);
    cpus = Joined(cpus, Cpus_named(name));
    at += name.size() + 1;
  }
  Sort_unique(cpus);  // Into the order of the table that they point into.
  for (const TARGET* cpu : cpus) {
    if (cpus.size() > 1 && (cpu->features & (feature::DSP | feature::WASM)) != 0)
      Fail("{} cannot share a library with other processors", cpu->name);
  }
  return cpus;
}

const TARGET& Fastest_here(const std::vector<const TARGET*>& cpus) {
  const auto found = std::find_if(cpus.rbegin(), cpus.rend(), [](const TARGET* cpu) { return Runs_here(*cpu); });
  return *(found == cpus.rend() ? cpus.front() : *found);
}

}  // namespace air::codegen

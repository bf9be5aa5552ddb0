#include "codegen/schedule.h"

#include <map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/rewrite.h"
#include "codegen/cpu/families.h"
#include "codegen/gpu/families.h"
#include "codegen/loop/lowering.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

// The most specialised first, and the naive one last.
std::vector<FAMILY> Families(const TARGET& target) {
  if (target.is_cuda) {
    return {gpu::Blas_family(),      gpu::Matrix_attention_family(),
            gpu::Attention_family(), gpu::Experts_family(),
            gpu::Gemv_family(),      gpu::Gemm_family(),
            gpu::Row_family(),       gpu::Window_family(),
            gpu::Transpose_family(), gpu::Pointwise_family(),
            gpu::Sort_family(),      gpu::Scan_family(),
            gpu::Scatter_family(),   gpu::Naive_family()};
  }
  return {cpu::Matrix_attention_family(),
          cpu::Matrix_family(),
          cpu::Attention_family(),
          cpu::Panel_family(),
          cpu::Gemm_family(),
          cpu::Byte_product_family(),
          cpu::Byte_window_family(),
          cpu::Window_family(),
          cpu::Transpose_family(),
          cpu::Pointwise_family(),
          cpu::Row_family(),
          Naive_family()};
}

bool Keeps_order(const FAMILY& family, const BODY& body) { return family.takes_serial_axes || body.Serial_axes() == 0; }

SCHEDULE Choose(const BODY& body, bool has_plain_result, const TARGET& target, bool is_naive) {
  // Below this much arithmetic, the two barriers around a shared kernel cost more than sharing saves.
  constexpr int64_t TASK_WORK = 1 << 15;
  const EXPR elements = body.Points();
  is_naive = is_naive || elements == 0;
  for (const FAMILY& family : is_naive ? std::vector{Families(target).back()} : Families(target)) {
    if ((family.needs_plain_result && !has_plain_result) || !Keeps_order(family, body)) continue;
    std::optional<SCHEDULE> schedule = family.plan(body, target);
    if (!schedule) continue;
    schedule->family = family.name;
    if (!target.is_cuda && schedule->tasks != 1) schedule->tasks = (body.Work() + elements) / TASK_WORK + 1;
    if (feature::Has_all(target.features, feature::DSP))
      schedule->tasks = elements.Lift(1);  // A microcontroller has one core.
    return *schedule;
  }
  Fail("no schedule takes the kernel");
}

FAMILY Family_of(const SCHEDULE& schedule, const BODY& body, const TARGET& target) {
  for (const FAMILY& family : Families(target)) {
    if (family.name != schedule.family || !Keeps_order(family, body)) continue;
    const auto planned = family.plan(body, target);
    if (!planned || planned->staged_input != schedule.staged_input) continue;
    if ((planned->tile == schedule.tile && planned->scratch == schedule.scratch) ||
        (family.can_build != nullptr && family.can_build(schedule, *planned)))
      return family;
  }
  Fail("the schedule {} with tile [{}] is not one that {} has for its kernel", Quote(schedule.family),
       Join(schedule.tile), target.name);
}

const FUNC_SCOPE& Lower_kernel(const LAUNCH& launch, const std::vector<bool>& is_in_place, const TARGET& target) {
  const BODY body(*launch.kernel);
  const bool is_exchange = launch.schedule.family == EXCHANGE::FAMILY;
  const FAMILY family = is_exchange ? Naive_family() : Family_of(launch.schedule, body, target);
  if (family.needs_plain_result && !launch.destination.Type().Is_plain())
    Fail("the schedule {} cannot write a result that has strides", Quote(family.name));

  FUNC_SCOPE func(launch.kernel->Glob());
  const bool has_helium = family.uses_helium && feature::Has_all(target.features, feature::HELIUM);
  LOOP_BUILDER loop(func, launch, is_in_place, target,
                    has_helium            ? 4
                    : family.uses_vectors ? Lanes_for(body, target)
                                          : 1);
  if (body.Points() != 0 && !is_exchange) family.build(loop, body, launch.schedule);
  return launch.kernel->Glob().Intern_func(Compact(std::move(func)));
}

template <typename CHANGE>
FUNC_SCOPE Change_launches(const FUNC_SCOPE& dag, const CHANGE& change) {
  return Rewrite_with(dag, [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
    if (!match.Node().Is(OPCODE::LAUNCH)) return std::nullopt;
    LAUNCH launch = match.Node().As<LAUNCH>();
    change(launch, match.Node());
    launch.destination = match.Image(launch.destination);
    launch.inputs = match.Images(launch.inputs);
    return build.Launch(launch);
  });
}

}  // namespace

FUNC_SCOPE Choose_schedules(const FUNC_SCOPE& dag, const TARGET& target, bool is_naive) {
  if (!dag.Nodes(OPCODE::WORKSPACE).empty()) Fail("schedules are chosen before memory is planned");
  std::map<std::pair<FUNC_ID, bool>, SCHEDULE> chosen;
  return Change_launches(dag, [&](LAUNCH& launch, NODE_PTR node) {
    if (Is_exchange(node)) return;
    const std::pair key(launch.kernel->Id(), node.Type().Is_plain());
    if (!chosen.contains(key)) chosen.emplace(key, Choose(BODY(*launch.kernel), key.second, target, is_naive));
    launch.schedule = chosen.at(key);
  });
}

FUNC_SCOPE Lower_kernels(const FUNC_SCOPE& dag, const TARGET& target) {
  // Identical layers share one kernel. The fields of a launch before its stream are its body and its schedule.
  constexpr size_t KERNEL_FIELDS = 6;
  std::map<std::tuple<LIST_ID, TYPE_ID, std::vector<bool>>, const FUNC_SCOPE*> lowered;
  const auto storages = Storages(dag);
  return Change_launches(dag, [&](LAUNCH& launch, NODE_PTR node) {
    std::vector<bool> is_in_place;
    for (const NODE_PTR input : launch.inputs) is_in_place.push_back(storages[input.Id()] == storages[node.Id()]);
    const FUNC_SCOPE*& kernel = lowered[{dag.Glob().Intern_list(node.Fields().first(KERNEL_FIELDS)),
                                         node.Type().Storage_type().Id(), is_in_place}];
    if (kernel == nullptr) kernel = &Lower_kernel(launch, is_in_place, target);
    launch.kernel = kernel;
  });
}

}  // namespace air::codegen

#include "codegen/emit/unit.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/ir/verify.h"
#include "codegen/emit/c_text.h"
#include "codegen/legalise/legalise.h"
#include "codegen/prelude/core/weights.h"

namespace air::codegen {
namespace {

constexpr std::string_view TARGET_KEY = "airc_target";

std::string_view Key_of(FEATURE feature) {
  return feature == FEATURE::CHECKED    ? "airc_checked"
         : feature == FEATURE::PROFILED ? "airc_profiled"
                                        : "airc_embedded";
}

const TARGET& Lowered_target(GLOB_SCOPE& glob) {
  const FUNC_SCOPE& entry = glob.Entry();
  const TARGET* target = Recorded_target(glob);
  if (target == nullptr || Level_of(entry) != LEVEL::LOOP || entry.Nodes(OPCODE::WORKSPACE).size() != 1 ||
      !entry.Nodes(OPCODE::ALLOC).empty()) {
    Fail("source can be written only for a loop-level program that has a target and a memory plan");
  }
  return *target;
}

void Check_name(const std::string& name) {
  if (!Is_identifier(name) || name[0] == '_')
    Fail("the name {} must be letters, digits and underscores, and start with a letter", Quote(name));
  const std::string upper = Upper_case(name);
  // These are the output folder's other files and targets, and the prefixes of the prelude.
  if (upper == "MAIN" || upper == "MAKEFILE" || upper == "GNUMAKEFILE" || upper == "ALL" || upper == "CLEAN" ||
      upper == "WRITE" || upper == "RUN" || upper.starts_with("AIRC")) {
    Fail("the name {} is reserved; choose another with --name", Quote(name));
  }
}

}  // namespace

UNIT::UNIT(GLOB_SCOPE& program, std::string model_name)
    : glob(program),
      target(Lowered_target(glob)),
      dialect(Dialect_of(target)),
      legalised(Recorded_host(glob) == Host_of(target)
                    ? nullptr
                    : std::make_unique<FUNC_SCOPE>(Legalise(glob.Entry(), target, Has(glob, FEATURE::PROFILED)))),
      entry(legalised ? *legalised : glob.Entry()),
      workspace(entry.Nodes(OPCODE::WORKSPACE)[0].As<WORKSPACE>()),
      name(std::move(model_name)),
      macro_prefix(Upper_case(name) + "_"),
      sections(Sections(entry)),
      tensors(Interface_tensors(entry)),
      inputs(Nodes_in(entry, SECTION::RUN, OPCODE::PARAM)),
      outputs(Filtered(Outputs(entry), [&](NODE_PTR output) { return sections[output.Id()] == SECTION::RUN; })),
      launches(entry.Nodes(OPCODE::LAUNCH)),
      storages(Storages(entry)),
      decoder(DECODER_INFO::Of(glob)),
      is_checked(Has(glob, FEATURE::CHECKED)),
      is_profiled(Has(glob, FEATURE::PROFILED)),
      embeds_weights(Has(glob, FEATURE::EMBEDDED)),
      weights_header_size(AIRC_WEIGHTS_HEADER_SIZE),
      mesh(MESH::Of(glob)) {
  Check_name(name);
  for (int64_t shard = 0; shard < mesh.Shards(); ++shard)
    shards.push_back({weights_header_size + dag::Weight_bytes(entry, shard), dag::State_bytes(entry, shard)});
  if (mesh.Ranks() > 1 && !decoder) Fail("only a decoder can be spread over devices");
  if (embeds_weights && dialect.Has_device())
    Fail("--embed-weights does not go with CUDA, whose weights must be on the GPU");
  if (!dialect.loader.empty() && (mesh.Ranks() > 1 || Has_sections(entry) || (embeds_weights && !Spells_weights())))
    Fail("--cpu wasm does not go with several ranks, with gradients, or with more than 16 MiB of embedded weights");
  if (embeds_weights && mesh.Ranks() > 1) Fail("--embed-weights does not go with several ranks, which load their own");
  if (std::ranges::any_of(Phases(entry), [](const PHASE& phase) { return phase.shards.size() > 1; }))
    Fail("one shard stands for several in this program, so it can be looked at but not run");
  const int64_t reserved = (dialect.Has_device() ? Gpu_flag_bytes(entry) : 0) + Stamp_bytes(entry);
  if (workspace.reserved < reserved)
    Fail("{}its workspace needs reserved={}", dialect.Has_device() ? "on a GPU, " : "", reserved);
  WORDS input_words;
  WORDS output_words;
  for (const NODE_PTR tensor : tensors) {
    max_rank = std::max(max_rank, tensor.Rank());
    argument_names.push_back(tensor.Is(OPCODE::PARAM) ? "in_" + input_words.Take(tensor.Sym().Name())
                                                      : "out_" + output_words.Take(tensor.Sym().Name()));
  }
  WORDS dim_words;
  for (const std::string_view taken : {"count", "infos", "info"}) dim_words.Take(taken);
  for (const DIM_DATA& dim : glob.Dims()) dim_names.push_back("dim_" + dim_words.Take(dim.name));
  for (const NODE_PTR launch : launches) {
    if (Is_exchange(launch) || kernel_names.contains(launch.Func().Id())) continue;
    kernel_names.emplace(launch.Func().Id(),
                         fmt::format("k{}_{}", kernel_names.size(), WORDS().Take(launch.As<LAUNCH>().kind)));
  }
}

SECTION UNIT::Function_of(NODE_PTR node) const {
  return sections[node.Id()] == SECTION::LOSS ? SECTION::UPDATE : sections[node.Id()];
}

std::string UNIT::Parameter(size_t tensor) const {
  const NODE_PTR node = tensors[tensor];
  return fmt::format("{}{}* {} /* {} */", node.Is(OPCODE::PARAM) ? "const " : "", C_type(node.Dtype()),
                     argument_names[tensor], Comment_text(node.Type().Text()));
}

bool UNIT::Has_opcode(OPCODE opcode) const {
  const auto has_it = [&](const auto& kernel) { return !glob.Func(kernel.first).Nodes(opcode).empty(); };
  return std::ranges::any_of(kernel_names, has_it);
}

std::string UNIT::Weights_file(int64_t shard) const {
  if (embeds_weights) return name + ".c.weights";
  return shards.size() == 1 ? name + ".weights" : fmt::format("{}.{}.weights", name, shard);
}

bool UNIT::Spells_weights() const {
  // More than a microcontroller's flash. gcc takes seconds for this much, and 16 times its memory.
  constexpr int64_t MAX_BYTES = int64_t{16} << 20U;
  return embeds_weights && shards[0].weights_size <= MAX_BYTES;
}

size_t UNIT::Most_parts() const {
  // gcc takes about a second for 3,000 nodes, and each part pays for the prelude again.
  constexpr size_t MIN_NODES = 6000;
  constexpr size_t PART_NODES = 1500;
  constexpr size_t NODES_PER_FUNCTION = 50;
  size_t nodes = 0;
  for (const auto& kernel : kernel_names) nodes += glob.Func(kernel.first).Size() + NODES_PER_FUNCTION;
  return nodes < MIN_NODES ? 1 : std::min(nodes / PART_NODES, kernel_names.size());
}

void UNIT::Become_variant() {
  variant_prefix = std::string(target.name) + "_";
  for (auto& [kernel, kernel_name] : kernel_names) kernel_name.insert(0, variant_prefix);
}

const UNIT& Lead_of(const UNITS& units) {
  return *std::ranges::max(units, {}, [](const UNIT* unit) { return unit->glob.Dims().size(); });
}

size_t Most_parts(const UNITS& units) {
  size_t parts = 0;
  for (const UNIT* unit : units) parts += unit->Most_parts();
  return parts;
}

int64_t Gpu_flag_bytes(const FUNC_SCOPE& dag) {
  int64_t bytes = 0;
  for (const NODE_PTR launch : dag.Nodes(OPCODE::LAUNCH)) {
    // Blocks that share scratch memory count their arrivals.
    if (launch.As<LAUNCH>().schedule.scratch != 0) return dag::ALIGNMENT + SCHEDULE::MAX_COUNTERS * Size_of(DTYPE::U32);
    if (!launch.Func().Nodes(OPCODE::CHECK).empty()) bytes = dag::ALIGNMENT;
  }
  return bytes;
}

int64_t Stamp_bytes(const FUNC_SCOPE& dag) { return Has_section(dag, SECTION::BACKWARD) ? dag::ALIGNMENT : 0; }

const TARGET* Recorded_target(GLOB_SCOPE& glob) {
  const char* name = glob.Entry_sym().Attr(TARGET_KEY);
  return name == nullptr ? nullptr : &Find_target(name);
}

void Record_target(GLOB_SCOPE& glob, const TARGET& target) { glob.Entry_sym().Set_attr(TARGET_KEY, target.name); }

void Record(GLOB_SCOPE& glob, FEATURE feature) { glob.Entry_sym().Set_attr(Key_of(feature), true); }

bool Has(GLOB_SCOPE& glob, FEATURE feature) { return glob.Entry_sym().Has_attr(Key_of(feature)); }

std::string Gpu_of(const FUNC_SCOPE& entry) {
  std::string gpu;
  for (const NODE_PTR node : entry.Nodes()) {
    const std::string& device = node.Type().Tensor_attrs().device;
    if (!device.starts_with("cuda")) continue;
    if (!gpu.empty() && gpu != device) Fail("tensors are on {} and on {}, but a program runs on one GPU", gpu, device);
    gpu = device;
  }
  return gpu;
}

std::string Cuda_libraries(const UNIT& unit) {
  return fmt::format("{}{}", unit.Has_opcode(OPCODE::BLAS_PRODUCT) ? " -lcublas" : "",
                     unit.mesh.Ranks() > 1 ? " -lnccl" : "");
}

std::string Kernel_flags(const TARGET& target) {
  return fmt::format("-ffp-contract=fast -fno-math-errno{}{}", target.c_flags.empty() ? "" : " ", target.c_flags);
}

std::string Kernel_flags(const std::vector<const TARGET*>& targets) {
  return Kernel_flags(targets.size() == 1 ? *targets[0] : Find_target("generic"));
}

}  // namespace air::codegen

#include "codegen/lower.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/dag/graph.h"
#include "air/grad/save.h"
#include "air/ir/rewrite.h"
#include "air/ir/section.h"
#include "air/memory/footprint.h"
#include "air/opt/passes.h"
#include "air/opt/recompute.h"
#include "air/opt/rewrites.h"
#include "air/opt/strip_mine.h"
#include "codegen/cpu/families.h"
#include "codegen/emit/unit.h"
#include "codegen/gpu/families.h"
#include "codegen/legalise/legalise.h"
#include "codegen/legalise/optimise.h"
#include "codegen/placement.h"
#include "codegen/scalar_launches.h"
#include "codegen/schedule.h"
#include "codegen/split_reductions.h"

namespace air::codegen {
namespace {

struct PASS {
  std::string_view name;
  LEVEL takes;
  FUNC_SCOPE (*run)(const FUNC_SCOPE& func, const LOWER_OPTIONS& options);
};

template <FUNC_SCOPE (*RUN)(const FUNC_SCOPE&)>
FUNC_SCOPE Plain(const FUNC_SCOPE& func, const LOWER_OPTIONS& /*options*/) {
  return RUN(func);
}

template <FUNC_SCOPE (*RUN)(const FUNC_SCOPE&, const TARGET&)>
FUNC_SCOPE Targeted(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return RUN(func, Place(func.Glob(), options.target));
}

template <FUNC_SCOPE (*RUN)(const FUNC_SCOPE&, const TARGET&, bool)>
FUNC_SCOPE Timed(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return RUN(func, Place(func.Glob(), options.target), options.is_profiled || Has(func.Glob(), FEATURE::PROFILED));
}

// A processor that multiplies bf16 is faster with that as it is.
FUNC_SCOPE Widen_for(const FUNC_SCOPE& func, const TARGET& target) {
  constexpr std::array HALVES = {DTYPE::F16, DTYPE::BF16};
  const bool has_bf16 = Choose_staged_mma(target, DTYPE::BF16, DTYPE::BF16) != nullptr;
  return opt::Widen_halves(func, std::span(HALVES).first(has_bf16 ? 1 : 2));
}

FUNC_SCOPE Shard(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) { return dag::Shard(func, options.shards); }
FUNC_SCOPE Pack(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  const TARGET& target = Place(func.Glob(), options.target);
  return target.is_cuda ? gpu::Pack_operands(func, target) : cpu::Pack_operands(func, target);
}
FUNC_SCOPE Round(const FUNC_SCOPE& func, const TARGET& target) {
  return target.is_cuda ? gpu::Round_products(func) : cpu::Round_products(func, target);
}
// For a pass whose result suits any target, and so records none.
const TARGET* Target_if_any(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return options.target.empty() ? Recorded_target(func.Glob()) : &Find_target(options.target);
}
FUNC_SCOPE Split_long_reductions(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  const TARGET* target = Target_if_any(func, options);
  return Split_reductions(func, target != nullptr && target->is_cuda);
}
FUNC_SCOPE Strip_mine(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  const TARGET* target = Target_if_any(func, options);
  return opt::Strip_mine(func, target != nullptr && target->lanes == 1 && !target->is_cuda);
}
FUNC_SCOPE Schedule(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return Choose_schedules(func, Place(func.Glob(), options.target), options.is_naive);
}
FUNC_SCOPE Plan(const FUNC_SCOPE& func, const LOWER_OPTIONS& /*options*/) {
  const TARGET* target = Recorded_target(func.Glob());
  return dag::Plan_memory(func, (target != nullptr && target->is_cuda ? Gpu_flag_bytes(func) : 0) + Stamp_bytes(func));
}

FUNC_SCOPE Recompute_most(const FUNC_SCOPE& func) { return opt::Recompute(func, INT64_MAX); }

FUNC_SCOPE Check(const FUNC_SCOPE& func) {
  dag::Check_versions(func);
  return Rewrite_with(func, [](const MATCH&, BUILDER&) { return std::optional<NODE_PTR>(); });
}

constexpr std::array PASSES = {
    PASS{"infer", LEVEL::TENSOR, Plain<opt::Infer_attrs>},
    PASS{"widen", LEVEL::TENSOR, Targeted<Widen_for>},
    PASS{"fold", LEVEL::TENSOR, Plain<opt::Fold_constants>},
    PASS{"match-gelu", LEVEL::TENSOR, Plain<opt::Match_gelu>},
    PASS{"match-layer-norm", LEVEL::TENSOR, Plain<opt::Match_layer_norm>},
    PASS{"match-softmax", LEVEL::TENSOR, Plain<opt::Match_softmax>},
    PASS{"match-attention", LEVEL::TENSOR, Plain<opt::Match_attention>},
    PASS{"keep", LEVEL::TENSOR, Plain<opt::Keep_for_backward>},
    PASS{"split-norms", LEVEL::TENSOR, Plain<opt::Split_norms>},
    PASS{"decompose", LEVEL::TENSOR, Plain<opt::Decompose>},
    PASS{"shard", LEVEL::TENSOR, Shard},
    PASS{"layout", LEVEL::TENSOR, Plain<opt::Choose_layouts>},
    PASS{"fuse", LEVEL::TENSOR, Plain<opt::Fuse>},
    PASS{"tabulate", LEVEL::TENSOR, Plain<cpu::Tabulate>},
    PASS{"split-taps", LEVEL::TENSOR, Plain<cpu::Split_taps>},
    PASS{"round", LEVEL::TENSOR, Targeted<Round>},
    PASS{"merge-products", LEVEL::TENSOR, Plain<cpu::Merge_products>},
    PASS{"winograd", LEVEL::TENSOR, Targeted<cpu::Use_winograd>},
    PASS{"winograd-filters", LEVEL::TENSOR, Targeted<cpu::Use_winograd_for_filters>},
    PASS{"split-batches", LEVEL::TENSOR, Plain<cpu::Split_batches>},
    PASS{"split-depth", LEVEL::TENSOR, Targeted<cpu::Split_depth>},
    PASS{"split-reductions", LEVEL::TENSOR, Split_long_reductions},
    PASS{"merge", LEVEL::TENSOR, Plain<gpu::Merge_launches>},
    PASS{"pack", LEVEL::TENSOR, Pack},
    PASS{"hoist-invariants", LEVEL::TENSOR, Plain<opt::Hoist_invariants>},
    PASS{"narrow", LEVEL::TENSOR, Targeted<cpu::Narrow_activations>},
    PASS{"tile-chains", LEVEL::TENSOR, Targeted<cpu::Tile_chains>},
    PASS{"strip-mine", LEVEL::TENSOR, Strip_mine},
    PASS{"recompute", LEVEL::TENSOR, Plain<Recompute_most>},
    PASS{"save", LEVEL::TENSOR, Plain<grad::Save_for_backward>},
    PASS{"dag", LEVEL::TENSOR, Plain<dag::Build_dag>},
    PASS{"schedule", LEVEL::DAG, Schedule},
    PASS{"streams", LEVEL::DAG, Plain<dag::Assign_streams>},
    PASS{"in-place", LEVEL::DAG, Plain<dag::Write_in_place>},
    PASS{"plan-memory", LEVEL::DAG, Plan},
    PASS{"check-versions", LEVEL::DAG, Plain<Check>},
    PASS{"loops", LEVEL::DAG, Targeted<Lower_kernels>},
    PASS{"share-kernels", LEVEL::LOOP, Plain<Share_kernels>},
    PASS{"split-loops", LEVEL::LOOP, Targeted<Split_loops>},
    PASS{"hoist", LEVEL::LOOP, Targeted<Hoist_indices>},
    PASS{"index-widths", LEVEL::LOOP, Targeted<Choose_index_widths>},
    PASS{"conditions", LEVEL::LOOP, Targeted<Set_launch_conditions>},
    PASS{"barriers", LEVEL::LOOP, Timed<Place_barriers>},
    PASS{"events", LEVEL::LOOP, Timed<Place_events>},
};

std::string_view Level_name(LEVEL level) {
  return level == LEVEL::TENSOR ? "tensor" : level == LEVEL::DAG ? "dag" : "loop";
}

void Run(GLOB_SCOPE& glob, std::string_view name, const LOWER_OPTIONS& options, bool verifies) {
  const auto* pass = std::ranges::find(PASSES, name, &PASS::name);
  if (pass == PASSES.end()) Fail("there is no pass {}; there are {}", Quote(name), Join(Pass_names()));
  const auto start = std::chrono::steady_clock::now();
  Within([&] { return fmt::format("pass {}", name); },
         [&] {
           const LEVEL level = Level_of(glob.Entry());
           if (level != pass->takes)
             Fail("it takes the {} level, not the {} level", Level_name(pass->takes), Level_name(level));
           glob.Set_entry(pass->run(glob.Entry(), options));
           if (verifies) Within([] { return "its result is invalid"; }, [&] { Verify(glob.Entry()); });
         });
  if (options.after_pass)
    options.after_pass(name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

std::string Cost_of_strips(opt::RUN_COST whole, opt::RUN_COST strips, int64_t plain_ram, int64_t ram) {
  return fmt::format(
      "to fit --max-ram, layers run in strips: {} bytes of RAM instead of {}, for {:.0f}% more arithmetic and "
      "{} launches instead of {}",
      ram, plain_ram, 100 * std::max(strips.arithmetic / std::max(whole.arithmetic, 1.0) - 1, 0.0), strips.launches,
      whole.launches);
}

// Leaves the program at the tensor level, with as few values computed again as let it fit, or else with all that help.
// Says what that costs, if anything.
std::string Recompute_to_fit(GLOB_SCOPE& glob, const LOWER_OPTIONS& options, const std::function<void()>& plan) {
  constexpr int MAX_TRIALS = 8;
  const FUNC_SCOPE whole = Compact(glob.Entry());
  std::map<int64_t, FUNC_SCOPE> trials;
  int64_t excess = 0;
  int64_t plain_ram = 0;
  // The pass counts live bytes. The plan has gaps between them, so the first trial may fall short.
  for (int trial = 0; trial < MAX_TRIALS && (trial == 0 || trials.begin()->first > options.max_ram); ++trial) {
    FUNC_SCOPE tensors = opt::Recompute(whole, excess);
    glob.Set_entry(Compact(tensors));
    plan();
    const int64_t ram = dag::Footprint(glob.Entry()).Ram();
    if (trial == 0) plain_ram = ram;
    excess += (ram - options.max_ram.value()) << trial / 2;
    trials.emplace(ram, std::move(tensors));
  }
  auto& [ram, best] = *trials.begin();
  const double growth = opt::RUN_COST::Of(best).arithmetic / std::max(opt::RUN_COST::Of(whole).arithmetic, 1.0);
  glob.Set_entry(std::move(best));
  if (ram >= plain_ram) return "";
  return fmt::format(
      "to fit --max-ram, the backward pass computes activations again: {} bytes of RAM instead of {}, for {:.0f}% "
      "more arithmetic",
      ram, plain_ram, 100 * (growth - 1));
}

// Plans the memory, and strip-mines one more chain each time that the program does not fit. If it never does, it is
// left at its smallest, for the error to describe.
void Fit_in_ram(GLOB_SCOPE& glob, const LOWER_OPTIONS& options, const std::function<void()>& plan) {
  const auto repeats = [&] { return glob.Entry().Nodes(OPCODE::REPEAT).size(); };
  std::map<int64_t, FUNC_SCOPE> plans;
  opt::RUN_COST whole;
  int64_t plain_ram = 0;
  for (size_t before = SIZE_MAX; std::exchange(before, repeats()) != repeats();) {
    FUNC_SCOPE tensors = Compact(glob.Entry());
    plan();
    const int64_t ram = dag::Footprint(glob.Entry()).Ram();
    if (ram <= options.max_ram) {
      if (!plans.empty() && options.note)
        options.note(Cost_of_strips(whole, opt::RUN_COST::Of(tensors), plain_ram, ram));
      return;
    }
    if (plans.empty()) std::tie(whole, plain_ram) = std::pair(opt::RUN_COST::Of(tensors), ram);
    plans.emplace(ram, Compact(glob.Entry()));
    glob.Set_entry(std::move(tensors));
    Run(glob, "strip-mine", options, false);
  }
  glob.Set_entry(std::move(plans.begin()->second));
}

// Marks a program that has had the passes that suit every target, so that one read back from a file skips them.
constexpr std::string_view OPTIMISED = "airc_optimised";

}  // namespace

bool Is_optimised(GLOB_SCOPE& glob) {
  return Level_of(glob.Entry()) != LEVEL::TENSOR || glob.Entry_sym().Has_attr(OPTIMISED);
}

void Differentiate(GLOB_SCOPE& glob, const grad::GRADIENT_OPTIONS& options) {
  if (Level_of(glob.Entry()) != LEVEL::TENSOR) Fail("only a program at the tensor level can be differentiated");
  std::vector<opt::ATTR_DECLARATION> inputs;
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    if (Is_float(param.Dtype()) && std::ranges::count(options.gradients, param.Sym().Name()) != 0)
      inputs.push_back({std::string(param.Sym().Name()), "requires_grad", "true"});
  }
  glob.Set_entry(opt::Declare_attrs(glob.Entry(), inputs));
  for (const char* pass : {"fold", "match-gelu", "match-layer-norm", "match-softmax"}) Run(glob, pass, {}, false);
  // Each cotangent is then made in its value's layout. A probe would be left on a view that nothing else reads.
  const auto is_probe = [](NODE_PTR result) { return result.Sym().Has_attr(PROBE_KEY); };
  if (std::ranges::none_of(glob.Entry().Nodes(OPCODE::RESULT), is_probe)) {
    for (const char* pass : {"split-norms", "layout"}) Run(glob, pass, {}, false);
  }
  glob.Set_entry(grad::Add_gradients(glob.Entry(), options));
  glob.Entry_sym().Erase_attr(OPTIMISED);
  Verify(glob.Entry());
}

void Lower(GLOB_SCOPE& glob, const LOWER_OPTIONS& options) {
  // Verifying costs as much as a pass, so it is done where a stage ends. `airc opt` does it after each.
  const auto run = [&](std::string_view pass) { Run(glob, pass, options, false); };
  const auto end_with = [&](std::string_view pass) { Run(glob, pass, options, true); };
  // Even a pass that changes nothing copies the whole graph.
  const auto run_on = [&](OPCODE subject, std::string_view pass) {
    if (!glob.Entry().Nodes(subject).empty()) run(pass);
  };
  const auto level = [&] { return Level_of(glob.Entry()); };
  if (glob.Entry().Nodes(OPCODE::RESULT).empty()) Fail("the program has no results");
  if (level() > options.level) Fail("the program is already at the {} level", Level_name(level()));

  if (options.max_ram && options.level == LEVEL::TENSOR)
    Fail("--max-ram needs the memory plan, which the tensor level lacks");
  if (options.max_ram) dag::Check_bounded(glob);
  if (options.is_naive && !glob.Entry().Nodes(OPCODE::WORKSPACE).empty())
    Fail("its schedules are already chosen, so --naive comes too late");

  const bool is_optimised = Is_optimised(glob);
  if (options.fusion != FUSION_SCOPE::MODEL) {
    if (is_optimised) Fail("it is already fused, so it is too late to limit that");
    Limit_fusion(glob, options.fusion);
  }

  if (options.mesh != MESH() && options.mesh != MESH::Of(glob)) {
    if (is_optimised) Fail("it is already fused, so it is too late to spread it over devices");
    if (!DECODER_INFO::Of(glob))
      Fail("{} needs a decoder; only checkpoints can be spread over devices", options.mesh.Text());
    options.mesh.Record(glob);
  }

  if (!is_optimised) {
    end_with("infer");
    // Before all else, which then treats the model as one in f32. A microcontroller has no room for that.
    const auto has_halves = [](NODE_PTR node) { return node.Type().Is(TYPE_KIND::TENSOR) && Is_half(node.Dtype()); };
    if (options.level != LEVEL::TENSOR && Phases(glob.Entry()).empty() &&
        std::ranges::any_of(glob.Entry().Nodes(), has_halves) && Place(glob, options.target).lanes > 1)
      run("widen");
    run("fold");  // Patterns expect their constants as literals.
    run("match-gelu");
    run("match-layer-norm");
    run("match-softmax");
    run_on(OPCODE::SOFTMAX, "match-attention");  // Needs softmax by name.
    run("keep");                                 // After matching, so that attention does not keep its scores.
    if (options.fusion != FUSION_SCOPE::OPERATION) run_on(OPCODE::LAYER_NORM, "split-norms");  // It plans for `layout`.
    run("decompose");                                              // From here on, every node has a body.
    if (MESH::Of(glob).Shards() > 1) run("shard");                 // Before fusion, which then stops at each exchange.
    if (options.fusion != FUSION_SCOPE::OPERATION) run("layout");  // Leaves views behind for fusion to remove.
    end_with("fuse");
    glob.Entry_sym().Set_attr(OPTIMISED, true);
  }
  if (options.is_checked) Record(glob, FEATURE::CHECKED);
  if (options.is_profiled) Record(glob, FEATURE::PROFILED);
  if (options.embeds_weights) Record(glob, FEATURE::EMBEDDED);
  if (options.level == LEVEL::TENSOR) return;

  const TARGET& target = Place(glob, options.target);
  if (level() == LEVEL::TENSOR && !options.is_naive) {
    const bool has_bf16 = Choose_staged_mma(target, DTYPE::BF16, DTYPE::BF16) != nullptr;
    if (target.lanes > 1) run("tabulate");
    if (target.lanes > 1) run_on(OPCODE::CONTRACT, "split-taps");
    if (has_bf16 || target.is_cuda) run("round");  // Those up to `pack` plan for the instruction that it picks.
    if (target.lanes > 1 && !DECODER_INFO::Of(glob)) run_on(OPCODE::CONTRACT, "merge-products");
    // A microcontroller has no room for larger weights, and no cache.
    if (target.lanes > 1) run_on(OPCODE::CONTRACT, "winograd");
    if (target.lanes > 1) run_on(OPCODE::BEGIN_SECTION, "winograd-filters");
    if (target.lanes > 1) run_on(OPCODE::BEGIN_SECTION, "split-batches");
    if (target.lanes > 1) run_on(OPCODE::CONTRACT, "split-depth");
    if (target.lanes > 1 || target.is_cuda) run_on(OPCODE::REDUCE, "split-reductions");
    if (target.is_cuda && !Has_sections(glob.Entry())) run("merge");
    run("pack");  // After fusion, which settles each operand's strides.
    if (Has_sections(glob.Entry())) run_on(OPCODE::REPEAT, "hoist-invariants");
    if (has_bf16) run("narrow");  // Once no more kernels come between a tensor and its readers.
    if (target.lanes > 1 && !options.max_ram) run("tile-chains");  // A limit on memory chooses its own strips.
  }
  // It does only what is left to do.
  const auto plan = [&] {
    if (level() == LEVEL::TENSOR && Has_section(glob.Entry(), SECTION::BACKWARD)) run("save");
    if (level() == LEVEL::TENSOR) end_with("dag");
    if (level() != LEVEL::DAG || !glob.Entry().Nodes(OPCODE::WORKSPACE).empty()) return;
    run("schedule");  // Before planning, since schedules ask for scratch memory.
    if (target.is_cuda && !options.is_naive) run("streams");  // Before memory is reused, which would order them.
    run("in-place");
    end_with("plan-memory");
  };
  const bool may_recompute = options.max_ram && level() == LEVEL::TENSOR && Has_sections(glob.Entry());
  const std::string recomputed = may_recompute ? Recompute_to_fit(glob, options, plan) : "";
  if (options.max_ram && level() == LEVEL::TENSOR) Fit_in_ram(glob, options, plan);
  plan();
  // Two steps show every edge that there is between steps.
  if (options.validates) dag::Validate(dag::Unroll(glob.Entry(), 2));
  if (options.checks_versions) Within([] { return "pass check-versions"; }, [&] { dag::Check_versions(glob.Entry()); });
  if (options.max_ram) dag::Check_ram(glob.Entry(), *options.max_ram);
  if (!recomputed.empty() && options.note) options.note(recomputed);
  if (options.level == LEVEL::DAG) return;

  if (level() == LEVEL::DAG) {
    run("loops");
    if (options.warn && target.lanes > 1 && !options.is_naive)
      std::ranges::for_each(Scalar_launches(glob.Entry()), options.warn);
    run("share-kernels");  // First, so that the others have fewer kernels to do.
    if (!options.is_naive && !target.is_cuda) run("split-loops");
    run("hoist");  // Last, since a named index hides its stride.
  }
  // A program that was legal may only now have come to be profiled.
  if (Recorded_host(glob) == Host_of(target) && !options.is_profiled) return;
  if (target.lanes == 1) run("index-widths");  // After all that makes indices.
  run("conditions");                           // Barriers depend on which threads run a launch.
  Record_host(glob, Host_of(target));
  end_with(target.is_cuda ? "events" : "barriers");
}

void Run_pass(GLOB_SCOPE& glob, std::string_view name, const LOWER_OPTIONS& options) { Run(glob, name, options, true); }

std::vector<std::string_view> Pass_names() {
  std::vector<std::string_view> names;
  names.reserve(PASSES.size());
  for (const PASS& pass : PASSES) names.push_back(pass.name);
  return names;
}

}  // namespace air::codegen

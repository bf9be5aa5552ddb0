#include "codegen/lower.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/opt/passes.h"
#include "codegen/cpu/families.h"
#include "codegen/emit/unit.h"
#include "codegen/schedule.h"

namespace air::codegen {
namespace {

// The first pass that asks for the target fixes it for the rest.
const TARGET& Target_for(GLOB_SCOPE& glob, const LOWER_OPTIONS& options) {
  const TARGET* recorded = Recorded_target(glob);
  if (recorded == nullptr) {
    const TARGET& target = Find_target(options.target.empty() ? "native" : options.target);
    Record_target(glob, target);
    return target;
  }
  if (!options.target.empty() && &Find_target(options.target) != recorded) {
    Fail("the program is already lowered for {}, not for {}", recorded->name, Find_target(options.target).name);
  }
  return *recorded;
}

struct PASS {
  std::string_view name;
  LEVEL takes;
  FUNC_SCOPE (*run)(const FUNC_SCOPE& func, const LOWER_OPTIONS& options);
};

template <FUNC_SCOPE (*RUN)(const FUNC_SCOPE&)>
FUNC_SCOPE Plain(const FUNC_SCOPE& func, const LOWER_OPTIONS& /*options*/) {
  return RUN(func);
}

FUNC_SCOPE Pack(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return cpu::Pack_operands(func, Target_for(func.Glob(), options));
}
FUNC_SCOPE Schedule(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return Choose_schedules(func, Target_for(func.Glob(), options), options.is_naive);
}
FUNC_SCOPE Loops(const FUNC_SCOPE& func, const LOWER_OPTIONS& options) {
  return Lower_kernels(func, Target_for(func.Glob(), options));
}

constexpr std::array PASSES = {
    PASS{"fold", LEVEL::TENSOR, Plain<opt::Fold_constants>},
    PASS{"match-gelu", LEVEL::TENSOR, Plain<opt::Match_gelu>},
    PASS{"match-layer-norm", LEVEL::TENSOR, Plain<opt::Match_layer_norm>},
    PASS{"match-softmax", LEVEL::TENSOR, Plain<opt::Match_softmax>},
    PASS{"match-attention", LEVEL::TENSOR, Plain<opt::Match_attention>},
    PASS{"decompose", LEVEL::TENSOR, Plain<opt::Decompose>},
    PASS{"layout", LEVEL::TENSOR, Plain<opt::Choose_layouts>},
    PASS{"fuse", LEVEL::TENSOR, Plain<opt::Fuse>},
    PASS{"pack", LEVEL::TENSOR, Pack},
    PASS{"dag", LEVEL::TENSOR, Plain<dag::Build_dag>},
    PASS{"schedule", LEVEL::DAG, Schedule},
    PASS{"plan-memory", LEVEL::DAG, Plain<dag::Plan_memory>},
    PASS{"loops", LEVEL::DAG, Loops},
};

std::string_view Level_name(LEVEL level) {
  return level == LEVEL::TENSOR ? "tensor" : level == LEVEL::DAG ? "dag" : "loop";
}

}  // namespace

void Lower(GLOB_SCOPE& glob, const LOWER_OPTIONS& options) {
  // Marks a program that has had the passes that suit every target, so that one read back from a file skips them.
  constexpr std::string_view OPTIMISED = "optimised";
  const auto run = [&](std::string_view pass) { Run_pass(glob, pass, options); };
  const auto level = [&] { return Level_of(glob.Entry()); };
  if (level() > options.level) Fail("the program is already at the {} level", Level_name(level()));

  if (level() == LEVEL::TENSOR && !glob.Entry_sym().Has_attr(OPTIMISED)) {
    run("fold");  // Patterns expect their constants as literals.
    run("match-gelu");
    run("match-layer-norm");
    run("match-softmax");
    run("match-attention");  // Needs softmax by name.
    run("decompose");        // From here on, every node has a body.
    run("layout");           // Leaves views behind for fusion to remove.
    run("fuse");
    glob.Entry_sym().Set_attr(OPTIMISED, true);
  }
  if (options.level == LEVEL::TENSOR) return;

  const TARGET& target = Target_for(glob, options);
  if (level() == LEVEL::TENSOR) {
    if (!target.is_cuda && !options.is_naive) run("pack");  // After fusion, which settles each operand's strides.
    run("dag");
  }
  if (level() == LEVEL::DAG && glob.Entry().Nodes(OPCODE::WORKSPACE).empty()) {
    run("schedule");  // Before planning, since schedules ask for scratch memory.
    run("plan-memory");
  }
  if (level() == LEVEL::DAG && options.level == LEVEL::LOOP) run("loops");
}

void Run_pass(GLOB_SCOPE& glob, std::string_view name, const LOWER_OPTIONS& options) {
  const auto* pass = std::ranges::find(PASSES, name, &PASS::name);
  if (pass == PASSES.end()) Fail("there is no pass {}; there are {}", Quote(name), Join(Pass_names()));
  const auto start = std::chrono::steady_clock::now();
  Within([&] { return fmt::format("pass {}", name); },
         [&] {
           const LEVEL level = Level_of(glob.Entry());
           if (level != pass->takes)
             Fail("it takes the {} level, not the {} level", Level_name(pass->takes), Level_name(level));
           glob.Set_entry(pass->run(glob.Entry(), options));
           Within([] { return "its result is invalid"; }, [&] { Verify(glob.Entry()); });
         });
  if (options.after_pass)
    options.after_pass(name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

std::vector<std::string_view> Pass_names() {
  std::vector<std::string_view> names;
  names.reserve(PASSES.size());
  for (const PASS& pass : PASSES) names.push_back(pass.name);
  return names;
}

}  // namespace air::codegen

#include "codegen/emit/kernels_text.h"

#include <algorithm>
#include <set>

#include "air/base/text.h"
#include "air/ir/loop_views.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/kernel_text.h"
#include "codegen/emit/launch_text.h"
#include "codegen/emit/operation_text.h"
#include "codegen/emit/source_printer.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

class KERNELS_PRINTER : SOURCE_PRINTER {
 public:
  explicit KERNELS_PRINTER(const UNIT& unit) : SOURCE_PRINTER(unit) {}

  std::string Base() {
    Include("arithmetic.h");
    Include("scalar.h");
    for (const std::string_view file : _unit.dialect.kernel_prelude) Include(file);
    return std::move(_text);
  }

  std::string Kernels(std::optional<size_t> first_turn) {
    Print_prelude();
    Print_kernels(first_turn);
    return std::move(_text);
  }

 private:
  void Print_prelude() {
    const TARGET& target = _unit.target;
    if (target.lanes > 1) Line("\n#define AIRC_LANES {}", target.lanes);
    Include("async_copy.cuh", _unit.Has_opcode(OPCODE::COMMIT_COPIES));
    Include("tensor_cores.cuh", _unit.Has_opcode(OPCODE::MULTIPLY_IN_WARP) || _unit.Has_opcode(OPCODE::FRAGMENT));
    Include("sort.cuh", _unit.Has_opcode(OPCODE::SORT_IN_BLOCK));
    Include("fragment.cuh", _unit.Has_opcode(OPCODE::FRAGMENT));
    Include("blas.cuh", _unit.Has_opcode(OPCODE::BLAS_PRODUCT));
    Include("vector.h", target.lanes > 1);
    if (target.lanes > 1) Print_vector_types();
    Include("helium.h", feature::Has_all(target.features, feature::HELIUM));
    Include("byte_rows.h", _unit.Has_opcode(OPCODE::MULTIPLY_ROWS));
    Include("mma.h", _unit.Has_opcode(OPCODE::MULTIPLY_ADD) || _unit.Has_opcode(OPCODE::ADD_QUADS));
    for (const char* file : {"tiles.h", "tile_model.h", "tile_permission.h"})
      Include(file, _unit.Has_opcode(OPCODE::CLAIM_TILES));
    Include("sort.h", _unit.Has_opcode(OPCODE::SORT_ROW));
    for (const char* file : {"blocks.h", "blocks_avx2.h", "blocks_avx512.h", "blocks_neon.h", "blocks_pairs.h"})
      Include(file, Has_blocks());
  }

  bool Has_blocks() const { return _unit.Has_opcode(OPCODE::MULTIPLY_BLOCK) || _unit.Has_opcode(OPCODE::ROUND_BLOCK); }

  void Print_vector_types() {
    std::map<std::string, TYPE_PTR> integers;
    bool has_halves = Has_blocks();
    constexpr std::array ELEMENTARY = {OPCODE::LOG, OPCODE::LOG1P, OPCODE::POW, OPCODE::SIN, OPCODE::COS};
    bool has_elementary = false;
    bool has_masks = false;
    for (const auto& [kernel, name] : _unit.kernel_names) {
      for (const NODE_PTR node : _unit.glob.Func(kernel).Nodes()) {
        const TYPE_PTR type = node.Is(OPCODE::READ) ? Stored_type(node) : node.Type();
        if (Is_integer_vector(type)) integers.emplace(C_vector_type(type), type);
        has_halves |= (Is_integer_vector(type) && Is_half(type.Dtype())) || node.Is(OPCODE::PAIR);
        has_elementary |= type.Is(TYPE_KIND::VECTOR) && std::ranges::count(ELEMENTARY, node.Opcode()) != 0;
        has_masks |= (node.Is(OPCODE::READ) || node.Is(OPCODE::WRITE)) && !Active_lanes(node).empty();
      }
    }
    Include("elementary.h", has_elementary);
    Include("masks.h", has_masks);
    Include("integers.h", !integers.empty() || has_halves);
    Include("halves.h", has_halves);
    integers.erase("airc_ints");
    for (const auto& [name, type] : integers) {
      Line("AIRC_DEFINE_INTEGERS({}, {}, uint{}_t, {})", name, C_type(type.Dtype()), 8 * Size_of(type.Dtype()),
           type.Lanes());
    }
  }

  void Print_kernels(std::optional<size_t> first_turn) {
    const LAUNCH_TEXT host(_unit);
    NODES launches;  // The first of each kernel.
    std::set<FUNC_ID> seen;
    for (const NODE_PTR launch : _unit.launches) {
      if (!seen.contains(launch.Func().Id()) && host.Calls_kernel(launch) && seen.insert(launch.Func().Id()).second)
        launches.push_back(launch);
    }
    // Parts take turns at the kernels, from the largest down.
    NODES by_size = launches;
    std::ranges::stable_sort(by_size, std::greater(), [](NODE_PTR launch) { return launch.Func().Size(); });
    ID_MAP<NODE_ID, size_t> turns;
    for (size_t i = 0; i < by_size.size(); ++i) turns[by_size[i].Id()] = i + first_turn.value_or(0);

    const bool has_parts = first_turn.has_value();
    if (has_parts) {
      Line("\n#if AIRC_USED_PARTS > 1 /* Other models may be linked into the same program. */");
      for (const NODE_PTR launch : launches) Line("#define {1} {0}_{1}", _unit.name, _unit.Kernel_name(launch));
      Line("#endif");
    }
    for (const NODE_PTR launch : launches) {
      const SCHEDULE schedule = launch.As<LAUNCH>().schedule;
      const auto print = [&](auto text) {
        return text(launch.Func(), _unit.Kernel_name(launch), _unit.dialect, _unit.dim_names);
      };
      _text += "\n" + Comment({fmt::format("Schedule: {}{}{}", schedule.family, schedule.tile.empty() ? "" : " ",
                                           Join(schedule.tile, "x"))},
                              "");
      if (has_parts) Line("#if !AIRC_IN_PART({})\n{};\n#else", turns[launch.Id()], print(Kernel_prototype));
      _text += print(Kernel_text) + (has_parts ? "#endif\n" : "");
    }
  }
};

}  // namespace

std::string Base_prelude(const UNIT& unit) { return KERNELS_PRINTER(unit).Base(); }

std::string Kernels_text(const UNIT& unit, std::optional<size_t> first_turn) {
  return KERNELS_PRINTER(unit).Kernels(first_turn);
}

}  // namespace air::codegen

#include "codegen/emit/variants_text.h"

#include <algorithm>
#include <set>

#include "air/base/text.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/kernels_text.h"
#include "codegen/emit/prelude.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

// The macros by which the prelude asks the C compiler for a feature. No pragma of clang's defines them.
constexpr auto FEATURE_MACROS = std::to_array<std::pair<std::string_view, uint64_t>>({
    {"__AVX__", feature::AVX2},
    {"__AVX2__", feature::AVX2},
    {"__FMA__", feature::AVX2},
    {"__F16C__", feature::AVX2},
    {"__AVXVNNI__", feature::AVXVNNI},
    {"__AVX512F__", feature::AVX512BW},
    {"__AVX512BW__", feature::AVX512BW},
    {"__AVX512DQ__", feature::AVX512BW},
    {"__AVX512VL__", feature::AVX512BW},
    {"__AVX512VNNI__", feature::AVX512VNNI},
    {"__AVX512BF16__", feature::AVX512BF16},
    {"__AMX_TILE__", feature::AMX},
    {"__AMXTILE__", feature::AMX},
    {"__ARM_FEATURE_DOTPROD", feature::NEON_DOT},
    {"__ARM_FEATURE_MATMUL_INT8", feature::I8MM},
    {"__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", feature::I8MM},
});

std::string With_words(std::string_view text, const std::function<std::string(std::string_view word)>& replace) {
  std::string out;
  for (const char* at = text.begin(); at != text.end();) {
    const char* end = std::find_if_not(at, text.end(), Is_word_char);
    out += end == at ? std::string(1, *end++) : replace({at, end});
    at = end;
  }
  return out;
}

std::string With_features_decided(std::string_view text, const TARGET& target) {
  return With_words(text, [&](std::string_view word) {
    const auto* macro = std::ranges::find(FEATURE_MACROS, word, &std::pair<std::string_view, uint64_t>::first);
    if (macro == FEATURE_MACROS.end()) return std::string(word);
    return std::string(feature::Has_all(target.features, macro->second) ? "AIRC_WITH" : "AIRC_WITHOUT");
  });
}

// Each variant has its own copy of the vector prelude, so every name of that gets the variant's prefix.
std::string With_own_names(std::string_view text, const UNIT& unit, const std::set<std::string, std::less<>>& shared) {
  constexpr size_t PREFIX = std::string_view("airc_").size();
  return With_words(text, [&](std::string_view word) {
    std::string name(word);
    if (shared.contains(word)) return name;
    if (word.starts_with("airc_")) name.insert(PREFIX, unit.variant_prefix);
    if (word.starts_with("AIRC_")) name.insert(PREFIX, Upper_case(unit.variant_prefix));
    return name;
  });
}

// Where the C compiler can build a variant. Before version 16, clang declares Arm's intrinsics only by flags.
std::string Build_condition(const TARGET& target) {
  if (feature::Has_all(target.features, feature::NEON_DOT))
    return "defined(__aarch64__) && defined(__GNUC__) && (!defined(__clang__) || __clang_major__ >= 16)";
  if (feature::Has_all(target.features, feature::NEON)) return "defined(__aarch64__) && defined(__GNUC__)";
  return feature::Has_all(target.features, feature::SSE2) ? "defined(__x86_64__) && defined(__GNUC__)" : "1";
}

// "-mavx2 -mfma" is "avx2,fma" in a pragma.
std::string With_instructions(const TARGET& target, const std::string& code) {
  if ((target.features & (feature::AVX2 | feature::NEON_DOT)) == 0) return code;
  return fmt::format(
      "#ifdef __clang__\n#pragma clang attribute push(__attribute__((target(\"{0}\"))), apply_to = function)\n#else\n"
      "#pragma GCC push_options\n#pragma GCC target(\"{0}\")\n#endif\n{1}"
      "#ifdef __clang__\n#pragma clang attribute pop\n#else\n#pragma GCC pop_options\n#endif\n",
      Replace_all(target.c_flags.substr(2), " -m", ","), code);
}

std::string For_processor(const TARGET& target, const std::string& code) {
  return fmt::format("\n#if {} /* {} */\n{}#endif\n", Build_condition(target), target.name, code);
}

}  // namespace

bool Adds_nothing(const UNIT& faster, const UNIT& plainer) {
  const auto code = [](const UNIT& unit) {
    return With_features_decided(Kernels_text(unit, std::nullopt), unit.target);
  };
  return faster.target.lanes == plainer.target.lanes &&
         feature::Has_all(faster.target.features, plainer.target.features) && code(faster) == code(plainer);
}

std::string Variant_kernels_text(const UNITS& variants) {
  std::string start = "\n#define AIRC_WITH\n\n" + std::string(Prelude("tile_permission.h"));
  std::set<std::string, std::less<>> shared = {"AIRC_WITHOUT", "AIRC_PLAIN_BLOCKS", "AIRC_TILE_MODEL"};
  With_words(start + Base_prelude(*variants[0]) + std::string(Prelude("parts.h")),
             [&](std::string_view word) { return *shared.emplace(word).first; });
  std::string text;
  size_t first_turn = 0;
  for (const UNIT* unit : variants) {
    const std::string code = With_features_decided(Kernels_text(*unit, ++first_turn), unit->target);
    text += For_processor(unit->target, With_instructions(unit->target, With_own_names(code, *unit, shared)));
  }
  // A system header must not come under one variant's pragmas.
  for (const auto& [machine, header] : {std::pair{"__x86_64__", "<immintrin.h>"}, {"__aarch64__", "<arm_neon.h>"}}) {
    if (text.find(header) != std::string::npos)
      start += fmt::format("#ifdef {}\n#include {}\n#endif\n", machine, header);
  }
  return start + text;
}

std::string Dispatch_text(const UNITS& variants, const std::function<std::string(const UNIT&)>& launches) {
  std::string text;
  std::string rows;
  for (const UNIT* unit : variants) {
    const TARGET& target = unit->target;
    text += For_processor(target, launches(*unit));
    rows.insert(0, fmt::format("#if {}\n    AIRC_VARIANT({}, {:#x}),\n#endif\n", Build_condition(target), target.name,
                               target.features));
  }
  return text + "\n" + Replace_all(Named_prelude("dispatch.h", variants[0]->name), "    /* @variants */\n", rows);
}

}  // namespace air::codegen

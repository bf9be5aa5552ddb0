#include "codegen/emit/decoder_text.h"

#include <map>
#include <set>

#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/decoder/interface.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/prelude.h"

namespace air::codegen {
namespace {

std::string Enumerators(const DECODER_INFO& decoder) {
  std::string text = "\n";
  const auto enumerate = [&](std::string_view group, const std::vector<std::string_view>& names) {
    text += "enum {\n";
    for (const std::string_view name : names) text += fmt::format("  airc_{}_{},\n", group, name);
    text += fmt::format("  airc_{}_count\n}};\n", group);
  };
  const auto name = [](const auto* entry) { return entry->name; };
  std::vector<std::string_view> inputs = Mapped(decoding::INPUTS, name);
  if (!decoder.tables.empty()) inputs.push_back(decoding::PAGES);
  enumerate("dim", Mapped(decoding::DIMS, name));
  enumerate("input", inputs);
  enumerate("output", Mapped(decoding::OUTPUTS, name));
  enumerate("place", {decoding::PLACE_FIELDS.begin(), decoding::PLACE_FIELDS.end()});
  return text;
}

// Where a GPU's inputs lie on their way to it.
std::string Staging_tables() {
  std::string text = "static const struct {\n  int is_decode, slot, dim;\n} staged_inputs[] = {\n";
  std::map<std::string_view, int> slots;
  for (const decoding::TENSOR* input : decoding::INPUTS) {
    text += fmt::format("  {{{:d}, {}, {}}},\n", input->phase == decoding::DECODE, slots[input->phase]++,
                        input->rows == nullptr ? "-1" : fmt::format("airc_dim_{}", input->rows->name));
  }
  return text + fmt::format("}};\nenum {{ airc_slot_count = {} }};\n",
                            std::max(slots[decoding::PREFILL], slots[decoding::DECODE]));
}

std::string Page_tables(const UNIT& unit, const DECODER_INFO& decoder) {
  std::string text = fmt::format("#define AIRC_SHARES_PREFIXES {:d}\n", decoder.Shares_prefixes());
  text += "static const struct {\n  int32_t window, first, pages, most_held;\n} page_tables[] = {\n";
  int64_t first = 0;
  for (const auto& [window, pages] : decoder.tables)
    text += fmt::format("  {{{}, {}, {}, {}}},\n", window, std::exchange(first, first + pages), pages,
                        decoder.Most_pages(window));
  text += "};\nstatic const struct {\n  int shard, table;\n  int64_t offset, page_bytes;\n} paged_states[] = {\n";
  for (int64_t shard = 0; shard < unit.mesh.Shards(); ++shard) {
    std::set<int64_t> listed;
    for (const NODE_PTR node : dag::Nodes_of_shard(unit.entry, OPCODE::STATE, shard)) {
      const STATE state = node.As<STATE>();
      for (size_t table = 0; table < decoder.tables.size(); ++table) {
        if (!state.name.ends_with(decoding::Paged_suffix(table)) || !listed.insert(state.offset).second) continue;
        const int64_t bytes = node.Type().Bytes().Evaluate({}) / decoder.tables[table].pages;
        text += fmt::format("  {{{}, {}, {}, {}}},\n", shard, table, state.offset, bytes);
      }
    }
  }
  return text + "  {-1, 0, 0, 0},\n};\n";
}

int64_t Pool_tokens(const DECODER_INFO& decoder) { return decoder.tables.front().pages * decoding::PAGE; }

}  // namespace

std::string Decoder_macros(const UNIT& unit) {
  const DECODER_INFO& decoder = unit.decoder.value();
  std::string text;
  const auto define = [&](std::string_view macro, int64_t value) {
    text += fmt::format("#define {}{} {}\n", unit.macro_prefix, macro, value);
  };
  define("VOCABULARY", decoder.vocabulary);
  define("MAX_CONTEXT", decoder.max_context);
  if (decoder.is_recurrent) define("RECURRENT", 1);
  define("MAX_BATCH", decoder.max_batch * unit.mesh[STRATEGY::DP]);
  define("MAX_STEP", decoder.Step_tokens());
  if (!decoder.tables.empty()) {
    int64_t pages = 0;
    for (const DECODER_INFO::PAGE_TABLE& table : decoder.tables) pages += table.pages;
    define("KV_POOL", Pool_tokens(decoder));
    define("PAGE_TOKENS", decoding::PAGE);
    define("PAGE_TABLES", std::ssize(decoder.tables));
    define("PAGE_COUNT", pages);
  }
  define("RANKS", unit.mesh.Ranks());
  define("SHARDS", unit.mesh.Shards());
  for (const STRATEGY strategy : STRATEGIES) define(Upper_case(Name_of(strategy)), unit.mesh[strategy]);
  return text;
}

std::string Decoder_tables(const UNIT& unit) {
  const DECODER_INFO& decoder = unit.decoder.value();
  std::string text = Enumerators(decoder);
  if (unit.dialect.Has_device()) text += Staging_tables();
  if (!decoder.tables.empty()) text += Page_tables(unit, decoder);
  text += fmt::format("\n#define AIRC_CHUNK {}\n#define AIRC_RUNS {}\n#define AIRC_STEP_TOKENS {}\n", decoder.chunk,
                      decoder.Runs(), decoder.Limits().decode_tokens);
  return text + fmt::format("static const int32_t end_tokens[] = {{{}-1}};\n",
                            Join(decoder.end_tokens, "", [](int64_t token) { return fmt::format("{}, ", token); }));
}

std::string Decoder_definitions(const UNIT& unit) {
  std::vector<std::string_view> files = {"ranks.c", unit.dialect.phase};
  if (!unit.decoder.value().tables.empty()) files.insert(files.end(), {"pages.c", "pool.c"});
  files.insert(files.end(), {"decoder.c", "sampler.c"});
  return Join(files, "", [&](std::string_view file) { return "\n" + Named_prelude(file, unit.name); });
}

JSON Decoder_json(const UNIT& unit) {
  const DECODER_INFO& decoder = unit.decoder.value();
  JSON json = {{"vocabulary", decoder.vocabulary},
               {"max_context", decoder.max_context},
               {"max_batch", decoder.max_batch * unit.mesh[STRATEGY::DP]},
               {"end_tokens", decoder.end_tokens}};
  if (decoder.is_recurrent) json["recurrent"] = true;
  if (decoder.rope_depends_on_length) json["rope_depends_on_length"] = true;
  if (!decoder.tables.empty()) json.update({{"kv_pool", Pool_tokens(decoder)}, {"page", decoding::PAGE}});
  return json;
}

}  // namespace air::codegen

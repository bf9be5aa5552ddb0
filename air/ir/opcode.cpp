#include "air/ir/opcode.h"

#include <algorithm>

namespace air {
namespace {

struct ARITY {
  size_t count;
  bool is_variadic = false;
};

std::vector<FIELD_INFO> Parse_fields(std::string_view text) {
  std::vector<FIELD_INFO> fields;
  while (!text.empty()) {
    const size_t colon = text.find(':');
    fields.push_back({text.substr(0, colon), static_cast<FIELD_KIND>(text[colon + 1])});
    text.remove_prefix(std::min(text.size(), colon + 3));
  }
  return fields;
}

std::vector<META_INFO> Make_table() {
  std::vector<META_INFO> table;
  OPR_DOMAIN domain{};
  const auto add = [&](std::string_view name, OPR_CAT category, ARITY arity, std::string_view fields, uint32_t props) {
    table.push_back({name, domain, category, arity.count, arity.is_variadic, Parse_fields(fields), props});
  };
#define AT_LEAST(count) count, true
#define DEF_DOMAIN(name) domain = OPR_DOMAIN::name;
#define DEF_OPCODE(name, text, category, operands, fields, properties) \
  add(#text, category, {operands}, fields, properties);
#include "air/ir/opcode.def"
#undef DEF_OPCODE
#undef DEF_DOMAIN
#undef AT_LEAST
  return table;
}

const std::vector<META_INFO>& Table() {
  static const std::vector<META_INFO> table = Make_table();
  return table;
}

}  // namespace

const META_INFO& Meta_info(OPCODE opcode) { return Table()[static_cast<size_t>(opcode)]; }

std::optional<OPCODE> Find_opcode(std::string_view name) {
  for (size_t i = 0; i < Table().size(); ++i) {
    if (Table()[i].name == name) return static_cast<OPCODE>(i);
  }
  return std::nullopt;
}

}  // namespace air

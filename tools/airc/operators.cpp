#include <set>

#include "air/base/text.h"
#include "air/onnx/import.h"
#include "air/tflite/import.h"
#include "tools/airc/commands.h"

namespace air::driver {

void Operators(bool as_table, bool of_tflite) {
  if (of_tflite) return fmt::print("{}\n", Join(tflite::Supported_operators(), as_table ? ", " : "\n"));
  std::string table = "| Family | Operators |\n|---|---|";
  std::set<std::string_view> names;
  for (const onnx::OPERATOR_FAMILY& family : onnx::Supported_operators()) {
    table += fmt::format("\n| {} | {} |", family.title, Join(family.names));
    names.insert(family.names.begin(), family.names.end());
  }
  fmt::print("{}\n", as_table ? table : Join(names, "\n"));
}

}  // namespace air::driver

#include "air/base/text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"

namespace air::codegen {

std::string Device_text(const UNIT& unit) {
  return Join(unit.dialect.device, "", [&](std::string_view file) { return "\n" + Named_prelude(file, unit.name); });
}

std::string Main_text(const UNIT& unit) {
  const auto part = [&](std::string_view file) { return Named_prelude(file, unit.name); };
  const std::string shared = Replace_all(part("program.h"), "/* @device */\n", Device_text(unit));
  const std::string own = unit.decoder
                              ? Replace_all(part("decoder_main.c"), "/* @generate */\n", "\n" + part("generate.h"))
                              : Replace_all(part("main.c"), "/* @npy */\n", "\n" + part("npy.c"));
  return Replace_all(own, "#include \"program.h\"\n", shared);
}

}  // namespace air::codegen

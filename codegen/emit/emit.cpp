#include "codegen/emit.h"

#include "air/base/file.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"

namespace air::codegen {

void Emit(GLOB_SCOPE& glob, const std::string& name, const std::string& folder) {
  const UNIT unit(glob, name);
  STAGING staging(folder);

  OUTPUT_FILE weights(staging.Add(name + ".weights"));
  weights.Write(Weights_header(unit, 0));
  const uint64_t checksum = Stream_weights(unit, [&](std::span<const std::byte> bytes) { weights.Write(bytes); });
  weights.Rewind();
  weights.Write(Weights_header(unit, checksum));
  weights.Close();

  const bool is_cuda = unit.target.is_cuda;
  const std::string makefile = Named_prelude(is_cuda ? "Makefile.cuda.in" : "Makefile.c.in", name);
  staging.Write(name + ".h", Header_text(unit));
  staging.Write(name + (is_cuda ? ".cu" : ".c"), Source_text(unit, checksum));
  staging.Write(name + ".json", Manifest_text(unit, checksum));
  staging.Write("main.c", Named_prelude("main.c", name));
  staging.Write("Makefile", Replace_all(Replace_all(makefile, "@program", name), "@flags", Kernel_flags(unit.target)));
  staging.Commit();
}

}  // namespace air::codegen

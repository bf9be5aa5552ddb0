#include "air/ir/text.h"
#include "codegen/emit.h"
#include "tools/airc/model.h"

namespace air::driver {

int Compile(const COMPILE_OPTIONS& options) {
  const PROGRAM program = Load_model(options.model);
  Lower_model(*program, options.model,
              options.emit == "tensor" ? LEVEL::TENSOR
              : options.emit == "dag"  ? LEVEL::DAG
                                       : LEVEL::LOOP);
  if (options.emit.empty()) {
    codegen::Emit(*program, options.name, options.folder);
  } else {
    Write_air(*program, options.folder + "/" + options.name + ".air");
  }
  return 0;
}

}  // namespace air::driver

#include "air/tensor/read.h"
#include "tools/airc/model.h"

namespace air::driver {

int Opt(const OPT_OPTIONS& options) {
  const PROGRAM program = Read_air(options.path);
  const auto after_pass = [&](std::string_view pass, double seconds) {
    if (options.prints_after_all) fmt::print(stderr, "; after {}\n{}\n", pass, Print_air(*program));
    if (options.times_passes) fmt::print(stderr, "{:<18} {:9.3f} ms\n", pass, seconds * 1000);
  };
  for (const std::string& pass : options.passes) {
    Within([&] { return options.path; },
           [&] { codegen::Run_pass(*program, pass, {.target = Cpu_to_run(options.cpu), .after_pass = after_pass}); });
  }
  if (options.output.empty()) {
    fmt::print("{}", Print_air(*program));
  } else {
    Write_air(*program, options.output);
  }
  return 0;
}

}  // namespace air::driver

#include "codegen/run/fast_math.h"

#include <regex>

namespace air::codegen {
namespace {

// A last -fno-fast-math also reaches the options in a response file or a wrapper script. These are the ones that it
// does not undo, or not without a warning. After -Xcompiler, they may stand in a list with commas.
std::string Replace_host_options(const std::string& command) {
  const std::regex level("([ ,=])-Ofast(?=$|[ ,])");
  const std::regex others(
      "([ ,=])-(ffast-math|funsafe-math-optimizations|ffp-model=\\w+|ffp-contract=[-\\w]+|fsingle-precision-constant|"
      "fallow-store-data-races|mfpmath=387)(?=$|[ ,])");
  return std::regex_replace(std::regex_replace(command, level, "$1-O3"), others, "$1-fno-fast-math");
}

std::string With_blanks(const std::string& command) { return std::regex_replace(command, std::regex("\\s+"), " "); }

}  // namespace

std::string Without_fast_math(const std::string& command) {
  return Replace_host_options(With_blanks(command)) + " -fno-fast-math";
}

std::string Nvcc_without_fast_math(const std::string& command) {
  // nvcc has no option that undoes --use_fast_math.
  const std::regex device_options(" --?(use_fast_math|(ftz|prec-div|prec-sqrt)[= ]\\w+)(?=$| )");
  return Replace_host_options(std::regex_replace(With_blanks(command), device_options, "")) +
         " -Xcompiler -fno-fast-math";
}

}  // namespace air::codegen

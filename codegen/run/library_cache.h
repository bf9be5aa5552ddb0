#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/emit/unit.h"

namespace air::codegen {

struct SOURCE_FILE {
  std::string name;
  std::string text;
};

// $AIRC_CACHE, or else airc in the XDG cache folder.
std::string Cache_folder();

enum class ARTEFACT : uint8_t { LIBRARY, MPI_PROGRAM };

// A compiler with its options, and what follows the files.
struct BUILD_COMMAND {
  // $CC, or zig where there is no `cc`, or $MPICC; with $CFLAGS but never fast-math.
  static BUILD_COMMAND For_c(const TARGET& target, bool uses_threads, ARTEFACT artefact);
  // The same, or for a CUDA program $NVCC with $NVCCFLAGS.
  static BUILD_COMMAND For(const UNIT& unit, bool uses_threads, ARTEFACT artefact);

  std::string options;
  std::string link_options;
  std::string compiler_name;
  std::string remedy;  // If there is no such compiler.
  size_t parts = 1;    // How many compilers share model.c or model.cu.
};

// The header and the source, under the name "model". Only a unit that embeds its weights needs them here. The host's
// code ends with `more`.
std::vector<SOURCE_FILE> Model_files(const UNIT& unit, const CHECKSUMS& checksums,
                                     std::span<const std::byte> weights = {}, std::string_view more = "");

// Builds the C and CUDA among the files, unless the cache has the result, and returns its path. An entry is named by a
// hash of its source and its command, and is built again if it is damaged.
std::string Cached_build(const std::vector<SOURCE_FILE>& files, const BUILD_COMMAND& build, ARTEFACT artefact);

// Other files in the same cache, each under a name from Cache_name. They end in a checksum, as the libraries do.
std::string Cache_name(std::string_view key);
// The entry's path, unless it is absent or damaged.
std::optional<std::string> Find_cached(const std::string& name);
// Copies the bytes in, unless they are more than the cache may hold.
std::optional<std::string> Store_cached(const std::string& name, const BLOB& bytes);

// A shared library, loaded for good: closing it would leave OpenMP's idle threads running in unmapped code.
class LIBRARY {
 public:
  LIBRARY(const std::vector<SOURCE_FILE>& files, const BUILD_COMMAND& build);

  template <typename FUNCTION>
  FUNCTION* Function(const char* name) const {
    return reinterpret_cast<FUNCTION*>(Symbol(name));
  }

 private:
  void* Symbol(const char* name) const;

  void* _handle;
};

}  // namespace air::codegen

#pragma once

#include <string>
#include <vector>

#include "codegen/target.h"

namespace air::codegen {

struct SOURCE_FILE {
  std::string name;
  std::string text;
};

// $AIRC_CACHE, or else airc in the XDG cache folder.
std::string Cache_folder();

enum class ARTEFACT : uint8_t { LIBRARY, MPI_PROGRAM };

// Builds the .c files with $CC or $MPICC, and $CFLAGS, unless the cache has the result, and returns its path. An entry
// is named by a hash of its source and its command.
std::string Cached_build(const std::vector<SOURCE_FILE>& files, const TARGET& target, bool uses_threads,
                         ARTEFACT artefact);

// A shared library, loaded for good: closing it would leave OpenMP's idle threads running in unmapped code.
class LIBRARY {
 public:
  LIBRARY(const std::vector<SOURCE_FILE>& files, const TARGET& target, bool uses_threads);

  template <typename FUNCTION>
  FUNCTION* Function(const char* name) const {
    return reinterpret_cast<FUNCTION*>(Symbol(name));
  }

 private:
  void* Symbol(const char* name) const;

  void* _handle;
};

}  // namespace air::codegen

#pragma once

#include <string>
#include <vector>

#include "codegen/target.h"

namespace air::codegen {

struct SOURCE_FILE {
  std::string name;
  std::string text;
};

// A shared library, built from C with $CC and $CFLAGS unless the cache has it, and loaded into this process for good:
// closing it would leave OpenMP's idle threads running in unmapped code. The cache is $AIRC_CACHE, or else airc in the
// XDG cache folder. An entry is named by a hash of its source and its command.
class LIBRARY {
 public:
  // The last file is compiled; the others are there for it to include.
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

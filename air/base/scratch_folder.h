#pragma once

#include <optional>
#include <string>

#include "air/base/interrupt.h"

namespace air {

// A hidden folder, .airc-XXXXXX, that is removed when this is destroyed or the process is interrupted.
//
// Its owner holds flock on the file .airc-lock in it, which names the owner's host. That is how a later run tells what
// SIGKILL has left from what is in use. tools/python/airc/_command.py makes such folders too.
class SCRATCH_FOLDER {
 public:
  // Sweeps the parent first. Throws std::system_error.
  explicit SCRATCH_FOLDER(const std::string& parent);
  SCRATCH_FOLDER(const SCRATCH_FOLDER&) = delete;
  SCRATCH_FOLDER& operator=(const SCRATCH_FOLDER&) = delete;
  ~SCRATCH_FOLDER();

  const std::string& Path() const { return _path; }

  static bool Is_one(const std::string& path);
  // Async-signal-safe on Linux.
  static void Remove(const char* path);
  // Removes those in `parent` whose owners are dead.
  static void Sweep(const std::string& parent);

 private:
  void Release();

  std::string _path;
  int _lock = -1;
  std::optional<ON_INTERRUPT> _on_interrupt;
};

}  // namespace air
